"""Lays constant weights out as the CPU's matrix kernel reads them, so that no call has to pack them."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from thor import _thor
from thor._dtypes import NATIVE, is_float
from thor._graph import node as nodes
from thor._graph.hoisting import find_constants, stored
from thor._graph.node import Node
from thor._graph.replay import rebuilt
from thor._origins import each_as_origin

#: A smaller matrix stays in the cache however it lies.
_FEWEST_ELEMENTS = 4096


def pack_weights(roots: Sequence[Node], inputs: Collection[Node]) -> list[Node]:
    """`roots`, with each weight that depends on `inputs` alone read through a view of a `stored`, packed copy."""
    every = nodes.reachable(roots)
    constants = find_constants(every, inputs)
    current: dict[Node, Node] = {}
    for node in each_as_origin(every):
        operands = [current[operand] for operand in node.operands]
        if node.op in ("contract", "convolve") and node not in constants:
            for position in (0, 1):
                if node.operands[position] in constants and (axes := _packing_order(node, position)):
                    operands[position] = _packed(operands[position], axes)
        current[node] = node if operands == list(node.operands) else rebuilt(node, operands)
    return [current[root] for root in roots]


def _packing_order(node: Node, position: int) -> list[int] | None:
    """The summed axes of an operand in the order that they are walked, and then the one that takes the lanes."""
    weight = node.operands[position]
    if node.op == "convolve":  # Channels go last, in the images too.
        return [*range(2, len(weight.shape)), 1, 0] if position == 1 and node.attributes[-1] == 1 else None
    labels, others = node.attributes[position], node.attributes[1 - position]
    kept = [axis for axis, label in enumerate(labels) if label >= 0 and weight.shape[axis] > 1]
    if len(kept) != 1 or labels[kept[0]] in others or math.prod(node.shape) == weight.shape[kept[0]]:
        return None  # It is no matrix, or a single row reads it just once.
    return [*(axis for axis in range(len(labels)) if axis != kept[0]), *kept]


def _packed(weight: Node, axes: list[int]) -> Node:
    """The same value, from panels that are each as wide as the kernel's tile and contiguous."""
    if not is_float(weight.dtype) or weight.op == "constant" or math.prod(weight.shape) < _FEWEST_ELEMENTS:
        return weight
    width, columns = _thor.panel_width(NATIVE[weight.dtype]), weight.shape[axes[-1]]
    # A narrow float is packed again as it is widened, which is quick only from whole panels.
    if columns < width or (weight.dtype.itemsize < 4 and columns % width):
        return weight
    ordered = nodes.permuted(weight, axes)
    depth, panels = math.prod(ordered.shape[:-1]), -(-columns // width)
    margin = nodes.constant(0, weight.dtype, (depth, panels * width - columns))
    matrix = nodes.concat([nodes.reshape(ordered, (depth, columns)), margin], 1)
    memory = stored(nodes.permuted(nodes.reshape(matrix, (depth, panels, width)), (1, 0, 2)))
    matrix = nodes.reshape(nodes.permuted(memory, (1, 0, 2)), (*ordered.shape[:-1], panels * width))
    return nodes.view(matrix, weight.shape, tuple((0, axis, 1) for axis in axes))
