"""Gathers, scatters and sorts."""

from __future__ import annotations

import math
from collections.abc import Sequence

from thor._dtypes import INT64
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

    def is_last(self) -> Term:
        """Whether each value is the one that stays, when values replace each other."""
        numbers = nodes.reshape(nodes.iota(math.prod(self.values.shape)), self.values.shape)
        return Term(self.take(self.put(nodes.constant(0, INT64, self.base.shape), numbers, None))).equals(Term(numbers))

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
        """It never divides by zero, and keeps a lone zero as a factor, for the sake of second derivatives."""
        factors = [where(x.equals(0), 1, x) for x in (base, values)]
        zeros = [where(x.equals(0), x, 0) for x in (base, values)]
        counts = [Term(nodes.cast(x.equals(0).node, x.node.dtype)) for x in (base, values)]
        totals = [
            self.put(first.node, second.node, kind)
            for (first, second), kind in ((factors, "prod"), (zeros, "sum"), (counts, "sum"))
        ]
        weights = []
        for side, own in enumerate((totals, map(self.take, totals))):
            product, zero, count = map(Term, own)
            others = count - counts[side]
            weights.append(
                product / factors[side] * where(others.equals(0), 1, where(others.equals(1), zero - zeros[side], 0))
            )
        return weights[0], weights[1]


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
        return [scatter.put(cotangent, constant_like(0, taken), None), where(scatter.is_last(), Term(taken), 0).node]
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
