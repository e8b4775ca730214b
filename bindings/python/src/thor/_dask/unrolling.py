"""Loops and branches over chunked arrays, written out so that what is in their bodies can be split."""

from __future__ import annotations

from thor._dtypes import INT64
from thor._graph import calls
from thor._graph import node as nodes
from thor._graph.calls import Branch, Loop
from thor._graph.node import FIXED, Node

MOST_TRIPS = 100
#: A branch may be there to keep one of these from failing, or from never ending.
_GUARDED = frozenset({"gather", "scatter", *calls.CALLS})


def unrolled(call: Node) -> list[Node] | None:
    """The results of a call, with no call; `None` if that is not possible."""
    if call.op == "branch":
        return _both_sides(call.attributes, *call.operands)
    return _every_trip(call.attributes, list(call.operands)) if call.op == "loop" else None


def _both_sides(branch: Branch, predicate: Node, *arguments: Node) -> list[Node] | None:
    if any(node.op in _GUARDED for body in branch for node in body.nodes):
        return None
    sides = zip(branch.if_true.apply(arguments), branch.if_false.apply(arguments), strict=True)
    return [nodes.elementwise("where", nodes.broadcast(predicate, x.shape), x, y) for x, y in sides]


def _every_trip(loop: Loop, operands: list[Node]) -> list[Node] | None:
    if loop.trips is None or loop.trips > MOST_TRIPS:
        return None
    carries, rest = operands[: loop.carried], operands[loop.carried :]
    arrays, invariants = rest[: loop.sliced], rest[loop.sliced :]
    rows: list[list[Node]] = [[]] * loop.trips
    for trip in range(loop.trips)[:: -1 if loop.reverse else 1]:
        results = loop.body.apply(
            [nodes.constant(trip, INT64), *carries, *(_row(x, trip) for x in arrays), *invariants]
        )
        carries, rows[trip] = results[: loop.carried], results[loop.carried :]
    stacks = ([nodes.reshape(row, (1, *row.shape)) for row in stack] for stack in zip(*rows, strict=True))
    return [*carries, *(nodes.concat(stack, 0) for stack in stacks)]


def _row(array: Node, position: int) -> Node:
    shape = array.shape[1:]
    return nodes.view(array, shape, ((position, FIXED, 0), *((0, axis, 1) for axis in range(len(shape)))))
