"""Operations that only move elements. They are linear, so a tangent moves as the values do."""

from __future__ import annotations

from collections.abc import Sequence

from thor._graph import node as nodes
from thor._graph.node import FIXED, Node
from thor._graph.replay import rebuilt
from thor._transforms.batches import all_stacked
from thor._transforms.cotangents import Part
from thor._transforms.registry import batch_rule, forward_rule, reverse_rule
from thor._transforms.terms import or_zeros
from thor._transforms.view_transpose import transposed_view


@forward_rule("view", "affine_view", "reshape", "concat", "update")
def _forward(node: Node, tangents: Sequence[Node | None]) -> Node:
    return rebuilt(node, list(map(or_zeros, tangents, node.operands)))


@reverse_rule("view")
def _reverse_view(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    steps = [{} if axis == FIXED else {axis: step} for _, axis, step in node.attributes]
    return [transposed_view(cotangent, node.operands[0].shape, [offset for offset, _, _ in node.attributes], steps)]


@batch_rule("view")
def _batch_view(node: Node, operands: Sequence[Node], size: int) -> Node:
    later = [(offset, FIXED if axis == FIXED else axis + 1, step) for offset, axis, step in node.attributes]
    return nodes.view(operands[0], (size, *node.shape), ((0, 0, 1), *later))


@reverse_rule("affine_view")
def _reverse_affine_view(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    steps = [dict(enumerate(own)) for _, own in node.attributes]
    return [transposed_view(cotangent, node.operands[0].shape, [offset for offset, _ in node.attributes], steps)]


@batch_rule("affine_view")
def _batch_affine_view(node: Node, operands: Sequence[Node], size: int) -> Node:
    steps = [{0: 1}, *(dict(enumerate(own, 1)) for _, own in node.attributes)]
    return nodes.affine_view(operands[0], (size, *node.shape), [0, *(offset for offset, _ in node.attributes)], steps)


@reverse_rule("reshape")
def _reverse_reshape(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    return [nodes.reshape(cotangent, node.operands[0].shape)]


@batch_rule("reshape")
def _batch_reshape(node: Node, operands: Sequence[Node], size: int) -> Node:
    return nodes.reshape(operands[0], (size, *node.shape))


@reverse_rule("concat")
def _reverse_concat(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    axis, start = node.attributes, 0
    parts: list[Part] = []
    for piece in node.operands:
        parts.append(nodes.sliced(cotangent, axis, start, piece.shape[axis]))
        start += piece.shape[axis]
    return parts


@batch_rule("concat")
def _batch_concat(node: Node, operands: Sequence[Node], size: int) -> Node:
    return nodes.concat(all_stacked(node, operands, size), node.attributes + 1)


@reverse_rule("update")
def _reverse_update(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    (starts, steps), values = node.attributes, node.operands[1]
    region = nodes.view(cotangent, values.shape, tuple(zip(starts, range(len(starts)), steps, strict=True)))
    return [nodes.update(cotangent, nodes.constant_like(0, values), starts, steps), region]


@batch_rule("update")
def _batch_update(node: Node, operands: Sequence[Node], size: int) -> Node:
    (base, values), (starts, steps) = all_stacked(node, operands, size), node.attributes
    return nodes.update(base, values, (0, *starts), (1, *steps))
