"""Reductions and scans against NumPy. Sums of small whole numbers are exact, so most comparisons are to the bit."""

import itertools

import numpy as np
import pytest

import thor
from support.compare import assert_same, assert_within, epsilon, pairwise_bound
from support.data import DTYPES, FLOATS, LAYOUTS, LENGTHS, random_values, small_integers
from support.expressions import check, check_raises

NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != "bfloat16"]

# Long rows, long columns, short rows, and enough of both to be split among threads.
LARGE_SHAPES = [(300_007,), (3, 100_003), (100_003, 3), (523, 601), (20_011, 17), (7, 5003, 9)]


def reductions(names, options, operand="x"):
    return [f"xp.{name}({operand}, {options})" for name in names.split()]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_every_reduction_of_every_dtype(device, rng, dtype, axis):
    x = small_integers(rng, (37, 67), dtype)
    factors = np.where(rng.random(x.shape) < 0.04, x, np.ones_like(x))
    table = reductions("sum min max mean argmin argmax", f"axis={axis}")
    table += reductions("prod all", f"axis={axis}", "factors") + reductions("any", f"axis={axis}", "rare")
    check(device, table, signed_zeros=False, x=x, factors=factors, rare=x * (rng.random(x.shape) < 0.02))


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint32", "uint64"])
def test_integer_reductions_use_every_bit_and_wrap(device, rng, dtype):
    table = reductions("sum prod min max argmin argmax", "axis=1") + reductions("sum prod", "axis=1, dtype=x.dtype")
    check(device, table, x=random_values(rng, (5, 131), dtype) | 1)


@pytest.mark.parametrize("layout", ["row_major", "rotated"])
@pytest.mark.parametrize("axes", [axes for n in range(4) for axes in itertools.combinations(range(3), n)], ids=str)
def test_any_set_of_axes(device, rng, axes, layout):
    negative = tuple(axis - 3 for axis in reversed(axes))
    table = reductions("sum max", f"axis={axes}") + reductions("mean min", f"axis={negative}, keepdims=True")
    check(device, table, x=LAYOUTS[layout](small_integers(rng, (5, 18, 35), "float32")), signed_zeros=False)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_positions_count_in_row_major_order_whatever_the_layout(device, rng, layout):
    table = ["xp.argmax(x)", "xp.argmin(x, keepdims=True)", "xp.argmax(x, axis=1, keepdims=True)"]
    check(device, table, x=LAYOUTS[layout](small_integers(rng, (5, 18, 7), "int32")))


def test_methods_and_numpys_older_names(device, rng):
    table = [f"x.{name}(1)" for name in ("sum", "min", "max", "mean", "any", "all", "argmin", "argmax", "cumsum")]
    table += ["np.amax(x)", "np.amin(x, 0)", "x.prod(0)", "np.cumsum(x)", "np.cumprod(x, axis=0)", "np.add.reduce(x)"]
    check(device, table, x=small_integers(rng, (4, 19), "int32"))


@pytest.mark.parametrize("axis", [0, 1])
def test_every_length_is_reduced_and_scanned_whole(device, rng, axis):
    for length in LENGTHS[1:]:
        x = small_integers(rng, (length, 21) if axis == 0 else (21, length), "float32")
        # All negative, so that a zero read from beyond the end would win.
        table = reductions("sum max argmax cumulative_sum", f"axis={axis}", "x - 10")
        check(device, table, x=x)


@pytest.mark.parametrize("shape", LARGE_SHAPES, ids=str)
def test_large_arrays_along_each_axis(device, rng, shape):
    x = small_integers(rng, shape, "float32")
    for axis in range(len(shape)):
        table = [*reductions("sum argmax cumulative_sum", f"axis={axis}"), f"x - x.max(axis={axis}, keepdims=True)"]
        check(device, table, signed_zeros=False, x=x)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16", "float32", "float64"])
def test_scans(device, rng, dtype):
    x = small_integers(rng, (19, 67), dtype)
    factors = np.where(rng.random(x.shape) < 0.02, x, np.ones_like(x))
    table = ["xp.cumulative_sum(x, axis=0)", "xp.cumulative_sum(x, axis=-1, include_initial=True)"]
    table += ["xp.cumulative_prod(factors, axis=1)", "xp.cumulative_prod(factors, axis=0, include_initial=True)"]
    check(device, [*table, "xp.cumulative_sum(x[0], dtype=xp.float64)"], signed_zeros=False, x=x, factors=factors)


def test_scans_fuse_with_views_and_reductions(device, rng):
    table = [
        "np.cumsum(x[:, ::-1], axis=1)[:, ::-1]",
        "np.cumsum(np.cumsum(x, axis=0), axis=1)",
        "np.cumsum(x - x.max(axis=1, keepdims=True), axis=1).min(axis=1)",
        "np.cumsum(x, axis=1) - x.sum(axis=1, keepdims=True)",
        "np.cumsum(x.T)[-1]",
    ]
    check(device, table, x=small_integers(rng, (19, 67), "int32"))


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("dtype", FLOATS)
def test_sums_are_as_accurate_as_pairwise_summation(device, rng, dtype, axis):
    x = rng.uniform(0, 0.1, (3, 200_003) if axis == 1 else (200_003, 3)).astype(dtype)
    total, mean = thor.jit(lambda x: (thor.sum(x, axis=axis), thor.mean(x, axis=axis)), device=device)(x)
    exact = x.astype(np.longdouble).sum(axis=axis)
    count = x.size // exact.size
    assert total.dtype == mean.dtype == x.dtype
    assert_within(total, exact, pairwise_bound(x, axis))
    assert_within(mean, exact / count, (pairwise_bound(x, axis) + epsilon(dtype) * exact) / count)


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_halves_accumulate_in_float32_and_round_once(device, rng, half):
    def accumulate(x):
        return x.sum(axis=0), x.sum(axis=1), np.cumsum(x, axis=0), x.max(axis=0), x.min(axis=1)

    x = rng.integers(0, 10, (4099, 5)).astype(half)
    for result, exact in zip(thor.jit(accumulate, device=device)(x), accumulate(x.astype(np.float32)), strict=True):
        assert_same(result, exact.astype(half))


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_variance_and_deviation(device, rng, dtype):
    table = ["xp.var(x)", "xp.std(x, axis=0)", "xp.var(x, axis=(0, 2), correction=1, keepdims=True)"]
    check(device, [*table, "x.std(-1, ddof=1)", "x.var(1)"], ulps=16, x=small_integers(rng, (7, 5, 19), dtype))


@pytest.mark.parametrize("axis", [0, 1])
def test_variance_survives_a_large_mean(device, rng, axis):
    x = np.moveaxis(rng.normal(1000, 1, (100_003, 3)), 0, axis).astype(np.float32, order="C")
    exact = x.astype(np.float64).var(axis=axis)
    assert_within(thor.jit(lambda x: x.var(axis=axis), device=device)(x), exact, 2e-6 * exact)


@pytest.mark.parametrize(
    ("error", "expression"),
    [
        (np.exceptions.AxisError, "xp.sum(x, axis=2)"),
        (np.exceptions.AxisError, "xp.argmax(x, axis=-3)"),
        (np.exceptions.AxisError, "xp.cumulative_sum(x, axis=2)"),
        (ValueError, "xp.max(x, axis=(0, -2))"),
        (ValueError, "xp.cumulative_sum(x)"),
        (TypeError, "xp.argmin(x, axis=(0, 1))"),
    ],
)
def test_bad_axes_raise_numpys_exception(device, error, expression):
    check_raises(device, error, expression, x=np.ones((3, 5), np.float32))


@pytest.mark.parametrize("length", [2, 3, 300])
def test_only_squares_are_added_without_rounding(device, length):
    x, y = np.zeros((2, 40, length), np.float32)
    x[:, :2], y[:20, :2], y[20:, :2] = 1e30, (1e30, -1e30), (0.1, -0.1)
    with np.errstate(all="ignore"):
        for function in (lambda x, y: np.sum(x * y, 1), lambda x, y: np.sum(x * x, 1)):
            assert_same(thor.jit(function, device=device)(x, y), function(x, y))
