"""Generated CPU code touches nothing outside its buffers: each lies against an inaccessible page, at either end.

A stray access ends the process. The sizes leave partial vectors, tiles and blocks at every level of CPU.
"""

import numpy as np
import pytest

import thor
from random_programs.check import find_fault
from random_programs.generator import generate
from support.compare import assert_same
from support.data import LAYOUTS, small_integers
from thor._testing import guarded, interpreted


def check(function, *arguments):
    """Whole numbers make NumPy's results exact, and the NaNs of memory that was never written would show in them."""
    untouched = [np.copy(argument) for argument in arguments]
    for result, expected in zip(guarded(function)(*arguments), function(*untouched), strict=True):
        assert_same(result, expected, signed_zeros=False)
    for argument, expected in zip(arguments, untouched, strict=True):
        assert_same(argument, expected, signed_zeros=False)


def check_closely(function, *arguments):
    for result, expected in zip(guarded(function)(*arguments), interpreted(function)(*arguments), strict=True):
        tolerance = 1e-4 if result.dtype.itemsize > 2 else 3e-2
        np.testing.assert_allclose(result.astype(float), expected.astype(float), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_maps_of_every_length(rng, dtype):
    for length in [*range(5, 70), 127, 129, 255, 257, 1031]:
        check(lambda x: [x + x, x > 0], small_integers(rng, length, dtype))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
@pytest.mark.parametrize("step", [-3, -1, 2, 3, 4, 7])
def test_strided_and_reversed_reads_and_writes(rng, dtype, step):
    def accumulate(source, target):
        target += source
        return []

    for length in [9, 17, 31, 32, 33, 64, 65, 129, 259]:
        check(accumulate, *(small_integers(rng, length * abs(step), dtype)[::step] for _ in range(2)))


@pytest.mark.parametrize("channels", [2, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_interleaved_channels(rng, channels, dtype):
    def split_and_join(x):
        return [x[:, 0] + x[:, -1], np.stack([x[:, k] * 2 for k in reversed(range(channels))], -1)]

    for length in [17, 64, 67]:
        check(split_and_join, small_integers(rng, (length, channels), dtype))


def test_complex_numbers(rng):
    for length in [7, 33]:
        check(lambda z: [z * z[::-1]], small_integers(rng, 2 * length, "float32").view(np.complex64))


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", "float64"])
def test_transposes(rng, dtype):
    for shape in [(17, 33), (64, 64), (67, 131), (130, 9)]:
        check(lambda x: [np.ascontiguousarray(x.T)], small_integers(rng, shape, dtype))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_short_rows_that_are_turned_in_scratch_memory(rng, dtype):
    def spread(x):
        x += x.max(axis=1, keepdims=True)
        return []

    for rows, width in [(32, 6), (79, 7), (1031, 9), (129, 18)]:
        check(spread, small_integers(rng, (rows, width), dtype))


TURNED = {
    "fields": (lambda x: x[:, 0] * x[:, 5] - x[:, 2] * x[:, 7], [(301, 8)]),
    "reversed fields": (lambda x: x[::-1, 0] * x[::-1, 5] - x[::-1, 2], [(67, 6)]),
    "records": (lambda x: np.stack([x + k for k in range(6)], axis=1), [(301,)]),
    "blocks": (lambda x: x.reshape(9, 7, 45, 7).max(axis=(1, 3)), [(63, 315)]),
    "shared": (lambda a, b: np.abs(a[:, None] - b[None]).sum(axis=-1), [(70, 33), (275, 33)]),
    "rotated": (lambda x: np.ascontiguousarray(np.rot90(x)), [(270, 263)]),
}


@pytest.mark.parametrize(("function", "shapes"), TURNED.values(), ids=TURNED)
def test_other_runs_that_are_turned(rng, function, shapes):
    check(lambda *arrays: [function(*arrays)], *(small_integers(rng, shape, "float32") for shape in shapes))


@pytest.mark.parametrize("dtype", ["int16", "float32", "int64"])
@pytest.mark.parametrize("fields", [2, 3, 4, 7])
def test_gathered_records(rng, dtype, fields):
    def weigh(table, rows):
        records = table[rows]
        return [sum(records[:, k] * (k + 2) for k in range(fields)), records[:, 0] - records[:, -1]]

    rows = rng.integers(-9, 9, 531)
    check(weigh, small_integers(rng, (9, fields), dtype), rows)


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_columns_of_a_matrix_that_is_a_few_vectors_wide(rng, dtype):
    for width in [9, 17, 31, 32, 33, 50, 63]:
        x = small_integers(rng, (301, width), dtype)
        check(lambda x: [(x * x).sum(0), x.argmin(0), x - x.max(0), x.cumsum(0) - x.min(0)], x)


def test_windows_joins_and_padding(rng):
    def stencil(x):
        padded = np.pad(x, 1)
        return [padded[2:, 1:-1] + padded[1:-1, :-2], np.concatenate([x, x[:, :5] * 2], 1), np.roll(x, 3, 1)]

    for shape in [(5, 17), (9, 67)]:
        check(stencil, small_integers(rng, shape, "float32"))


@pytest.mark.parametrize("layout", ["row_major", "reversed", "strided"])
@pytest.mark.parametrize("shape", [(37, 3), (7, 67), (67, 1031)], ids=str)
def test_reductions_along_each_axis(rng, shape, layout):
    x = LAYOUTS[layout](small_integers(rng, shape, "float32"))
    check(lambda x: [x.sum(0), x.argmax(1), x - x.max(1, keepdims=True)], x)


@pytest.mark.parametrize("shape", [(600_011,), (5003, 67), (301, 2051)], ids=str)
def test_reductions_and_scans_in_several_stages(rng, shape):
    check(lambda x: [x.sum(0), np.cumsum(x, 0)], small_integers(rng, shape, "float32"))


@pytest.mark.parametrize(("dtype", "shape"), [("int8", (9, 240_007)), ("float64", (67, 4099))], ids=str)
def test_columns_that_are_streamed(rng, dtype, shape):
    x = small_integers(rng, shape, dtype)
    check(lambda x: [np.maximum.accumulate(x[::-1], 0)], x)
    check(lambda x: [x.sum(0)], x)


def test_rows_that_are_kept_in_scratch_memory(rng):
    for shape in [(3, 131), (2, 4099)]:
        check_closely(lambda x: [thor.nn.softmax(np.sin(x))], rng.standard_normal(shape, np.float32))


@pytest.mark.parametrize("width", [2053, 2056])
def test_results_that_bypass_the_cache(rng, width):
    check(lambda a, b, c: [(a + b)[1:] - c[:-1]], *small_integers(rng, (3, 1601, width), "float32"))


@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_scans(rng, dtype):
    for shape in [(5, 17), (19, 67)]:
        check(lambda x: [np.cumsum(x, 1, dtype), np.maximum.accumulate(x[::-1], 0)], small_integers(rng, shape, dtype))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
def test_sorts(rng, dtype):
    def sorts(x):  # With AVX-512, NumPy's default sort leaves long rows of float16 out of order.
        return [np.sort(x, kind="stable"), np.argsort(x, kind="stable"), np.sort(x, 0, kind="stable")]

    for shape in [*((3, length) for length in [5, 15, 17, 33, 63, 129, 257, 1031]), (1, 70_001)]:
        check(sorts, small_integers(rng, shape, dtype))


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_gathers_and_scatters_at_both_ends(rng, dtype):
    def move(table, totals, ids):
        np.add.at(totals, ids, table[ids])
        return [table[ids, -1], table[:, ids]]

    for rows, columns, count in [(7, 19, 13), (33, 67, 35)]:
        ids = np.r_[0, rng.integers(-rows, rows, count), -1].astype(np.int32)
        check(move, *small_integers(rng, (2, rows, columns), dtype), ids)


@pytest.mark.parametrize("step", [1, -1])
def test_gathers_that_read_their_indices_ahead_to_prefetch(rng, step):
    table = small_integers(rng, (4099, 67), "float32")
    for count in [5, 37]:
        ids = np.r_[0, rng.integers(-4099, 4099, count), -1].astype(np.int32)[::step]
        check(lambda table, ids: [table[ids]], table, ids)


@pytest.mark.parametrize("index", [19, -20, 2**40, -(2**63)])
def test_a_bad_index_is_never_followed(index):
    def put(x, ids):
        x[ids] = 1

    for function in (lambda x, ids: x[ids], put):
        with pytest.raises(IndexError, match=str(index)):
            guarded(function)(np.zeros(19, np.float32), np.r_[np.arange(18), index])


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype", "layouts"),
    [
        (13, 19, 67, "float32", "CC"),
        (1, 259, 131, "float32", "CF"),
        (131, 67, 1, "float32", "CC"),
        (3, 1031, 517, "float32", "CC"),
        (67, 517, 131, "float32", "FC"),
        (259, 131, 263, "float32", "FF"),
        (7, 40_009, 9, "float32", "CF"),
        (37, 35, 19, "float64", "CF"),
        (19, 3, 67, "bfloat16", "CC"),
        (19, 21, 35, "float16", "FC"),
        (19, 21, 35, "int32", "CC"),
    ],
)
def test_matrix_products(rng, rows, depth, columns, dtype, layouts):
    a = np.asarray(small_integers(rng, (rows, depth), dtype), order=layouts[0])
    b = np.asarray(small_integers(rng, (depth, columns), dtype), order=layouts[1])
    bias = small_integers(rng, columns, dtype)
    check(lambda a, b, bias: [np.maximum((a @ b).astype(dtype), bias)], a, b, bias)


@pytest.mark.parametrize(
    ("image", "weight", "options"),
    [
        ((1, 3, 11, 13), (7, 3, 3, 3), {"padding": 1}),
        ((2, 5, 9, 19), (17, 5, 2, 3), {"stride": 2, "dilation": 2, "padding": 2}),
        ((1, 6, 37), (6, 1, 5), {"groups": 6, "padding": 2}),
    ],
)
def test_convolutions(rng, image, weight, options):
    operands = (small_integers(rng, shape, "float32") for shape in (image, weight))
    check_closely(lambda x, w: [thor.nn.conv(x, w, **options)], *operands)


@pytest.mark.parametrize(
    ("queries", "keys", "width", "causal", "dtype"),
    [(19, 35, 7, False, "float32"), (67, 67, 17, True, "float32"), (1, 131, 19, False, "float16")],
)
def test_attention(rng, queries, keys, width, causal, dtype):
    operands = (rng.standard_normal((2, length, width)).astype(dtype) for length in (queries, keys, keys))
    check_closely(lambda q, k, v: [thor.nn.attention(q, k, v, causal=causal)], *operands)


def test_the_gradient_of_attention(rng):
    gradient = thor.grad(lambda q, k, v: (thor.nn.attention(q, k, v) ** 2).sum(), argnums=(0, 1, 2))
    check_closely(gradient, *(rng.standard_normal((length, 9), np.float32) for length in (35, 67, 67)))


def test_loops_and_branches(rng):
    def run(x):
        last, rows = thor.scan(lambda carry, row: (carry[::-1] + row, carry - carry.max()), x[0], x)
        return [rows, thor.cond(x[0, 0] > 0, lambda: last + 1, lambda: last * 2)]

    check_closely(run, small_integers(rng, (5, 19), "float32"))


@pytest.mark.parametrize("kind", ["medium", "large"])
def test_random_programs(kind):
    for seed in range(8):
        program = generate(seed, kind)
        assert find_fault(program, "guarded") is None, str(program)
