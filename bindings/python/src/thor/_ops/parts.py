"""The parts of complex numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._array.weak_float import WeakFloat
from thor._dtypes import FLOAT64, is_complex
from thor._graph import node as nodes


def _part(x: Tensor, which: int) -> Tensor:
    if x._is_scalar:
        return convert.result(nodes.parts(x._read())[which])
    return x._derive(x.shape, which, x.strides, x._offset + which * x.itemsize // 2)


def _weak_part(number: WeakFloat, which: int) -> Any:
    """As in NumPy, a part of a Python number is a Python number."""
    parts = (*nodes.parts(number._node), nodes.constant(0, FLOAT64))
    return WeakFloat(parts[which], (number._value.real, number._value.imag)[which])


@implements(np.real)
def real(x: Any, /) -> Tensor:
    """A view of the real parts; `x` itself if it is real."""
    if type(x) is WeakFloat:
        return _weak_part(x, 0)  # type: ignore[no-any-return]
    x = convert.as_tensor(x, "real")
    return _part(x, 0) if is_complex(x.dtype) else x


@implements(np.imag)
def imag(x: Any, /) -> Tensor:
    """A view of the imaginary parts; read-only zeros if `x` is real."""
    if type(x) is WeakFloat:
        return _weak_part(x, 1)  # type: ignore[no-any-return]
    x = convert.as_tensor(x, "imag")
    if is_complex(x.dtype):
        return _part(x, 1)
    zeros = Tensor(nodes.beside(nodes.constant_like(0, x._node), x._node), x._order("A"), x._is_scalar)
    zeros._writeable = False
    return zeros


@implements(np.angle)
def _angle(z: Any, deg: bool = False) -> Any:
    angle = np.arctan2(imag(z) if np.iscomplexobj(z) else 0, real(z))
    return angle * (180 / np.pi) if deg else angle


implements(np.ndarray.conj)(lambda x: np.conjugate(x) if is_complex(x.dtype) else x)
implements(np.iscomplex)(lambda x: np.not_equal(imag(x), 0))
implements(np.isreal)(lambda x: np.equal(imag(x), 0))
implements(np.iscomplexobj)(lambda x: is_complex(convert.as_tensor(x, "iscomplexobj").dtype))
implements(np.isrealobj)(lambda x: not np.iscomplexobj(x))
