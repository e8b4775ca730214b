"""Rebuilding the part of a graph that depends on some of its nodes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from thor._graph import node as nodes
from thor._graph.node import Node


def since(start: int, outputs: Iterable[Node], inputs: Collection[Node] = ()) -> list[Node]:
    """The nodes made after the serial `start` that `outputs` need, short of `inputs`. Operands come first."""
    seen, found, pending = set(inputs), [], list(outputs)
    while pending:
        node = pending.pop()
        if node.serial > start and node not in seen:
            seen.add(node)
            found.append(node)
            pending += node.operands
    return sorted(found, key=lambda node: node.serial)


def first_serial(inputs: Iterable[Node]) -> int:
    """Nothing older can depend on `inputs`."""
    return min((node.serial for node in inputs), default=next(nodes.serials))


def between(inputs: Collection[Node], outputs: Iterable[Node]) -> list[Node]:
    """The nodes, other than `inputs`, that depend on them and that `outputs` need. Operands come first."""
    dependent = set(inputs)
    found = []
    for node in since(first_serial(inputs), outputs, inputs):
        if not dependent.isdisjoint(node.operands):
            dependent.add(node)
            found.append(node)
    return found


def rebuilt(node: Node, operands: Sequence[Node]) -> Node:
    """The same operation, on other operands of the same types."""
    if node.op == "on_gpu":
        assert node.gpu is not None
        return nodes.on_gpu(operands[0], node.gpu)
    return Node(node.op, tuple(operands), node.attributes, node.shape, node.dtype, node.origin)


def replay(
    outputs: Sequence[Node],
    replacements: Mapping[Node, Node],
    rebuild: Callable[[Node, Sequence[Node]], Node] = rebuilt,
) -> list[Node]:
    """`outputs`, as they would be with each key of `replacements` replaced by its value. The rest is shared."""
    copies = dict(replacements)
    for node in between(replacements, outputs):
        copies[node] = rebuild(node, [copies.get(operand, operand) for operand in node.operands])
    return [copies.get(node, node) for node in outputs]
