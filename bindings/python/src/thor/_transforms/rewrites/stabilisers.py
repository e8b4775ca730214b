"""Keeps derivatives out of a maximum that cancels, as the one in a softmax or a logsumexp does.

Its gradient is zero, but only as the sum of terms that cost two more passes over each row.
"""

from __future__ import annotations

import collections
import heapq
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from thor._dtypes import is_float
from thor._graph import marks
from thor._graph.node import INDEXED, Node
from thor._graph.replay import between, rebuilt
from thor._transforms.terms import literal


class _Response(NamedTuple):
    """What adding `d` to the maximum does to a node: it adds `rate * d`, or if it `scales`, multiplies by `exp` of that."""

    rate: float
    scales: bool
    axes: tuple[int, ...]  #: Those of the node along which `d` varies.


def hold_stabilisers(outputs: Sequence[Node], inputs: Sequence[Node]) -> Sequence[Node]:
    dependent = between(inputs, outputs)
    subtracted = {_beneath_views(node.operands[1]) for node in dependent if node.op == "subtract"}
    candidates = {node for node in subtracted if is_extreme(node)}
    if not candidates:
        return outputs
    readers: dict[Node, list[Node]] = collections.defaultdict(list)
    for node in dependent:
        for operand in node.operands:
            readers[operand].append(node)
    copies: dict[Node, Node] = {}
    for node in dependent:
        if not copies.keys().isdisjoint(node.operands):
            copies[node] = rebuilt(node, [copies.get(operand, operand) for operand in node.operands])
        if node in candidates and _cancels(node, readers, outputs):
            copies[node] = marks.stop_gradient(copies.get(node, node))
    return [copies.get(node, node) for node in outputs]


def is_extreme(node: Node) -> bool:
    """Whether it is a maximum or minimum along some axes, perhaps kept finite by a constant."""
    if node.op in ("view", "reshape", "astype", "maximum", "where"):
        values = [value for value in node.operands[node.op == "where" :] if value.op != "constant"]
        return len(values) == 1 and is_extreme(values[0])
    return node.op == "reduce" and node.attributes[0] in ("max", "min")


def _beneath_views(node: Node) -> Node:
    while node.op == "view":
        node = node.operands[0]
    return node


def _cancels(shift: Node, readers: Mapping[Node, list[Node]], outputs: Sequence[Node]) -> bool:
    responses = {shift: _Response(1, False, tuple(axis for axis, extent in enumerate(shift.shape) if extent != 1))}
    pending, seen = [(shift.serial, shift)], {shift}
    while pending:
        _, node = heapq.heappop(pending)
        response = responses.get(node) or _respond(node, [responses.get(operand) for operand in node.operands])
        if response is None or (response.rate and node in outputs):
            return False
        if response.rate:
            responses[node] = response
            for reader in set(readers[node]) - seen:
                seen.add(reader)
                heapq.heappush(pending, (reader.serial, reader))
    return True


def _respond(node: Node, given: Sequence[_Response | None]) -> _Response | None:
    """From those of the operands, where `None` is no change. It gives `None` for a change of any other form."""
    first = next(response for response in given if response)
    if not is_float(node.dtype) or any(response[1:] != first[1:] for response in given if response):
        return None
    op, rates = node.op, [response.rate if response else 0 for response in given]
    if op in ("astype", "negative"):
        return first if op == "astype" or first.scales else first._replace(rate=-first.rate)
    if op == ("log" if first.scales else "exp"):
        return first._replace(scales=not first.scales)
    if op in (("multiply", "divide") if first.scales else ("add", "subtract")):
        return first._replace(rate=rates[0] + rates[1] if op in ("add", "multiply") else rates[0] - rates[1])
    if op in ("multiply", "divide"):
        factor = literal(node.operands[1]) or (literal(node.operands[0]) if op == "multiply" else None)
        return first._replace(rate=first.rate * factor if op == "multiply" else first.rate / factor) if factor else None
    if op == "where":
        unmoved = 0 if first.scales else -math.inf
        choices = zip(rates[1:], node.operands[1:], strict=True)
        return first if all(rate == first.rate or literal(choice) == unmoved for rate, choice in choices) else None
    moved = _moved_axes(node, first)
    return None if moved is None else first._replace(axes=moved)


def _moved_axes(node: Node, source: _Response) -> tuple[int, ...] | None:
    if node.op == "view":
        coordinates = [node.attributes[axis] for axis in source.axes]
        is_whole = all((offset, step) == (0, 1) for offset, _, step in coordinates)
        return tuple(axis for _, axis, _ in coordinates) if is_whole else None
    if node.op == "gather":
        axes = tuple(node.attributes[axis] for axis in source.axes)
        return None if INDEXED in axes else axes
    if node.op == "reduce" and node.attributes[0] == "sum" and source.scales:
        reduced = node.attributes[1]
        if set(reduced).isdisjoint(source.axes):
            return tuple(axis - sum(other < axis for other in reduced) for axis in source.axes)
    return None
