"""The steps that lead from an array to a view of it. Reading takes a step, and writing undoes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from thor._graph import node as nodes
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


def undo(base: Node, step: Step, contents: Node) -> Node:
    """`base`, with `contents` in the place of the view that `step` leads to."""
    assert not isinstance(step, Windows)
    if step is None:
        return nodes.reshape(contents, base.shape)
    if isinstance(step, int):
        return nodes.pair(*(contents if k == step else part for k, part in enumerate(nodes.parts(base))))
    if isinstance(step, Pick):
        return nodes.scatter(base, contents, *step.operands(contents.shape), None)
    region = tuple(1 if axis == FIXED else contents.shape[axis] for _, axis, _ in step)
    inverse = [(0, FIXED, 0)] * len(contents.shape)
    for source_axis, (_, axis, _) in enumerate(step):
        if axis != FIXED:
            inverse[axis] = (0, source_axis, 1)
    starts = tuple(offset for offset, _, _ in step)
    strides = tuple(stride or 1 for _, _, stride in step)
    return nodes.update(base, nodes.view(contents, region, tuple(inverse)), starts, strides)


def compose(first: Coordinates, second: Coordinates) -> Coordinates:
    composed = []
    for offset, axis, step in first:
        start, result_axis, stride = (0, FIXED, 0) if axis == FIXED else second[axis]
        composed.append((offset + step * start, result_axis, step * stride))
    return tuple(composed)
