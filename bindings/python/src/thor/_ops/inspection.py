"""Questions about shapes and dtypes, which never need a value."""

from __future__ import annotations

from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.stand_in import resolve
from thor._array.tensor import Tensor
from thor._array.weak_float import WeakFloat
from thor._dtypes import DType
from thor._errors import entry_point
from thor._graph.node import Shape


def _dtype_or_number(value: Any) -> Any:
    if type(value) is WeakFloat:
        return convert.weak_type(value)()
    if isinstance(value, str):
        return _dtypes.require(value, "dtype")
    return value.dtype if type(value) in convert.SYMBOLIC or isinstance(value, np.ndarray) else value


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that NumPy's promotion gives."""
    return np.result_type(*map(_dtype_or_number, arrays_and_dtypes))


@implements(np.can_cast)
def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether NumPy's rule `casting` allows the conversion."""
    return bool(np.can_cast(_dtype_or_number(from_), _dtype_or_number(to), casting))


class FloatInfo:
    """NumPy's `finfo`, but with Python's floats, as the standard asks."""

    def __init__(self, limits: Any) -> None:
        self._limits = limits

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._limits, name)
        return float(value) if type(value) is self._limits.dtype.type else value

    def __repr__(self) -> str:
        return repr(self._limits)


@entry_point
def finfo(type: Any, /) -> FloatInfo:
    """The limits of a floating-point dtype, or of a complex one's parts: `bits`, `eps`, `max`, `min` and so on."""
    dtype = np.dtype(_dtype_or_number(type))
    if dtype.name not in _dtypes.EXTENDED:
        return FloatInfo(np.finfo(dtype))
    import ml_dtypes

    return FloatInfo(ml_dtypes.finfo(dtype))


@entry_point
def iinfo(type: Any, /) -> Any:
    """The limits of an integer dtype."""
    return np.iinfo(_dtype_or_number(type))


@entry_point
def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is the dtype `kind`, or of a kind such as `"real floating"`, or any of a tuple of these."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return bool(np.dtype(dtype) == np.dtype(kind))
    return bool(np.isdtype(_dtypes.widened(np.dtype(dtype)), kind))


@entry_point
def broadcast_shapes(*shapes: Any) -> Shape:
    """The shape that arrays of `shapes` broadcast to."""
    shape = convert.broadcast_shapes([convert.as_shape(shape, "broadcast_shapes") for shape in shapes])
    if shape is None:
        raise ValueError(f"broadcast_shapes: {', '.join(map(str, shapes))} cannot be broadcast to a single shape.")
    return shape


@implements(np.may_share_memory)
def _may_share_memory(a: Any, b: Any, /, max_work: Any = None) -> bool:
    """Errs towards yes, as NumPy's does."""
    a, b = resolve(a), resolve(b)
    if type(a) is not Tensor or type(b) is not Tensor:
        return True
    return a._root is b._root or (a._root._on_write is not None and b._root._on_write is not None)


implements(np.shape)(lambda a: convert.as_tensor(a, "shape").shape)
implements(np.ndim)(lambda a: convert.as_tensor(a, "ndim").ndim)
implements(np.size)(lambda a, axis=None: np.size(np.broadcast_to(False, np.shape(a)), axis))
