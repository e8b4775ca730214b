"""Comparisons with a reference, one for each promise in docs/numerics.md."""

import ml_dtypes
import numpy as np


def is_float(dtype):
    return np.dtype(dtype).kind == "f" or "float" in np.dtype(dtype).name  # Most of ml_dtypes' have the kind "V".


def assert_same(actual, expected, *, signed_zeros=True, label=""):
    """The same dtype, shape and bits, except that any NaN equals any NaN."""
    actual, expected = _of_one_type(actual, expected, label)
    with np.errstate(invalid="ignore"):
        wrong = actual != expected
        if is_float(expected.dtype):
            if signed_zeros:
                wrong |= np.signbit(actual) != np.signbit(expected)
            wrong &= ~(np.isnan(actual) & np.isnan(expected))
    _report(wrong, actual, expected, label)


def ulp_distance(actual, expected):
    """How many values of their dtype apart two arrays are. A NaN is infinitely far from any number."""
    first, second = _rank(actual), _rank(expected)
    distance = (np.maximum(first, second) - np.minimum(first, second)).astype(np.float64)
    with np.errstate(invalid="ignore"):
        nans = np.isnan(actual).astype(int) + np.isnan(expected)
    return np.select([nans == 2, nans == 1], [0, np.inf], distance)


def assert_within_ulps(actual, expected, ulps, *, label=""):
    """The same dtype and shape, and at most `ulps` apart. Where both are zero, the signs must agree too."""
    actual, expected = _of_one_type(actual, expected, label)
    with np.errstate(invalid="ignore"):
        wrong_zero = (actual == 0) & (expected == 0) & (np.signbit(actual) != np.signbit(expected))
    _report((ulp_distance(actual, expected) > ulps) | wrong_zero, actual, expected, label)


def assert_within(actual, exact, bound, *, label=""):
    """At most `bound` from the float64 `exact`, element by element, with the same NaNs and infinities."""
    actual, exact = _of_one_type(np.asarray(actual).astype(np.float64), np.asarray(exact, np.float64), label)
    with np.errstate(invalid="ignore"):
        close = np.isfinite(exact) & (np.abs(actual - exact) <= bound)
    _report(~(close | (actual == exact) | (np.isnan(actual) & np.isnan(exact))), actual, exact, label)


def assert_close(actual, exact, *, ulps=16, label=""):
    """Within `ulps` of the largest exact value: for formulas of several steps, where small results may cancel."""
    exact = np.asarray(exact, np.float64)
    scale = np.abs(exact[np.isfinite(exact)]).max(initial=0)
    assert_within(actual, exact, ulps * epsilon(np.asarray(actual).dtype) * scale, label=label)


def epsilon(dtype):
    return float(ml_dtypes.finfo(dtype).eps)


def pairwise_bound(terms, axis=None, keepdims=False):
    """The error that summing `terms` pairwise may make. Halves are summed in float32 and rounded once."""
    wide = terms.astype(np.float64)
    magnitude = np.abs(wide).sum(axis=axis, keepdims=keepdims)
    count = max(terms.size // max(magnitude.size, 1), 2)
    rounding = epsilon(terms.dtype) / 2 * np.abs(wide.sum(axis=axis, keepdims=keepdims))
    return np.log2(count) * min(epsilon(terms.dtype), epsilon(np.float32)) / 2 * magnitude + rounding


def product_bound(magnitude, terms, dtype):
    """The error of a sum of `terms` products whose sizes add up to `magnitude`, accumulated in at least float32."""
    return (terms * min(epsilon(dtype), epsilon(np.float32)) + epsilon(dtype) / 2) * magnitude


def memory_order(array):
    """The axes that have a choice of place, outermost first."""
    axes = [axis for axis in range(array.ndim) if array.shape[axis] > 1 and array.size > 0]
    return sorted(axes, key=lambda axis: -abs(array.strides[axis]))


def _rank(values):
    """Unsigned integers in the order of the floats `values`, one apart for neighbours."""
    values = np.asarray(values)
    bits = values.view(f"u{values.itemsize}").astype(np.uint64)
    sign = np.uint64(1 << (8 * values.itemsize - 1))
    magnitude = bits & (sign - np.uint64(1))
    return np.where(bits >= sign, sign - magnitude, sign + magnitude)


def _of_one_type(actual, expected, label):
    __tracebackhide__ = True
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise AssertionError(f"{label} is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}".strip())
    return actual, expected


def _report(wrong, actual, expected, label):
    __tracebackhide__ = True
    if np.any(wrong):
        places = [tuple(place) for place in np.argwhere(wrong)[:5].tolist()]
        lines = [f"  at {place}: {actual[place]!r}, not {expected[place]!r}" for place in places]
        heading = f"{label} is wrong in {np.count_nonzero(wrong)} of {actual.size} elements:".strip()
        raise AssertionError("\n".join([heading, *lines]))
