"""Gathers, scatters and sorts."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

from thor._dtypes import INT64
from thor._graph import marks
from thor._graph import node as nodes
from thor._graph.node import INDEXED, Node, constant_like
from thor._graph.term import Term, where
from thor._transforms.batches import all_stacked, is_batched
from thor._transforms.cotangents import Part, Scattered
from thor._transforms.registry import batch_rule, forward_rule, reverse_rule
from thor._transforms.terms import or_zeros, widened


def _later(axes: Sequence[int]) -> list[int]:
    return [INDEXED if axis == INDEXED else axis + 1 for axis in axes]


def along(node: Node, axis: int) -> list[int]:
    """The axes of a gather or scatter that indexes `axis` alone."""
    return [INDEXED if k == axis else k for k in range(len(node.shape))]


@forward_rule("gather")
def _forward_gather(node: Node, tangents: Sequence[Node]) -> Node:
    return nodes.gather(tangents[0], node.operands[1:], node.attributes)


@reverse_rule("gather")
def _reverse_gather(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    return [Scattered(cotangent, node.operands[1:], node.attributes)]


@batch_rule("gather")
def _batch_gather(node: Node, operands: Sequence[Node], size: int) -> Node:
    first = [0] if is_batched(operands[0], node.operands[0]) else []
    return nodes.gather(operands[0], all_stacked(node, operands, size)[1:], first + _later(node.attributes))


class _Scatter:
    """The derivative of every kind is that of a sum, with a weight for each element of the base and each value."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self.base, self.values, *self._indices = node.operands
        self._axes, self.combine = node.attributes

    def take(self, array: Node) -> Node:
        return nodes.gather(array, self._indices, self._axes)

    def put(self, base: Node, values: Node, combine: str | None) -> Node:
        return nodes.scatter(base, values, self._indices, self._axes, combine)

    def add(self, base: Node, values: Node) -> Node:
        return nodes.cast(self.put(widened(base), widened(values), "sum"), base.dtype)

    def where_last(self, values: Node) -> Node:
        """`values`, but zero for those that a later one replaces."""
        if all(axis in self._axes or extent == 1 for axis, extent in enumerate(values.shape)):
            return values  # No two can meet, and finding that out would cost a pass over the whole base.
        numbers = nodes.reshape(nodes.iota(math.prod(values.shape)), values.shape)
        last = self.take(self.put(nodes.constant(0, INT64, self.base.shape), numbers, None))
        return where(Term(last).equals(Term(numbers)), Term(values), 0).node

    def weights(self) -> tuple[Term, Term]:
        """For the base and the values of a product, a maximum or a minimum."""
        base, values = Term(widened(self.base)), Term(widened(self.values))
        if self.combine == "prod":
            return self._products_of_others(base, values)
        result = widened(self._node)
        tests = base.equals(Term(result)), values.equals(Term(self.take(result)))
        ties = [nodes.cast(test.node, result.dtype) for test in tests]
        count = self.add(*ties)
        return Term(ties[0]) / Term(count), Term(ties[1]) / Term(self.take(count))

    def _products_of_others(self, base: Term, values: Term) -> tuple[Term, Term]:
        """It never divides by zero, and keeps as many zeros as factors as further derivatives could remove."""
        factors = [where(x.equals(0), 1, x) for x in (base, values)]
        product = self.put(factors[0].node, factors[1].node, "prod")
        zeros = [where(x.equals(0), x, 0) for x in (base, values)]
        powers = [Term(nodes.cast(x.equals(0).node, x.node.dtype)) for x in (base, values)]
        base_sums, value_sums = [], []  # Of the other zeros, to the power 0, 1, 2...
        for _ in range(1 + max(1, marks.pending_differentiations())):
            total = self.put(powers[0].node, powers[1].node, "sum")
            base_sums.append(Term(total) - powers[0])
            value_sums.append(Term(self.take(total)) - powers[1])
            powers = [power * zero for power, zero in zip(powers, zeros, strict=True)]
        return (
            Term(product) / factors[0] * _product_from_powers(*base_sums),
            Term(self.take(product)) / factors[1] * _product_from_powers(*value_sums),
        )


def _product_from_powers(count: Term, *sums: Term) -> Term:
    """The product of `count` numbers, from the sums of their powers, by Newton's identities. Zero if there are more."""
    products = [Term(constant_like(1, count.node))]
    result = where(count.equals(0), products[0], 0)
    for order in range(1, len(sums) + 1):
        terms = [products[-1 - k] * sums[k] * ((-1) ** k / order) for k in range(order)]
        products.append(functools.reduce(operator.add, terms))
        result = where(count.equals(order), products[-1], result)
    return result


def _weighted(derivative: Node, weight: Term) -> Node:
    return nodes.cast((Term(widened(derivative)) * weight).node, derivative.dtype)


@forward_rule("scatter")
def _forward_scatter(node: Node, tangents: Sequence[Node | None]) -> Node:
    scatter = _Scatter(node)
    base, values = or_zeros(tangents[0], scatter.base), or_zeros(tangents[1], scatter.values)
    if scatter.combine in (None, "sum"):
        return scatter.put(base, values, scatter.combine)
    return scatter.add(*map(_weighted, (base, values), scatter.weights()))


@reverse_rule("scatter")
def _reverse_scatter(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    scatter = _Scatter(node)
    taken = scatter.take(cotangent)
    if scatter.combine == "sum":
        return [cotangent, taken]
    if scatter.combine is None:
        return [scatter.put(cotangent, constant_like(0, taken), None), scatter.where_last(taken)]
    return list(map(_weighted, (cotangent, taken), scatter.weights()))


@batch_rule("scatter")
def _batch_scatter(node: Node, operands: Sequence[Node], size: int) -> Node:
    (base, values, *indices), (axes, combine) = all_stacked(node, operands, size), node.attributes
    return nodes.scatter(base, values, indices, [0, *_later(axes)], combine)


def _sources(node: Node) -> Node:
    """The position that each element of a sort comes from."""
    axis, descending, _ = node.attributes
    return nodes.sort(node.operands[0], axis, descending, positions=True)


@forward_rule("sort")
def _forward_sort(node: Node, tangents: Sequence[Node]) -> Node:
    return nodes.gather(tangents[0], [_sources(node)], along(node, node.attributes[0]))


@reverse_rule("sort")
def _reverse_sort(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    return [Scattered(cotangent, [_sources(node)], along(node, node.attributes[0]))]


@batch_rule("sort")
def _batch_sort(node: Node, operands: Sequence[Node], size: int) -> Node:
    axis, descending, positions = node.attributes
    return nodes.sort(operands[0], axis + 1, descending, positions)
