"""Whatever the user passed, as tensors and nodes; and the checks that every operation shares."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from thor import _dtypes, _exchange, _nest
from thor._array import memory
from thor._array.context import context
from thor._array.dispatch import IMPLEMENTATIONS
from thor._array.stand_in import StandIn, resolve
from thor._array.tensor import Tensor
from thor._array.weak_float import WeakFloat
from thor._dtypes import Array, DType
from thor._errors import TracingError, describe, listing, unsupported
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph import transfer
from thor._graph.extent import Extent, as_size
from thor._graph.node import Memory, Node, Shape, Source
from thor._graph.strides import Order

#: Python's numbers are weak: they take the dtype of the arrays that they meet.
Operand: TypeAlias = "Tensor | WeakFloat | Extent | int | float | complex"

SYMBOLIC = (Tensor, WeakFloat, StandIn, Extent)
_OPERAND_TYPES = (Tensor, float, int, WeakFloat, complex, Extent)


def as_operand(value: Any, operation: str) -> Operand:
    return value if type(value) in _OPERAND_TYPES else as_tensor(value, operation)


def as_tensor(value: Any, operation: str) -> Tensor:
    if type(value) is Tensor:
        return value
    value = resolve(value)
    if type(value) is Tensor:
        return value
    if type(value) is WeakFloat:
        return Tensor(value._node, is_scalar=True)
    if type(value) is Extent:
        return Tensor(nodes.constant(value, _dtypes.INT64), is_scalar=True)
    if isinstance(value, (list, tuple)) and holds_symbolic(value):
        return IMPLEMENTATIONS[np.stack](value)  # type: ignore[no-any-return]
    check_array_type(value, operation)
    if not isinstance(value, (np.ndarray, np.generic)) and (on_gpu := _exchange.borrow(value)) is not None:
        return holding(transfer.copy(on_gpu), operation)
    array = np.asarray(value)
    if context.trace is not None and array is value:
        return context.trace.constant(array, operation)
    return copy_of(array, operation)


def check_array_type(value: Any, operation: str) -> None:
    """Refuses a subclass of ndarray whose arithmetic is not ndarray's."""
    kind = type(value)
    if kind is np.ndarray or not issubclass(kind, np.ndarray):
        return
    if any(getattr(kind, name) is not getattr(np.ndarray, name) for name in ("__array_ufunc__", "__mul__")):
        raise unsupported(f"{operation} of a {kind.__name__}", [value], "Convert it with np.asarray.")


def copy_of(array: Array, operation: str) -> Tensor:
    dtype = _dtypes.require(array.dtype, operation, array.shape)
    if array.size == 1:
        return Tensor(nodes.constant_from(array, dtype, array.shape))
    return holding(array.astype(dtype), operation)


def holding(array: Memory, operation: str, kind: type[Source] = Source) -> Tensor:
    """A tensor that lives in `array`."""
    tensor = Tensor(nodes.read(kind(array), _dtypes.require(array.dtype, operation, array.shape)))
    tensor._memory, tensor._strides = array, array.strides
    return tensor


def holds_symbolic(nest: Any) -> bool:
    return any(type(leaf) in SYMBOLIC for leaf in _nest.leaves(nest))


def as_node(operand: Operand, dtype: DType, shape: Shape, operation: str) -> Node:
    """Casts, then broadcasts."""
    if type(operand) is Tensor:
        return nodes.broadcast(nodes.cast(operand._read(), dtype), shape)
    if type(operand) is WeakFloat:
        return nodes.broadcast(nodes.cast(operand._node, dtype), shape)
    return nodes.constant(operand, dtype, shape, operation)  # type: ignore[arg-type]


def weak_type(number: Operand) -> type:
    return number.__class__  # A `WeakFloat` says that it is a float, and an `Extent` an int.


def result_dtype(operands: Sequence[Operand], operation: str) -> DType:
    kinds = [x.dtype if type(x) is Tensor else weak_type(x)() for x in operands]
    try:
        return _dtypes.require(np.result_type(*kinds), operation)
    except np.exceptions.DTypePromotionError:
        message = f"{operation}: {listing(operands)} have no common dtype. Cast one with astype."
        raise np.exceptions.DTypePromotionError(message) from None


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape | None:
    result: Shape = ()
    for shape in shapes:
        if shape == result or not shape:
            continue
        longer, shorter = (shape, result) if len(shape) > len(result) else (result, shape)
        merged = list(longer)
        for axis, extent in enumerate(shorter, len(longer) - len(shorter)):
            if merged[axis] == 1:
                merged[axis] = extent
            elif extent not in (1, merged[axis]):
                return None
        result = tuple(merged)
    return result


def common_shape(operands: Sequence[Operand], operation: str) -> Shape:
    tensors = [operand for operand in operands if type(operand) is Tensor]
    shape = broadcast_shapes([tensor._node.shape for tensor in tensors])
    if shape is None:
        raise ValueError(f"{operation}: operands could not be broadcast together: {listing(tensors)}.")
    return shape


def common_order(operands: Sequence[Operand], rank: int) -> Order | None:
    """The layout of an elementwise result; `None` is row-major."""
    if rank < 2:
        return None
    tensors = [operand for operand in operands if type(operand) is Tensor]
    if all(tensor._strides is None for tensor in tensors):
        return None
    order = layout.common_order(rank, [(tensor.shape, tensor.strides) for tensor in tensors])
    return None if order == sorted(order) else order


def result(node: Node, order: Order | None = None, out: Any = None, operation: str = "") -> Tensor:
    """What a ufunc or reduction returns: `out` if there is one, a scalar if it is 0-d, or else a new array."""
    if out is None:
        return Tensor(node, order, not node.shape)
    if getattr(out, "shape", node.shape) != node.shape:
        raise ValueError(f"{operation}: out is {describe(out)}, but the result has shape {node.shape}.")
    return store(out, node, operation)


def store(target: Any, node: Node, operation: str) -> Tensor:
    """Casts `node` and writes it over `target`, which has its shape."""
    target = resolve(target)
    if type(target) is Tensor and not target._is_scalar:
        target._write(nodes.cast(node, target.dtype), operation)
    elif not isinstance(target, np.ndarray):
        raise TypeError(f"{operation}: the destination must be an array, not a scalar or a {type(target).__name__}.")
    elif node.varying and context.trace is not None:
        raise TracingError(
            f"{operation}: cannot write a traced value into a NumPy array, {describe(target)}, that the trace does not "
            "follow. Pass it in as an argument, or make it with np.zeros or the like inside the function."
        )
    else:
        target[...] = memory.value_of(Tensor(node), operation)
    return target  # type: ignore[no-any-return]


def as_axis(axis: Any, rank: int, operation: str, subject: Any) -> int:
    position = operator.index(axis)
    if not -rank <= position < rank:
        raise np.exceptions.AxisError(position, rank, f"{operation} of {describe(subject)}")
    return position % rank


def as_axes(axes: Any, rank: int, operation: str, subject: Any) -> tuple[int, ...]:
    """`None` is every axis."""
    if axes is None:
        return tuple(range(rank))
    positions = tuple(as_axis(axis, rank, operation, subject) for axis in as_integers(axes))
    if len(set(positions)) != len(positions):
        raise ValueError(f"{operation}: repeated axis in {axes} for {describe(subject)}.")
    return positions


def as_integers(value: Any) -> tuple[int, ...]:
    """One integer, or a sequence of them."""
    is_sequence = isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0
    return tuple(map(as_size, value)) if is_sequence else (as_size(value),)


def as_shape(value: Any, operation: str) -> Shape:
    shape = as_integers(value)
    if any(extent < 0 for extent in shape):
        raise ValueError(f"{operation}: negative dimensions are not allowed, but the shape is {shape}.")
    return shape
