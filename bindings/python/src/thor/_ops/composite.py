"""For the functions that are written with other functions, as a user of NumPy would write them."""

from __future__ import annotations

from typing import Any

import numpy as np

from thor._array import memory
from thor._array import operands as convert
from thor._array.dispatch import IMPLEMENTATIONS
from thor._array.stand_in import resolve
from thor._array.tensor import Tensor
from thor._dtypes import FLOAT64, INT64, Array, is_float
from thor._errors import describe


class _Namespace:
    """NumPy's names for Thor's functions. Unlike NumPy's own, they give tensors whatever they are given."""

    def __getattr__(self, name: str) -> Any:
        return IMPLEMENTATIONS[getattr(np, name)]


xp = _Namespace()


def tensor(value: Any, name: str) -> Any:
    return convert.as_tensor(value, name)


def operand(value: Any, name: str) -> Any:
    """Unlike `tensor`, it leaves Python's numbers weak."""
    return convert.as_operand(value, name)


def integers(value: Any, name: str) -> Any:
    """Positions or counts, as int64."""
    x = tensor(value, name)
    if x.size and is_float(x.dtype):
        raise TypeError(f"{name}: needs integers, not {describe(x)}. Cast them with astype.")
    return x.astype(INT64, copy=False)


def inexact(value: Any, name: str) -> Any:
    """Integers and bools become float64."""
    x = tensor(value, name)
    return x if is_float(x.dtype) else x.astype(FLOAT64)


def is_traced(value: Any) -> bool:
    value = resolve(value)
    return type(value) is Tensor and value._read().varying


def known(value: Any, name: str) -> Array:
    """An argument that Python must read."""
    if not convert.holds_symbolic(value):
        return np.asarray(value)
    return memory.value_of(tensor(value, name), name, "Pass Python numbers, or a list of them.")


def promoted(name: str, *values: Any) -> list[Any]:
    """As tensors of their common dtype."""
    tensors = [tensor(value, name) for value in values]
    dtype = convert.result_dtype(tensors, name)
    return [x.astype(dtype, copy=False) for x in tensors]


def along(x: Any, axis: int, rank: int) -> Any:
    """The vector `x`, laid along `axis` for broadcasting."""
    return x.reshape(x.size, *[1] * (rank - axis - 1))


def part(x: Any, axis: int, start: int | None, stop: int | None, step: int | None = None) -> Any:
    return x[(*[slice(None)] * axis, slice(start, stop, step))]


def result(x: Any, out: Any = None, name: str = "") -> Tensor:
    """A new array, a scalar if it has no axes, or `out`."""
    return convert.result(x._read(), x._order(), out[0] if isinstance(out, tuple) else out, name)


def array(x: Any) -> Tensor:
    """A new row-major array, even if it has no axes."""
    return Tensor(x._read())


def bounded(index: Any, extent: int) -> Any:
    """`index`, for an axis on which a negative one is out of range too."""
    return xp.where(index < 0, index - extent, index)


def checked(x: Any, is_valid: Any) -> Any:
    """`x`, if `is_valid` is true everywhere. Reading outside a table is how a running program raises."""
    return x + xp.zeros(1, x.dtype).take(~is_valid)
