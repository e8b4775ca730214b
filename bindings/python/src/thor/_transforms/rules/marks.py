"""Nodes that compute nothing: each has the value of its first operand, or of one result of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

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
    return [*[None] * (len(node.operands) - 1), cotangent]


@batch_rule("on_gpu")
def _batch_on_gpu(node: Node, operands: Sequence[Node], size: int) -> Node:
    assert node.gpu is not None
    return nodes.on_gpu(operands[0], node.gpu)


# The last operand of a result is its call, whose rules give a list.


@forward_rule("result", "custom_result")
def _forward_result(node: Node, tangents: Sequence[Any]) -> Any:
    return None if tangents[-1] is None else tangents[-1][node.attributes]


@reverse_rule("result", "custom_result")
def _reverse_result(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    return [*[None] * (len(node.operands) - 1), OfResult(node.attributes, cotangent)]


@batch_rule("result", "custom_result")
def _batch_result(node: Node, operands: Sequence[Any], size: int) -> Any:
    return operands[-1][node.attributes]
