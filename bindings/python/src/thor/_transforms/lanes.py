"""Running a body on a batch, of which only some members, its *lanes*, may need it."""

from __future__ import annotations

from collections.abc import Sequence

from thor._graph import node as nodes
from thor._graph.calls import Body
from thor._graph.node import INDEXED, Node
from thor._transforms import engine
from thor._transforms.batches import is_batched


def batched(body: Body, arguments: Sequence[Node], size: int) -> list[Node]:
    """Its results, of which those that vary over the batch have a new first axis, as such arguments do."""
    return engine.batch(body.results, dict(zip(body.parameters, arguments, strict=True)), size)


def any_of(active: Node) -> Node:
    return nodes.reduce(active, "max", (0,)) if active.shape[0] else nodes.constant(False, active.dtype)


def select(active: Node, chosen: Node, other: Node) -> Node:
    return nodes.elementwise("where", nodes.spread(active, chosen.shape, [0]), chosen, other)


def confined(active: Node, body: Body, arguments: Sequence[Node]) -> list[Node]:
    """The arguments, with those of the first active lane in place of each idle lane's.

    So no lane computes what it would not have alone: an index out of range, a NaN that would spoil a gradient, or an
    inner loop that never ends.
    """
    if active.shape == (0,):
        return list(arguments)
    first = nodes.reduce(active, "argmax", (0,))

    def confine(argument: Node) -> Node:
        if 0 in argument.shape:
            return argument
        axes = [INDEXED, *range(1, len(argument.shape))]
        return select(active, argument, nodes.gather(argument, [nodes.broadcast(first, argument.shape)], axes))

    return [confine(x) if is_batched(x, model) else x for x, model in zip(arguments, body.parameters, strict=True)]
