"""The steps that lead from an array to a view of it. Reading takes a step, and writing undoes it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from thor._dtypes import INT64
from thor._graph import node as nodes
from thor._graph.extent import typical
from thor._graph.node import FIXED, INDEXED, Coordinates, Node, Shape


class Pick(NamedTuple):
    """Drops an axis, at a position that only the running program knows: `x[i]`, for a traced `i`."""

    axis: int
    position: Node

    def operands(self, shape: Shape) -> tuple[list[Node], list[int]]:
        """The indices and axes of the gather or scatter, for a view of `shape`."""
        return [nodes.broadcast(self.position, shape)], [*range(self.axis), INDEXED, *range(self.axis, len(shape))]


class Windows(NamedTuple):
    """Runs several axes along one, as `nodes.affine_view` does. Elements then repeat, so it is never written."""

    offsets: Sequence[int]
    steps: Sequence[dict[int, int]]


#: `None` is a reshape, and 0 and 1 take the real and the imaginary parts.
Step: TypeAlias = "Coordinates | Pick | Windows | int | None"


def take(node: Node, shape: Shape, step: Step) -> Node:
    if step is None:
        return nodes.reshape(node, shape)
    if isinstance(step, int):
        return nodes.parts(node)[step]
    if isinstance(step, Pick):
        return nodes.gather(node, *step.operands(shape))
    if isinstance(step, Windows):
        return nodes.affine_view(node, shape, *step)
    return nodes.view(node, shape, step)


def undo(base: Node, step: Step, old: Node, contents: Node) -> Node:
    """`base`, with `contents` in the place of `old`, the view that `step` leads to."""
    assert not isinstance(step, Windows)
    if step is None:
        return nodes.reshape(contents, base.shape)
    if isinstance(step, int):
        return nodes.pair(*(contents if k == step else part for k, part in enumerate(nodes.parts(base))))
    if isinstance(step, Pick):
        return nodes.scatter(base, contents, *step.operands(contents.shape), None)
    reals = zip(nodes.parts(base), nodes.parts(old), nodes.parts(contents), strict=True)
    return nodes.from_parts([_place(*same, step) for same in reals])


def _place(base: Node, old: Node, contents: Node, step: Coordinates) -> Node:
    if contents.op == "scatter" and contents.operands[0] is old and (direct := _scattered_past(base, step, contents)):
        return direct
    region = tuple(1 if axis == FIXED else contents.shape[axis] for _, axis, _ in step)
    inverse = [(0, FIXED, 0)] * len(contents.shape)
    for source_axis, (_, axis, _) in enumerate(step):
        if axis != FIXED:
            inverse[axis] = (0, source_axis, 1)
    starts = tuple(offset for offset, _, _ in step)
    strides = tuple(stride or 1 for _, _, stride in step)
    return nodes.update(base, nodes.view(contents, region, tuple(inverse)), starts, strides)


def _scattered_past(base: Node, step: Coordinates, scatter: Node) -> Node | None:
    """A scatter of a few values into a view, as one into `base`, so that `x[i, 1:-1] = v` copies no other row."""
    view, values, *indices = scatter.operands
    value_axes, combine = scatter.attributes
    given = dict(zip([axis for axis, along in enumerate(value_axes) if along == INDEXED], indices, strict=True))
    is_few = 2 * typical(math.prod(values.shape)) <= typical(math.prod(view.shape))
    if not is_few or not given.keys() <= {axis for _, axis, _ in step}:
        return None
    positions, axes = [], []
    for extent, (offset, axis, stride) in zip(base.shape, step, strict=True):
        is_whole = axis != FIXED and (offset, stride, view.shape[axis]) == (0, 1, extent)
        axes.append(value_axes[axis] if is_whole else INDEXED)
        if axis == FIXED:
            positions.append(nodes.constant(offset, INT64, values.shape))
        elif not is_whole:
            table = nodes.view(nodes.iota(extent), (view.shape[axis],), ((offset, 0, stride),))
            if axis in given:  # The gather checks the index against the view.
                positions.append(nodes.gather(table, [given[axis]], [INDEXED]))
            else:
                positions.append(nodes.spread(table, values.shape, [value_axes[axis]]))
        elif axis in given:
            positions.append(given[axis])
    return nodes.scatter(base, values, positions, axes, combine)


def compose(first: Coordinates, second: Coordinates) -> Coordinates:
    composed = []
    for offset, axis, step in first:
        start, result_axis, stride = (0, FIXED, 0) if axis == FIXED else second[axis]
        composed.append((offset + step * start, result_axis, step * stride))
    return tuple(composed)
