"""Reads of a small part of an updated array, taken from the values that were stored there instead.

A loop that fills an array row by row reads each version of it. Reverse mode would keep all those versions, and add a
whole array for each row. After this only the last version is read, and both passes cost what the rows do.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Sequence

import numpy as np

from thor._graph import node as nodes
from thor._graph.node import FIXED, Node, Shape
from thor._graph.replay import rebuilt, since
from thor._origins import each_as_origin

#: A read counts as small if the array is at least this many times larger.
_SMALL = 4
#: A read that would be pieced together from more stores than these is left as it is.
_MOST_PIECES = 8


class _Series:
    """Updates of boxes, each of the one before."""

    def __init__(self, updates: list[Node]) -> None:
        self.updates = updates
        self._lows = [update.attributes[0] for update in updates]
        self._highs = [tuple(map(operator.add, each.attributes[0], each.operands[1].shape)) for each in updates]
        self._bounds = np.array([self._lows, self._highs]).transpose(2, 0, 1).copy()  # By axis, to be searched quickly.

    def read(self, last: int, low: Shape, high: Shape, copies: dict[Node, Node]) -> Node | None:
        """The box from `low` to `high` of what update number `last` gives."""
        visible = self._visible(last, low, high)
        if len(visible) > _MOST_PIECES:
            return None
        base = self.updates[0].operands[0]
        box = _box(copies.get(base, base), low, high)
        for number in reversed(visible):
            values, origin = self.updates[number].operands[1], self._lows[number]
            start, stop = tuple(map(max, origin, low)), tuple(map(min, self._highs[number], high))
            piece = _box(copies.get(values, values), _minus(start, origin), _minus(stop, origin))
            box = nodes.update(box, piece, _minus(start, low), (1,) * len(low))
        return box

    def _visible(self, last: int, low: Shape, high: Shape) -> list[int]:
        """The updates that meet the box, from `last` back to one that covers it. It stops once there are too many."""
        meets = True
        for (lows, highs), start, stop in zip(self._bounds[..., : last + 1], low, high, strict=True):
            meets = meets & (lows < stop) & (highs > start)
        visible = []
        for number in np.flatnonzero(meets)[::-1][: _MOST_PIECES + 1].tolist():
            visible.append(number)
            if min(_minus(low, self._lows[number]) + _minus(self._highs[number], high)) >= 0:
                break
        return visible


def forward_stores(outputs: Sequence[Node], start: int, inputs: Collection[Node] = ()) -> list[Node]:
    """`outputs`, with the nodes made since the serial `start` rewritten. It does not look behind `inputs`."""
    recent = since(start, outputs, inputs)
    places = _find_series(recent)
    copies: dict[Node, Node] = {}
    for node in each_as_origin(recent if places else ()):
        source = node.operands[0] if node.op == "view" else None
        if source in places and (forwarded := _forwarded(node, *places[source], copies)):
            copies[node] = forwarded
        elif not copies.keys().isdisjoint(node.operands):
            copies[node] = rebuilt(node, [copies.get(operand, operand) for operand in node.operands])
    return [copies.get(node, node) for node in outputs]


def _find_series(recent: Sequence[Node]) -> dict[Node, tuple[_Series, int]]:
    by_last: dict[Node, list[Node]] = {}
    for node in recent:
        if (
            node.op == "update"
            and set(node.attributes[1]) == {1}
            and _is_concrete(node.shape, node.attributes[0], node.operands[1].shape)
        ):
            by_last[node] = by_last.pop(node.operands[0], [])
            by_last[node].append(node)
    return {
        update: (series, number)
        for series in map(_Series, by_last.values())
        for number, update in enumerate(series.updates)
    }


def _forwarded(view: Node, series: _Series, last: int, copies: dict[Node, Node]) -> Node | None:
    if 0 in view.shape or not _is_concrete(view.shape, *view.attributes):
        return None
    ends = [
        (offset, offset + (0 if axis == FIXED else step * (view.shape[axis] - 1)))
        for offset, axis, step in view.attributes
    ]
    low, high = tuple(map(min, ends)), tuple(max(pair) + 1 for pair in ends)
    if _SMALL * math.prod(_minus(high, low)) > math.prod(view.operands[0].shape):
        return None
    box = series.read(last, low, high, copies)
    moved = tuple(
        (offset - start, axis, step) for (offset, axis, step), start in zip(view.attributes, low, strict=True)
    )
    return box and nodes.view(box, view.shape, moved)


def _box(node: Node, low: Sequence[int], high: Sequence[int]) -> Node:
    return nodes.view(node, _minus(high, low), tuple((start, axis, 1) for axis, start in enumerate(low)))


def _minus(first: Sequence[int], second: Sequence[int]) -> Shape:
    return tuple(map(operator.sub, first, second))


def _is_concrete(*groups: Sequence[int]) -> bool:
    """Whether none of the numbers depends on a named dimension."""
    return all(type(number) is int for group in groups for number in group)
