"""Nodes that compute nothing: each has the value of its first operand, or of one result of it."""

from __future__ import annotations

from collections.abc import Sequence

from thor._graph import node as nodes
from thor._graph.node import Node
from thor._transforms.cotangents import OfResult, Part
from thor._transforms.registry import batch_rule, forward_rule, reverse_rule
from thor._transforms.rules.elementwise import batch_elementwise

batch_rule("variable", "stop_gradient", "differentiate_as")(batch_elementwise)


@forward_rule("variable", "on_gpu", "differentiate_as")
def _forward(node: Node, tangents: Sequence[Node | None]) -> Node | None:
    return tangents[-1]


@reverse_rule("variable", "on_gpu", "differentiate_as")
def _reverse(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    return [None, cotangent] if node.op == "differentiate_as" else [cotangent]


@batch_rule("on_gpu")
def _batch_on_gpu(node: Node, operands: Sequence[Node], size: int) -> Node:
    assert node.gpu is not None
    return nodes.on_gpu(operands[0], node.gpu)


@forward_rule("result")
def _forward_result(node: Node, tangents: Sequence[Sequence[Node | None]]) -> Node | None:
    return tangents[0][node.attributes]  # type: ignore[no-any-return]


@reverse_rule("result")
def _reverse_result(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    return [OfResult(node.attributes, cotangent)]


@batch_rule("result")
def _batch_result(node: Node, operands: Sequence[Sequence[Node]], size: int) -> Node:
    return operands[0][node.attributes]  # type: ignore[no-any-return]
