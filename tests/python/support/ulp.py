"""Measures the elementary functions against a wider dtype.

`python -m support.ulp SAMPLES`, in tests/python, prints the errors that docs/numerics.md lists.
"""

import math
import sys

import mpmath
import numpy as np
import scipy.special

import thor
from support.data import special_values

UNARY = [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "sigmoid", "rsqrt"),
]
BINARY = ["atan2", "hypot", "logaddexp", "pow"]
WIDER = {"float16": np.float64, "bfloat16": np.float64, "float32": np.float64, "float64": np.longdouble}


def erf(x):
    if x.dtype == np.float64:
        return scipy.special.erf(x)
    # 2 / sqrt(pi) exp(-x^2) times the sum of x (2 x^2)^n / (2n + 1)!!, whose terms never cancel.
    x = np.clip(x, -7, 7)
    series = np.ones_like(x)
    for n in range(160, 0, -1):
        series = 1 + series * (2 * x * x) / (2 * n + 1)
    return x * series * np.exp(-x * x) / np.sqrt(np.arctan(x.dtype.type(1)))


REFERENCES = {"erf": erf, "sigmoid": lambda x: 1 / (1 + np.exp(-x)), "rsqrt": lambda x: 1 / np.sqrt(x)}


def exact(name, *operands):
    wider = WIDER[operands[0].dtype.name]
    assert np.finfo(wider).nmant > 8 * operands[0].itemsize - 2, "this platform's long double is too short"
    with np.errstate(all="ignore"):
        return (REFERENCES.get(name) or getattr(np, name))(*(x.astype(wider) for x in operands))


def ulp_error(actual, expected, at_least=0):
    """The error in last places of `expected`, or of `at_least` if larger. A wrong special value is infinitely wrong."""
    limits = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        rounded = expected.astype(actual.dtype)
        exponent = np.frexp(np.fmax(np.abs(expected), at_least))[1] - 1
        place = np.ldexp(expected.dtype.type(1), np.maximum(exponent, limits.minexp) - limits.nmant)
        error = np.abs(actual - expected) / place
    same = (actual == rounded) & (np.signbit(actual) == np.signbit(rounded)) | np.isnan(actual) & np.isnan(rounded)
    ordinary = np.isfinite(rounded) & (expected != 0) & ~np.isnan(actual)
    return np.where(ordinary, error, np.where(same, 0, np.inf))


def errors(name, operands, device="cpu"):
    actual = thor.jit(lambda *xs: getattr(thor, name)(*xs), device=device)(*operands)
    expected = exact(name, *operands)
    at_least = 0
    if name == "logaddexp" and actual.dtype == np.float64:
        # A negative operand can cancel the logarithm that is added to it, and there is no wider dtype to work in.
        with np.errstate(all="ignore"):
            at_least = expected - np.maximum(*operands)
    measured = ulp_error(actual, expected, at_least)
    if name in ("sin", "cos", "tan") and actual.dtype == np.float64:
        # Huge angles go to the C library, which loses digits very close to a zero or a pole.
        (x,) = operands
        hard = (np.abs(x) > 2**22) & ((np.abs(expected) < 2.0**-36) | (np.abs(expected) > 2.0**36))
        measured[hard] *= actual[hard] != [getattr(math, name)(angle) for angle in x[hard]]
    return measured


def samples(rng, dtype, count):
    """Equal shares of every bit pattern and of the ranges in which the functions do something."""
    limits = np.finfo(dtype)
    n = count // 10

    def signed(sizes):
        return rng.choice([-1, 1], sizes.size) * sizes

    with np.errstate(all="ignore"):
        shares = [
            rng.integers(0, 256, n * limits.bits // 8, np.uint8).view(dtype) * 1,  # Multiplying quietens NaNs.
            rng.uniform(-1, 1, 2 * n),
            rng.uniform(-4, 4, n),
            signed(2 ** rng.uniform(-8, 6, 2 * n)),
            signed(2 ** rng.uniform(-70, 42, n)),
            signed(1 + signed(2 ** rng.uniform(-limits.nmant, 0, n))),
            rng.uniform(-1.6, 1.5, n) * np.log(limits.max),
            signed(limits.smallest_normal * 2 ** rng.uniform(-limits.nmant, 4, n)),
        ]
        return np.concatenate(shares).astype(dtype)


def edges(dtype):
    """The neighbours of each point at which a function overflows, underflows, saturates or changes formula."""
    limits = np.finfo(dtype)
    exponents = np.array([limits.maxexp, limits.maxexp + 1, -limits.minexp, limits.nmant - limits.minexp + 1])
    points = [*exponents, *exponents * np.log(2), *np.arange(1, 320) / 32, *np.arange(1, 80) * np.log(2) / 2]
    points = np.array([*points, *2.0 ** np.arange(-62, 44)], dtype)
    bits = f"i{points.itemsize}"
    near = (points.view(bits)[:, None] + np.arange(-4, 5, dtype=bits)).view(dtype).ravel()
    return np.concatenate([near, -near, special_values(dtype)])


def near_right_angles(dtype):
    """The floats of each binade nearest to multiples of pi / 2, by continued fractions: reduction cancels most."""
    digits = np.finfo(dtype).nmant + 1
    found = []
    with mpmath.workprec(400):
        for exponent in range(1 - digits, 70 - digits):
            rest = mpmath.ldexp(mpmath.pi / 2, -exponent)
            earlier, numerator = 0, 1
            while numerator < 2**digits:
                found.append(numerator * 2.0**exponent)
                earlier, numerator = numerator, int(rest) * numerator + earlier
                rest = 1 / mpmath.frac(rest)
    return np.array(found, dtype)


def operands_for(name, rng, dtype, count):
    x = np.concatenate([samples(rng, dtype, count), edges(dtype)])
    if name in ("sin", "cos", "tan"):
        x = np.concatenate([x, near_right_angles(dtype), (np.arange(count // 10) * (np.pi / 2)).astype(dtype)])
    if name in UNARY:
        return [x]
    y = rng.permutation(x)
    with np.errstate(all="ignore"):
        if name == "pow":  # Results of every size, and negative bases with whole exponents.
            y[::2] = rng.uniform(-1.2, 1.02, y[::2].size) * np.log(np.finfo(dtype).max) / np.log(np.abs(x[::2]))
            x[::4] = np.abs(x[::4])
            y[1::4], y[2::4] = np.rint(y[1::4]), np.rint(y[2::4])
        else:  # Operands of like size.
            y[::2] = x[::2] * rng.uniform(-3, 3, y[::2].size)
    special = np.meshgrid(special_values(dtype), special_values(dtype))
    return [np.concatenate([grid.ravel(), values]) for grid, values in zip(special, (x, y), strict=True)]


if __name__ == "__main__":
    for function in UNARY + BINARY:
        batches = [
            operands_for(function, np.random.default_rng(0), d, int(sys.argv[1])) for d in ("float32", "float64")
        ]
        print(f"{function:10}", *(f"{errors(function, batch).max():5.2f}" for batch in batches), flush=True)
