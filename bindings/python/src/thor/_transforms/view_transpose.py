"""The transpose of an affine view, as sums, selects and pads, which all fuse.

A broadcast axis is summed. A diagonal becomes a select. Two axes that run along one, as a window and its position do,
are overlapped and added. What is left is a slice.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from thor._graph import node as nodes
from thor._graph.extent import typical
from thor._graph.node import Node, Shape
from thor._graph.term import Term, where
from thor._transforms.cotangents import Placed
from thor._transforms.sums import factored_sum
from thor._transforms.terms import flipped, padded, positions, summed


def transposed_view(
    cotangent: Node, source: Shape, offsets: Sequence[int], steps: Sequence[dict[int, int]]
) -> Placed | None:
    """For each axis of `source`, `steps` maps the axes of the view that run along it to their steps."""
    if 0 in cotangent.shape:
        return None
    shape = cotangent.shape
    steps = [{axis: step for axis, step in own.items() if step and shape[axis] != 1} for own in steps]
    node = _separated(cotangent, [axis for own in steps for axis in own])

    starts, strides = [], []
    for axis, (offset, own) in enumerate(zip(offsets, steps, strict=True)):
        for number, step in enumerate(own.values(), axis):
            if step < 0:
                offset += step * (node.shape[number] - 1)
                node = flipped(node, number)
        stride, *others = [abs(step) for step in own.values()] or [1]
        if not own:
            node = nodes.reshape(node, (*node.shape[:axis], 1, *node.shape[axis:]))
        for step in others:
            node, stride = _merged(node, axis, stride, step), math.gcd(stride, step)
        starts.append(offset)
        strides.append(stride)
    return Placed(node, tuple(starts), tuple(strides))


def _separated(node: Node, axes: Sequence[int]) -> Node:
    """With these axes, in this order. It sums the others, and puts an axis that repeats on a diagonal."""
    kept = sorted(set(axes))
    node = factored_sum(node, [axis for axis, extent in enumerate(node.shape) if axis not in kept and extent != 1])
    node = nodes.reshape(node, tuple(extent for extent in node.shape if extent != 1))
    shape = tuple(node.shape[kept.index(axis)] for axis in axes)
    result = Term(nodes.spread(node, shape, [axes.index(axis) for axis in kept]))
    for place, axis in enumerate(axes):
        if axes.index(axis) != place:
            result = where(Term(positions(shape, place)).equals(Term(positions(shape, axes.index(axis)))), result, 0)
    return result.node


def _merged(node: Node, axis: int, first: int, second: int) -> Node:
    """Adds element `(i, j)` of `axis` and the next into `(i * first + j * second) / gcd(first, second)` of one axis."""
    if first < second:
        node = nodes.permuted(node, [*range(axis), axis + 1, axis, *range(axis + 2, len(node.shape))])
    period, gap = (step // math.gcd(first, second) for step in (max(first, second), min(first, second)))
    before, (count, size), after = node.shape[:axis], node.shape[axis : axis + 2], node.shape[axis + 2 :]
    span = (size - 1) * gap + 1
    if gap > 1:
        steps = nodes.with_extent((1,) * len(node.shape), axis + 1, gap)
        node = nodes.update(
            nodes.constant(0, node.dtype, (*before, count, span, *after)), node, (0,) * len(steps), steps
        )
    # Each window is cut into periods, which then overlap in steps of one.
    periods = -(-span // period)
    node = padded(node, axis + 1, 0, periods * period - span)
    node = _overlapped(nodes.reshape(node, (*before, count, periods, period, *after)), axis)
    whole = nodes.reshape(node, (*before, (count + periods - 1) * period, *after))
    return nodes.sliced(whole, axis, 0, (count - 1) * period + span)


def _overlapped(node: Node, axis: int) -> Node:
    """Adds element `(i, j)` of `axis` and the next into `i + j` of one axis."""
    long, short = (axis, axis + 1) if typical(node.shape[axis]) >= typical(node.shape[axis + 1]) else (axis + 1, axis)
    margin = node.shape[short] - 1
    shape = nodes.with_extent(node.shape, long, node.shape[long] + margin)
    if not margin:
        return nodes.reshape(node, shape[:short] + shape[short + 1 :])
    steps = [{long: 1, short: -1} if k == long else {k: 1} for k in range(len(shape))]
    offsets = nodes.with_extent((0,) * len(shape), long, margin)
    return summed(nodes.affine_view(padded(node, long, margin, margin), shape, offsets, steps), [short])
