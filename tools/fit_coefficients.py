"""Derives the polynomials and constants of the elementary functions.

Run ``python tools/fit_coefficients.py > src/kernel/math/coefficients.h``. It needs mpmath.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import mpmath as mp
from mpmath import mpf

mp.mp.dps = 60
Function = Callable[[mpf], mpf]
SINGLE, DOUBLE = 24, 53


def rounded(value: mpf, bits: int) -> mpf:
    with mp.workprec(bits):
        return +value


def split(value: mpf, widths: Sequence[int]) -> list[mpf]:
    """Positive pieces of `widths` bits each, whose sum is nearly `value`."""
    pieces = []
    for bits in widths:
        pieces.append(mp.fadd(value, 0, prec=bits, rounding="d"))
        value -= pieces[-1]
    return pieces


def minimax(target: Function, weight: Function, low: mpf, high: mpf, terms: int) -> tuple[list[mpf], mpf]:
    """The polynomial p with the least maximum of |weight * (p - target)|, and that maximum, by Remez exchange."""
    count = 24 * terms
    grid = [low + (high - low) * mp.sin(mp.pi * (k + 0.5) / (2 * count)) ** 2 for k in range(count)]
    values = [target(x) for x in grid]
    weights = [abs(weight(x)) for x in grid]
    reference = [(3 * k + 1) * count // (3 * terms + 3) for k in range(terms + 1)]
    for _ in range(100):
        rows = [[grid[i] ** n for n in range(terms)] + [(-1) ** k / weights[i]] for k, i in enumerate(reference)]
        *coefficients, level = mp.lu_solve(rows, [values[i] for i in reference])
        errors = [w * (mp.polyval(coefficients[::-1], x) - y) for x, y, w in zip(grid, values, weights, strict=True)]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.001 * abs(level):
            return coefficients, max(sizes)
        runs = itertools.groupby(range(count), key=[error > 0 for error in errors].__getitem__)
        reference = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(reference) > terms + 1:
            reference.pop(0 if sizes[reference[0]] < sizes[reference[-1]] else -1)
    raise ArithmeticError("the exchange did not converge")


@dataclass(frozen=True)
class Fit:
    """`weight` turns the polynomial's error into the relative error of the function that uses it."""

    name: str
    formula: str
    target: Function
    weight: Function
    interval: Callable[[int], tuple[mpf, mpf]]
    terms: tuple[int, int]  # For float32 and float64; zero if unused.


def odd_series(name: str, function: Function, reach: Callable[[int], mpf], terms: tuple[int, int]) -> Fit:
    def ratio(z: mpf) -> mpf:
        return function(mp.sqrt(z)) / mp.sqrt(z)

    return Fit(
        name,
        f"{name.lower()}(x) = x + x^3 p(x^2)",
        lambda z: (ratio(z) - 1) / z,
        lambda z: z / ratio(z),
        lambda bits: (mpf(0), reach(bits) ** 2),
        terms,
    )


def exp_series(name: str, steps: Callable[[int], int], terms: tuple[int, int]) -> Fit:
    return Fit(
        name,
        "exp(x) = 1 + x p(x)",
        lambda x: mp.expm1(x) / x,
        lambda x: x / mp.exp(x),
        lambda bits: (-0.5005 * mp.ln2 / steps(bits), 0.5005 * mp.ln2 / steps(bits)),
        terms,
    )


def log_series(name: str, terms: tuple[int, int]) -> Fit:
    return Fit(
        name,
        "log(1 + x) = x + x^2 p(x)",
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / mp.log1p(x),
        lambda _: (mpf(-0.25), mpf(0.5)),
        terms,
    )


def atanh_ratio(z: mpf) -> mpf:
    return mp.atanh(mp.sqrt(z)) / mp.sqrt(z)


def erfcx_excess(u: mpf) -> mpf:
    x = 3 * u / (1 - u)
    return (x + 0.5) * mp.exp(x * x) * mp.erfc(x) - 0.5


def erfcinv_of_exp(w: mpf) -> mpf:
    """erfcinv(exp(-w)), by Newton's method on log(erfc)."""
    y, step = mp.sqrt(w), mpf(1)
    while abs(step) > 1e-16 * y:  # The error that remains is the square of the last step.
        tail = mp.erfc(y)
        step = (mp.log(tail) + w) * tail * mp.exp(y * y) * mp.sqrt(mp.pi) / 2
        y += step
    return y


@functools.cache
def erfinv_ratio(w: mpf) -> mpf:
    """erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    return erfcinv_of_exp(-mp.log1p(-x)) / x


def stirling_excess(x: mpf) -> mpf:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


def table_size(bits: int) -> int:
    """The entries in two AVX-512 registers."""
    return 32 if bits == SINGLE else 16


FITS = [
    exp_series("Exp", lambda _: 1, (5, 11)),
    exp_series("ExpStep", table_size, (2, 6)),
    Fit(
        "Expm1",
        "expm1(x) = x + x^2 p(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
        lambda _: (-0.5005 * mp.ln2, 0.5005 * mp.ln2),
        (5, 10),
    ),
    log_series("Log", (8, 0)),
    log_series("LogForPow", (0, 12)),
    odd_series("Atanh", mp.atanh, lambda _: mpf(0.2), (0, 7)),
    Fit(
        "AtanhTail",
        "atanh(x) = x + x^3 / 3 + x^5 p(x^2)",
        lambda z: (atanh_ratio(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
        lambda _: (mpf(0), mpf(0.04)),
        (0, 8),
    ),
    # Rounding can pick a neighbouring multiple of pi, so these reach a little past their quadrant.
    odd_series("Sin", mp.sin, lambda bits: mp.pi / 2 + (0.045 if bits == SINGLE else 0.001), (4, 8)),
    odd_series("Tan", mp.tan, lambda bits: mp.pi / 4 + (0.045 if bits == SINGLE else 0.001), (7, 14)),
    odd_series("Asin", mp.asin, lambda _: mpf(0.5), (5, 12)),
    odd_series("Atan", mp.atan, lambda _: mpf(1), (8, 19)),
    Fit(
        "Erf",
        "erf(x) = -expm1(-x - x p(x))",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        lambda bits: (mpf(0), mpf(4 if bits == SINGLE else 6)),
        (9, 23),
    ),
    Fit(
        "Cbrt",
        "cbrt(x) = p(x - 1)",
        lambda t: mp.cbrt(1 + t),
        lambda t: 1 / mp.cbrt(1 + t),
        lambda _: (mpf(-0.25), mpf(0.5)),
        (5, 10),
    ),
    Fit(
        "Erfcx",
        "erfcx(x) = (1/2 + u p(u - 1/2)) / (1/2 + x), where u = x / (x + 3)",
        lambda t: erfcx_excess(t + 0.5) / (t + 0.5),
        lambda t: 2 * (t + 0.5),
        lambda _: (mpf(-0.5), mpf(0.5)),
        (11, 25),
    ),
    Fit(
        "ErfInv",
        "erfinv(x) = x p(w - 3), where w = -log(1 - x^2)",
        lambda t: erfinv_ratio(t + 3),
        lambda t: 1 / erfinv_ratio(t + 3),
        lambda _: (mpf(-3), mpf(3)),
        (11, 24),
    ),
    Fit(
        "ErfInvTail",
        "erfcinv(exp(-w)) = sqrt(w) (1 + p(w^(-1/4) - 13/32))",
        lambda t: erfcinv_of_exp((t + 0.40625) ** -4) * (t + 0.40625) ** 2 - 1,
        lambda _: mpf(1),
        lambda bits: (mpf(104 if bits == SINGLE else 745) ** -0.25 - 0.40625, mpf(6.69) ** -0.25 - 0.40625),
        (7, 20),
    ),
    Fit(
        "LogGamma",
        "gammaln(2 + x) = digamma(2) x + x^2 p(x)",
        lambda x: (mp.loggamma(2 + x) - mp.digamma(2) * x) / x**2,
        lambda x: x**2 / mp.loggamma(2 + x),
        lambda _: (mpf(-0.5), mpf(0.5)),
        (8, 18),
    ),
    Fit(
        "Stirling",
        "gammaln(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + p(1 / x^2) / x",
        lambda z: stirling_excess(1 / mp.sqrt(z)) / mp.sqrt(z),
        mp.sqrt,
        lambda _: (mpf(0), mpf(5.5) ** -2),
        (3, 7),
    ),
    Fit(
        "LogSinc",
        "log(sin(pi x) / (pi x)) = x^2 p(x^2)",
        lambda z: mp.log(mp.sincpi(mp.sqrt(z))) / z,
        lambda z: z,
        lambda _: (mpf(0), mpf(0.25)),
        (6, 14),
    ),
    Fit(
        "Digamma",
        "digamma(x) = (x - root) (1 + p(x - 7/4))",
        lambda t: mp.digamma(t + 1.75) / (t + 1.75 - DIGAMMA_ROOT) - 1,
        lambda _: mpf(1),
        lambda _: (mpf(-0.75), mpf(0.75)),
        (12, 26),
    ),
    Fit(
        "DigammaTail",
        "digamma(x) = log(x) - 1 / (2 x) - p(1 / x^2) / x^2",
        lambda z: (-mp.log(z) / 2 - mp.sqrt(z) / 2 - mp.digamma(1 / mp.sqrt(z))) / z,
        lambda z: z,
        lambda _: (mpf(0), mpf(3.5) ** -2),
        (3, 10),
    ),
    Fit(
        "Cotangent",
        "pi cot(pi x) = (1 - 4 x^2) (1 + x^2 p(x^2)) / x",
        lambda z: (mp.cospi(mp.sqrt(z)) / mp.sincpi(mp.sqrt(z)) / (1 - 4 * z) - 1) / z,
        lambda z: z,
        lambda _: (mpf(0), mpf(0.25)),
        (6, 14),
    ),
]


def array(name: str, values: Sequence[mpf], bits: int) -> Iterator[str]:
    yield f"inline constexpr double {name}[] = {{"
    for first in range(0, len(values), 4):
        yield "    " + " ".join(f"{float(rounded(value, bits))!r}," for value in values[first : first + 4])
    yield "};"


def table(name: str, comment: str, single: Sequence[mpf], double: Sequence[mpf]) -> Iterator[str]:
    yield f"\n/// {comment}"
    if single:
        yield from array(f"k{name}32", single, SINGLE)
    if double:
        yield from array(f"k{name}64", double, DOUBLE)
    names = [f"k{name}{width}" if values else "{}" for width, values in ((32, single), (64, double))]
    yield f"inline constexpr Table k{name}{{{', '.join(names)}}};"


def polynomial(fit: Fit) -> Iterator[str]:
    results = [
        minimax(fit.target, fit.weight, *fit.interval(bits), terms) if terms else ([], mpf(0))
        for bits, terms in zip((SINGLE, DOUBLE), fit.terms, strict=True)
    ]
    if fit.name == "Sin":
        # Leaning up by one last place at pi / 2 lets every peak reach 1, where the kernel clamps it.
        for bits, (coefficients, _) in zip((SINGLE, DOUBLE), results, strict=True):
            coefficients[2] += mp.ldexp((mp.pi / 2) ** -7, -bits)
    errors = " and ".join(f"2^{float(mp.log(error, 2)):.1f}" for _, error in results if error)
    yield from table(fit.name, f"{fit.formula}, within {errors}.", results[0][0], results[1][0])


def quartic(function: Function, low: mpf, high: mpf) -> list[mpf]:
    """A centre c, then the coefficients of `function` in x - c. It is exact at zero."""
    if low <= 0:
        slope = minimax(lambda x: function(x) / x, lambda x: x / function(x), mpf(0), high, 4)[0]
        return [mpf(0), mpf(0), *slope]
    centre = rounded((low + high) / 2, 12)
    shifted = minimax(
        lambda t: function(centre + t), lambda t: 1 / function(centre + t), low - centre, high - centre, 5
    )
    return [centre, *shifted[0]]


def piecewise(name: str, function: Function, saturation: float) -> Iterator[str]:
    """32 pieces, chosen by the top bits of the float32 `x * stretch + offset`, which runs from 2 to 32."""
    offset = mpf(2.125)
    stretch = rounded((30 - offset) / saturation, SINGLE)
    edges = [(2 ** (k // 8) * (2 + mpf(k % 8) / 4) - offset) / stretch for k in range(32)]
    pieces = [quartic(function, low, high) for low, high in itertools.pairwise(edges)]
    pieces.append([mpf(value) for value in (0, 1, 0, 0, 0, 0)])
    yield f"\n/// {name.lower()}(x), which rounds to 1 from {saturation}."
    yield from array(f"k{name}Columns", [value for column in zip(*pieces, strict=True) for value in column], SINGLE)
    limit = float(rounded((31 - offset) / stretch, 12))
    yield f"inline constexpr Pieces k{name}Pieces{{{float(stretch)!r}, {float(offset)}, {limit}, k{name}Columns}};"


def header() -> Iterator[str]:
    yield "// Written by tools/fit_coefficients.py. Polynomials start with their constant term."
    yield '#pragma once\n\n#include "kernel/math/polynomial.h"\n\n// clang-format off\n// NOLINTBEGIN'
    yield "namespace thor::kernel::math {"
    for fit in FITS:
        yield from polynomial(fit)
    powers = [[2 ** (mpf(k) / table_size(bits)) for k in range(table_size(bits))] for bits in (SINGLE, DOUBLE)]
    yield from table("PowersOfTwo", "2^(k / size).", *powers)
    for name, text, value in (("Ln2", "log(2)", mp.ln2), ("Log10Of2", "log10(2)", mp.log10(2))):
        comment = f"{text} in two parts. The first times an exponent is exact."
        yield from table(name, comment, split(value, (15, SINGLE)), split(value, (41, DOUBLE)))
    yield from table("Pi", "Pi in three parts.", split(mp.pi, [SINGLE] * 3), split(mp.pi, [DOUBLE] * 3))
    comment = "Pi in parts, of which all but the last times a 23-bit number are exact."
    yield from table("PiUnfused", comment, [], split(mp.pi, (30, 30, 30, DOUBLE)))
    for name, text, value in (
        ("DigammaOf2", "digamma(2)", mp.digamma(2)),
        ("DigammaRoot", "The positive root of digamma", DIGAMMA_ROOT),
        ("StirlingOffset", "(log(2 pi) - 1) / 2", (mp.log(2 * mp.pi) - 1) / 2),
    ):
        yield from table(name, f"{text} in two parts.", split(value, [SINGLE] * 2), split(value, [DOUBLE] * 2))
    yield from piecewise("Tanh", mp.tanh, 9.02)
    yield from piecewise("Erf", mp.erf, 3.92)
    yield "\n}  // namespace thor::kernel::math\n// NOLINTEND\n// clang-format on"


if __name__ == "__main__":
    print("\n".join(header()))
