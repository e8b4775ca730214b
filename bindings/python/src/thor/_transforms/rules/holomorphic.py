"""Complex functions, differentiated as such.

Their formulas in real and imaginary parts select special cases, and the branches not taken would give NaN gradients.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from thor._graph import marks
from thor._graph import node as nodes
from thor._graph.node import Node
from thor._graph.term import Term, apply
from thor._transforms.batches import all_stacked
from thor._transforms.cotangents import Part
from thor._transforms.registry import batch_rule, forward_rule, reverse_rule
from thor._transforms.rules.elementwise import PARTIALS
from thor._transforms.terms import added, conjugated, or_zeros

_PARTIALS = PARTIALS | {"asinh": (lambda t, y, x: t * apply("rsqrt", 1 + x * x),)}


def _pairs(parts: Sequence[Node]) -> Iterator[Node]:
    return map(nodes.pair, parts[::2], parts[1::2])


def _scaled(node: Node, position: int, derivative: Sequence[Node]) -> Node:
    """`derivative` times the partial derivative by one complex operand."""
    partial = _PARTIALS[node.attributes][position]
    assert partial is not None
    return partial(*map(Term, _pairs([*derivative, *marks.results_of(node, 2), *node.operands[2:]]))).node


@forward_rule("holomorphic")
def _forward(node: Node, tangents: Sequence[Node | None]) -> Sequence[Node | None]:
    given = enumerate(zip(tangents[2::2], tangents[3::2], strict=True))
    total = added(_scaled(node, k, list(map(or_zeros, own, node.operands))) for k, own in given if any(own))
    return (None, None) if total is None else nodes.parts(total)


@reverse_rule("holomorphic")
def _reverse(node: Node, cotangents: dict[int, Node], wanted: Sequence[bool]) -> list[Part]:
    cotangent = conjugated([or_zeros(cotangents.get(part), node.operands[0]) for part in (0, 1)])
    parts: list[Part] = [None, None]
    for position, own in enumerate(zip(wanted[2::2], wanted[3::2], strict=True)):
        parts += conjugated(nodes.parts(_scaled(node, position, cotangent))) if any(own) else (None, None)
    return parts


@batch_rule("holomorphic")
def _batch(node: Node, operands: Sequence[Node], size: int) -> list[Node]:
    return marks.with_rule("holomorphic", all_stacked(node, operands, size), node.attributes, 2)
