"""An interval for each element of an array."""

import functools
from typing import NamedTuple

import ml_dtypes
import numpy as np


@functools.cache
def is_float(dtype):
    return "float" in dtype.name


@functools.cache
def limits(dtype):
    """The epsilon, the smallest positive value and the largest."""
    info = ml_dtypes.finfo(dtype)
    return float(info.eps), float(info.smallest_subnormal), float(info.max)


def working(dtype):
    """The dtype in which operations on `dtype` are computed."""
    return np.dtype(np.float32) if is_float(dtype) and dtype.itemsize < 4 else dtype


class Bounds(NamedTuple):
    """-0 counts as less than 0. Two NaNs mean a NaN. All of the floats, or two different integers, mean anything."""

    low: np.ndarray
    high: np.ndarray

    @property
    def is_exact(self):
        return self.low is self.high

    @property
    def dtype(self):
        return self.low.dtype

    def map(self, function):
        """For a function that is monotone, or only moves elements."""
        return each_end(function, self)

    def astype(self, dtype):
        return self if dtype == self.dtype else self.map(lambda end: end.astype(dtype))

    def widened(self):
        return self.astype(working(self.dtype))

    def is_wide(self):
        """Where it holds more than one number."""
        if self.is_exact:
            return np.False_
        return self.low < self.high if is_float(self.dtype) else self.low != self.high

    def is_unknown(self):
        if self.is_exact or not is_float(self.dtype):
            return self.is_wide()
        low, high = self.widened()
        return (low == -np.inf) & (high == np.inf)

    def holds_both_signs(self):
        return np.False_ if self.is_exact else (np.signbit(self.low) != np.signbit(self.high)) & (self.low <= self.high)

    def forgetting(self, where):
        if not where.any():
            return self
        ends = np.array([-np.inf, np.inf] if is_float(self.dtype) else [0, 1]).astype(self.dtype)
        return Bounds(np.where(where, ends[0], self.low), np.where(where, ends[1], self.high))

    def with_either_zero(self):
        low, high = self
        if low.all() and high.all():
            return self
        zero = np.zeros((), self.dtype)
        return Bounds(np.where(low == 0, -zero, low), np.where(high == 0, zero, high))

    def excludes(self, values):
        if not is_float(self.dtype):
            return (values != self.low) & ~self.is_unknown()
        (low, high), values = self.widened(), values.astype(working(self.dtype), copy=False)
        inside = (low <= values) & (values <= high)
        if not values.all():
            inside &= (values != 0) | np.where(np.signbit(values), np.signbit(low), ~np.signbit(high))
        return ~inside if inside.all() else ~(inside | (np.isnan(low) & np.isnan(values)) | self.is_unknown())


def exactly(values):
    values = np.asarray(values)
    return Bounds(values, values)


def unknown(shape, dtype):
    return exactly(np.zeros(shape, dtype)).forgetting(np.True_)


def each_end(function, *operands):
    low = np.asarray(function(*(x.low for x in operands)))
    if all(x.is_exact for x in operands):
        return Bounds(low, low)
    return Bounds(low, np.asarray(function(*(x.high for x in operands))))


def anywhere(masks):
    return functools.reduce(np.logical_or, masks)


def hull(candidates):
    """The least bounds that hold all of some arrays of floats. One NaN among them makes a NaN."""
    if len(candidates) == 1:
        return exactly(candidates[0])
    low, high = functools.reduce(np.minimum, candidates), functools.reduce(np.maximum, candidates)
    if not (low.all() and high.all()):
        signs = [np.signbit(x) for x in candidates]
        low = np.where((low == 0) & anywhere(signs), -abs(low), low)
        high = np.where((high == 0) & anywhere(~sign for sign in signs), abs(high), high)
    return Bounds(np.asarray(low), np.asarray(high))


def rounded(bounds, dtype):
    """Bounds on what a kernel gets by rounding to the working dtype, and then to `dtype`."""
    return bounds.astype(working(dtype)).astype(dtype)


def blurred(bounds, dtype, ulps):
    """Float64 bounds, with room for that error in a result of `dtype`. No error changes a sign."""
    epsilon, smallest, _ = limits(working(dtype))

    def moved(end, direction):
        size = abs(end)
        factor = np.where(np.signbit(end), -direction * ulps, direction * ulps)
        return np.copysign(np.maximum(size * (1 + factor * epsilon) + factor * smallest, 0), end)

    return Bounds(np.asarray(moved(bounds.low, -1)), np.asarray(moved(bounds.high, 1)))
