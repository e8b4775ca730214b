"""Operations that only move or convert elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from thor._graph import node as nodes
from thor._torch.aten.table import Call, translates
from thor._torch.aten.value import Operand, Value, as_value, concat, full, gradients, iota, positions, where
from thor._torch.aten.views import first_of_slice
from thor.nn._windows import padded


@translates("clone _to_copy lift_fresh_copy prims.convert_element_type")
def _clone(call: Call, x: Operand, *_: Any) -> Operand:
    return x


@translates("copy fill.Tensor")
@translates("copy_", when=lambda arguments: arguments["self"].op == "placeholder")
def _copy(call: Call, target: Value, source: Operand, *_: Any) -> Value:
    return as_value(source, call.dtype).broadcast(call.shape)


@translates("cat")
def _cat(call: Call, pieces: Sequence[Value], axis: int) -> Value:
    return concat([piece.to(call.dtype) for piece in pieces if piece.size], axis)


@translates("stack")
def _stack(call: Call, pieces: Sequence[Value], axis: int) -> Value:
    return concat([piece.to(call.dtype).unsqueeze(axis) for piece in pieces], axis)


@translates("repeat")
def _repeat(call: Call, x: Value, counts: Sequence[int]) -> Value:
    x = x.reshape((1,) * (len(counts) - x.rank) + x.shape)
    pairs = [extent for pair in zip(counts, x.shape, strict=True) for extent in pair]
    return x.spread(pairs, range(1, len(pairs), 2)).reshape(call.shape)


def _flipped(x: Value, axis: int) -> Value:
    return x.slice(axis, x.shape[axis] - 1, x.shape[axis], -1)


@translates("flip prims.rev")
def _flip(call: Call, x: Value, axes: Sequence[int]) -> Value:
    for axis in axes if x.rank else ():
        x = _flipped(x, axis)
    return x


@translates("roll")
def _roll(call: Call, x: Value, shifts: Sequence[int], axes: Sequence[int]) -> Value:
    x = x if axes and x.rank else x.flatten()
    for shift, axis in zip(shifts, axes or [0], strict=True):
        if moved := shift % x.shape[axis]:
            kept = x.shape[axis] - moved
            x = concat([x.slice(axis, kept, moved), x.slice(axis, 0, kept)], axis)
    return x.reshape(call.shape)


@translates("tril")
def _tril(call: Call, x: Value, diagonal: int) -> Value:
    return where(positions(x.shape, -1) - positions(x.shape, -2) <= diagonal, x, 0)


@translates("triu")
def _triu(call: Call, x: Value, diagonal: int) -> Value:
    return where(positions(x.shape, -1) - positions(x.shape, -2) >= diagonal, x, 0)


# Padding. PyTorch lists the widths from the last axis to the first.


def _widths(padding: Sequence[int]) -> list[tuple[int, int]]:
    return list(zip(padding[::2], padding[1::2], strict=True))[::-1]


@translates("constant_pad_nd")
def _pad(call: Call, x: Value, padding: Sequence[int], fill: float) -> Value:
    return Value(padded(x.node, _widths(padding), fill))


def _extended(x: Value, padding: Sequence[int], reflects: bool) -> Value:
    widths = _widths(padding)
    for axis, (before, after) in enumerate(widths, x.rank - len(widths)):
        last, step = x.shape[axis] - 1, -1 if reflects else 0
        start = x.slice(axis, max(before, 0) if reflects else 0, max(before, 0), step)
        end = x.slice(axis, last + step, max(after, 0), step)
        x = concat([start, x, end], axis)
        x = x.slice(axis, max(-before, 0), last + 1 + before + after)
    return x


def _enter_padding(kind: str) -> None:
    reflects = kind == "reflection"

    @translates(" ".join(f"{kind}_pad{rank}d" for rank in (1, 2, 3)))
    def forward(call: Call, x: Value, padding: Sequence[int]) -> Value:
        return _extended(x, padding, reflects)

    @translates(" ".join(f"{kind}_pad{rank}d_backward" for rank in (1, 2, 3)))
    def backward(call: Call, gradient: Value, x: Value, padding: Sequence[int]) -> Value | None:
        return gradients(lambda x: _extended(x, padding, reflects), gradient, x.widened())[0]


_enter_padding("reflection")
_enter_padding("replication")


# What functionalization makes of a write to a view, and differentiation of a read from one.


def updated(base: Value, values: Value, axis: int, start: int, step: int = 1) -> Value:
    if not values.size:
        return base
    starts, steps = [0] * base.rank, [1] * base.rank
    starts[axis], steps[axis] = start, step
    return Value(nodes.update(base.node, values.to(base.dtype).node, tuple(starts), tuple(steps)))


@translates("slice_scatter")
def _slice_scatter(call: Call, base: Value, values: Value, axis: int, start: int | None, _: Any, step: int) -> Value:
    return updated(base, values, axis, first_of_slice(start, base.shape[axis]), step)


@translates("select_scatter")
def _select_scatter(call: Call, base: Value, values: Value, axis: int, index: int) -> Value:
    return updated(base, values.unsqueeze(axis), axis, index % base.shape[axis])


@translates("slice_backward")
def _slice_backward(call: Call, gradient: Value, shape: Sequence[int], *place: Any) -> Value:
    return _slice_scatter(call, full(0, call.dtype, shape), gradient, *place)


@translates("select_backward")
def _select_backward(call: Call, gradient: Value, shape: Sequence[int], *place: Any) -> Value:
    return _select_scatter(call, full(0, call.dtype, shape), gradient, *place)


@translates("diagonal_scatter")
def _diagonal_scatter(call: Call, base: Value, values: Value, offset: int, first: int, second: int) -> Value:
    if not values.size:
        return base
    first, second = base.axis(first), base.axis(second)
    along, shape = first if offset >= 0 else second, base.shape
    values = Value(padded(values.to(base.dtype).node, [(0, shape[along] - values.shape[-1])], 0))
    others = [axis for axis in range(base.rank) if axis not in (first, second)]
    on_diagonal = (iota(shape[second]).spread(shape, [second]) - iota(shape[first]).spread(shape, [first])).equals(
        offset
    )
    return where(on_diagonal, values.spread(shape, [*others, along]), base)
