"""Contractions and convolutions, which are linear in each of their two operands."""

from __future__ import annotations

from collections.abc import Sequence

from thor._graph import node as nodes
from thor._graph.labelled import Factor, sum_of_products
from thor._graph.node import Node
from thor._graph.replay import rebuilt
from thor._transforms.batches import is_batched
from thor._transforms.cotangents import Part
from thor._transforms.registry import batch_rule, forward_rule, reverse_rule
from thor._transforms.terms import added, moved
from thor.nn._transposed import convolve_transposed
from thor.nn._windows import Window, convolved, windows_of


@forward_rule("contract", "convolve")
def _forward(node: Node, tangents: Sequence[Node | None]) -> Node | None:
    left, right = node.operands
    return added(rebuilt(node, (a, b)) for a, b in ((tangents[0], right), (left, tangents[1])) if a and b)


@reverse_rule("contract")
def _reverse_contract(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    left, right = map(Factor, node.operands, node.attributes)
    result = Factor(cotangent, range(len(node.shape)))
    return [
        sum_of_products(factors, own.labels, own.node.shape, node.dtype) if is_wanted else None
        for own, factors, is_wanted in zip((left, right), ((result, right), (left, result)), wanted, strict=True)
    ]


@batch_rule("contract")
def _batch_contract(node: Node, operands: Sequence[Node], size: int) -> Node:
    factors = [
        Factor(operand, ("batch", *axes) if is_batched(operand, original) else axes)
        for operand, original, axes in zip(operands, node.operands, node.attributes, strict=True)
    ]
    return sum_of_products(factors, ("batch", *range(len(node.shape))), (size, *node.shape), node.dtype)


def _windows(node: Node) -> list[Window]:
    strides, before, after, dilations, _ = node.attributes
    return list(map(Window, node.operands[1].shape[2:], strides, dilations, before, after))


def _split(node: Node, axis: int, groups: int) -> Node:
    return nodes.reshape(node, (*node.shape[:axis], groups, node.shape[axis] // groups, *node.shape[axis + 1 :]))


def _joined(node: Node, axis: int) -> Node:
    shape = node.shape
    return nodes.reshape(node, (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]))


def _weight_gradient(node: Node, cotangent: Node) -> Node:
    (x, weight), windows, groups = node.operands, _windows(node), node.attributes[-1]
    places, taps = ([(name, axis) for axis in range(len(windows))] for name in ("place", "tap"))
    factors = [
        Factor(_split(cotangent, 1, groups), ["batch", "group", "filter", *places]),
        Factor(windows_of(_split(x, 1, groups), windows, 0), ["batch", "group", "channel", *places, *taps]),
    ]
    shape = _split(weight, 0, groups).shape
    return _joined(sum_of_products(factors, ["group", "filter", "channel", *taps], shape, node.dtype), 0)


@reverse_rule("convolve")
def _reverse_convolve(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    (x, weight), groups = node.operands, node.attributes[-1]
    return [
        convolve_transposed(cotangent, weight, _windows(node), x.shape[2:], groups) if wanted[0] else None,
        _weight_gradient(node, cotangent) if wanted[1] else None,
    ]


@batch_rule("convolve")
def _batch_convolve(node: Node, operands: Sequence[Node], size: int) -> Node:
    (x, weight), windows, groups = operands, _windows(node), node.attributes[-1]
    if 0 in (size, *node.shape):
        return nodes.constant(0, node.dtype, (size, *node.shape))
    if not is_batched(weight, node.operands[1]):  # More images.
        return _split(convolved(_joined(x, 0), weight, windows, groups), 0, size)
    if is_batched(x, node.operands[0]):  # More groups.
        result = convolved(_joined(moved(x, 0, 1), 1), _joined(weight, 0), windows, size * groups)
        return moved(_split(result, 1, size), 1, 0)
    filters = _joined(_joined(moved(_split(weight, 1, groups), 0, 1), 0), 0)  # More filters in each group.
    result = _split(_split(convolved(x, filters, windows, groups), 1, groups), 2, size)
    return _joined(moved(result, 2, 0), 2)
