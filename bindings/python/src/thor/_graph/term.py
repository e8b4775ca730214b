"""Real nodes with operators, so that a formula reads as one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from thor._graph import node as nodes
from thor._graph.node import Node

#: A complex value.
Parts: TypeAlias = "tuple[Term, Term]"
Binary: TypeAlias = "Callable[[Term, Term | float], Term]"


def apply(op: str, *operands: Term | float) -> Term:
    """The graph's operation `op`. Numbers take the shape and dtype of the last term."""
    model = [operand.node for operand in operands if isinstance(operand, Term)][-1]
    lifted = [x.node if isinstance(x, Term) else nodes.constant_like(x, model) for x in operands]
    return Term(nodes.elementwise(op, *lifted))


def _operators(op: str) -> tuple[Binary, Binary]:
    return lambda a, b: apply(op, a, b), lambda a, b: apply(op, b, a)


class Term:
    __slots__ = ("node",)

    def __init__(self, node: Node) -> None:
        self.node = node

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __lt__, __gt__ = _operators("less")
    __le__, __ge__ = _operators("less_equal")

    def __neg__(self) -> Term:
        return apply("negative", self)

    def __abs__(self) -> Term:
        return apply("abs", self)

    def __invert__(self) -> Term:
        return apply("bitwise_invert", self)

    def equals(self, other: Term | float) -> Term:
        return apply("equal", self, other)

    def constant(self, value: float) -> Term:
        """`value`, in this shape and dtype."""
        return Term(nodes.constant_like(value, self.node))


def where(condition: Term, chosen: Term | float, otherwise: Term | float) -> Term:
    """One of the two choices must be a term."""
    return apply("where", condition, chosen, otherwise)


def select(condition: Term, chosen: Parts, otherwise: Parts) -> Parts:
    return where(condition, chosen[0], otherwise[0]), where(condition, chosen[1], otherwise[1])


def is_nan(x: Term) -> Term:
    return apply("isnan", x)


def is_infinite(x: Term) -> Term:
    return apply("isinf", x)


def is_finite(x: Term) -> Term:
    return apply("isfinite", x)


def split(node: Node) -> Parts:
    real, imaginary = nodes.parts(node)
    return Term(real), Term(imaginary)


def join(z: Parts) -> Node:
    return nodes.pair(z[0].node, z[1].node)
