"""Nodes that only tell transformations something. Each has the value of its first operand."""

from __future__ import annotations

from thor._graph.node import Node

MARKS = ("variable", "stop_gradient", "differentiate_as", "custom_call", "custom_result")


def variable(node: Node) -> Node:
    """What one differentiation is with respect to, as opposed to other uses of `node`. Python cannot read it."""
    marked = Node("variable", (node,), None, node.shape, node.dtype)
    marked.varying = True
    return marked


def stop_gradient(node: Node) -> Node:
    return Node("stop_gradient", (node,), None, node.shape, node.dtype)


def differentiate_as(value: Node, formula: Node) -> Node:
    """`value`, with the derivatives of `formula`, which equals it and runs only if they need it."""
    return Node("differentiate_as", (value, formula), None, value.shape, value.dtype)
