"""Ways that fusing compilers get values wrong. Each kind has a known example, then the whole kind against NumPy."""

import numpy as np
import pytest

import thor
from support.compare import assert_same, assert_within
from support.data import FLOATS, INTEGERS, operand_pairs, random_values, special_values
from support.expressions import check, check_raises, define, routes

NAN, INF = np.nan, np.inf


def f32(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("expression", "operands", "answer"),
    [
        ("x * 0", [f32(NAN, INF, -1)], f32(NAN, NAN, -0.0)),
        ("x + 0", [f32(-0.0)], f32(0.0)),
        ("x / 41", [f32(41)], f32(1)),
        ("x + 0.1234567890123456", [np.float64([0])], np.float64([0.1234567890123456])),
        ("xp.astype(xp.astype(x, xp.float16), xp.float32)", [f32(2049, 70000)], f32(2048, INF)),
        ("(x + 1) - x", [np.float16([2048])], np.float16([0])),
        ("(x + x) // 2", [np.uint8([200])], np.uint8([72])),
        ("x // y", [np.int32([-7]), np.int32([2])], np.int32([-4])),
        ("x % y", [np.int32([-7]), np.int32([2])], np.int32([1])),
        ("x // y", [np.int32([-(2**31), 5]), np.int32([-1, 0])], np.int32([-(2**31), 0])),
        ("x * 2.5", [np.float16([2])], np.float16([5])),
        ("x + 1", [np.int8([127])], np.int8([-128])),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_known_examples_in_the_vector_body_and_its_tail(device, expression, operands, answer):
    for route, wrap in routes(device).items():
        function = wrap(define([expression], "xy"[: len(operands)], thor))
        for copies in (1, 131):
            (result,) = function(*(np.tile(operand, copies) for operand in operands))
            assert_same(result, np.tile(answer, copies), label=route)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_algebra_that_is_false_in_floating_point_is_not_used(device, rng, dtype):
    x, y = operand_pairs(rng, dtype, dtype)
    identities = ["x * 0", "0 * x", "x + 0", "x + -0.0", "x - 0", "0 - x", "0 / x", "x * 1", "x * -1", "x - x", "x / x"]
    identities += ["x == x", "x != x", "x <= x", "~(x < y)", "-(x - y)", "-x + y", "xp.where(x < y, x, y)"]
    rewrites = ["x / 41", "x / 3", "x / 0.1", "x / y * y", "1 / (1 / x)", "xp.sqrt(x * x)", "xp.sqrt(x) ** 2"]
    reassociations = ["(x + y) - y", "(x + 0.1) + 0.2", "x * 0.1 * 10", "x * 3 + x * 4", "x * y + x", "x * x - y * y"]
    check(device, identities + rewrites + reassociations, x=x, y=y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_constants_keep_every_bit(device, rng, dtype):
    constants = np.concatenate([special_values(dtype), random_values(rng, 10, dtype)])
    table = [f"x + xp.full((), float('{float(constant)!r}'), dtype=x.dtype)" for constant in constants]
    check(device, table, x=np.full(19, -0.0, dtype))


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_integer_constants_keep_every_bit(device, dtype):
    constants = [*special_values(dtype).tolist(), 2**53 + 1, 2**32, 2**31]
    check(device, [f"x + {constant}" for constant in constants], x=np.zeros(19, dtype))


def test_constants_fold_as_they_would_run(device):
    table = [
        "x + (xp.full(3, 2048, dtype=xp.float16) + 1)",
        "x + xp.full(3, 200, dtype=xp.uint8) * 2 // 3",
        "x + xp.full(3, -7) // xp.zeros(3, dtype=xp.int64)",
        "x + xp.astype(xp.full(3, 0.1), xp.float32) * 3",
        "1 / -xp.zeros(3) + x",
    ]
    check(device, table, x=np.zeros(3))


def test_known_nans_and_ties(device):
    extremes = thor.jit(lambda x: (thor.max(x), thor.argmax(x)), device=device)
    assert np.isnan(extremes(f32(1, NAN, 3))[0])
    assert extremes(f32(2, 7, 7))[1] == 1
    assert extremes(f32(1, NAN, NAN))[1] == 1


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_first_nan_or_tie_wins_from_any_position(device, rng, dtype, axis):
    """Line k is marked at k, and at random places after it."""
    length = 331
    marked = np.eye(length, dtype=bool) | np.triu(rng.random((length, length)) < 0.01)
    marked = np.ascontiguousarray(marked.T if axis == 0 else marked)
    table = [f"xp.{name}(x, axis={axis})" for name in ("max", "min", "argmax", "argmin")]
    for mark in (NAN, 7, -7, INF, -INF):
        check(device, table, x=np.where(marked, mark, rng.uniform(1, 2, marked.shape)).astype(dtype))
    for everywhere in (NAN, INF, -INF):
        check(device, table, x=np.full(marked.shape, everywhere, dtype))


@pytest.mark.parametrize("mark", [NAN, 7, -7])
def test_the_first_nan_or_tie_wins_in_a_split_reduction(device, rng, mark):
    extremes = thor.jit(lambda x: (x.max(), x.min(), x.argmax(), x.argmin()), device=device)
    length = 1_000_003
    for first in (0, 65_535, 65_536, length - 1, *rng.integers(length, size=4)):
        x = np.ones(length, np.float32)
        x[[first, *rng.integers(first, length, 3)]] = mark
        for result, answer in zip(extremes(x), (x.max(), x.min(), x.argmax(), x.argmin()), strict=True):
            assert_same(result, answer)


def test_the_mean_of_fifty_million_tenths(device):
    assert_within(thor.jit(thor.mean, device=device)(np.full(50_000_000, 0.1, np.float32)), 0.1, 1e-7)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((2, 5_000_000), 1), ((5_000_000, 2), 0), ((200_000, 50), 0), ((3000, 3, 1100), (0, 2))],
    ids=str,
)
def test_long_sums_keep_their_digits_along_any_axis(device, shape, axis):
    mean = thor.jit(lambda x: x.mean(axis=axis), device=device)(np.full(shape, 0.1, np.float32))
    assert_within(mean, np.full(mean.shape, 0.1), 1e-7)


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64", "float32", "float64"])
def test_no_cast_in_a_chain_is_dropped(device, rng, dtype):
    x, _ = operand_pairs(rng, dtype, dtype)
    between = ["bool", "int8", "uint8", "int16", "uint32", "int64"] if dtype in INTEGERS else ["bool", *FLOATS]
    ends = [dtype, "float16", "float64"]
    check(device, [f"x.astype('{middle}').astype('{end}')" for middle in between for end in ends], x=x)


def test_a_trip_through_another_kind_of_dtype_is_not_dropped(device, rng):
    table = ["x.astype('int32').astype('float32')", "n.astype('float32').astype('int32')"]
    check(device, table, x=rng.uniform(-99, 99, 67).astype(np.float32), n=rng.integers(2**30, size=67, dtype=np.int32))


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_each_step_in_a_half_is_rounded(device, rng, half):
    x, y = operand_pairs(rng, half, half)
    table = ["(x + y) - x", "x * y / y", "x * y + x", "xp.sqrt(x) * y", "(x * y).astype('float32')", "x + y > x"]
    check(device, table, x=x, y=y)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_each_step_in_an_integer_wraps(device, rng, dtype):
    x, y = operand_pairs(rng, dtype, dtype)
    table = ["(x + x) // 2", "x * y >> 1", "(x - y) % 7", "x + 1 > x", "x * 2 // 2", "abs(x) >= 0", "-x < 0"]
    check(device, [*table, "(x << 3) >> 3", "(x * y).astype('float64')", "xp.sum(x * y)", "~x // y"], x=x, y=y)


@pytest.mark.parametrize(
    ("dtype", "literal"), [("int8", 300), ("int8", -129), ("uint8", -1), ("int32", 2**31), ("uint64", 2**64)]
)
def test_a_python_integer_that_does_not_fit_is_refused(device, dtype, literal):
    for expression in (f"x + {literal}", f"{literal} * x", f"xp.full_like(x, 1) & {literal}"):
        check_raises(device, OverflowError, expression, x=np.ones(3, dtype))


def softmax(x, axis):
    e = np.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("length", [2, 67, 100_003])
def test_softmax_of_a_huge_product_has_no_nan(device, length, axis):
    answer = np.moveaxis(np.eye(2, length, dtype=np.float32), 1, axis).copy()
    assert_same(thor.jit(lambda x: softmax(x * 0.3, axis), device=device)(answer * 1e20), answer)


@pytest.mark.parametrize("shape", [(67, 3), (5, 1031), (2, 100_003)], ids=str)
@pytest.mark.parametrize("formula", ["x * 0.3 + 0.7", "np.tanh(x) * x", "np.exp(x).astype('float16')"])
def test_a_recomputed_value_has_the_same_bits(device, rng, formula, shape):
    def gaps(x):
        (y,) = value(x)
        return [(y.max(axis=axis, keepdims=True) - y).min(axis=axis) for axis in (0, 1, None)]

    value = define([formula], "x", np)
    for gap in thor.jit(gaps, device=device)(rng.standard_normal(shape, np.float32)):
        assert not gap.any()
