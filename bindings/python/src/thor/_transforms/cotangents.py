"""The parts that a node's cotangent receives from its readers, and the cheapest way to add them up."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from thor._graph import node as nodes
from thor._graph.extent import typical
from thor._graph.node import Node, Shape
from thor._transforms.terms import added, or_zeros, padded, widened

#: A sum of padded slices visits every element for each slice. With more than these, they are added one by one.
_MOST_PADS = 32
#: Slices count as small if the array is at least this many times larger.
_SMALL = 4


class Placed(NamedTuple):
    """Zero, but for a slice. The steps are positive."""

    values: Node
    starts: Shape
    steps: Shape


class Scattered(NamedTuple):
    """Zero, plus `values` at `indices`."""

    values: Node
    indices: Sequence[Node]
    value_axes: Sequence[int]


class OfResult(NamedTuple):
    """For one result of a call."""

    position: int
    cotangent: Node


Part: TypeAlias = "Node | Placed | Scattered | OfResult | None"


def origin_of(part: Node | Placed | Scattered) -> int:
    return (part if isinstance(part, Node) else part.values).origin


def by_result(parts: Sequence[OfResult]) -> dict[int, Node]:
    totals: dict[int, Node] = {}
    for position, cotangent in parts:
        totals[position] = nodes.elementwise("add", totals[position], cotangent) if position in totals else cotangent
    return totals


def total(model: Node, parts: Sequence[Part]) -> Node:
    """The sum of `parts`, with the shape and dtype of `model`."""
    if 0 in model.shape:
        return nodes.constant_like(0, model)
    slices = _merged([part for part in parts if isinstance(part, Placed)])
    wholes = [part for part in parts if isinstance(part, Node)]
    if not _patches_series(model, wholes, slices):
        bands, slices = _bands(slices, model.shape)
        wholes += bands
        if len(slices) <= _MOST_PADS:
            wholes, slices = wholes + [_padded_to(model, box) for box in slices], []
    result = or_zeros(added(wholes), model)
    for values, starts, steps in slices:
        before = nodes.view(result, values.shape, tuple(zip(starts, range(len(starts)), steps, strict=True)))
        result = nodes.update(result, nodes.elementwise("add", before, values), starts, steps)
    for part in parts:
        if isinstance(part, Scattered):
            result = nodes.scatter(widened(result), widened(part.values), part.indices, part.value_axes, "sum")
    return nodes.cast(result, model.dtype)


def _patches_series(model: Node, wholes: Sequence[Node], slices: Sequence[Placed]) -> bool:
    """Whether the slices are a small change to one of a series of updates, which then stays in place."""
    if len(wholes) != 1 or not {model.op, wholes[0].op} <= {"update", "scatter"}:
        return False
    return _SMALL * sum(typical(math.prod(part.values.shape)) for part in slices) <= typical(math.prod(model.shape))


def _merged(slices: Sequence[Placed]) -> list[Placed]:
    """With one for each region."""
    regions: dict[tuple[Shape, Shape, Shape], Node] = {}
    for values, starts, steps in slices:
        key = values.shape, starts, steps
        regions[key] = nodes.elementwise("add", regions[key], values) if key in regions else values
    return [Placed(values, starts, steps) for (_, starts, steps), values in regions.items()]


def _bands(slices: Sequence[Placed], shape: Shape) -> tuple[list[Node], list[Placed]]:
    """Joins the slices that cut a single axis into as few whole arrays as it can. It also returns the other slices."""
    by_axis: dict[int, list[Placed]] = collections.defaultdict(list)
    whole, others = [], []
    for part in slices:
        cut = [axis for axis, extent in enumerate(shape) if part.values.shape[axis] != extent]
        if not cut:
            whole.append(part.values)
        elif len(cut) == 1 and part.steps[cut[0]] == 1 and type(shape[cut[0]]) is int:
            by_axis[cut[0]].append(part)
        else:
            others.append(part)
    for axis, group in by_axis.items():
        whole += _side_by_side(group, axis, shape[axis])
    return whole, others


def _side_by_side(slices: Sequence[Placed], axis: int, length: int) -> list[Node]:
    rows: list[list[Node]] = []
    ends: list[int] = []
    for values, starts, _ in sorted(slices, key=lambda part: part.starts[axis]):
        row = next((row for row, end in enumerate(ends) if end <= starts[axis]), len(rows))
        if row == len(rows):
            rows.append([])
            ends.append(0)
        rows[row] += [_gap(values, axis, starts[axis] - ends[row]), values]
        ends[row] = starts[axis] + values.shape[axis]
    return [nodes.concat([*row, _gap(row[0], axis, length - end)], axis) for row, end in zip(rows, ends, strict=True)]


def _gap(model: Node, axis: int, length: int) -> Node:
    return nodes.constant(0, model.dtype, nodes.with_extent(model.shape, axis, length))


def _padded_to(model: Node, part: Placed) -> Node:
    values, starts, steps = part
    if any(step != 1 for step in steps):
        return nodes.update(nodes.constant_like(0, model), values, starts, steps)
    for axis, start in reversed(list(enumerate(starts))):
        values = padded(values, axis, start, model.shape[axis] - start - values.shape[axis])
    return values
