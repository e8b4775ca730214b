"""Attention's own nodes, from which its derivatives are built so that they hold no scores."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from thor import _dtypes
from thor._graph import node as nodes
from thor._graph.extent import typical
from thor._graph.node import ELEMENTWISE, Node, Shape


def attention(scores: Node, values: Node, score_axes: Sequence[int], value_axes: Sequence[int], shape: Shape) -> Node:
    """Contracts the softmax of `scores` with `values`, in their dtype, over one axis of two or more keys."""
    return Node("attention", (scores, values), (tuple(score_axes), tuple(value_axes)), shape, values.dtype)


def logsumexp_terms(result: Node) -> tuple[Node, Node]:
    """Each row's largest score, and the rest of its logsumexp, from the kernel of the attention `result`.

    They have its axes, with extent one along the features. Only their sum has a meaningful derivative.
    """
    scores, score_axes = result.operands[0], result.attributes[0]
    shape = tuple(extent if axis in score_axes else 1 for axis, extent in enumerate(result.shape))
    dtype = scores.dtype if scores.dtype is _dtypes.FLOAT64 else _dtypes.widened(result.dtype)
    peak, rest = (Node("log_sum_exp", result.operands, (*result.attributes, term), shape, dtype) for term in (0, 1))
    return peak, rest


def logsumexp(result: Node) -> Node:
    return nodes.elementwise("add", *logsumexp_terms(result))


def weights(scores: Node, *terms: Node) -> Node:
    """The softmax of `scores`, given `terms` of their shape that add up to the logsumexp. It is never stored."""
    for term in terms:
        scores = nodes.elementwise("subtract", scores, term)
    return transient(nodes.elementwise("exp", scores))


def transient(node: Node) -> Node:
    """The same value, which has an element for each score. Sums over it compute it again, a tile at a time."""
    return Node("transient", (node,), None, node.shape, node.dtype)


def scores_behind(candidates: Iterable[Node]) -> set[Node]:
    """All that leads from queries and keys to the transient nodes among `candidates`. None of it should be saved."""
    found: set[Node] = set()
    for root in candidates:
        pending = [root] if root.op == "transient" else []
        while pending:
            for node in set(pending.pop().operands) - found:
                moves_on = node.op in ELEMENTWISE or node.op in ("view", "reshape")
                if (moves_on or node.op == "contract") and typical(math.prod(node.shape) - math.prod(root.shape)) >= 0:
                    found.add(node)
                    pending += [node] * moves_on
    return found
