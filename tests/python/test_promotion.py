"""NumPy 2's promotion: between arrays, and with Python's weak scalars."""

import numpy as np
import pytest

import thor
from support.compare import assert_same
from support.data import DTYPES, INTEGERS, operand_and_partners, operand_pairs
from support.expressions import check, check_where_defined

NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != "bfloat16"]


@pytest.mark.parametrize("left", DTYPES)
def test_every_pair_of_dtypes_promotes_as_in_numpy(device, rng, left):
    x, partners = operand_and_partners(rng, left, DTYPES)
    table = [f"x {symbol} {right}" for right in partners for symbol in ("+", "/", "<", "|")]
    check_where_defined(device, table, x=x, **partners)


@pytest.mark.parametrize("left", ["bool", "int8", "uint64", "float16"])
def test_selecting_and_joining_promote_too(device, rng, left):
    x, partners = operand_and_partners(rng, left, ["bool", "uint8", "int64", "float32"])
    table = [f"xp.where({right} > 0, x, {right})" for right in partners]
    check(device, table + [f"xp.concat([x, {right}])" for right in partners], x=x, **partners)


def test_signed_and_unsigned_64_bit_integers_compare_exactly(device):
    x = np.array([-1, 2**63 - 1, 2**53 + 1, 2**53, 0], np.int64)
    y = np.array([2**64 - 1, 2**63, 2**53, 2**53, 0], np.uint64)
    table = [f"{a} {symbol} {b}" for symbol in ("==", "!=", "<", "<=", ">", ">=") for a, b in ("xy", "yx")]
    check(device, table, x=x, y=y)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_python_scalars_are_weak(device, rng, dtype):
    x, _ = operand_pairs(rng, dtype, dtype)
    table = ["x + True", "x + 1", "3 - x", "x * 2.5", "0.1 / x", "x + 300", "x + -1", "x * 1e300", "x > 0.1"]
    table += ["xp.add(x, 1)", "xp.multiply(2.5, x)", "xp.where(x > 1, x, 0)", "xp.where(x > 1, 0.5, x)"]
    check_where_defined(device, [*table, "x * k", "k - x", "x <= k", "x * (k * k + 1)"], x=x, k=0.1)


def test_python_scalars_keep_bfloat16(device):
    x = np.array([1, 3, 256], "bfloat16")
    results = thor.jit(lambda x, k: (x * 2.5, x + 1, x * k), device=device)(x, 0.5)
    for result, expected in zip(results, ([2.5, 7.5, 640], [2, 4, 256], [0.5, 1.5, 128]), strict=True):
        assert_same(result, np.array(expected, "bfloat16"))


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32"])
def test_numpy_scalars_and_0d_arrays_are_strong(device, rng, dtype):
    x, _ = operand_pairs(rng, dtype, dtype)
    table = ["x + np.float64(0.1)", "np.int16(300) * x", "x + scalar", "x * array"]
    check(device, table, x=x, scalar=np.float32(0.1), array=np.array(7))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_compare_with_python_integers_out_of_their_range(device, rng, dtype):
    x, _ = operand_pairs(rng, dtype, dtype)
    check(device, ["x < 300", "x > -1", "x == 2**63", "x != -200", "x >= 2**70", "-(2**70) < x"], x=x)
