"""Weighted means, covariances and histograms."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._dtypes import BOOL, FLOAT64, INT64, is_float
from thor._errors import describe, listing
from thor._ops import masks
from thor._ops.composite import along, array, checked, is_traced, known, operand, result, tensor, xp
from thor._ops.scattering import segment_sum


@implements(np.average)
def _average(
    a: Any, /, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    x = tensor(a, "average")
    axes = convert.as_axes(axis, x.ndim, "average", x)
    if weights is None:
        mean = x.mean(axis, keepdims=keepdims)
        total = xp.asarray(math.prod(x.shape[k] for k in axes), mean.dtype)
    else:
        weights = tensor(weights, "average")
        if weights.shape != x.shape:
            if axis is None:
                raise TypeError(f"average: needs an axis, since {listing([x, weights])} differ in shape.")
            if weights.shape != tuple(x.shape[k] for k in axes):
                raise ValueError(
                    f"average: the weights, {describe(weights)}, do not match axis {axis} of {describe(x)}."
                )
            weights = xp.moveaxis(weights[(..., *[None] * (x.ndim - len(axes)))], range(len(axes)), axes)
        dtype = np.result_type(x.dtype, weights.dtype, *([] if is_float(x.dtype) else [FLOAT64]))
        total = weights.sum(axis, dtype, keepdims=keepdims)
        if not is_traced(total) and (total == 0).any():
            raise ZeroDivisionError("average: the weights sum to zero.")
        mean = xp.multiply(x, weights, dtype=dtype).sum(axis, keepdims=keepdims) / total
    return (mean, result(array(xp.broadcast_to(total, mean.shape)))) if returned else mean


def _variables(x: Any, rowvar: bool, name: str) -> Any:
    if x.ndim > 2:
        raise ValueError(f"{name}: {describe(x)} has more than two axes.")
    return x.T if x.ndim == 2 and not rowvar else xp.atleast_2d(x)


def _observation_weights(weights: Any, count: int) -> Any:
    weights = tensor(weights, "cov").astype(FLOAT64)
    if weights.shape != (count,):
        raise ValueError(f"cov: needs one weight for each of {count} observations, not {describe(weights)}.")
    return weights


@implements(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    parts = [_variables(tensor(x, "cov"), rowvar, "cov") for x in (m, y) if x is not None]
    dtype = np.result_type(*[x.dtype for x in parts], FLOAT64) if dtype is None else dtype
    x = xp.concatenate(parts, dtype=dtype, casting="unsafe")
    ddof = (0 if bias else 1) if ddof is None else ddof
    if ddof != int(ddof):
        raise ValueError(f"cov: ddof must be an integer, not {ddof}.")
    given = [_observation_weights(w, x.shape[1]) for w in (fweights, aweights) if w is not None]
    weights = math.prod(given) if given else None
    centred = (x - _average(x, 1, weights, keepdims=True)).astype(dtype)
    if weights is None:
        products, freedom = centred @ centred.T.conj(), max(x.shape[1] - ddof, 0)
    else:
        total = xp.sum(weights)
        products = centred @ (centred * weights).T.conj()
        freedom = xp.maximum(total - (ddof if aweights is None else ddof * (weights * given[-1]).sum() / total), 0)
    return (products * xp.divide(1, freedom)).astype(products.dtype).squeeze()


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariances = _cov(x, y, rowvar, dtype=dtype)
    if covariances.ndim == 0:
        return covariances / covariances
    deviations = xp.sqrt(covariances.diagonal().real)
    scaled = covariances / deviations[:, None] / deviations
    return scaled if scaled.dtype.kind == "c" else scaled.clip(-1, 1)


def _limits(name: str, x: Any, given: Any) -> list[Any]:
    """The ends of the outer bins."""
    if given is None:
        low, high = (x.min(), x.max()) if x.size else (0, 1)
    else:
        low, high = (float(end) if isinstance(end, float) else operand(end, name) for end in given)
    if is_traced(low) or is_traced(high):
        is_valid = xp.isfinite(low) & xp.isfinite(high) & (low <= high)
        low, high = (checked(end, is_valid) if is_traced(end) else end for end in (low, high))
    elif not -np.inf < low <= high < np.inf:
        raise ValueError(f"{name}: the range, from {low} to {high}, must be finite and must not fall.")
    if isinstance(low, (int, float)) and isinstance(high, (int, float)):
        return [low - 0.5, high + 0.5] if low == high else [low, high]
    return [xp.where(low == high, low - 0.5, low + 0.0), xp.where(low == high, high + 0.5, high + 0.0)]


def _edges(name: str, x: Any, bins: Any, limits: Any) -> Any:
    if isinstance(bins, str):
        masks.require_values(f"{name} with bins={bins!r}", x)
        return tensor(np.histogram_bin_edges(known(x, name), bins, limits), name)
    if tensor(bins, name).ndim == 0:
        if operator.index(bins) < 1:
            raise ValueError(f"{name}: the number of bins must be positive, not {bins}.")
        return xp.linspace(*_limits(name, x, limits), operator.index(bins) + 1)
    edges = tensor(bins, name)
    if edges.ndim != 1 or (not is_traced(edges) and (np.diff(known(edges, name).astype(FLOAT64)) < 0).any()):
        raise ValueError(f"{name}: the edges of the bins must be a vector that increases, unlike {describe(edges)}.")
    return edges


def _bin_of(x: Any, edges: Any, is_uniform: bool) -> Any:
    """It may be any bin, or one too far on either side, for an element outside the edges."""
    last = edges.size - 2
    if not is_uniform:
        return xp.minimum(xp.searchsorted(edges, x, "right") - 1, last)
    low, high = edges[:1].astype(FLOAT64), edges[-1:].astype(FLOAT64)
    guess = xp.fmin(xp.fmax((x - low) * ((last + 1) / (high - low)), 0), last).astype(INT64)
    # Rounding may put the guess one bin off.
    return xp.minimum(guess - (x < edges[guess]) + (x >= edges[guess + 1]), last)


def _counted(name: str, columns: list[Any], edges: list[Any], bins: Any, weights: Any) -> Any:
    """The total weight in each bin. One more bin takes whatever lies outside."""
    shape = [max(own.size - 1, 0) for own in edges]
    count = math.prod(shape)
    flat, inside = 0, True
    for x, own, extent, spec in zip(columns, edges, shape, bins, strict=True):
        is_uniform = isinstance(spec, str) or tensor(spec, name).ndim == 0
        flat, inside = flat * extent + _bin_of(x, own, is_uniform), inside & (x >= own[:1]) & (x <= own[-1:])
    weights = xp.ones(columns[0].shape, INT64) if weights is None else weights
    return array(segment_sum(weights, xp.where(inside, flat, count), count + 1)[:count].reshape(shape))


def _as_density(counts: Any, edges: list[Any]) -> Any:
    total = counts.sum()
    for axis, own in enumerate(edges):
        counts = counts / along(xp.diff(own).astype(FLOAT64), axis, len(edges))
    return counts / total


@implements(np.histogram_bin_edges)
def _histogram_bin_edges(a: Any, /, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    x = tensor(a, "histogram")
    edges = _edges("histogram", x.astype(np.uint8) if x.dtype is BOOL else x, bins, range)
    if isinstance(bins, str) or tensor(bins, "histogram").ndim:
        return edges
    dtype = convert.result_dtype(
        [x, *[operand(end, "histogram") for end in (() if range is None else range)]], "histogram"
    )
    return edges.astype(dtype if is_float(dtype) else FLOAT64)


@implements(np.histogram)
def _histogram(a: Any, /, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    x, edges = tensor(a, "histogram"), _histogram_bin_edges(a, bins, range)
    if weights is not None and tensor(weights, "histogram").shape != x.shape:
        raise ValueError(f"histogram: the weights must have the shape of {describe(x)}.")
    counts = _counted("histogram", [x.reshape(-1)], [edges], [bins], None if weights is None else xp.ravel(weights))
    return _as_density(counts, [edges]) if density else counts, edges


@implements(np.histogramdd)
def _histogramdd(sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    name = "histogramdd"
    is_matrix = getattr(sample, "ndim", None) == 2
    columns = list(tensor(sample, name).T if is_matrix else xp.atleast_2d(sample))
    bins = list(bins) if isinstance(bins, (list, tuple)) or np.ndim(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    if not len(bins) == len(ranges) == len(columns):
        raise ValueError(f"{name}: needs bins, and any range, for each of {len(columns)} coordinates.")
    edges = [_edges(name, *parts) for parts in zip(columns, bins, ranges, strict=True)]
    weights = None if weights is None else tensor(weights, name).astype(FLOAT64)
    counts = _counted(name, columns, edges, bins, weights).astype(FLOAT64)
    return _as_density(counts, edges) if density else counts, edges


@implements(np.histogram2d)
def _histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    is_shared = (isinstance(bins, (list, tuple)) or np.ndim(bins)) and len(bins) != 2
    counts, edges = _histogramdd([x, y], [bins, bins] if is_shared else bins, range, density, weights)
    return counts, *edges
