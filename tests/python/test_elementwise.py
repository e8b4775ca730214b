"""Every elementwise function and operator against NumPy. The ULP tests cover the elementary functions' domains."""

import numpy as np
import pytest

from support.compare import is_float
from support.data import DTYPES, FLOATS, INTEGERS, LENGTHS, operand_pairs, random_values, special_values
from support.expressions import check, check_where_defined


def calls(names, operands):
    return [f"xp.{name}({operands})" for name in names.split()]


def operators(symbols, left="x", right="y"):
    return [f"{left} {symbol} {right}" for symbol in symbols.split()]


def tolerance(dtype):
    """Thor and NumPy may each be 4 ULP off in float32 or float64, which is less than one step of a half."""
    return 1 if dtype in ("bool", "int8", "uint8", "float16", "bfloat16") else 8


UNARY = calls("abs negative positive square sqrt floor ceil trunc round real conj", "x")
PREDICATES = calls("isnan isinf isfinite signbit logical_not bitwise_invert", "x")
ARITHMETIC = calls("add subtract multiply divide floor_divide remainder copysign", "x, y")
COMPARISONS = calls("equal not_equal less less_equal greater greater_equal", "x, y")
LOGIC = calls("logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor", "x, y")
SHIFTS = calls("bitwise_left_shift bitwise_right_shift", "x, y")
ELEMENTARY = calls(
    "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", "x"
)


@pytest.mark.parametrize("dtype", DTYPES)
def test_exact_functions_give_numpys_bits(device, rng, dtype):
    x, y = operand_pairs(rng, dtype, dtype)
    table = [*UNARY, *PREDICATES, *ARITHMETIC, *COMPARISONS, *LOGIC, *SHIFTS, "xp.where(x < y, x, y)", "np.fmod(x, y)"]
    check_where_defined(device, table, x=x, y=y)


@pytest.mark.parametrize("dtype", DTYPES)
def test_operators_give_numpys_bits(device, rng, dtype):
    x, y = operand_pairs(rng, dtype, dtype)
    table = ["-x", "+x", "~x", "abs(x)", "divmod(x, y)[1]", *operators("+ - * / // % & | ^ << >> == != < <= > >=")]
    check_where_defined(device, table, x=x, y=y)


@pytest.mark.parametrize("dtype", DTYPES)
def test_extremes_keep_nans(device, rng, dtype):
    x, y = operand_pairs(rng, dtype, dtype)
    table = [*calls("maximum minimum nextafter", "x, y"), "xp.sign(x)"]
    if dtype != "bfloat16":  # NumPy has no clip for it, and widens.
        table += ["xp.clip(x, y, z)", "xp.clip(x, min=y)", "xp.clip(x, max=y)", "x.clip(1, 3)", "xp.clip(x, None, 2)"]
    # Which of two zeros wins depends on NumPy's build.
    check_where_defined(device, table, signed_zeros=False, x=x, y=y, z=rng.permutation(y))


@pytest.mark.parametrize("dtype", [*FLOATS, "bool", "uint8", "int16", "int64"])
def test_elementary_functions_have_numpys_dtypes_and_special_values(device, rng, dtype):
    x, y = operand_pairs(rng, dtype, dtype)
    table = [*ELEMENTARY, *calls("atan2 hypot", "x, y"), "thor.erf(x)", "thor.sigmoid(x)", "thor.rsqrt(x)"]
    check(device, table, ulps=tolerance(dtype), x=x, y=y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_powers_and_logaddexp_have_numpys_special_values(device, rng, dtype):
    x, y = operand_pairs(rng, dtype, dtype)
    # Between -3 and 0 the logarithm cancels the larger operand, and NumPy itself loses its digits.
    with np.errstate(invalid="ignore"):
        z = np.where((x > -3) & (x < 0), -x, x)
    table = ["xp.pow(x, y)", "x ** y", "xp.logaddexp(z, z[::-1])", "xp.logaddexp(z, z)"]
    check(device, table, ulps=tolerance(dtype), x=x, y=y, z=z)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_literal_exponents(device, rng, dtype):
    x, _ = operand_pairs(rng, dtype, dtype)
    check(device, ["x ** 2", "x ** 2.0", "x ** 0.5", "x ** -1", "x ** 1", "x ** 0", "xp.reciprocal(x)"], x=x)
    check(device, ["x ** 3", "x ** -2", "x ** 7", "x ** 1.5", "x ** -0.5", "2 ** x"], ulps=tolerance(dtype), x=x)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_powers_wrap(device, rng, dtype):
    x, y = operand_pairs(rng, dtype, dtype)
    check(device, ["xp.pow(x, y)", "x ** 0", "x ** 2", "x ** 13", "3 ** y"], x=x, y=np.maximum(y, 0))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_literal_divisors_and_shift_counts(device, rng, dtype):
    x, _ = operand_pairs(rng, dtype, dtype)
    table = [
        f"x {symbol} {literal}" for literal in special_values(dtype).tolist() for symbol in ("//", "%", "<<", ">>")
    ]
    check(device, table, x=x)


@pytest.mark.parametrize("source", DTYPES)
def test_casts_between_all_dtypes(device, rng, source):
    x, _ = operand_pairs(rng, source, source)
    arguments, table = {"x": x}, []
    for target in DTYPES:
        operand = "x"
        if is_float(source) and target in INTEGERS:  # Only a float that the integer holds has a defined cast.
            wide = np.trunc(x.astype(np.float64))
            arguments[f"fits_{target}"] = (wide >= np.iinfo(target).min) & (wide < np.iinfo(target).max + 1)
            operand = f"xp.where(fits_{target}, x, x.dtype.type(1))"
        table.append(f"xp.astype({operand}, np.dtype('{target}'))")
    check(device, table, **arguments)


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_every_half_widens_exactly_and_every_tie_rounds_to_even(device, half):
    halves = np.arange(1 << 16, dtype=np.uint16).view(half)
    with np.errstate(all="ignore"):
        ties = halves[:-1].astype(np.float64) / 2 + halves[1:].astype(np.float64) / 2
        double = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
        single = ties.astype(np.float32)
        single = np.concatenate([single, np.nextafter(single, 0), np.nextafter(single, np.inf)])
    table = ["h.astype(np.float32)", "h.astype(np.float64)", "single.astype(h.dtype)", "double.astype(h.dtype)"]
    check(device, table, h=halves, single=single, double=double)


def test_wide_integers_are_rounded_once(device):
    ties = np.array([2**top + odd * 2 ** (top - digits) for top in (30, 62) for digits in (8, 24) for odd in (1, 3)])
    ties = np.append(ties, 2**62 + 2**9)
    x = (ties[:, None] + np.arange(-1, 2)).ravel()
    table = [f"{name}.astype('{dtype}')" for name in ("x", "(-x)", "u", "narrow") for dtype in FLOATS]
    check(device, table, x=x, u=x.astype(np.uint64) * 2, narrow=x.astype(np.int32))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16", "float32", "float64"])
def test_every_length_has_a_right_body_and_tail(device, rng, dtype):
    for length in LENGTHS:
        x, y = random_values(rng, length, dtype), random_values(rng, length, dtype)
        check(device, ["x * y + x", "x < y", "x.astype(np.float64)"], x=x, y=y)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((), ()),
        ((), (5,)),
        ((1,), (19,)),
        ((7, 1), (19,)),
        ((19, 3), (3,)),
        ((2, 1, 19), (5, 1)),
        ((3, 1, 4, 1), (1, 5, 1, 2)),
        ((0, 3), (1, 3)),
        ((1, 1), (4, 0)),
        ((2,) * 7, (2, 1) * 3),
    ],
    ids=str,
)
def test_operands_broadcast(device, rng, left, right):
    x, y = random_values(rng, left, "float32"), random_values(rng, right, "float32")
    check(device, ["x - y", "y / x", "xp.where(x > 0, y, x)", "xp.where(y > 0, 1.5, x)"], x=x, y=y)


def test_numpys_older_names(device, rng):
    x, y = operand_pairs(rng, "float32", "float32")
    m, n = operand_pairs(rng, "int32", "int32")
    exact = ["np.absolute(x)", "np.fabs(x)", "np.rint(x)", "np.true_divide(x, y)", "np.mod(x, y)", "x.round()"]
    check(device, [*exact, "np.invert(m)", "np.left_shift(m, n)", "np.right_shift(m, n)"], x=x, y=y, m=m, n=n)
    inverses = [f"np.arc{name}(x)" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")]
    check(device, [*inverses, "np.arctan2(x, y)", "np.power(x, y)"], ulps=tolerance("float32"), x=x, y=y)
