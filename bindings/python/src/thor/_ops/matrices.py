"""Traces, cross products, and powers and chains of matrices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._errors import listing
from thor._ops import decompositions, views
from thor._ops.creation import eye, zeros_like
from thor._ops.joining import stack


@implements(np.linalg.diagonal)
def diagonal(x: Any, /, *, offset: int = 0) -> Tensor:
    """A read-only view of the diagonal of the last two axes that lies `offset` above the main one."""
    return np.diagonal(convert.as_tensor(x, "diagonal"), offset, -2, -1)  # type: ignore[return-value]


@implements(np.linalg.trace)
def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Tensor:
    """The sum of `diagonal`."""
    return _trace(x, offset, -2, -1, dtype)


@implements(np.trace)
def _trace(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Tensor:
    return np.diagonal(convert.as_tensor(x, "trace"), offset, axis1, axis2).sum(-1, dtype, out)  # type: ignore[no-any-return]


@implements(np.linalg.cross)
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The cross products of the vectors along `axis`, which have three elements. The other axes broadcast."""
    if any(len(views.unstack(x, axis=axis)) != 3 for x in (x1, x2)):
        raise ValueError(f"cross: the vectors of {listing([x1, x2])} must have three elements.")
    return _cross(x1, x2, axis=axis)


@implements(np.cross)
def _cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Tensor:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    u, v = views.unstack(a, axis=axisa), views.unstack(b, axis=axisb)
    if not {len(u), len(v)} <= {2, 3}:
        raise ValueError(f"cross: the vectors of {listing([a, b])} must have two or three elements.")
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]
    u, v = ((*w, zeros_like(w[0]))[:3] for w in (u, v))
    components = [u[k - 2] * v[k - 1] - u[k - 1] * v[k - 2] for k in range(3)]
    return views.moveaxis(stack(components, axis=-1), -1, axisc)


@implements(np.linalg.matrix_power)
def matrix_power(x: Any, /, n: int) -> Tensor:
    """The product of `n` copies of `x`, or of its inverse if `n` is negative."""
    square = decompositions.require_matrices("matrix_power", convert.as_tensor(x, "matrix_power"), square=True)
    n = operator.index(n)
    if n == 0:
        identity = eye(square.shape[-1], dtype=square.dtype, device=square._read().gpu)
        return views.broadcast_to(identity, square.shape).copy()
    if n < 0:
        return matrix_power(decompositions.inv(square), -n)
    if n == 1:
        return square
    even = matrix_power(square @ square, n // 2)
    return even @ square if n % 2 else even


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[Any], *, out: Any = None) -> Any:
    factors = [convert.as_tensor(x, "multi_dot") for x in arrays]
    if len(factors) < 2:
        raise ValueError("multi_dot: needs at least two arrays.")
    if len(factors) == 2:
        return np.dot(factors[0], factors[1], out=out)
    if any(x.ndim != 2 for x in factors[1:-1]) or not {factors[0].ndim, factors[-1].ndim} <= {1, 2}:
        raise np.linalg.LinAlgError(f"multi_dot: {listing(factors)} must be matrices, or vectors at the two ends.")
    product = _chain_product(factors)
    return product if out is None else convert.result(product._read(), None, out, "multi_dot")


def _chain_product(factors: list[Tensor]) -> Any:
    """Brackets the chain so that it takes the fewest multiplications."""
    first, last = factors[0], factors[-1]
    extents = [first.shape[0] if first.ndim == 2 else 1, *(x.shape[0] for x in factors[1:])]
    extents.append(last.shape[1] if last.ndim == 2 else 1)
    best = {(start, start + 1): (0, start) for start in range(len(factors))}  # Each run's cost, and where it is cut.
    for length in range(2, len(factors) + 1):
        for start in range(len(factors) - length + 1):
            stop = start + length
            best[start, stop] = min(
                (best[start, cut][0] + best[cut, stop][0] + extents[start] * extents[cut] * extents[stop], cut)
                for cut in range(start + 1, stop)
            )

    def product(start: int, stop: int) -> Any:
        cut = best[start, stop][1]
        return factors[start] if stop == start + 1 else product(start, cut) @ product(cut, stop)

    return product(0, len(factors))
