"""Reading elements at computed positions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from thor._dtypes import INT64
from thor._graph import node as nodes
from thor._graph.node import INDEXED, Node, Shape
from thor._torch.aten.pointwise import clamp, common_dtype
from thor._torch.aten.table import Call, traced, translates
from thor._torch.aten.value import Operand, Value, as_value, common_shape, full, iota, where


class Selection(NamedTuple):
    """Elements of an array, as `gather` and `scatter` take them."""

    indices: list[Node]
    axes: list[int]
    shape: Shape

    @staticmethod
    def of(shape: Shape, indices: Sequence[Value | None]) -> Selection:
        """By NumPy's rule: the indices' axes replace those that they index, if adjacent, or else come first."""
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        block = common_shape([index.shape for index in given.values()])
        kept = [axis for axis in range(len(shape)) if axis not in given]
        start = min(given) if max(given) - min(given) < len(given) else 0
        extents = [shape[axis] for axis in kept]
        result = (*extents[:start], *block, *extents[start:])
        places = {axis: k if k < start else k + len(block) for k, axis in enumerate(kept)}
        end = start + len(block)
        spread = [index.to(INT64).spread(result, range(end - index.rank, end)).node for index in given.values()]
        return Selection(spread, [places.get(axis, INDEXED) for axis in range(len(shape))], result)

    @staticmethod
    def along(axis: int, index: Value) -> Selection:
        axes = [INDEXED if k == index.axis(axis) else k for k in range(index.rank)]
        return Selection([index.to(INT64).node], axes, index.shape)

    def read(self, x: Value) -> Value:
        return Value(nodes.gather(x.node, self.indices, self.axes))

    def write(self, base: Value, values: Operand, combine: str | None) -> Value:
        if 0 in self.shape:
            return base
        spread = as_value(values, base.dtype).broadcast(self.shape)
        return Value(nodes.scatter(base.node, spread.node, self.indices, self.axes, combine))


def not_negative(index: Value, extent: int) -> Value:
    """Puts negative indices out of range, for the operations in which PyTorch does not count them from the end."""
    index = index.to(INT64)
    return where(index < 0, index - extent, index)


def corner(x: Value, shape: Shape, spared: int | None = None) -> Value:
    """The first elements of `x` along each axis but one."""
    for axis, extent in enumerate(shape):
        x = x if axis == spared else x.slice(axis, 0, extent)
    return x


def taken_along(x: Value, axis: int, index: Value) -> Value:
    return Selection.along(axis, index).read(corner(x, index.shape, x.axis(axis)))


def taken(x: Value, axis: int, index: Value) -> Value:
    return Selection.of(x.shape, [*[None] * x.axis(axis), index]).read(x)


@translates("gather")
def _gather(call: Call, x: Value, axis: int, index: Value, _: Any) -> Value:
    x = x.at_least_vector()
    return taken_along(x, axis, not_negative(index.at_least_vector(), x.shape[axis]))


@translates("index_select")
def _index_select(call: Call, x: Value, axis: int, index: Value) -> Value:
    x = x.at_least_vector()
    return taken(x, axis, not_negative(index, x.shape[axis]))


@translates("embedding")
def _embedding(call: Call, table: Value, index: Value, *_: Any) -> Value:
    return _index_select(call, table, 0, index)


@translates("repeat_interleave.Tensor")
def _repeated_positions(call: Call, counts: Value, _: Any) -> Value:
    return _search(Value(nodes.scan(counts.to(INT64).node, "sum", 0)), iota(call.shape[0]), True)


def has_no_mask(arguments: dict[str, Any]) -> bool:
    return all(index is None or traced(index).dtype not in (torch.bool, torch.uint8) for index in arguments["indices"])


@translates("index.Tensor _unsafe_index.Tensor", when=has_no_mask)
def _index(call: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    return Selection.of(x.shape, indices).read(x)


@translates("masked_scatter")
def _masked_scatter(call: Call, x: Value, mask: Value, source: Value) -> Value:
    if not source.size:
        return x
    mask = mask.broadcast(call.shape)
    counts = Value(nodes.scan(mask.to(INT64).flatten().node, "sum", 0)).reshape(call.shape)
    return where(mask, taken(source.flatten(), 0, clamp(counts - 1, 0, None)), x)


def _search(table: Value, values: Operand, is_right: bool) -> Value:
    """A binary search of each row of `table` for the values in that row, or of one row for them all."""
    dtype, length = common_dtype(table, values), table.shape[-1]
    table, values = table.to(dtype), as_value(values, dtype)

    def passes(index: Value) -> Value:
        element = taken(table, 0, index) if table.rank == 1 else taken_along(table, -1, index)
        return ~(element > values) if is_right else ~(element >= values)

    low = full(0, INT64, values.shape)
    while length > 1:
        middle = low + length // 2
        low, length = where(passes(middle), middle, low), length - length // 2
    return low + passes(low).to(INT64) if length else low


@translates("searchsorted.Tensor searchsorted.Scalar")
def _searchsorted(call: Call, table: Value, values: Operand, _: Any, is_right: bool, side: Any, sorter: Any) -> Value:
    return _search(table if sorter is None else taken_along(table, -1, sorter), values, is_right or side == "right")


@translates("bucketize.Tensor bucketize.Scalar")
def _bucketize(call: Call, values: Operand, table: Value, _: Any, is_right: bool) -> Value:
    return _search(table, values, is_right)
