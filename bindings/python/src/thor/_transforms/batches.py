"""What the rules for batching share. A batch is always a node's first axis."""

from __future__ import annotations

from collections.abc import Sequence

from thor._graph import node as nodes
from thor._graph.node import Node


def is_batched(operand: Node, original: Node) -> bool:
    return len(operand.shape) > len(original.shape)


def stacked(operand: Node, original: Node, size: int) -> Node:
    """`operand`, repeated for the batch unless it varies over it already."""
    if is_batched(operand, original):
        return operand
    return nodes.spread(operand, (size, *operand.shape), range(1, len(operand.shape) + 1))


def all_stacked(node: Node, operands: Sequence[Node], size: int) -> list[Node]:
    return [stacked(operand, original, size) for operand, original in zip(operands, node.operands, strict=True)]
