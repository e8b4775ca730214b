"""Polynomials, as vectors of coefficients with the highest power first."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from thor._array.dispatch import implements
from thor._dtypes import FLOAT64, INT64
from thor._errors import describe, listing, unsupported
from thor._ops.composite import along, tensor, xp


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    x, coefficients = tensor(x, "polyval"), tensor(p, "polyval")
    total = xp.zeros_like(x)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@implements(np.vander)
def _vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    x = tensor(x, "vander")
    if x.ndim != 1:
        raise ValueError(f"vander: needs a vector, not {describe(x)}.")
    factors = xp.ones((x.size, x.size if N is None else N), np.promote_types(x.dtype, INT64))
    factors[:, 1:] = x[:, None]
    return factors.cumprod(1) if increasing else factors.cumprod(1)[:, ::-1].copy()


def _aligned(first: Any, second: Any) -> list[Any]:
    vectors = xp.atleast_1d(first, second)
    return [xp.pad(x, (max(map(len, vectors)) - len(x), 0)) for x in vectors]


implements(np.polyadd)(lambda a1, a2: xp.add(*_aligned(a1, a2)))
implements(np.polysub)(lambda a1, a2: xp.subtract(*_aligned(a1, a2)))


def _order(m: Any, name: str) -> int:
    if operator.index(m) < 0:
        raise ValueError(f"{name}: the order must not be negative, but is {m}.")
    return operator.index(m)


@implements(np.polyder)
def _polyder(p: Any, m: int = 1) -> Any:
    p = tensor(p, "polyder")
    for _ in range(_order(m, "polyder")):
        p = p[:-1] * xp.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def _polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    p, order = tensor(p, "polyint"), _order(m, "polyint")
    constants = xp.zeros(1) if k is None else xp.atleast_1d(k)
    if 1 != len(constants) < order:
        raise ValueError(f"polyint: needs one constant, or {order}, not {len(constants)}.")
    for step in range(order):
        p = xp.append(p / xp.arange(len(p), 0, -1), constants[step % len(constants)])
    return p


@implements(np.polyfit)
def _polyfit(x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False) -> Any:
    x, y = tensor(x, "polyfit") + 0.0, tensor(y, "polyfit") + 0.0
    if full or cov:
        raise unsupported("polyfit with full or cov", [x, y])
    if x.ndim != 1 or x.size == 0 or y.ndim not in (1, 2) or len(y) != len(x):
        raise TypeError(f"polyfit: needs a vector x and a row of y for each element, not {listing([x, y])}.")
    powers = _vander(x, _order(deg, "polyfit") + 1)
    if w is not None:
        weights = tensor(w, "polyfit").astype(FLOAT64)
        powers, y = powers * weights[:, None], y * along(weights, 0, y.ndim)
    scale = xp.sqrt((powers * powers).sum(0))  # Columns of one length make the problem better conditioned.
    cutoff = len(x) * float(np.finfo(x.dtype).eps) if rcond is None else rcond
    return (np.linalg.pinv(powers / scale, cutoff) @ y) / along(scale, 0, y.ndim)
