"""Results whose shape depends on data. They work on lazy tensors, and inside `jit` only on constants."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import BOOL, INT64
from thor._errors import describe
from thor._ops import masks
from thor._ops.composite import array, part, promoted, tensor, xp
from thor._ops.conversion import eval as evaluated


def _readable(value: Any, name: str) -> Any:
    x = tensor(value, name)
    masks.require_values(name, x)
    return x


@implements(np.flatnonzero)
def _flatnonzero(a: Any, /) -> Any:
    return masks.positions(tensor(a, "flatnonzero").reshape(-1), "flatnonzero")[0]


@implements(np.argwhere)
def _argwhere(a: Any, /) -> Any:
    x = tensor(a, "argwhere")
    return xp.stack(masks.positions(xp.atleast_1d(x), "argwhere"))[: x.ndim].T


@implements(np.compress)
def _compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Any:
    mask = tensor(condition, "compress")
    if mask.ndim != 1:
        raise ValueError(f"compress: the condition must have one axis, unlike {describe(mask)}.")
    return xp.take(a, masks.positions(mask, "compress")[0], axis, out)


implements(np.ndarray.compress)(lambda x, condition, axis=None, out=None: _compress(condition, x, axis, out))
implements(np.extract)(lambda condition, arr: _compress(xp.ravel(condition), arr))


@implements(np.trim_zeros)
def _trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Any:
    x, sides = _readable(filt, "trim_zeros"), trim.lower()
    if sides not in ("f", "b", "fb", "bf"):
        raise ValueError(f"trim_zeros: trim must be 'f', 'b' or 'fb', not {trim!r}.")
    found = masks.positions(xp.atleast_1d(x), "trim_zeros")
    for k in convert.as_axes(axis, x.ndim, "trim_zeros", x):
        if found[k].size:
            x = part(
                x, k, int(found[k].min()) if "f" in sides else 0, int(found[k].max()) + 1 if "b" in sides else None
            )
        else:
            x = part(x, k, 0, 0)
    return x


class _Runs:
    """The rows of a matrix, sorted into runs of equal ones. Only what is asked for is computed."""

    def __init__(self, rows: Any, equal_nan: bool) -> None:
        self._rows = rows
        self._sorted = evaluated(xp.sort(rows, 0) if rows.shape[1] == 1 else rows[self._order])
        earlier, later = self._sorted[:-1], self._sorted[1:]
        differs = (earlier != later) & ~(xp.isnan(earlier) & xp.isnan(later)) if equal_nan else earlier != later
        self._is_first = evaluated(xp.concatenate([xp.ones(min(len(rows), 1), BOOL), differs.any(axis=1)]))
        (self._starts,) = masks.positions(self._is_first, "unique")

    @functools.cached_property
    def _order(self) -> Any:
        rows = self._rows
        return evaluated(xp.lexsort(rows.T[::-1]) if rows.shape[1] else xp.arange(len(rows)))

    def values(self) -> Any:
        return self._sorted[self._starts]

    def indices(self) -> Any:
        return self._order[self._starts]

    def inverse(self) -> Any:
        inverse = xp.zeros(len(self._rows), INT64)
        inverse[self._order] = self._is_first.cumsum() - 1
        return inverse

    def counts(self) -> Any:
        return xp.diff(self._starts, append=len(self._rows))


@implements(np.unique)
def _unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    x = _readable(ar, "unique")
    moved = x.reshape(-1) if axis is None else xp.moveaxis(x, axis, 0)
    runs = _Runs(moved.reshape(len(moved), math.prod(moved.shape[1:])), equal_nan and moved.ndim == 1)
    values = runs.values()
    results = [xp.moveaxis(values.reshape(len(values), *moved.shape[1:]), 0, axis or 0)]
    if return_index:
        results.append(runs.indices())
    if return_inverse:
        results.append(array(runs.inverse().reshape(x.shape if axis is None else -1)))
    if return_counts:
        results.append(runs.counts())
    return tuple(results) if len(results) > 1 else results[0]


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


@implements(np.unique_all)
def unique_all(x: Any, /) -> UniqueAllResult:
    """The distinct elements in order, where each first occurs, which one each element is, and how often each occurs."""
    return UniqueAllResult(*_unique(x, True, True, True, equal_nan=False))


@implements(np.unique_counts)
def unique_counts(x: Any, /) -> UniqueCountsResult:
    """The distinct elements in order, and how often each occurs."""
    return UniqueCountsResult(*_unique(x, return_counts=True, equal_nan=False))


@implements(np.unique_inverse)
def unique_inverse(x: Any, /) -> UniqueInverseResult:
    """The distinct elements in order, and which one each element of `x` is."""
    return UniqueInverseResult(*_unique(x, return_inverse=True, equal_nan=False))


@implements(np.unique_values)
def unique_values(x: Any, /) -> Tensor:
    """The distinct elements in order. Every NaN is distinct."""
    return _unique(x, equal_nan=False)  # type: ignore[no-any-return]


def _distinct(name: str, value: Any, assume_unique: bool) -> Any:
    x = _readable(value, name)
    return x.reshape(-1) if assume_unique else _unique(x)


@implements(np.union1d)
def _union1d(ar1: Any, ar2: Any) -> Any:
    return _unique(_readable(xp.concatenate([ar1, ar2], None), "union1d"))


@implements(np.intersect1d)
def _intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    first, second = (_readable(x, "intersect1d").reshape(-1) for x in promoted("intersect1d", ar1, ar2))
    values, places = _unique(first, return_index=True)
    shared = xp.isin(values, second)
    if not return_indices:
        return values[shared]
    others, other_places = _unique(second, return_index=True)
    return values[shared], places[shared], other_places[xp.isin(others, first)]


@implements(np.setdiff1d)
def _setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values = _distinct("setdiff1d", ar1, assume_unique)
    return values[xp.isin(values, _readable(ar2, "setdiff1d"), invert=True)]


@implements(np.setxor1d)
def _setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    values, counts = unique_counts(xp.concatenate([_distinct("setxor1d", x, assume_unique) for x in (ar1, ar2)]))
    return values[counts == 1]
