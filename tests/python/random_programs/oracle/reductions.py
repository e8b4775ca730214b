"""Bounds on what combines many elements, in whatever order."""

import numpy as np

from random_programs.oracle.bounds import Bounds, blurred, exactly, hull, is_float, limits, rounded, working
from random_programs.oracle.elementwise import may_be_negative_zero

UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def combined(kind, x, fold, count):
    """`fold(ufunc, array)` is a reduction, a scan or a scatter, with at most `count` terms in each result."""
    if is_float(x.dtype) and kind in ("sum", "prod"):
        result = (_sum if kind == "sum" else _product)(x.astype(np.float64), fold, count, x.dtype)
    else:
        result = x.widened().map(lambda end: fold(UFUNCS[kind], end))
    if is_float(x.dtype) and kind != "prod" and may_be_negative_zero(x):
        result = result.with_either_zero()
    unknown = x.is_unknown()
    return result.astype(x.dtype).forgetting(fold(np.logical_or, unknown) if unknown.any() else np.False_)


def _sizes(x):
    """The largest finite size of each element."""
    ends = [abs(end) for end in (x[:1] if x.is_exact else x)]
    ends = [end if np.isfinite(end).all() else np.where(np.isfinite(end), end, 0) for end in ends]
    return ends[0] if x.is_exact else np.maximum(*ends)


def _quantum(x, sizes):
    """A power of two of which every finite element is a multiple, or else zero."""
    if (x.is_wide() & ~x.is_unknown()).any():
        return 0
    return next((unit for unit in (1, 1 / 16) if (np.rint(sizes / unit) * unit == sizes).all()), 0)


def _around(total, magnitude, quantum, count, dtype):
    """Bounds on a sum whose terms' sizes add up to `magnitude`. It is exact if every partial sum is."""
    epsilon, smallest, largest = limits(dtype)
    is_exact = magnitude <= quantum / epsilon
    if not is_exact.all():
        growth = np.expm1(np.minimum((count + 1) * epsilon, 100))  # Twice the first-order bound, for the reference.
        margin = np.where(is_exact, 0, growth * magnitude + count * smallest)
        total = Bounds(np.asarray(total.low - margin), np.asarray(total.high + margin))
    if not total.is_exact:
        total = total.forgetting(np.isnan(total.low) != np.isnan(total.high))
    return total.forgetting(magnitude > largest / 2)


def _sum(x, fold, count, dtype):
    sizes = _sizes(x)
    return _around(x.map(lambda end: fold(np.add, end)), fold(np.add, sizes), _quantum(x, sizes), count, dtype)


def _product(x, fold, count, dtype):
    epsilon, _, largest = limits(dtype)
    sizes = hull([abs(end) for end in x])
    digits = sum(fold(np.add, np.nan_to_num(abs(np.log2(end)), posinf=0)) for end in sizes) / 2
    result = hull([np.copysign(fold(np.multiply, end), fold(np.multiply, np.copysign(1, x.low))) for end in sizes])
    if _quantum(x, _sizes(x)) != 1 or (digits > -np.log2(epsilon)).any():
        result = blurred(result, dtype, 2 * count * epsilon / limits(working(dtype))[0])
    erratic = x.holds_both_signs() | (x.is_wide() & ((sizes.low == 0) | (sizes.high == np.inf)))
    may_leave_range = (digits > np.log2(largest) - 4) | (count * epsilon > 0.25)
    return result.forgetting(may_leave_range | (fold(np.logical_or, erratic) if erratic.any() else False))


def contracted(product, left, right, count, *, may_skip=False, extra_ulps=0):
    """`product` sums `count` products of elements. If it `may_skip` zeros, an infinity has no sure effect."""
    dtype = left.dtype
    if not is_float(dtype):
        result = exactly(product(left.low, right.low))
        return result.forgetting(_reached(product, left, right, Bounds.is_unknown))
    a, b = left.astype(np.float64), right.astype(np.float64)
    sizes = _sizes(a), _sizes(b)
    magnitude = product(*sizes)
    if a.is_wide().any() or b.is_wide().any():
        centres = [np.where(np.isfinite(x.high - x.low), x.low / 2 + x.high / 2, 0) for x in (a, b)]
        centre, spread = product(*centres), abs(magnitude - product(*map(abs, centres)))
        total, may_skip = Bounds(np.asarray(centre - spread), np.asarray(centre + spread)), True
    else:
        total = exactly(product(a.low, b.low))
    quantum = 0 if extra_ulps else _quantum(a, sizes[0]) * _quantum(b, sizes[1])
    result = _around(total, magnitude, quantum, 2 * count + extra_ulps, working(dtype)).with_either_zero()
    if may_skip:
        result = result.forgetting(_reached(product, a, b, lambda x: ~np.isfinite(x.high - x.low)))
    return rounded(result, dtype)


def _reached(product, left, right, is_marked):
    """The results that have a marked element among their terms."""
    marks = [np.broadcast_to(is_marked(x), x.low.shape) for x in (left, right)]
    if not any(mark.any() for mark in marks):
        return np.False_
    first, second = (mark.astype(np.float64) for mark in marks)
    return product(first, np.ones_like(second)) + product(np.ones_like(first), second) > 0


def _doubtful_rows(mask, axis):
    return mask.any(axis, keepdims=True) if mask.ndim else mask


def position(kind, x, axis):
    """The first extreme is sure if it still wins when it is at its worst, and all the others at their best."""
    find, (worst, best) = getattr(np, kind), x.widened()[:: 1 if kind == "argmax" else -1]
    winner = find(worst, axis, keepdims=True)
    result = exactly(winner)
    if not x.is_exact:
        rivals = best.copy()
        np.put_along_axis(rivals, winner, np.take_along_axis(worst, winner, axis), axis)
        result = result.forgetting((find(rivals, axis, keepdims=True) != winner) | _doubtful_rows(x.is_unknown(), axis))
    return result.map(lambda end: end.squeeze(axis))


def in_order(x, axis, descending, positions):
    def order(end):
        end = end.astype(working(end.dtype))
        if not descending:
            return np.argsort(end, axis, stable=True)
        return end.shape[axis] - 1 - np.flip(np.argsort(np.flip(end, axis), axis, stable=True), axis)

    doubtful = _doubtful_rows(x.is_unknown(), axis)
    if not positions:
        result = x.map(lambda end: np.take_along_axis(end, order(end), axis))
        return (result if x.is_exact or not is_float(x.dtype) else result.with_either_zero()).forgetting(doubtful)
    places = order(x.low)
    if is_float(x.dtype) and not x.is_exact:
        ranked = x.widened().map(lambda end: np.moveaxis(np.take_along_axis(end, places, axis), axis, 0))
        first, second = ranked.map(lambda end: end[:-1]), ranked.map(lambda end: end[1:])
        may_swap = (first.low <= second.high) & (second.low <= first.high) & (first.is_wide() | second.is_wide())
        doubtful = doubtful | np.expand_dims(may_swap.any(0), axis)
    return exactly(places).forgetting(doubtful)
