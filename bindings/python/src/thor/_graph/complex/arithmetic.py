"""The graph's elementwise operations on complex values. They are ordered as in NumPy: by real part, then imaginary."""

from __future__ import annotations

import math
from collections.abc import Callable

from thor import _dtypes
from thor._errors import unsupported
from thor._graph import marks
from thor._graph import node as nodes
from thor._graph.complex import elementary
from thor._graph.node import Node
from thor._graph.term import Parts, Term, apply, is_finite, is_infinite, is_nan, join, select, split, where

#: NumPy multiplies out the whole powers below this.
_MULTIPLIED_POWERS = 100


def _multiply(a: Term, b: Term, c: Term, d: Term) -> Parts:
    return a * c - b * d, a * d + b * c


def _divide(a: Term, b: Term, c: Term, d: Term) -> Parts:
    """Smith's method, which squares nothing and so does not overflow before the quotient does."""
    is_flat = abs(c) >= abs(d)
    larger, smaller = select(is_flat, (c, d), (d, c))
    ratio = smaller / larger
    scale = 1 / (larger + smaller * ratio)
    real, imaginary = select(is_flat, (a + b * ratio, b - a * ratio), (a * ratio + b, b * ratio - a))
    by_zero = _is_zero(c, d)
    zero = where(by_zero, 0, a.constant(1))  # Elsewhere it is one, or the unused quotient's derivative would be NaN.
    return select(by_zero, (a / zero, b / zero), (real * scale, imaginary * scale))


def _one(model: Term) -> Parts:
    return model.constant(1), model.constant(0)


def _known(x: Term) -> float | None:
    return float(_dtypes.from_bits(x.node.attributes, x.node.dtype)) if x.node.op == "constant" else None


def _whole_power(z: Parts, exponent: int) -> Parts:
    if exponent < 0:
        return _divide(*_one(z[0]), *_whole_power(z, -exponent))
    if exponent < 2:
        return z if exponent else _one(z[0])
    rest = _whole_power(_multiply(*z, *z), exponent // 2)
    return _multiply(*z, *rest) if exponent % 2 else rest


def _power(a: Term, b: Term, c: Term, d: Term) -> Parts:
    exponent = _known(c) if _known(d) == 0 else None
    if exponent == 0.5:
        return elementary.sqrt(a, b)
    if exponent is not None and abs(exponent) < _MULTIPLIED_POWERS and exponent.is_integer():
        return _whole_power((a, b), int(exponent))
    general = elementary.exp(*_multiply(c, d, *elementary.log(a, b)))
    of_zero = where(c > 0, 0, a.constant(math.nan))
    is_one = _is_zero(c, d) & _has_nan(*general)
    return select(is_one, _one(a), select(_is_zero(a, b), (of_zero, of_zero), general))


def _sign(x: Term, y: Term) -> Parts:
    modulus = apply("hypot", x, y)
    # Beside an infinite part the other is nothing; two infinite ones have no direction.
    unit = select(is_infinite(x), (apply("sign", x), abs(y * 0)), (abs(x * 0), apply("sign", y)))
    unit = select(is_finite(x) | is_finite(y), unit, (x.constant(math.nan), x.constant(math.nan)))
    direction = select(is_infinite(x) | is_infinite(y), unit, (x / modulus, y / modulus))
    return select(_is_zero(x, y), (modulus, modulus), direction)


def _is_zero(x: Term, y: Term) -> Term:
    return x.equals(0) & y.equals(0)


def _has_nan(x: Term, y: Term) -> Term:
    return is_nan(x) | is_nan(y)


def _ordered(op: str, a: Term, b: Term, c: Term, d: Term) -> Term:
    return (a < c) & ~_has_nan(b, d) | a.equals(c) & apply(op, b, d)


def _sigmoid(x: Term, y: Term) -> Parts:
    real, imaginary = elementary.exp(-x, -y)
    return _divide(*_one(x), 1 + real, imaginary)


_ELEMENTARY = "exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
#: Their formulas select special cases, which their derivatives must not go through.
_DIFFERENTIATED_WHOLE = frozenset({"divide", "pow", "rsqrt", "sigmoid", *_ELEMENTARY.split()})

#: Each takes the parts of all the operands.
_FORMULAS: dict[str, Callable[..., Term | Parts]] = {
    "where": lambda condition, a, b, c, d: select(condition, (a, b), (c, d)),
    "negative": lambda x, y: (-x, -y),
    "round": lambda x, y: (apply("round", x), apply("round", y)),
    "abs": lambda x, y: apply("hypot", x, y),
    "sign": _sign,
    "add": lambda a, b, c, d: (a + c, b + d),
    "subtract": lambda a, b, c, d: (a - c, b - d),
    "multiply": _multiply,
    "divide": _divide,
    "pow": _power,
    "maximum": lambda a, b, c, d: select(_has_nan(a, b) | _ordered("less_equal", c, d, a, b), (a, b), (c, d)),
    "minimum": lambda a, b, c, d: select(_has_nan(a, b) | _ordered("less_equal", a, b, c, d), (a, b), (c, d)),
    "equal": lambda a, b, c, d: a.equals(c) & b.equals(d),
    "not_equal": lambda a, b, c, d: ~(a.equals(c) & b.equals(d)),
    "less": lambda *parts: _ordered("less", *parts),
    "less_equal": lambda *parts: _ordered("less_equal", *parts),
    "isnan": _has_nan,
    "isinf": lambda x, y: is_infinite(x) | is_infinite(y),
    "isfinite": lambda x, y: is_finite(x) & is_finite(y),
    "rsqrt": lambda x, y: _divide(*_one(x), *elementary.sqrt(x, y)),
    "sigmoid": _sigmoid,
    **{name: getattr(elementary, name) for name in _ELEMENTARY.split()},
}


def elementwise(op: str, *operands: Node) -> Node:
    if op not in _FORMULAS:
        raise unsupported(f"{op} of complex numbers", operands)
    terms = [term for x in operands for term in (split(x) if _dtypes.is_complex(x.dtype) else [Term(x)])]
    value = _FORMULAS[op](*terms)
    if isinstance(value, Term):
        return value.node
    if op in _DIFFERENTIATED_WHOLE and marks.is_differentiating():
        return nodes.pair(*marks.with_rule("holomorphic", [term.node for term in (*value, *terms)], op, 2))
    return join(value)
