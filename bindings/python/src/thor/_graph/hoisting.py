"""Moves the work that depends only on constant inputs, such as a model's weights, out of a graph, to be done once."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence

from thor._graph.node import Node, reachable
from thor._graph.replay import rebuilt

#: Their readers can find the elements in the operand just as well.
_VIEWS = frozenset({"view", "affine_view", "reshape"})


def stored(node: Node) -> Node:
    """The same value. `hoist` keeps it in row-major order, even if it is a mere view or larger than its sources."""
    return Node("stored", (node,), None, node.shape, node.dtype)


def find_constants(nodes: Sequence[Node], inputs: Collection[Node]) -> set[Node]:
    """Those of `nodes`, which list operands first, that depend on nothing but `inputs` and literals."""
    found = set(inputs)
    for node in nodes:
        if node.op == "constant" or (node.operands and found.issuperset(node.operands)):
            found.add(node)
    return found


def hoist(roots: Sequence[Node], inputs: Collection[Node], compute: Callable[[Node], Node]) -> list[Node]:
    """`roots`, reading what `compute` gives for each largest expression of `inputs` that is worth keeping.

    No `stored` node is left in them, or in what `compute` is given.
    """
    nodes = reachable(roots)
    constants = find_constants(nodes, inputs)
    current: dict[Node, Node] = {}
    worth_keeping: set[Node] = set()
    held: dict[Node, int] = {}  # How many elements of the inputs lie behind each constant.
    for node in nodes:
        if node in constants:
            held[node] = sum(held[x] for x in set(node.operands)) if node.operands else (node in inputs) * _size(node)
            if node.op == "stored" or (node.operands and node.op not in _VIEWS and _size(node) <= held[node]):
                worth_keeping.add(node)

    needed = set(roots)
    for node in reversed(nodes):
        if node in needed and node not in worth_keeping:
            needed.update(node.operands)

    plain: dict[Node, Node] = {}
    for node in nodes:
        if node in constants:
            plain[node] = _reading(node, plain)
        if node in needed:
            current[node] = compute(plain[node]) if node in worth_keeping else _reading(node, current)
    return [current[root] for root in roots]


def _size(node: Node) -> int:
    return math.prod(node.shape)


def _reading(node: Node, replacements: dict[Node, Node]) -> Node:
    operands = tuple(replacements[operand] for operand in node.operands)
    return operands[0] if node.op == "stored" else node if operands == node.operands else rebuilt(node, operands)
