"""Operations whose results share memory with their operand."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch

from thor._graph import node as nodes
from thor._torch.aten.table import TABLE, Call, traced, translates
from thor._torch.aten.value import Value
from thor._torch.metadata import TensorType

view = functools.partial(translates, is_view=True)


@view(
    "view _unsafe_view _reshape_alias alias detach unsqueeze squeeze squeeze.dim squeeze.dims "
    "prims.view_of prims.squeeze prims.split_dim prims.collapse_view"
)
def _reshape(call: Call, x: Value, *_: Any) -> Value:
    return x.reshape(call.shape)


@view("expand")
def _expand(call: Call, x: Value, *_: Any) -> Value:
    return x.broadcast(call.shape)


@view("prims.broadcast_in_dim")
def _broadcast_in_dim(call: Call, x: Value, shape: Sequence[int], axes: Sequence[int]) -> Value:
    return x.spread(shape, axes)


@view("permute prims.transpose")
def _permute(call: Call, x: Value, order: Sequence[int]) -> Value:
    return x.permute(order)


@view("transpose.int t")
def _transpose(call: Call, x: Value, first: int = 0, second: int = -1) -> Value:
    return x.transpose(first, second)


@view("select.int")
def _select(call: Call, x: Value, axis: int, index: int) -> Value:
    return x.select(axis, index % x.shape[axis])


def first_of_slice(start: int | None, extent: int) -> int:
    return slice(start, None).indices(extent)[0]


@view("slice.Tensor")
def _slice(call: Call, x: Value, axis: int, start: int | None, end: int | None, step: int) -> Value:
    return x.slice(axis, first_of_slice(start, x.shape[axis]), call.shape[axis], step)


@translates("unsafe_split.Tensor unsafe_split_with_sizes")
@view("split.Tensor split_with_sizes")
def _split(call: Call, x: Value, sizes: Any, axis: int) -> list[Value]:
    lengths = [result.shape[axis] for result in call.results if result]
    starts = itertools.accumulate(lengths, initial=0)
    return [x.slice(axis, start, length) for start, length in zip(starts, lengths, strict=False)]


@view("unbind.int")
def _unbind(call: Call, x: Value, axis: int) -> list[Value]:
    return [x.select(axis, index) for index in range(x.shape[axis])]


@view("diagonal")
def _diagonal(call: Call, x: Value, offset: int, first: int, second: int) -> Value:
    starts = {x.axis(first): max(-offset, 0), x.axis(second): max(offset, 0)}
    kept = [axis for axis in range(x.rank) if axis not in starts]
    steps = [{len(kept) if axis in starts else kept.index(axis): 1} for axis in range(x.rank)]
    return Value(nodes.affine_view(x.node, call.shape, [starts.get(axis, 0) for axis in range(x.rank)], steps))


@view("unfold")
def _unfold(call: Call, x: Value, axis: int, size: int, step: int) -> Value:
    steps = [{k: step, x.rank: 1} if k == x.axis(axis) else {k: 1} for k in range(x.rank)]
    return Value(nodes.affine_view(x.node, call.shape, [0] * x.rank, steps))


def _keeps_elements(arguments: dict[str, Any]) -> bool:
    old, new = traced(arguments["self"]).dtype, arguments["dtype"]
    return old.itemsize == new.itemsize and torch.bool not in (old, new)


@view("view.dtype", when=_keeps_elements)
def _bitcast(call: Call, x: Value, _: Any) -> Value:
    return Value(nodes.bitcast(x.node, call.dtype))


def _fills_its_memory(arguments: dict[str, Any]) -> bool:
    """Whether the first argument is a new and gapless tensor, so that its value says what is at every address."""
    node = arguments["self"]
    layout = TensorType.of(traced(node))
    return node.target in TABLE and not TABLE[node.target].is_view and not layout.symbols and layout.is_dense


@view("as_strided", when=_fills_its_memory, reads_memory=True)
def _as_strided(call: Call, x: Value, shape: Sequence[int], strides: Sequence[int], offset: int | None) -> Value:
    assert call.source is not None
    memory, start = x.permute(call.source.order).flatten(), 0 if offset is None else offset - call.source.offset
    return Value(nodes.affine_view(memory.node, call.shape, [start], [dict(enumerate(strides))]))
