"""The elementary functions of `x + iy`, with the branch cuts and special values of C and the array API standard.

A special value replaces a formula's only where that is not finite, so the derivative is the formula's everywhere else.
For the same reason a branch that is not taken gets an argument at which its derivative is finite.
The inverse functions and `tanh` follow Kahan, "Branch cuts for complex elementary functions" (1987).
"""

from __future__ import annotations

import math

import numpy as np

from thor._graph.term import Parts, Term, apply, is_finite, is_infinite, is_nan, select, where

_LN2 = math.log(2)
#: Beyond it, `tanh` is 1 to the last bit.
_TANH_SATURATES = 20


def _largest(x: Term) -> float:
    return float(np.finfo(x.node.dtype).max)


def _epsilon(x: Term) -> float:
    return float(np.finfo(x.node.dtype).eps)


def _sign(x: Term) -> Term:
    return apply("copysign", 1, x)


def _product(a: Term, b: Term, scale: Term) -> Term:
    """`a * b * scale`, except that a zero `a` or `b` gives a zero even with an infinity or a NaN."""
    product = a * b * scale
    zero = where(b.equals(0), where(a < 0, -b, b), where(b < 0, -a, a))
    return where(is_nan(product) & (a.equals(0) | b.equals(0)), zero, product)


def _exponential(op: str, x: Term, angle: Term, overflows: float) -> Parts:
    """`op(x)` turned by `angle`. Past `overflows` it is taken in two factors, since a part may yet be finite."""
    is_large = x > overflows
    first = apply(op, where(is_large, x * 0.5, x))
    second = where(is_large, first, 1)
    turned = first * apply("cos", angle) * second, _product(first, apply("sin", angle), second)
    return select(is_finite(angle), turned, select(is_infinite(x), (first, first * 0), (angle * 0, angle * 0)))


def exp(x: Term, y: Term) -> Parts:
    return _exponential("exp", x, y, math.log(_largest(x)) - 1)


def exp2(x: Term, y: Term) -> Parts:
    return _exponential("exp2", x, y * _LN2, math.log2(_largest(x)) - 1)


def expm1(x: Term, y: Term) -> Parts:
    real, imaginary = exp(x, y)
    half = apply("sin", y * 0.5)
    return where(abs(x) < 1, apply("expm1", x) * apply("cos", y) + (0 - 2 * half * half), real - 1), imaginary


def _hyperbolic(x: Term) -> tuple[Term, Term, Term]:
    """`sinh(x)` and `cosh(x)`, both divided by the third result, which keeps them from overflowing too soon."""
    is_large = abs(x) > math.log(_largest(x)) - 1
    root = apply("exp", abs(x) * 0.5)
    sine, cosine = select(is_large, (root * 0.5 * _sign(x), root * 0.5), (apply("sinh", x), apply("cosh", x)))
    return sine, cosine, where(is_large, root, 1)


def _turned(x: Term, y: Term, along: Term, across: Term, scale: Term) -> Parts:
    real = where(is_infinite(x) & ~is_finite(y), along, _product(along, apply("cos", y), scale))
    return real, _product(across, apply("sin", y), scale)


def sinh(x: Term, y: Term) -> Parts:
    sine, cosine, scale = _hyperbolic(x)
    return _turned(x, y, sine, cosine, scale)


def cosh(x: Term, y: Term) -> Parts:
    sine, cosine, scale = _hyperbolic(x)
    return _turned(x, y, cosine, sine, scale)


def tanh(x: Term, y: Term) -> Parts:
    saturates = abs(x) > _TANH_SATURATES
    tangent, sine = apply("tan", y), apply("sinh", where(saturates, 0, x))
    secant_squared = 1 + tangent * tangent
    divisor = 1 + secant_squared * sine * sine
    real = secant_squared * apply("sqrt", 1 + sine * sine) * sine / divisor
    tail = where(is_infinite(x), apply("copysign", 0, y), 4 * tangent / secant_squared * apply("exp", -2 * abs(x)))
    ordinary = where(x.equals(0) & ~is_finite(y), x, real), where(is_nan(x) & y.equals(0), y, tangent / divisor)
    return select(saturates & (is_finite(y) | is_infinite(x)), (_sign(x), tail), ordinary)


def _rescaled(x: Term, y: Term) -> tuple[Term, Term]:
    """The modulus, times the square of the second result: a power of two that keeps it far from both extremes."""
    size = apply("maximum", abs(x), abs(y))
    boost = where(size < float(np.finfo(x.node.dtype).smallest_normal) * 4, 1 / _epsilon(x), x.constant(1))
    root = where(size > _largest(x) / 4, 0.5, boost)
    return apply("hypot", x * (root * root), y * (root * root)), root


def sqrt(x: Term, y: Term) -> Parts:
    modulus, root = _rescaled(x, y)
    larger = apply("sqrt", (x * _sign(x) * (root * root) + modulus) * 0.5) / root
    smaller = where(larger.equals(0), y, y / (2 * larger))
    ordinary = select(
        apply("signbit", x) & ~larger.equals(0), (smaller * _sign(y), larger * _sign(y)), (larger, smaller)
    )
    return select(is_infinite(y), (abs(y), y), ordinary)


def _log_modulus(x: Term, y: Term) -> Term:
    modulus, root = _rescaled(x, y)
    excess = where(root < 1, -2 * _LN2, where(root > 1, -2 * math.log(_epsilon(x)), x.constant(0)))
    return apply("log", modulus) - excess


def _logarithm(x: Term, y: Term, excess: Term) -> Parts:
    """`excess` is the squared modulus less one, which keeps the digits that the modulus loses near the unit circle."""
    is_near = abs(excess) < 0.75
    real = where(is_near, 0.5 * apply("log1p", where(is_near, excess, 0)), _log_modulus(x, y))
    return real, apply("atan2", y, x)


def log(x: Term, y: Term) -> Parts:
    larger, smaller = select(abs(x) < abs(y), (y, x), (x, y))
    return _logarithm(x, y, (larger - 1) * (larger + 1) + smaller * smaller)


def log1p(x: Term, y: Term) -> Parts:
    return _logarithm(1 + x, y, x * (2 + x) + y * y)


def log2(x: Term, y: Term) -> Parts:
    real, imaginary = log(x, y)
    return real / _LN2, imaginary / _LN2


def log10(x: Term, y: Term) -> Parts:
    real, imaginary = log(x, y)
    return real / math.log(10), imaginary / math.log(10)


def _is_far(x: Term, y: Term) -> Term:
    """Whether 1 is nothing beside it, so that its square, which might overflow, is not needed."""
    return (abs(x) > 1 / _epsilon(x)) | (abs(y) > 1 / _epsilon(x))


def _arcsine(x: Term, y: Term) -> tuple[Term, Term, Term]:
    """The real parts of `asin` and of `acos`, and the imaginary part of `asin`."""
    (a, b), (c, d) = sqrt(1 - x, -y), sqrt(1 + x, y)
    is_far, is_on_axis = _is_far(x, y), x.equals(0) & is_nan(y)
    sine = apply("atan2", x, where(is_far, abs(y), a * c - b * d))
    cosine = where(is_far, 1, x.constant(2)) * apply("atan2", *select(is_far, (abs(y), x), (a, c)))
    imaginary = where(is_far, (_log_modulus(where(is_far, x, 1), y) + _LN2) * _sign(y), apply("asinh", a * d - b * c))
    return where(is_on_axis, x, sine), where(is_on_axis, math.pi / 2, cosine), imaginary


def asin(x: Term, y: Term) -> Parts:
    real, _, imaginary = _arcsine(x, y)
    return real, imaginary


def acos(x: Term, y: Term) -> Parts:
    _, real, imaginary = _arcsine(x, y)
    return real, -imaginary


def acosh(x: Term, y: Term) -> Parts:
    _, angle, size = _arcsine(x, y)
    return size * _sign(y), angle * _sign(y)


def atanh(x: Term, y: Term) -> Parts:
    right = x * _sign(x)  # The function is odd, and on this side nothing cancels.
    distance = apply("hypot", 1 - right, y)
    at_pole = 0.5 * (apply("log", apply("hypot", 1 + right, y)) - apply("log", distance))
    real = where(distance < 0.5, at_pole, 0.25 * apply("log1p", 4 * right / ((1 - right) * (1 - right) + y * y)))
    angle = 0.5 * apply("atan2", 2 * y, (1 - right) * (1 + right) - y * y)
    is_far = _is_far(x, y)
    half = apply("hypot", where(is_far, x * 0.5, 1), y * 0.5)
    far = where(is_infinite(half), 0, right * 0.25 / half / half), where(is_nan(y), y, math.pi / 2 * _sign(y))
    real, imaginary = select(is_far & ~is_nan(half), far, (real, angle))
    return where(x.equals(0) & is_nan(y), x, real * _sign(x)), imaginary


# An odd function is its hyperbolic twin with the two parts exchanged, in the argument and in the result.


def sin(x: Term, y: Term) -> Parts:
    return sinh(y, x)[::-1]


def tan(x: Term, y: Term) -> Parts:
    return tanh(y, x)[::-1]


def asinh(x: Term, y: Term) -> Parts:
    return asin(y, x)[::-1]


def atan(x: Term, y: Term) -> Parts:
    return atanh(y, x)[::-1]


def cos(x: Term, y: Term) -> Parts:
    return cosh(-y, x)
