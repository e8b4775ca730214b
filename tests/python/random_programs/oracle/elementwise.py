"""Bounds on the result of each elementwise operation."""

import itertools

import numpy as np
import scipy.special

from random_programs.oracle.bounds import Bounds, anywhere, blurred, each_end, hull, is_float, limits, rounded, working

ULPS = 8  # Thor's four, and as many for the reference.
SCIPY_ULPS = 2048  # SciPy's float64 functions are less accurate than Thor's.


def sigmoid(x):
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))


def threefry(key, counter):
    """Threefry-2x32, with 20 rounds."""
    keys = [key.astype(np.uint32), (key >> 32).astype(np.uint32)]
    keys.append(keys[0] ^ keys[1] ^ np.uint32(0x1BD11BDA))
    a, b = counter.astype(np.uint32) + keys[0], (counter >> 32).astype(np.uint32) + keys[1]
    for group in range(1, 6):
        for bits in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a = a + b
            b = ((b << bits) | (b >> (32 - bits))) ^ a
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + np.uint32(group)
    return a.astype(np.uint64) | (b.astype(np.uint64) << 32)


def digamma(x):
    """SciPy's reflection loses digits just above a negative whole number."""
    fraction = x - np.rint(x)
    reflected = scipy.special.digamma(1 - x) - np.pi / np.tan(np.pi * fraction)
    return np.where((x < 0) & (fraction > 0) & (fraction < 0.25), reflected, scipy.special.digamma(x))


SPECIAL = {"erf", "erfc", "erfcx", "erfinv", "erfcinv", "gamma", "gammaln", "digamma"}
OWN = {"sigmoid": sigmoid, "rsqrt": lambda x: 1 / np.sqrt(x), "round": np.rint, "threefry": threefry}
# SciPy's overflow for a subnormal, and lose the sign of zero.
OWN["gammaln"] = lambda x: np.where(abs(x) < 1e-300, -np.log(abs(x)), scipy.special.gammaln(x))
OWN["erfinv"] = lambda x: np.copysign(scipy.special.erfinv(x), x)
OWN["digamma"] = digamma
CORRECTLY_ROUNDED = {
    *("negative", "abs", "sign", "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod"),
    *("maximum", "minimum", "copysign", "nextafter", "floor", "ceil", "trunc", "round", "sqrt"),
}


def elementwise(op, operands, dtype):
    if op == "where":
        return each_end(np.where, *operands).forgetting(operands[0].is_unknown())
    if op == "astype":
        result = _cast(*operands, dtype)
    elif op == "bitcast":
        result = _bitcast(*operands, dtype)
    elif not is_float(operands[0].dtype):
        result = _of_integers(op, operands)
    elif dtype == np.bool:
        result = _predicate(op, *(x.widened() for x in operands))
    else:
        result = _of_floats(op, operands, dtype)
    return result.forgetting(anywhere(x.is_unknown() for x in operands))


def _function(op):
    return OWN.get(op) or getattr(scipy.special if op in SPECIAL else np, op)


def _cast(x, dtype):
    if not is_float(x.dtype) or is_float(dtype):
        return x.astype(dtype)
    if dtype == np.bool:
        return x.astype(dtype).forgetting(x.is_wide() & x.holds_both_signs())
    (low, high), info = x.astype(np.float64), np.iinfo(dtype)
    return x.astype(dtype).forgetting(~((low >= info.min) & (high < info.max + 1.0)))


def _bitcast(x, dtype):
    result = x.map(lambda end: end.view(dtype))
    if not is_float(x.dtype):
        return result
    return result.forgetting(x.is_wide() | x.holds_both_signs() | np.isnan(x.low))


def _of_integers(op, operands):
    if op == "pow":  # NumPy refuses a negative exponent.
        return each_end(lambda x, y: x ** np.maximum(y, 0), *operands).forgetting(operands[1].low < 0)
    return each_end(_function(op), *operands)


def _predicate(op, x, y=None):
    function = _function(op)
    if op == "signbit":
        return x.map(function).forgetting(np.isnan(x.low))
    if y is None:
        return x.map(function)
    if op in ("less", "less_equal"):
        return each_end(function, x, y if y.is_exact else Bounds(y.high, y.low))
    overlap = (x.low <= y.high) & (y.low <= x.high)
    return each_end(function, x, y).forgetting(overlap & (x.is_wide() | y.is_wide()))


def _of_floats(op, operands, dtype):
    """The extremes are at the corners, unless the function turns or jumps between them."""
    is_rounded, function = op in CORRECTLY_ROUNDED, _function(op)
    x, y = (operands[k].astype(working(dtype) if is_rounded else np.float64) for k in (0, -1))
    if op == "sign":  # That of -0 depends on the dtype.
        corners = list(operands[0].map(function).widened()[: 1 if x.is_exact else 2])
    elif op == "nextafter":
        corners = [each_end(function, *operands).widened().low]
    else:
        ends = [(z.low,) if z.is_exact else z for z in (x, y)[: len(operands)]]
        corners = [function(*corner) for corner in itertools.product(*ends)]
    result = hull(corners)
    if op in ("maximum", "minimum") and (may_be_negative_zero(x) or may_be_negative_zero(y)):
        result = result.with_either_zero()
    if op == "gamma":  # Below -2**31, SciPy loses the sign.
        result = result.with_either_zero()
    if not is_rounded:
        result = _with_error(op, x, y, result, dtype)
    doubtful = np.isnan(y.low) if op == "copysign" else np.False_
    if not (x.is_exact and y.is_exact):
        doubtful = doubtful | _is_not_monotone(op, x, y) | anywhere(np.isnan(c) for c in corners) & _is_loose(x, y)
    return rounded(result, dtype).forgetting(doubtful)


def may_be_negative_zero(x):
    return (np.signbit(x.low) & (x.low <= 0) & (x.high >= 0)).any()


def _is_loose(*operands):
    return anywhere(x.is_wide() | x.holds_both_signs() for x in operands)


def _is_not_monotone(op, x, y):
    match op:
        case "floor_divide" | "remainder" | "fmod" | "nextafter":
            return _is_loose(x, y)
        case "divide":
            return y.holds_both_signs()
        case "multiply":  # Zero times infinity.
            return (x.holds_both_signs() | y.holds_both_signs()) & anywhere(np.isinf(end) for end in (*x, *y))
        case "abs" | "cosh" | "copysign":
            return x.holds_both_signs() & x.is_wide()
        case "hypot" | "atan2":
            return anywhere(z.holds_both_signs() & z.is_wide() for z in (x, y))
        case "pow":
            return (x.holds_both_signs() & x.is_wide()) | (np.signbit(x.low) & y.is_wide())
        case "tan":
            return (x.high - x.low > 1) | (np.tan(x.low) > np.tan(x.high))
        case "gamma" | "gammaln" | "digamma":
            return x.is_wide() & ((x.low <= 0) | ((x.low < 1.462) & (x.high > 1.461)))
    return np.False_


def _with_error(op, x, y, result, dtype):
    """The exceptions are those of docs/numerics.md."""
    ulps = SCIPY_ULPS if op in SPECIAL and dtype == np.float64 else ULPS
    unit = ulps * limits(working(dtype))[0]
    result = blurred(result, dtype, ulps)
    if op in ("sin", "cos") and not x.is_exact:  # It may turn between the ends.
        margin = np.where(x.is_wide(), np.minimum(x.high - x.low, 2) ** 2, 0)
    elif op in ("gammaln", "digamma"):
        margin = np.where(np.isfinite(x.low), unit * 2 * np.log(2 + abs(x.low)), 0)
    elif op == "logaddexp":
        margin = np.nan_to_num(unit * np.exp(np.minimum(x.high - y.low, 0)))
        margin = np.minimum(margin, np.nan_to_num(unit * np.exp(np.minimum(y.high - x.low, 0))))
    else:
        return result
    return Bounds(*(np.where(margin > 0, end + sign * margin, end) for end, sign in zip(result, (-1, 1), strict=True)))
