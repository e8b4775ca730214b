"""The elementary functions over their whole domains, and the exact operations that Thor computes by iteration."""

import mpmath
import numpy as np
import pytest

import thor
from support import ulp
from support.compare import assert_same, assert_within_ulps
from support.data import special_values

REALS = ["float32", "float64"]


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("name", ulp.UNARY + ulp.BINARY)
def test_function_is_within_four_ulp(device, rng, name, dtype):
    operands = ulp.operands_for(name, rng, dtype, 100_000)
    errors = ulp.errors(name, operands, device)
    assert errors.max() <= 4, f"at {[float(x[errors.argmax()]).hex() for x in operands]}"


@pytest.mark.parametrize("dtype", REALS)
def test_literal_exponents_are_within_four_ulp(device, rng, dtype):
    exponents = [-64, -7, -3, -2, -1.5, -1, -0.5, 0, 1, 1.5, 2, 2.5, 3, 4, 5, 12, 64]
    (x,) = ulp.operands_for("exp", rng, dtype, 50_000)
    powers = thor.jit(lambda x: [x**y for y in exponents], device=device)(x)
    for y, actual in zip(exponents, powers, strict=True):
        assert ulp.ulp_error(actual, ulp.exact("pow", x, np.full_like(x, y))).max() <= 4, f"x ** {y}"


def test_the_measure_sees_small_errors_and_wrong_special_values():
    actual = np.array([1 + 5 * 2.0**-23, 2.0**-149, 0.0, np.nan, 1, 3e38, np.inf, np.nan], np.float32)
    expected = np.array([1, 2.0**-147, -0.0, 1, np.nan, np.inf, 1e39, np.nan])
    assert ulp.ulp_error(actual, expected).tolist() == [5, 3, np.inf, np.inf, np.inf, np.inf, 0, 0]


@pytest.mark.parametrize("name", ["erf", "sin", "tan", "log1p", "asinh", "expm1"])
def test_the_long_double_reference_agrees_with_mpmath(rng, name):
    x = 2 ** rng.uniform(-20, 3, 100)
    with mpmath.workprec(120):
        for point, value in zip(x, ulp.exact(name, x), strict=True):
            numerator, denominator = value.as_integer_ratio()
            assert abs(mpmath.mpf(numerator) / denominator / getattr(mpmath, name)(point) - 1) < 2.0**-57


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_every_half_is_within_one_step(device, rng, half):
    x = np.arange(1 << 16, dtype=np.uint16).view(half)
    y = rng.permutation(x)
    arities = dict.fromkeys(ulp.UNARY, 1) | dict.fromkeys(ulp.BINARY, 2)
    results = thor.jit(lambda *xs: [getattr(thor, name)(*xs[:n]) for name, n in arities.items()], device=device)(x, y)
    for (name, arity), actual in zip(arities.items(), results, strict=True):
        assert_within_ulps(actual, ulp.exact(name, *[x, y][:arity]).astype(half), 1, label=name)


@pytest.mark.parametrize("dtype", REALS)
def test_a_result_depends_on_neither_its_neighbours_nor_the_vector_width(device, rng, dtype):
    @thor.jit(device=device)
    def functions(x, y):
        return [np.exp(x), np.log1p(x), np.tanh(x), thor.erf(x), thor.rsqrt(x), np.sin(x), np.asin(x), np.exp2(y)]

    x, y = (values[::37].copy() for values in ulp.operands_for("pow", rng, dtype, 10_000))
    together = np.array(functions(x, y))
    assert_same(np.array([functions(a, b) for a, b in zip(x, y, strict=True)]).T, together)
    assert_same(np.array(functions(x[::-1].copy(), y[::-1].copy()))[:, ::-1], together)


@pytest.mark.parametrize("dtype", REALS)
def test_answers_that_everyone_knows_are_exact(dtype):
    def at(function, *operands):
        return thor.jit(lambda *xs: function(*xs))(*(np.array(x, dtype) for x in operands)).tolist()

    limits = np.finfo(dtype)
    exponents = list(range(limits.minexp - limits.nmant, limits.maxexp))
    powers = [2.0**n for n in exponents]
    assert at(np.exp2, exponents) == powers
    assert at(np.log2, powers) == exponents
    assert at(np.log10, [10.0**n for n in range(limits.precision + 5)]) == list(range(limits.precision + 5))
    assert at(np.pow, [2] * len(powers), exponents) == powers
    assert at(np.pow, [10, 3, -2, 4, 9], [3, 4, 5, 0.5, 1.5]) == [1000, 81, -32, 2, 27]
    assert at(np.hypot, [3, 5], [4, -12]) == [5, 13]
    assert at(np.sin, [0, np.pi / 2, -np.pi / 2]) == [0, 1, -1]
    assert at(np.cos, np.pi * np.arange(100)) == [1, -1] * 50
    assert at(np.exp, [0]) == at(np.cosh, [0]) == at(thor.rsqrt, [1]) == [1]
    assert at(np.log, [1]) == at(np.acos, [1]) == at(np.acosh, [1]) == [0]
    assert at(np.tanh, [20, -1e9]) == at(thor.erf, [6, -1e9]) == [1, -1]
    assert at(thor.sigmoid, [-1000, 0, 40]) == [0, 0.5, 1]


@pytest.mark.parametrize("dtype", REALS)
def test_powers_that_the_dtype_can_hold_are_exact(dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    cases = [(base, n, base**n) for base in range(2, 3000) for n in range(1, 54) if base**n <= limit]
    cases += [(base * base, n / 2, power) for base, n, power in cases]
    x, y, expected = np.array(cases, dtype).T
    assert_same(thor.jit(lambda x, y: x**y)(x, y), expected)


@pytest.mark.parametrize("dtype", REALS)
def test_bounded_functions_stay_within_one(rng, dtype):
    peaks = np.pi / 2 * rng.integers(-9, 9, 200_000) + rng.normal(0, np.sqrt(np.finfo(dtype).eps), 200_000)
    x = np.concatenate([peaks, np.linspace(0, 40, 400_000)]).astype(dtype)
    results = thor.jit(lambda x: [np.sin(x), np.cos(x), np.tanh(x), thor.erf(x), thor.sigmoid(x)])(x)
    assert np.abs(results).max(axis=1).tolist() == [1] * 5


@pytest.mark.parametrize("dtype", REALS)
def test_division_by_a_scalar_rounds_correctly(device, rng, dtype):
    divide = thor.jit(lambda x, y: x / y[:, None], device=device)
    x = np.concatenate([ulp.samples(rng, dtype, 3000), special_values(dtype)])
    y = np.concatenate([ulp.samples(rng, dtype, 500), special_values(dtype)])
    assert_same(divide(x, y), x / y[:, None])
    zeros = np.resize(np.array([0.0, -0.0, 1], dtype), 256)
    assert_same(divide(zeros, y), zeros / y[:, None])
    below_two = (2 - np.arange(1, 257) * np.finfo(dtype).eps).astype(dtype)  # A reciprocal is furthest off.
    assert_same(divide(below_two, below_two), below_two / below_two[:, None])


@pytest.mark.parametrize("dtype", REALS)
def test_quotients_beside_a_tie_round_correctly(device, rng, dtype):
    digits = np.finfo(dtype).nmant + 1
    pairs = []
    for divisor in (rng.integers(2 ** (digits - 1), 2**digits, 2000) | 1).tolist():
        # The quotient is as near as one can be to an odd multiple of half a place.
        for shift in (digits, digits + 1):
            dividend = pow(2, -shift, divisor)
            pairs += [(n, divisor) for n in (dividend, divisor - dividend, divisor + dividend, 2 * divisor - dividend)]
    x, y = np.array(pairs).astype(dtype).T
    x = np.repeat(x[:, None], 128, axis=1)
    assert_same(thor.jit(lambda x, y: x / y[:, None], device=device)(x, y), x / y[:, None])


@pytest.mark.parametrize("dtype", REALS)
def test_float_remainders_are_exact(device, rng, dtype):
    def divisions(x, y):
        return [np.fmod(x, y), x % y, x // y]

    x, y = ulp.operands_for("hypot", rng, dtype, 30_000)
    multiples = y * np.rint(2 ** rng.uniform(0, np.finfo(dtype).nmant + 3, y.size)).astype(dtype)
    x, y = np.concatenate([x, multiples, np.nextafter(multiples, 0)]), np.tile(y, 3)
    assert_same(thor.jit(divisions, device=device)(x, y), divisions(x, y))
