"""Reductions and scans. No rule for a product divides, so zeros have the right derivatives at every order."""

from __future__ import annotations

import math
from collections.abc import Sequence

from thor._graph import node as nodes
from thor._graph.node import Node
from thor._graph.term import Term, where
from thor._transforms.cotangents import Part, Scattered
from thor._transforms.registry import batch_rule, forward_rule, reverse_rule
from thor._transforms.rules.indexing import along
from thor._transforms.terms import flipped, multiplied, positions, shifted, summed, widened


def _kept(node: Node) -> list[int]:
    return [axis for axis in range(len(node.operands[0].shape)) if axis not in node.attributes[1]]


def _spread(node: Node, values: Node) -> Node:
    """Repeats what has the shape of a reduction along the axes that it reduced."""
    return nodes.spread(values, node.operands[0].shape, _kept(node))


def _products_before(x: Node, axis: int) -> Node:
    return shifted(nodes.scan(x, "prod", axis), axis, 1, 1)


def _products_of_others(node: Node) -> Node:
    order = [*_kept(node), *node.attributes[1]]
    grouped, last = nodes.permuted(node.operands[0], order), len(node.shape)
    rows = nodes.reshape(grouped, (*node.shape, math.prod(grouped.shape[last:])))
    others = multiplied(_products_before(rows, last), flipped(_products_before(flipped(rows, last), last), last))
    return nodes.spread(nodes.reshape(others, grouped.shape), node.operands[0].shape, order)


def _ties(node: Node) -> tuple[Term, Term]:
    """Which elements equal the extreme, and how many do."""
    is_extreme = Term(node.operands[0]).equals(Term(_spread(node, node)))
    return is_extreme, Term(summed(nodes.cast(is_extreme.node, widened(node).dtype), node.attributes[1]))


@forward_rule("reduce")
def _forward_reduce(node: Node, tangents: Sequence[Node]) -> Node | None:
    (kind, axes), (tangent,) = node.attributes, tangents
    if 0 in tangent.shape:
        return None
    if kind in ("sum", "prod"):
        return summed(tangent if kind == "sum" else multiplied(tangent, _products_of_others(node)), axes)
    is_extreme, count = _ties(node)
    return nodes.cast((Term(summed(where(is_extreme, Term(widened(tangent)), 0).node, axes)) / count).node, node.dtype)


@reverse_rule("reduce")
def _reverse_reduce(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    kind = node.attributes[0]
    if 0 in node.operands[0].shape:
        return [None]
    if kind in ("sum", "prod"):
        spread = _spread(node, cotangent)
        return [spread if kind == "sum" else multiplied(spread, _products_of_others(node))]
    is_extreme, count = _ties(node)
    share = nodes.cast((Term(widened(cotangent)) / count).node, node.dtype)
    return [where(is_extreme, Term(_spread(node, share)), 0).node]


@batch_rule("reduce")
def _batch_reduce(node: Node, operands: Sequence[Node], size: int) -> Node:
    kind, axes = node.attributes
    return nodes.reduce(operands[0], kind, tuple(axis + 1 for axis in axes))


def _recurrence(factors: Node, terms: Node, axis: int) -> Node:
    """`y[i] = factors[i] * y[i - 1] + terms[i]`, in steps that each double how far back it looks."""
    distance = 1
    while distance < terms.shape[axis]:
        is_reached = Term(positions(terms.shape, axis)) >= distance
        terms = (Term(terms) + where(is_reached, Term(factors) * Term(shifted(terms, axis, distance, 0)), 0)).node
        factors = multiplied(factors, shifted(factors, axis, distance, 1))
        distance *= 2
    return terms


def _sources(node: Node) -> Node:
    """The last position that holds each running extreme."""
    axis = node.attributes[1]
    return nodes.scan(
        where(Term(node.operands[0]).equals(Term(node)), Term(positions(node.shape, axis)), 0).node, "max", axis
    )


@forward_rule("scan")
def _forward_scan(node: Node, tangents: Sequence[Node]) -> Node | None:
    (kind, axis), (tangent,) = node.attributes, tangents
    if 0 in node.shape:
        return None
    if kind == "sum":
        return nodes.scan(tangent, "sum", axis)
    if kind == "prod":
        return _recurrence(node.operands[0], multiplied(tangent, shifted(node, axis, 1, 1)), axis)
    return nodes.gather(tangent, [_sources(node)], along(node, axis))


@reverse_rule("scan")
def _reverse_scan(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    kind, axis = node.attributes
    if kind == "sum" or 0 in node.shape:
        return [flipped(nodes.scan(flipped(cotangent, axis), "sum", axis), axis)]
    if kind == "prod":
        later = _recurrence(shifted(flipped(node.operands[0], axis), axis, 1, 1), flipped(cotangent, axis), axis)
        return [multiplied(flipped(later, axis), shifted(node, axis, 1, 1))]
    return [Scattered(cotangent, [_sources(node)], along(node, axis))]


@batch_rule("scan")
def _batch_scan(node: Node, operands: Sequence[Node], size: int) -> Node:
    kind, axis = node.attributes
    return nodes.scan(operands[0], kind, axis + 1)
