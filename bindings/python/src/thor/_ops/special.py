"""`scipy.special`: the functions that the graph has, and formulas over them.

Each side of a `where` gets an argument that is safe for it, so that no NaN leaks into a gradient.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.dispatch import IMPLEMENTATIONS, implements
from thor._array.tensor import Tensor
from thor._dtypes import FLOAT64
from thor._errors import Function, unsupported
from thor._graph import marks
from thor._graph import node as nodes
from thor._graph.node import Node
from thor._ops import elementwise as xp
from thor._ops import ufunc
from thor._ops.elementwise import where

_ROOT_OF_HALF = math.sqrt(0.5)
#: Of Stirling's series, in 1 / x^2. They suffice from `_STIRLING_START`.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
_STIRLING_START = 20


def _register(name: str, rule: ufunc.Rule) -> None:
    """SciPy's own ufunc says which dtypes to use. It has been imported by the time that anyone calls it."""

    def function(*args: Any, **options: Any) -> Tensor:
        original = getattr(sys.modules["scipy.special"], name)
        operands = [convert.as_operand(x, name) for x in args]
        if any(type(x) is Tensor and x.dtype.kind == "c" for x in operands):
            raise unsupported(f"scipy.special.{name} of complex numbers", operands)
        return ufunc.apply(name, original, rule, operands, **options)

    IMPLEMENTATIONS[f"scipy.special.{name}"] = function


def _on_nodes(formula: Callable[..., Tensor], in_float64: bool = False) -> ufunc.Rule:
    def rule(*operands: Node) -> Node:
        dtype = operands[0].dtype
        working = FLOAT64 if in_float64 else _dtypes.widened(dtype)
        return nodes.cast(formula(*[Tensor(nodes.cast(x, working)) for x in operands])._read(), dtype)

    return rule


def _formula(function: Function, in_float64: bool = False) -> Function:
    """Makes a function of tensors the meaning of its namesake in SciPy."""
    _register(function.__name__, _on_nodes(function, in_float64))
    return function


#: For a formula whose terms cancel.
_wide_formula = functools.partial(_formula, in_float64=True)


def _primitive(name: str, op: str | None = None) -> Callable[[Tensor], Tensor]:
    rule = functools.partial(nodes.elementwise, op or name)
    _register(name, rule)
    return lambda x: Tensor(rule(x._read()))


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Any:
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


ufunc.define("cbrt", np.cbrt)
for _name in ("cbrt", "erfinv", "exp2", "expm1", "log1p"):
    _primitive(_name)
_primitive("psi", "digamma")
erfc, erfcx, erfcinv, gamma, gammaln = map(_primitive, ("erfc", "erfcx", "erfcinv", "gamma", "gammaln"))


# The normal and logistic distributions.


@_formula
def ndtr(x: Tensor) -> Any:
    return 0.5 * erfc(x * -_ROOT_OF_HALF)


@_formula
def log_ndtr(x: Tensor) -> Tensor:
    in_tail = x < -1
    far = where(in_tail, x, -1)
    return where(
        in_tail, xp.log(0.5 * erfcx(far * -_ROOT_OF_HALF)) - 0.5 * far * far, xp.log1p(-ndtr(where(in_tail, 0, -x)))
    )


@_formula
def ndtri(p: Tensor) -> Any:
    return erfcinv(2 * p) * -math.sqrt(2)


@_formula
def logit(p: Tensor) -> Tensor:
    is_small = p < 0.3
    odds = p / (1 - p)
    return where(is_small, xp.log(odds), xp.log1p(where(is_small, 0, (2 * p - 1) / (1 - p))))


@_formula
def log_expit(x: Tensor) -> Any:
    return where(x < 0, x, -0.0) - xp.log1p(xp.exp(where(x < 0, x, -x)))


# Gamma and beta.


def _is_pole(x: Tensor) -> Any:
    return (x <= 0) & (xp.floor(x) == x)


def _is_odd(whole: Tensor) -> Any:
    return xp.floor(whole * 0.5) != whole * 0.5


def _flipped(x: Tensor, condition: Tensor) -> Tensor:
    return where(condition, -x, x)


def _has_negative_gamma(x: Tensor) -> Any:
    return (x < 0) & _is_odd(xp.floor(x))


@_formula
def gammasgn(x: Tensor) -> Tensor:
    sign = where(_has_negative_gamma(x) | (x == 0), xp.copysign(1, x), 1)
    return where(xp.isnan(x) | (_is_pole(x) & (x != 0)), math.nan, sign)


@_formula
def rgamma(x: Tensor) -> Tensor:
    is_tiny = xp.abs(x) < 2.0**-60  # Its gamma may overflow.
    is_zero = _is_pole(x) & ~is_tiny
    elsewhere = where(is_tiny, x, 1 / gamma(where(is_tiny | is_zero, 1, x)))
    whole = xp.floor(where(is_zero, x, 0))
    tangent = (x - whole) * _flipped(gamma(1 - whole), _is_odd(whole))
    return Tensor(marks.differentiate_as(*(where(is_zero, zero, elsewhere)._read() for zero in (0, tangent))))


def _log_gamma_ratio(x: Tensor, step: Tensor) -> Tensor:
    """`gammaln(x + step) - gammaln(x)`. Where both are large, their series are subtracted term by term."""
    is_large = xp.minimum(x, x + step) >= _STIRLING_START
    low, rise = where(is_large, x, _STIRLING_START), where(is_large, step, 0)
    high = low + rise
    low_series, high_series = (_polynomial(1 / (y * y), _STIRLING) / y for y in (low, high))
    series = ((low - 0.5) * xp.log1p(rise / low) - rise) + rise * xp.log(high) + (high_series - low_series)
    limit = where(x == math.inf, step, 0) * math.inf
    return where(is_large, where(x == math.inf, limit, series), gammaln(x + step) - gammaln(x))


def _log_and_sign_of_beta(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    small, large = where(a < b, a, b), where(a < b, b, a)
    # A pole of gamma(small) over one of gamma(small + large) leaves a finite limit.
    cancels = _is_pole(small) & xp.isfinite(small) & (large > 0) & _is_pole(small + large)
    small = where(cancels, 1 - small - large, small)
    is_pole = _is_pole(small) | _is_pole(large)
    logarithm = where(is_pole, math.inf, gammaln(small) - _log_gamma_ratio(large, small))
    is_negative = _has_negative_gamma(small) ^ _has_negative_gamma(large) ^ _has_negative_gamma(small + large)
    at_pole = _is_pole(a) & _is_pole(b) & xp.isfinite(a) & _is_odd(b)  # SciPy's choice, where there is no limit.
    return logarithm, where(cancels, _is_odd(large), where(is_pole, at_pole, is_negative))


@_wide_formula
def betaln(a: Tensor, b: Tensor) -> Tensor:
    return _log_and_sign_of_beta(a, b)[0]


@_wide_formula
def beta(a: Tensor, b: Tensor) -> Tensor:
    logarithm, is_negative = _log_and_sign_of_beta(a, b)
    return _flipped(xp.exp(logarithm), is_negative)


# Entropies and losses.


@_formula
def xlogy(x: Tensor, y: Tensor) -> Any:
    return x * xp.log(where((x == 0) & ((y <= 0) | (y == math.inf)), 1, y))


@_formula
def xlog1py(x: Tensor, y: Tensor) -> Any:
    return x * xp.log1p(where((x == 0) & ((y <= -1) | (y == math.inf)), 0, y))


@_formula
def entr(x: Tensor) -> Tensor:
    return where(x < 0, -math.inf, -xlogy(x, x))


@_wide_formula
def rel_entr(x: Tensor, y: Tensor) -> Tensor:
    is_outside = (x <= 0) | (y <= 0)
    p, q = where(is_outside, 1, x), where(is_outside, 1, y)
    ratio = p / q
    is_near = (ratio > 0.5) & (ratio < 2)
    is_normal = (ratio > sys.float_info.min) & (ratio < math.inf)
    far = xp.log(where(is_normal, ratio, p)) - xp.log(where(is_normal, 1, q))
    logarithm = where(is_near, xp.log1p(where(is_near, (p - q) / q, 0)), far)
    edge = where(xp.isnan(x) | xp.isnan(y), math.nan, where((x == 0) & (y >= 0), x, math.inf))
    return where(is_outside, edge, p * logarithm)


@_wide_formula
def kl_div(x: Tensor, y: Tensor) -> Tensor:
    divergence = rel_entr(x, y)
    return where((x < 0) | (y <= 0), divergence, divergence + (y - x))


@_formula
def huber(delta: Tensor, r: Tensor) -> Tensor:
    size = xp.abs(r)
    return where(delta < 0, math.inf, where(size <= delta, 0.5 * r * r, delta * (size - 0.5 * delta)))


@_wide_formula
def pseudo_huber(delta: Tensor, r: Tensor) -> Tensor:
    is_zero = (delta == 0) | (r == 0)
    ratio = r / where(is_zero, 1, delta)
    return where(delta < 0, math.inf, where(is_zero, 0, delta * delta * xp.expm1(0.5 * xp.log1p(ratio * ratio))))


# Powers.


@_formula
def exp10(x: Tensor) -> Tensor:
    return xp.pow(10, x)


@_formula
def exprel(x: Tensor) -> Tensor:
    is_tiny = xp.abs(x) < 2.0**-30
    safe = where(is_tiny, 1, x)
    return where(is_tiny, 1 + 0.5 * x, where(x == math.inf, x, xp.expm1(safe) / safe))


@_formula
def cosm1(x: Tensor) -> Any:
    return -2 * xp.square(xp.sin(0.5 * x))


def _rescaled(function: Callable[[Tensor], Tensor], bend: float, x: Tensor, power: Tensor) -> Tensor:
    """`function(power * x) / power`, for a function whose series starts `t + bend * t * t`."""
    product = power * x
    is_tiny = (power == 0) | (xp.abs(product) < 2.0**-60)
    start = x * (1 + bend * where(xp.isfinite(product), product, 0))  # It rounds to `x`, but has a slope in `power`.
    return where(is_tiny, start, function(where(is_tiny, 0, product)) / where(is_tiny, 1, power))


@_wide_formula
def boxcox(x: Tensor, power: Tensor) -> Tensor:
    return _rescaled(xp.expm1, 0.5, xp.log(x), power)


@_wide_formula
def boxcox1p(x: Tensor, power: Tensor) -> Tensor:
    return _rescaled(xp.expm1, 0.5, xp.log1p(x), power)


@_wide_formula
def inv_boxcox(y: Tensor, power: Tensor) -> Tensor:
    return xp.exp(_rescaled(xp.log1p, -0.5, y, power))


@_wide_formula
def inv_boxcox1p(y: Tensor, power: Tensor) -> Tensor:
    return xp.expm1(_rescaled(xp.log1p, -0.5, y, power))


# The modified Bessel functions.


def _bessel(order: int, is_scaled: bool, x: Tensor) -> Tensor:
    """By the power series, or far out the asymptotic one. A scaled function has been divided by `exp(|x|)`."""
    limit, near_terms, far_terms = (20, 36, 24) if x.dtype is FLOAT64 else (9, 16, 9)
    is_near = xp.abs(x) < limit
    near, far = where(is_near, x, 0), where(is_near, limit, xp.abs(x))
    # Arguments are scaled by powers of two, to keep the coefficients within float32's range.
    rising = [16**k / (math.factorial(k) * math.factorial(k + order)) for k in range(near_terms)]
    falling = [math.prod(((2 * j + 1) ** 2 - 4 * order**2) / (8 * j + 8) for j in range(k)) for k in range(far_terms)]
    inner = _polynomial(xp.square(near * 0.125), rising)
    outer = _polynomial(1 / far, falling) / (xp.sqrt(far) * math.sqrt(2 * math.pi))
    if order:
        inner, outer = inner * (0.5 * near), xp.copysign(outer, x)
    growth = xp.exp(-xp.abs(near) if is_scaled else far)
    return where(is_near, inner * growth, outer) if is_scaled else where(is_near, inner, outer * growth)


for _order in (0, 1):
    _register(f"i{_order}", _on_nodes(functools.partial(_bessel, _order, False)))
    _register(f"i{_order}e", _on_nodes(functools.partial(_bessel, _order, True)))


def _as_floats(x: Any, operation: str) -> Any:
    x = convert.as_tensor(x, operation)
    if x.dtype.kind == "c":
        raise unsupported(f"{operation} of complex numbers", [x])
    return x if _dtypes.is_float(x.dtype) else x.astype(FLOAT64)


@implements(np.i0)
def _i0(x: Any) -> Tensor:
    x = _as_floats(x, "i0")
    return Tensor(_on_nodes(functools.partial(_bessel, 0, False))(x._read()), x._order())


# These are not ufuncs, so a trace calls them in place of SciPy's.


def _finite_maximum(x: Any, axis: Any) -> Tensor:
    largest = x.max(axis=axis, keepdims=True)
    return where(xp.isfinite(largest), largest, 0)


@implements("scipy.special.softmax")
def _softmax(x: Any, axis: Any = None) -> Any:
    x = convert.as_tensor(x, "softmax")
    weights = xp.exp(x - x.max(axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)


@implements("scipy.special.log_softmax")
def _log_softmax(x: Any, axis: Any = None) -> Any:
    x = convert.as_tensor(x, "log_softmax")
    shifted = x - _finite_maximum(x, axis)
    return shifted - xp.log(xp.exp(shifted).sum(axis=axis, keepdims=True))


@implements("scipy.special.logsumexp")
def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    a = convert.as_tensor(a, "logsumexp")
    if b is not None:
        a = where(xp.equal(b, 0), -math.inf, a.astype(np.result_type(a, b)))
    a = _as_floats(a if a.ndim else a[None], "logsumexp")
    shift = _finite_maximum(a, axis) if a.size else a.sum(axis=axis, keepdims=True)
    terms = xp.exp(a - shift)
    total = (terms if b is None else terms * b).sum(axis=axis, keepdims=True)
    results = [xp.log(xp.abs(total) if return_sign else total) + shift, xp.sign(total)]
    logarithm, sign = results if keepdims else [x.squeeze(axis)[()] for x in results]
    return (logarithm, sign) if return_sign else logarithm
