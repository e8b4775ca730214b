"""Attention. Its weights are recomputed from each row's logsumexp wherever they are needed."""

from __future__ import annotations

import math
from collections.abc import Sequence

from thor._graph import attention
from thor._graph import node as nodes
from thor._graph.labelled import Factor, sum_of_products
from thor._graph.node import FIXED, Node, Shape
from thor._graph.term import Term, where
from thor._transforms.batches import is_batched
from thor._transforms.cotangents import Part
from thor._transforms.registry import batch_rule, forward_rule, reverse_rule
from thor._transforms.rules.elementwise import batch_elementwise
from thor._transforms.terms import added, summed


class _Softmax:
    """What the derivatives of an attention, or of a term of its logsumexp, start from, in the summing dtype."""

    def __init__(self, node: Node) -> None:
        self.score_axes, self.value_axes = node.attributes[:2]
        result = node if node.op == "attention" else _attention(node.operands, self.score_axes, self.value_axes)
        peak, rest = attention.logsumexp_terms(result)
        self.dtype, self.shape, self.rows = peak.dtype, result.shape, peak.shape
        self.result, self.scores, self.values = (nodes.cast(x, self.dtype) for x in (result, *node.operands))
        is_empty = Term(peak).equals(-math.inf)  # A row with no key gives no weight to any.
        terms = [self.at_scores(where(is_empty, 0, Term(term)).node) for term in (peak, rest)]
        self.weights = attention.weights(self.scores, *terms)

    def at_scores(self, rows: Node) -> Node:
        """Repeats a value for each row along the keys."""
        axes = self.score_axes
        coordinates = [(0, axes.index(axis), 1) if axis in axes else (0, FIXED, 0) for axis in range(len(self.rows))]
        return nodes.view(rows, self.scores.shape, tuple(coordinates))

    def weighted(self, factors: Node) -> Node:
        return nodes.elementwise("multiply", self.weights, factors)

    def row_sums(self, terms: Node) -> Node:
        axes = [axis for axis in self.score_axes if axis >= 0]
        return nodes.spread(summed(terms, [self.score_axes.index(~0)]), self.rows, axes)

    def times(self, weights: Node, values: Node) -> Node:
        return nodes.contract(weights, nodes.cast(values, self.dtype), self.score_axes, self.value_axes, self.shape)


def _attention(operands: Sequence[Node], score_axes: Shape, value_axes: Shape) -> Node:
    scores, values = operands
    extents = dict(zip((*score_axes, *value_axes), (*scores.shape, *values.shape), strict=True))
    shape = tuple(extents[axis] for axis in range(len(extents) - 1))
    return attention.attention(scores, values, score_axes, value_axes, shape)


@forward_rule("attention")
def _forward(node: Node, tangents: Sequence[Node | None]) -> Node:
    softmax, (of_scores, of_values), parts = _Softmax(node), tangents, []
    if of_scores is not None:
        shifts = softmax.weighted(nodes.cast(of_scores, softmax.dtype))
        mean = Term(nodes.broadcast(softmax.row_sums(shifts), node.shape))
        parts.append((Term(softmax.times(shifts, softmax.values)) - mean * Term(softmax.result)).node)
    if of_values is not None:
        parts.append(softmax.times(softmax.weights, of_values))
    total = added(parts)
    assert total is not None
    return nodes.cast(total, node.dtype)


@reverse_rule("attention")
def _reverse(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    softmax, (scores, values) = _Softmax(node), node.operands
    given = Factor(nodes.cast(cotangent, softmax.dtype), range(len(node.shape)))
    parts: list[Part] = [None, None]
    if wanted[0]:
        factors = [given, Factor(softmax.values, softmax.value_axes)]
        of_weights = sum_of_products(factors, softmax.score_axes, scores.shape, softmax.dtype)
        # The mean of that under the weights needs no pass over the scores.
        features = [axis for axis in range(len(node.shape)) if axis not in softmax.score_axes]
        mean = nodes.reshape(summed((Term(given.node) * Term(softmax.result)).node, features), softmax.rows)
        parts[0] = nodes.cast(softmax.weighted((Term(of_weights) - Term(softmax.at_scores(mean))).node), scores.dtype)
    if wanted[1]:
        factors = [Factor(softmax.weights, softmax.score_axes), given]
        parts[1] = nodes.cast(sum_of_products(factors, softmax.value_axes, values.shape, softmax.dtype), values.dtype)
    return parts


@forward_rule("log_sum_exp")
def _forward_term(node: Node, tangents: Sequence[Node | None]) -> Node | None:
    if tangents[0] is None or node.attributes[2] == 0:  # The second term carries the whole derivative.
        return None
    softmax = _Softmax(node)
    return softmax.row_sums(softmax.weighted(nodes.cast(tangents[0], node.dtype)))


@reverse_rule("log_sum_exp")
def _reverse_term(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    if node.attributes[2] == 0:
        return []
    softmax = _Softmax(node)
    return [nodes.cast(softmax.weighted(softmax.at_scores(cotangent)), node.operands[0].dtype)]


@forward_rule("transient")
def _forward_transient(node: Node, tangents: Sequence[Node]) -> Node:
    return attention.transient(tangents[0])


@reverse_rule("transient")
def _reverse_transient(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Part]:
    return [attention.transient(cotangent)]


batch_rule("transient")(batch_elementwise)


@batch_rule("attention", "log_sum_exp")
def _batch(node: Node, operands: Sequence[Node], size: int) -> Node:
    labels = [
        (*([0] if is_batched(operand, original) else []), *(axis + (axis >= 0) for axis in axes))
        for operand, original, axes in zip(operands, node.operands, node.attributes[:2], strict=True)
    ]
    result = _attention(operands, *labels)
    if node.op == "attention":
        return result
    return nodes.broadcast(attention.logsumexp_terms(result)[node.attributes[2]], (size, *node.shape))
