"""Order statistics: `median`, `quantile` and `percentile`, and their forms that leave NaNs out."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import FLOAT64, INT64, is_float
from thor._errors import describe, unsupported
from thor._ops.composite import array, checked, is_traced, known, result, tensor, xp

#: The methods that interpolate at `n * q + alpha + q * (1 - alpha - beta) - 1`, after Hyndman and Fan.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (1 / 2, 1 / 2),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_DISCRETE = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")


class _Samples:
    """The elements over some axes, sorted along the last."""

    def __init__(self, name: str, a: Any, axis: Any, skips_nans: bool) -> None:
        self.name, self.x = name, tensor(a, name)
        x = self.x
        self._axes = convert.as_axes(axis, x.ndim, name, x)
        self.kept = [extent for k, extent in enumerate(x.shape) if k not in self._axes]
        self.length = math.prod(x.shape[k] for k in self._axes)
        rows = xp.moveaxis(x, self._axes, range(len(self.kept), x.ndim)).reshape(*self.kept, self.length)
        self._skips_nans = skips_nans and is_float(x.dtype)
        self._sorted = xp.sort(rows)
        #: How many count, as an array with one column, or for all rows at once.
        self.count: Any = (~xp.isnan(rows)).sum(-1, keepdims=True) if self._skips_nans else xp.asarray([self.length])

    def at(self, ranks: Any) -> Any:
        """Clips `ranks`, which has a column for each wanted element, to those that count."""
        ranks = xp.maximum(xp.minimum(ranks, self.count - 1), 0).astype(INT64)
        return xp.take_along_axis(self._sorted, xp.broadcast_to(ranks, (*self.kept, ranks.shape[-1])), -1)

    def finish(self, columns: Any, leading: tuple[int, ...], out: Any, keepdims: bool) -> Tensor:
        if self.length and is_float(self.x.dtype) and not self._skips_nans:
            last = self._sorted[..., -1:]
            columns = xp.where(xp.isnan(last), last, columns)
        kept = [1 if k in self._axes else n for k, n in enumerate(self.x.shape)] if keepdims else self.kept
        return result(array(xp.moveaxis(columns, -1, 0).reshape((*leading, *kept))), out, self.name)


def _define_median(original: Any, skips_nans: bool) -> None:
    @implements(original)
    def median(
        a: Any, /, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
    ) -> Any:
        samples = _Samples(original.__name__, a, axis, skips_nans)
        if samples.length == 0:
            middle = xp.zeros((*samples.kept, 0), samples.x.dtype).mean(-1, keepdims=True)
        else:
            lower, upper = samples.at((samples.count - 1) // 2), samples.at(samples.count // 2)
            middle = xp.where(samples.count % 2 == 1, lower, xp.stack([lower, upper]).mean(0))
        return samples.finish(middle, (), out, keepdims)


def _rank(method: str, count: Any, q: Any) -> Any:
    """Where the quantile lies among the sorted samples: on one of them, or between two."""
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        return count * q + (alpha + q * (1 - alpha - beta)) - 1
    if method == "inverted_cdf":
        return xp.ceil(count * q - 1)
    if method == "averaged_inverted_cdf":
        return (xp.ceil(count * q - 1) + xp.floor(count * q)) / 2
    if method == "closest_observation":
        return xp.rint(count * q) - 1
    rank = (count - 1) * q
    if method == "midpoint":
        return (xp.floor(rank) + xp.ceil(rank)) / 2
    return {"lower": xp.floor, "higher": xp.ceil, "nearest": xp.rint, "linear": xp.positive}[method](rank)


def _interpolated(samples: _Samples, rank: Any, dtype: Any) -> Any:
    """From the nearer end, so that the result is monotonic and exact at both."""
    lower, upper = (samples.at(xp.floor(rank) + step).astype(dtype) for step in (0, 1))
    weight, gap = rank - xp.floor(rank), upper - lower
    return xp.where(weight >= 0.5, upper - gap * (1 - weight).astype(dtype), lower + gap * weight.astype(dtype))


def _define_quantile(original: Any, whole: int, skips_nans: bool) -> None:
    name = original.__name__

    @implements(original)
    def quantile(
        a: Any,
        /,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
    ) -> Any:
        samples = _Samples(name, a, axis, skips_nans)
        if weights is not None:
            raise unsupported(f"{name} with weights", [samples.x])
        if not is_traced(q) and convert.holds_symbolic(q):
            q = float(q) if isinstance(q, float) else known(q, name)
        model = np.zeros(q.shape, q.dtype) if is_traced(q) else q
        with warnings.catch_warnings():  # NumPy checks the arguments, and its versions differ on the dtype.
            warnings.simplefilter("ignore")
            dtype = original(np.zeros(2, samples.x.dtype), model, method=method).dtype
        fractions = tensor(q, name).astype(FLOAT64).reshape(-1) / whole
        if samples.length == 0 and not skips_nans:
            raise IndexError(f"{name}: {describe(samples.x)} has no elements along axis {axis}.")
        if samples.length == 0:
            columns = xp.full((*samples.kept, fractions.size), np.nan, dtype if is_float(dtype) else FLOAT64)
            return samples.finish(columns, np.shape(model), out, keepdims)
        if is_traced(q):
            fractions = checked(fractions, (fractions >= 0) & (fractions <= 1))
        rank = _rank(method, samples.count, fractions)
        is_discrete = method in _DISCRETE or not is_float(dtype)
        columns = samples.at(rank) if is_discrete else _interpolated(samples, rank, dtype)
        return samples.finish(columns, np.shape(model), out, keepdims)


_define_median(np.median, skips_nans=False)
_define_median(np.nanmedian, skips_nans=True)
_define_quantile(np.quantile, 1, skips_nans=False)
_define_quantile(np.nanquantile, 1, skips_nans=True)
_define_quantile(np.percentile, 100, skips_nans=False)
_define_quantile(np.nanpercentile, 100, skips_nans=True)
