"""Differences, integrals, interpolation and convolution of sampled functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import memory
from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._dtypes import FLOAT64, is_float
from thor._errors import describe, listing
from thor._ops.composite import along, inexact, operand, part, promoted, result, tensor, xp
from thor._ops.strided import sliding_window_view


def _end_slope(f: list[Any], near: Any, far: Any) -> Any:
    """At the first of three samples, of the parabola through them. `near` and `far` are the two gaps."""
    span = near + far
    return -(near + span) / (near * span) * f[0] + span / (near * far) * f[1] - near / (far * span) * f[2]


def _derivative(f: Any, axis: int, spacing: Any, edge_order: int) -> Any:
    length = f.shape[axis]
    if length <= edge_order:
        raise ValueError(f"gradient: needs {edge_order + 1} elements along axis {axis}, unlike {describe(f)}.")
    before, here, after = part(f, axis, None, -2), part(f, axis, 1, -1), part(f, axis, 2, None)
    if np.ndim(spacing) == 0:
        gaps = [spacing] * 2
        interior = (after - before) / (2.0 * spacing)
    elif spacing.shape == (length,):
        gaps = along(xp.diff(inexact(spacing, "gradient")), 0, f.ndim - axis)
        left, right = gaps[:-1], gaps[1:]
        span = left + right
        interior = (
            -right / (left * span) * before + (right - left) / (left * right) * here + left / (right * span) * after
        )
    else:
        raise ValueError(f"gradient: the coordinates, {describe(spacing)}, do not match axis {axis} of {describe(f)}.")
    first = [part(f, axis, k, k + 1) for k in range(edge_order + 1)]
    last = [part(f, axis, length - 1 - k, length - k) for k in range(edge_order + 1)]
    if edge_order == 1:
        ends = (first[1] - first[0]) / gaps[0], (last[0] - last[1]) / gaps[-1]
    else:
        ends = _end_slope(first, gaps[0], gaps[1]), -_end_slope(last, gaps[-1], gaps[-2])
    return xp.concatenate([ends[0], interior, ends[1]], axis, dtype=f.dtype)


@implements(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = inexact(f, "gradient")
    axes = convert.as_axes(axis, f.ndim, "gradient", f)
    spacings = [operand(spacing, "gradient") for spacing in varargs or [1.0]]
    if len(spacings) == 1 and np.ndim(spacings[0]) == 0:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient: needs one spacing, or one for each of {len(axes)} axes, not {len(spacings)}.")
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, not {edge_order}.")
    slopes = tuple(_derivative(f, k, spacing, edge_order) for k, spacing in zip(axes, spacings, strict=True))
    return slopes[0] if len(slopes) == 1 else slopes


@implements(np.trapezoid, *filter(None, [vars(np).get("trapz")]))  # NumPy 2.4 drops the older name.
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = tensor(y, "trapezoid")
    k = convert.as_axis(axis, y.ndim, "trapezoid", y)
    if x is not None:
        x = tensor(x, "trapezoid")
        dx = along(xp.diff(x), k, y.ndim) if x.ndim == 1 else xp.diff(x, axis=axis)
    return (xp.multiply(dx, part(y, k, 1, None) + part(y, k, None, -1)) / 2.0).sum(axis)


@implements(np.ediff1d)
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    x = xp.ravel(ary)
    return xp.concatenate([p for p in (to_begin, x[1:] - x[:-1], to_end) if p is not None], None, dtype=x.dtype)


@implements(np.unwrap)
def _unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    x = tensor(p, "unwrap")
    axis, steps = convert.as_axis(axis, x.ndim, "unwrap", x), xp.diff(x, axis=axis)
    dtype = convert.result_dtype([steps, operand(period, "unwrap")], "unwrap")
    half = period / 2 if is_float(dtype) else period // 2
    wrapped = (steps + half) % period - half
    if is_float(dtype) or period % 2 == 0:  # A step of half a period keeps its direction.
        wrapped = xp.where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = xp.where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    pieces = [part(x, axis, None, 1), part(x, axis, 1, None) + jumps.cumsum(axis)]
    return xp.concatenate(pieces, axis, dtype=dtype, casting="unsafe")


def _interpolated(x: Any, knots: Any, values: Any, left: Any, right: Any) -> Any:
    found = values[-1]
    if knots.size > 1:
        cell = (xp.searchsorted(knots, x, "right") - 1).clip(0, knots.size - 2)
        x0, x1, y0, y1 = knots.take(cell), knots.take(cell + 1), values.take(cell), values.take(cell + 1)
        slope = (y1 - y0) / (x1 - x0)
        line = slope * (x - x0) + y0
        # An infinite value makes a NaN from one end, but perhaps not from the other.
        line = xp.where(xp.isnan(line), slope * (x - x1) + y1, line)
        line = xp.where(xp.isnan(line) & (y0 == y1), y0, line)
        line = xp.where((x == x0) & ~xp.isfinite(slope), y0, line)
        found = xp.where(xp.isnan(x), x, xp.where(x == knots[-1], found, line))
    found = xp.where(x < knots[0], values[0] if left is None else left, found)
    return xp.where(x > knots[-1], values[-1] if right is None else right, found)


@implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    x, knots = (tensor(value, "interp").astype(FLOAT64, casting="safe") for value in (x, xp))
    values = tensor(fp, "interp")
    values = values.astype(np.result_type(values.dtype, FLOAT64))
    if knots.ndim != 1 or knots.shape != values.shape or knots.size == 0:
        raise ValueError(
            f"interp: xp and fp must be vectors of one length, not empty, unlike {listing([knots, values])}."
        )
    if period is not None:
        if period == 0:
            raise ValueError("interp: the period must not be zero.")
        period, left, right = abs(period), None, None
        x, knots = x % period, knots % period
        order = knots.argsort()
        knots, values = knots[order], values[order]
        knots = np.concatenate([knots[-1:] - period, knots, knots[:1] + period])
        values = np.concatenate([values[-1:], values, values[:1]])
    return result(_interpolated(x, knots, values, left, right))


def _slid(signal: Any, taps: Any, mode: str, name: str) -> Any:
    """The sum of products at each place of `taps` along the longer `signal`."""
    if signal.ndim != 1 or taps.ndim != 1 or taps.size == 0:
        raise ValueError(f"{name}: needs two vectors that are not empty, not {listing([signal, taps])}.")
    overhang = taps.size - 1
    widths = {"valid": (0, 0), "same": (taps.size // 2, overhang // 2), "full": (overhang, overhang)}.get(mode)
    if widths is None:
        raise ValueError(f"{name}: mode must be 'valid', 'same' or 'full', not {mode!r}.")
    wide = _dtypes.widened(signal.dtype)
    windows = sliding_window_view(xp.pad(signal.astype(wide), widths), taps.size)
    sums = (windows * taps).sum(-1, wide)
    if any(widths) and is_float(wide) and not _is_surely_finite(taps):  # Zero padding times infinity is NaN.
        before, after, count = *widths, sums.size
        for start, stop in [(0, before), (count - after, count)] if 2 * (before + after) < count else [(0, count)]:
            places = xp.arange(start - before, stop - before)[:, None] + xp.arange(taps.size)
            overlapping = xp.where((places >= 0) & (places < signal.size), taps, 0)
            sums[start:stop] = (windows[start:stop] * overlapping).sum(-1, wide)
    return sums.astype(signal.dtype)


def _is_surely_finite(x: Any) -> bool:
    values = memory.value_if_cheap(x)
    return values is not None and bool(np.isfinite(values).all())


@implements(np.convolve)
def _convolve(a: Any, /, v: Any, mode: str = "full") -> Any:
    longer, shorter = sorted(map(xp.atleast_1d, promoted("convolve", a, v)), key=lambda x: -x.size)
    return _slid(longer, shorter[::-1], mode, "convolve")


@implements(np.correlate)
def _correlate(a: Any, /, v: Any, mode: str = "valid") -> Any:
    a, v = promoted("correlate", a, v)
    v = v.conj() if v.dtype.kind == "c" else v
    return _slid(a, v, mode, "correlate") if a.size >= v.size else _slid(v, a, mode, "correlate")[::-1].copy()
