"""Rebuilding the part of a graph that depends on some of its nodes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from thor._graph import node as nodes
from thor._graph.node import Node


def between(inputs: Collection[Node], outputs: Iterable[Node]) -> list[Node]:
    """The nodes, other than `inputs`, that depend on them and that `outputs` need. Operands come first."""
    dependent = set(inputs)
    if not dependent:
        return []
    first = min(node.serial for node in dependent)  # Nothing older can depend on them.
    pending = [node for node in set(outputs) if node.serial > first and node not in dependent]
    seen = dependent | set(pending)
    while pending:
        for operand in pending.pop().operands:
            if operand.serial > first and operand not in seen:
                seen.add(operand)
                pending.append(operand)
    found = []
    for node in sorted(seen - dependent, key=lambda node: node.serial):
        if not dependent.isdisjoint(node.operands):
            dependent.add(node)
            found.append(node)
    return found


def rebuilt(node: Node, operands: Sequence[Node]) -> Node:
    """The same operation, on other operands of the same types."""
    if node.op == "on_gpu":
        assert node.gpu is not None
        return nodes.on_gpu(operands[0], node.gpu)
    return Node(node.op, tuple(operands), node.attributes, node.shape, node.dtype)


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
