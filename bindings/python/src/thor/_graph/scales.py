"""Folds a constant scale of a convolution's channels, which is what inference leaves of batch norm, into its weight."""

from __future__ import annotations

import collections
from collections.abc import Collection, Sequence

from thor._graph import node as nodes
from thor._graph.hoisting import find_constants
from thor._graph.node import FIXED, Node
from thor._graph.node import elementwise as op
from thor._graph.replay import rebuilt
from thor._origins import each_as_origin

_CHANNELS = 1


def fold_scales(roots: Sequence[Node], inputs: Collection[Node]) -> list[Node]:
    """Rewrites `convolve(x, w) * s` as `convolve(x, w * s)`, where `w` and `s` depend only on `inputs`.

    A bias between the two is scaled too.
    """
    every = nodes.reachable(roots)
    constants = find_constants(every, inputs)
    readers = collections.Counter([*roots, *(operand for node in every for operand in node.operands)])
    current: dict[Node, Node] = {}

    def is_per_channel(node: Node) -> bool:
        return node in constants and node.op == "view" and {x[1] for x in node.attributes} <= {FIXED, _CHANNELS}

    def scaled(node: Node, scale: Node) -> Node | None:
        if readers[node] > 1:
            return None
        if node.op == "convolve" and node.operands[1] in constants:
            x, weight = (current[operand] for operand in node.operands)
            return rebuilt(node, [x, op("multiply", weight, nodes.spread(scale, weight.shape, [0]))])
        if node.op == "add" and node.operands[0].op == "convolve" and is_per_channel(node.operands[1]):
            product, bias = scaled(node.operands[0], scale), op("multiply", _channels(current[node.operands[1]]), scale)
            return product and op("add", product, nodes.spread(bias, node.shape, [_CHANNELS]))
        return None

    for node in each_as_origin(every):
        operands = tuple(current[operand] for operand in node.operands)
        folded = None
        if node.op == "multiply" and len(node.shape) > 2 and is_per_channel(node.operands[1]):
            folded = scaled(node.operands[0], _channels(operands[1]))
        current[node] = folded or (node if operands == node.operands else rebuilt(node, operands))
    return [current[root] for root in roots]


def _channels(spread: Node) -> Node:
    """The vector that a view repeats along every axis but the channels."""
    coordinates = tuple((offset, FIXED if axis == FIXED else 0, step) for offset, axis, step in spread.attributes)
    return nodes.view(spread.operands[0], (spread.shape[_CHANNELS],), coordinates)
