"""What an expression becomes when it is stamped."""

from __future__ import annotations

from typing import Any, NamedTuple

from thor._array.tensor import Tensor
from thor._dtypes import FLOAT32, INT64
from thor._graph import marks
from thor._graph import node as nodes
from thor._graph.node import Node, Shape
from thor.physical._data_types import FLOATS, FP8, DataType, promoted, storage_of, stored

_KEEP_VALUES = ("view", "affine_view", "reshape", "variable", "differentiate_as")


class Value(NamedTuple):
    #: A tensor. It is float32 whichever float type `dtype` is, and is rounded only where it must be.
    data: Any
    dtype: DataType
    #: Whether it is a constant or a run-time scalar, which takes no part in promotion.
    is_weak: bool = False

    @property
    def node(self) -> Node:
        return self.data._read()  # type: ignore[no-any-return]

    @property
    def shape(self) -> Shape:
        return self.data.shape  # type: ignore[no-any-return]

    def holding(self, data: Any) -> Value:
        """The result of an operation that keeps its dtype."""
        return Value(Tensor(data) if isinstance(data, Node) else data, DataType.fp32 if self.is_weak else self.dtype)

    def __str__(self) -> str:
        return f"{self.dtype.name} {list(self.shape)}"


def loaded(node: Node, dtype: DataType, is_weak: bool = False) -> Value:
    if dtype in (DataType.fp64, DataType.tf32):
        raise RuntimeError(f"Equations do not support the dtype {dtype.name}. Convert to fp32 with clone_copy_async.")
    return Value(Tensor(nodes.cast(node, FLOAT32) if dtype in FLOATS else node), dtype, is_weak)


def converted(x: Value, dtype: DataType) -> Value:
    """Really rounds. The gradient passes through unrounded."""
    if _is_exactly(x.node, dtype):
        return x._replace(dtype=dtype)
    result = loaded(stored(x.node, dtype), dtype, x.is_weak and dtype in FLOATS)
    return result._replace(data=differentiated_as(result.data, x.data)) if {x.dtype, dtype} <= {*FLOATS} else result


def differentiated_as(data: Any, formula: Any) -> Any:
    """`data`, with the gradient of another formula, which has this interface's slope at kinks."""
    return Tensor(marks.differentiate_as(data._read(), formula._read()))


def float_type(*operands: Value) -> DataType:
    """The promotion of operands that must be floats."""
    for x in operands:
        if x.dtype not in FLOATS:
            raise RuntimeError(f"takes floats, not {x}. Convert it with cast.")
    return promoted(x.dtype for x in operands if not x.is_weak)


def factor(x: Value) -> Any:
    """An operand of a product. Halves are rounded, so that a GPU can use its tensor cores."""
    if x.dtype in FP8 or _is_exactly(x.node, x.dtype):
        return x.data
    return x.data.astype(storage_of(x.dtype)).astype(FLOAT32)


def as_indices(x: Value) -> Any:
    """As int64. Those too large for it are still out of every range."""
    if storage_of(x.dtype).kind != "u":
        raise RuntimeError(f"indices and offsets must be unsigned integers, not {x}.")
    return (x.data.clip(max=2**62) if x.dtype is DataType.uint64 else x.data).astype(INT64)


def positions(shape: Shape, axis: int) -> Any:
    """The index along `axis` of each element."""
    return Tensor(nodes.spread(nodes.iota(shape[axis]), shape, [axis % len(shape)]))


def _is_exactly(node: Node, dtype: DataType) -> bool:
    while node.op in _KEEP_VALUES:
        node = node.operands[0]
    is_widened = node.op == "astype" and node.dtype is FLOAT32 and dtype in FLOATS
    return node.dtype is storage_of(dtype) or (is_widened and node.operands[0].dtype is storage_of(dtype))
