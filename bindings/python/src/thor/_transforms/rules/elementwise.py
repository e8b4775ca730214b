"""Elementwise operations. Their Jacobians are diagonal, so one formula serves both modes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from thor._dtypes import FLOAT64
from thor._graph import node as nodes
from thor._graph.node import ELEMENTWISE, Node
from thor._graph.term import Term, apply, where
from thor._transforms.batches import all_stacked
from thor._transforms.registry import batch_rule, forward_rule, reverse_rule
from thor._transforms.terms import added, literal, multiplied, or_zeros, widened

#: Takes a tangent or cotangent `t`, the result `y` and the operands, and gives `t` times one partial derivative.
Partial = Callable[..., Term]

_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
#: B(2), B(4), ..., B(14).
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def _share(t: Term, y: Term, own: Term, other: Term) -> Term:
    """Of `maximum` or `minimum`. Operands that tie get half each."""
    return where(own.equals(y), where(other.equals(y), t * 0.5, t), 0)


def _power(base: Term, exponent: float) -> Term:
    if exponent == 1:
        return base
    return base * base if exponent == 2 else apply("pow", base, exponent)


def _power_by_base(t: Term, y: Term, base: Term, exponent: Term) -> Term:
    known = literal(exponent.node)
    if known is None:  # At 0 ** 0, it must not be 0 times infinity.
        return t * exponent * apply("pow", where(exponent.equals(0) & base.equals(0), 1, base), exponent - 1)
    return t * known if known in (0, 1) else t * (known * _power(base, known - 1))


def _is_broadcast(node: Node) -> bool:
    if node.op != "view" or len(source := node.operands[0].shape) > len(node.shape):
        return False
    fits = all(extent in (1, whole) for extent, whole in zip(source[::-1], node.shape[::-1], strict=False))
    return fits and bool(node.attributes == nodes.broadcasting(source, node.shape))


def _over(t: Term, divisor: Term) -> Term:
    """`t / divisor`. One that is constant or broadcast is inverted once, since multiplying is far quicker."""
    node = divisor.node
    known = literal(node) if node.op == "constant" else None
    if known is not None and 1e-30 < abs(known) < 1e30:
        return t * (1 / known)
    view = node.operands[0] if node.op == "astype" else node
    if not _is_broadcast(view):
        return t / divisor
    return t * Term(nodes.broadcast((1 / Term(nodes.cast(view.operands[0], node.dtype))).node, node.shape))


def _over_squares(numerator: Term, a: Term, b: Term) -> Term:
    """`numerator / (a * a + b * b)`, without overflow."""
    length = apply("hypot", a, b)
    return numerator / length / length


def _direction(t: Term, length: Term, own: Term) -> Term:
    return t * (own / where(length.equals(0), 1, length))


def _weight(t: Term, own: Term, other: Term) -> Term:
    """Of `logaddexp`."""
    return t * apply("sigmoid", where(own.equals(other) & apply("isinf", own), 0, own - other))


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """`c[0] * x + c[1] * x**2 + ...`."""
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = (total + coefficient) * x
    return total


def _erfcx_slope(y: Term, x: Term) -> Term:
    """The exact formula cancels for large `x`, where its asymptotic series takes over."""
    is_large = x > (12 if x.node.dtype is FLOAT64 else 4)
    inverse = 1 / where(is_large, x, 1)
    series = _polynomial(inverse * inverse * 0.5, [(-1) ** k * math.prod(range(1, 2 * k, 2)) for k in range(1, 12)])
    return where(is_large, _TWO_OVER_ROOT_PI * series, 2 * x * y - _TWO_OVER_ROOT_PI)


def _trigamma(x: Term) -> Term:
    """By reflection, recurrence and the asymptotic series. It is a formula, so it has derivatives of every order."""
    is_negative = x < 0
    z = where(is_negative, 1 - x, x)
    steps = 12 if x.node.dtype is FLOAT64 else 4
    inverse = 1 / (z + steps)
    total = inverse * (1 + inverse * 0.5 + _polynomial(inverse * inverse, _BERNOULLI))
    for step in reversed(range(steps)):
        inverse = 1 / (z + step)
        total = total + inverse * inverse
    cosecant = math.pi / apply("sin", math.pi * where(is_negative, x - apply("round", x), 0.5))
    return where(is_negative, cosecant * cosecant - total, total)


#: One for each operand; `None` if it is zero.
PARTIALS: dict[str, tuple[Partial | None, ...]] = {
    "negative": (lambda t, y, x: -t,),
    "abs": (lambda t, y, x: where(x >= 0, t, -t),),
    "add": (lambda t, y, a, b: t, lambda t, y, a, b: t),
    "subtract": (lambda t, y, a, b: t, lambda t, y, a, b: -t),
    "multiply": (lambda t, y, a, b: t * b, lambda t, y, a, b: t * a),
    "divide": (lambda t, y, a, b: _over(t, b), lambda t, y, a, b: -(_over(t, b) * y)),
    "remainder": (lambda t, y, a, b: t, lambda t, y, a, b: -t * apply("floor_divide", a, b)),
    "fmod": (lambda t, y, a, b: t, lambda t, y, a, b: t * apply("round", (y - a) / b)),
    "pow": (_power_by_base, lambda t, y, a, b: t * (y * apply("log", where(a.equals(0), 1, a)))),
    "maximum": (_share, lambda t, y, a, b: _share(t, y, b, a)),
    "minimum": (_share, lambda t, y, a, b: _share(t, y, b, a)),
    "copysign": (lambda t, y, a, b: where((a < 0).equals(apply("signbit", b)), t, -t), None),
    "nextafter": (lambda t, y, a, b: t, None),
    "sqrt": (lambda t, y, x: t * (0.5 / y),),
    "rsqrt": (lambda t, y, x: t * (-0.5 * (y / x)),),
    "cbrt": (lambda t, y, x: t / (3 * y * y),),
    "exp": (lambda t, y, x: t * y,),
    "exp2": (lambda t, y, x: t * (math.log(2) * y),),
    "expm1": (lambda t, y, x: t * apply("exp", x),),
    "log": (lambda t, y, x: t / x,),
    "log2": (lambda t, y, x: t / x * (1 / math.log(2)),),
    "log10": (lambda t, y, x: t / x * (1 / math.log(10)),),
    "log1p": (lambda t, y, x: t / (1 + x),),
    "logaddexp": (lambda t, y, a, b: _weight(t, a, b), lambda t, y, a, b: _weight(t, b, a)),
    "sigmoid": (lambda t, y, x: t * (y * (1 - y)),),
    "sin": (lambda t, y, x: t * apply("cos", x),),
    "cos": (lambda t, y, x: -t * apply("sin", x),),
    "tan": (lambda t, y, x: t * (1 + y * y),),
    "asin": (lambda t, y, x: t * apply("rsqrt", (1 - x) * (1 + x)),),
    "acos": (lambda t, y, x: -t * apply("rsqrt", (1 - x) * (1 + x)),),
    "atan": (lambda t, y, x: t / (1 + x * x),),
    "atan2": (lambda t, y, a, b: t * _over_squares(b, a, b), lambda t, y, a, b: -t * _over_squares(a, a, b)),
    "hypot": (lambda t, y, a, b: _direction(t, y, a), lambda t, y, a, b: _direction(t, y, b)),
    "sinh": (lambda t, y, x: t * apply("cosh", x),),
    "cosh": (lambda t, y, x: t * apply("sinh", x),),
    "tanh": (lambda t, y, x: t * ((1 - y) * (1 + y)),),
    "asinh": (lambda t, y, x: t / apply("hypot", x, 1),),
    "acosh": (lambda t, y, x: t * (apply("rsqrt", x - 1) * apply("rsqrt", x + 1)),),
    "atanh": (lambda t, y, x: t / ((1 - x) * (1 + x)),),
    "erf": (lambda t, y, x: t * (_TWO_OVER_ROOT_PI * apply("exp", -(x * x))),),
    "erfc": (lambda t, y, x: t * (-_TWO_OVER_ROOT_PI * apply("exp", -(x * x))),),
    "erfcx": (lambda t, y, x: t * _erfcx_slope(y, x),),
    "erfinv": (lambda t, y, x: t * (apply("exp", y * y) * (1 / _TWO_OVER_ROOT_PI)),),
    "erfcinv": (lambda t, y, x: t * (apply("exp", y * y) * (-1 / _TWO_OVER_ROOT_PI)),),
    "gamma": (lambda t, y, x: t * (y * apply("digamma", x)),),
    "gammaln": (lambda t, y, x: t * apply("digamma", x),),
    "digamma": (lambda t, y, x: t * _trigamma(x),),
}
#: These round once at most, so narrow floats gain nothing from being widened.
_EXACT = frozenset({"negative", "abs", "add", "subtract", "multiply", "maximum", "minimum", "copysign", "nextafter"})


def _scaled(node: Node, position: int, derivative: Node | None) -> Node | None:
    partial = PARTIALS[node.op][position]
    if partial is None or derivative is None:
        return None
    values = [derivative, node, *node.operands]
    result = partial(*map(Term, values if node.op in _EXACT else map(widened, values))).node
    if result.op == "multiply" and literal(derivative) == 1:
        result = multiplied(*result.operands)
    return nodes.cast(result, node.dtype)


def _is_square(node: Node) -> bool:
    return node.op == "multiply" and node.operands[0] is node.operands[1]


@forward_rule(*PARTIALS)
def _forward(node: Node, tangents: Sequence[Node | None]) -> Node | None:
    if _is_square(node):
        return added([_scaled(node, 0, tangents[0])] * 2)
    return added(_scaled(node, position, tangent) for position, tangent in enumerate(tangents))


@reverse_rule(*PARTIALS)
def _reverse(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
    if _is_square(node):
        return [added([_scaled(node, 0, cotangent)] * 2)]
    return [_scaled(node, position, cotangent if is_wanted else None) for position, is_wanted in enumerate(wanted)]


@forward_rule("where")
def _forward_where(node: Node, tangents: Sequence[Node | None]) -> Node:
    return nodes.elementwise("where", node.operands[0], or_zeros(tangents[1], node), or_zeros(tangents[2], node))


@reverse_rule("where")
def _reverse_where(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Node | None]:
    condition, t = Term(node.operands[0]), Term(cotangent)
    return [None, where(condition, t, 0).node, where(condition, 0, t).node]


@forward_rule("astype")
def _forward_cast(node: Node, tangents: Sequence[Node]) -> Node:
    return nodes.cast(tangents[0], node.dtype)


@reverse_rule("astype")
def _reverse_cast(node: Node, cotangent: Node, wanted: Sequence[bool]) -> list[Node]:
    return [nodes.cast(cotangent, node.operands[0].dtype)]


@batch_rule(*ELEMENTWISE, "complex", "part")
def batch_elementwise(node: Node, operands: Sequence[Node], size: int) -> Node:
    return Node(node.op, tuple(all_stacked(node, operands, size)), node.attributes, (size, *node.shape), node.dtype)
