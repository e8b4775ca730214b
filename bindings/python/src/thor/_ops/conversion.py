"""Making tensors from other arrays, changing their dtype, and computing lazy ones."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from thor import _dtypes, _exchange, _nest
from thor._array import memory
from thor._array import operands as convert
from thor._array.context import context
from thor._array.dispatch import implements
from thor._array.stand_in import resolve
from thor._array.storage import order_letter
from thor._array.tensor import Tensor
from thor._errors import describe, entry_point
from thor._foreign import borrow, is_foreign_array
from thor._graph import node as nodes
from thor._graph import transfer
from thor._graph.node import Memory
from thor._ops import views
from thor._ops.placement import destination, placed
from thor._thor import GpuArray


def _sharing(array: Memory) -> Tensor:
    """A tensor whose writes reach `array`."""
    tensor = convert.holding(array, "asarray")
    tensor._writeable = memory.is_writeable(array)
    tensor._on_write = memory.write_through
    return tensor


@implements(np.asarray, np.asanyarray)
def asarray(
    obj: Any, /, dtype: Any = None, order: str | None = None, *, device: Any = None, copy: bool | None = None
) -> Tensor:
    """`obj` as a tensor. Foreign memory is copied, so that later writes to it change nothing, unless `copy=False`."""
    obj = resolve(obj)
    if isinstance(copy, enum.Enum):  # NumPy's older spelling, which libraries still use.
        copy = {"ALWAYS": True, "NEVER": False, "IF_NEEDED": None}[copy.name]
    dtype = None if dtype is None else _dtypes.require(dtype, "asarray")
    if type(obj) is not Tensor and not isinstance(obj, np.ndarray):
        obj = borrow(obj) if is_foreign_array(type(obj)) else _exchange.borrow(obj) or obj
    name = destination(device)
    if type(obj) is Tensor:
        x = obj
    elif isinstance(obj, GpuArray) and copy is False:
        x = _sharing(obj.retained())
    elif isinstance(obj, GpuArray):  # Moving it is copy enough.
        x, copy = convert.holding(transfer.copy(obj) if name in (None, obj.device) else obj, "asarray"), None
    elif convert.holds_symbolic(obj):
        x = convert.as_tensor(obj, "asarray")
    elif copy is False:
        x = _sharing(np.asarray(obj, copy=False))
    else:
        convert.check_array_type(obj, "asarray")
        array = np.asarray(obj, dtype=dtype)
        x = convert.copy_of(array, "asarray") if name in (None, "cpu") else convert.holding(array, "asarray")
    flags, order, dtype = x.flags, order_letter(order, "K"), x.dtype if dtype is None else dtype
    fits = dtype is x.dtype and {"C": flags.c_contiguous, "F": flags.f_contiguous}.get(order, True)
    converted = placed(x if fits and not copy and not x._is_scalar else _converted(x, dtype, order), device)
    if copy is False and converted is not x and not x._is_scalar:
        raise ValueError(f"asarray: {describe(x)} cannot be converted without a copy. Use copy=None.")
    return converted


def _converted(x: Tensor, dtype: Any, order: str) -> Tensor:
    return Tensor(nodes.cast(x._read(), dtype), x._order(order))


@implements(np.array)
def _array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, order: str = "K", subok: bool = False, ndmin: int = 0
) -> Tensor:
    return views.at_least(asarray(object, dtype, order, copy=copy), ndmin)


implements(np.ascontiguousarray)(lambda a, dtype=None: views.at_least(asarray(a, dtype, "C"), 1))
implements(np.asfortranarray)(lambda a, dtype=None: views.at_least(asarray(a, dtype, "F"), 1))


@entry_point
def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor from any library's array. As with `asarray`, it shares memory only if `copy=False`."""
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack: a {type(x).__name__} has no __dlpack__ method. Use thor.asarray.")
    return asarray(x, device=device, copy=copy)


@implements(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Tensor:
    """`x` converted to `dtype`."""
    return placed(_astype_method(convert.as_tensor(x, "astype"), dtype, copy=copy), device)


@implements(np.ndarray.astype)
def _astype_method(
    x: Tensor, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Tensor:
    dtype = _dtypes.require(dtype, "astype", x.shape)
    if casting != "unsafe" and not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"astype: cannot cast {describe(x)} to {dtype} with casting rule '{casting}'.")
    if x._is_scalar:
        return convert.result(nodes.cast(x._read(), dtype))
    return _converted(x, dtype, order) if copy else asarray(x, dtype, order)


@implements(np.copy)
def _copy(x: Any, /, order: str = "K", subok: bool = False) -> Tensor:
    return asarray(x, order=order, copy=True)


@implements(np.ndarray.copy)
def _copy_method(x: Tensor, order: str = "C") -> Tensor:
    return x if x._is_scalar else _converted(x, x.dtype, order_letter(order, "C"))


@entry_point
def eval(*tensors: Any) -> Any:
    """Computes lazy tensors, or nests of them, together, so that they share work. Returns what it was given."""
    if context.trace is None:
        _nest.check_size(tensors, "eval: an argument")
        memory.materialize([leaf for leaf in _nest.leaves(tensors) if type(leaf) is Tensor])
    return tensors[0] if len(tensors) == 1 else tensors
