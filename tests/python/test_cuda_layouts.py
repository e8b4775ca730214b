"""Each way of spreading work over a GPU's threads gives NumPy's values, at the edges where it could go wrong."""

import numpy as np
import pytest

import thor
from benchmarks.workloads import row_softmax
from support.compare import assert_close, assert_same
from support.data import small_integers
from support.expressions import check
from support.gpu import plan_for

pytestmark = pytest.mark.cuda


# The lengths lie either side of each team's size and of what registers hold, aligned and not.
@pytest.mark.parametrize("length", [5, 32, 33, 64, 127, 128, 253, 254, 509, 512, 513, 1023, 8189, 8192, 16_381, 16_388])
def test_rows_of_any_length(rng, length):
    x = small_integers(rng, (9, length), "float32")
    check("cuda", ["x - 10 - (x - 10).max(axis=1, keepdims=True)", "x.argmin(axis=1)", "x.sum(axis=1)"], x=x)
    assert_close(thor.jit(lambda x: row_softmax(np, x), device="cuda")(x), row_softmax(np, x.astype(np.float64)))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "int32", "float64"])
def test_rows_that_start_anywhere(rng, dtype):
    def update(x):
        x[:, 3:-2] += 1

    x = small_integers(rng, (19, 1031), dtype)
    check("cuda", ["x[:, 5:].argmax(axis=1)", "x[:, 5:].min(axis=1)"], signed_zeros=False, x=x)
    check("cuda", ["x.cumsum(axis=1, dtype=x.dtype) * x[0]"], signed_zeros=False, x=x)
    expected = x.copy()
    update(expected)
    thor.jit(update, device="cuda")(x)
    assert_same(x, expected)


@pytest.mark.parametrize("view", [np.s_[1:, 1:], np.s_[4:, 4:-1], np.s_[::-1, ::-1], np.s_[::2, 1::3]], ids=str)
def test_views_of_an_array_on_the_gpu_are_read_where_they_lie(rng, view):
    def function(x):
        return x * 2, x - x.max(axis=1, keepdims=True), x.sum(axis=0), np.ascontiguousarray(x.T)

    x = small_integers(rng, (37, 301), "int32")
    results = thor.jit(function)(thor.asarray(x, device="cuda")[view])
    for result, answer in zip(results, function(x[view]), strict=True):
        assert_same(result.numpy(), answer)


def scanned_in_chunks(function, *arguments):
    assert "scanned in chunks" in str(plan_for(thor.devices()[1].target, function, *arguments))
    return thor.jit(function, device="cuda")(*arguments)


@pytest.mark.parametrize(
    ("shape", "axis"), [((32_768,), 0), ((3, 40_001), 1), ((33_001, 3), 0), ((1001, 50), 0), ((3, 257, 20), 1)], ids=str
)
def test_a_few_long_rows_are_scanned_in_chunks(rng, shape, axis):
    def scans(x, signs):
        twice = np.cumsum(np.cumsum(x * 2, axis, np.int32) % 5, axis, np.int32)
        return twice + np.cumprod(signs, axis), np.cumsum(signs, axis)

    x, signs = small_integers(rng, shape, "int32"), rng.choice(np.float32([1, -1]), shape)
    for result, answer in zip(scanned_in_chunks(scans, x, signs), scans(x, signs), strict=True):
        assert_same(result, answer)


def test_a_chunked_scan_works_in_place_and_after_a_reduction(rng):
    def update(x):
        x[...] = np.cumsum(x - x.max(), dtype=x.dtype)

    x = small_integers(rng, 100_003, "int32")
    expected = x.copy()
    update(expected)
    scanned_in_chunks(update, x)
    assert_same(x, expected)


def test_a_chunked_scan_carries_negative_zeros_and_nans():
    x = np.full(40_000, -0.0, np.float32)
    x[20_000], x[30_000] = 0, np.nan
    assert_same(scanned_in_chunks(lambda x: np.cumsum(x * 2), x), np.cumsum(x * 2))
    assert_same(thor.jit(np.cumsum, device="cuda")(x), np.cumsum(x))


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(80, 144), (67, 131), (1000, 7), (12, 1000)], ids=str)
def test_tiles_turn_loads_and_stores(rng, shape, dtype):
    x, y = small_integers(rng, (2, *shape), dtype), small_integers(rng, shape[::-1], dtype)
    check("cuda", ["x + y.T", "np.asfortranarray(x[0] * y.T)", "x[0] * y.T + x[1]"], x=x, y=y)


@pytest.mark.parametrize("channels", [2, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_short_axes_move_as_whole_runs(rng, dtype, channels):
    pixels, planes = small_integers(rng, (1001, channels), dtype), small_integers(rng, (channels, 1008), dtype)
    table = ["np.ascontiguousarray(planes.T)", "pixels - pixels.max(axis=1, keepdims=True)"]
    check("cuda", [*table, "np.ascontiguousarray(pixels[:992].T)"], pixels=pixels, planes=planes)


def test_neighbouring_loads_with_different_ends_are_not_joined(rng):
    check("cuda", ["x[0::2].sum()", "x[1::2].sum()"], x=small_integers(rng, 131_069, "float32"))


@pytest.mark.parametrize("expression", ["x * 2", "x[1:] - x[:-1]", "x.reshape(-1, 7) * x[:7]"])
def test_large_maps_overlap_their_loads(rng, expression):
    check("cuda", [expression], x=small_integers(rng, 70_007, "float32"))


def test_pieces_with_different_layouts_share_a_kernel(rng):
    x, y = small_integers(rng, (70, 70), "float32"), small_integers(rng, (33, 70), "float32")
    check("cuda", ["np.concatenate([x.T + x, y, x[:1, ::-1]])"], x=x, y=y)


WIDE_INDICES = {
    "map": (lambda x: x * 2, (70, 1028)),
    "tile": (lambda x: x + x.T, (70, 70)),
    "resident rows": (lambda x: x - x.max(axis=1, keepdims=True), (9, 1001)),
    "columns": (lambda x: x.argmax(axis=0), (300, 70)),
    "chunked scan": (lambda x: x.cumsum(axis=1), (2, 40_001)),
}


@pytest.mark.parametrize("name", WIDE_INDICES)
def test_indices_of_64_bits(rng, name):
    """A position in a huge range widens every index of its kernel, and takes no memory."""
    function, (rows, columns) = WIDE_INDICES[name]

    def wide(x):
        return function(x + thor.arange(rows * 2**32)[:: 2**32, None] % 7)

    x = small_integers(rng, (rows, columns), "int32")
    assert "i64(v0)" in plan_for("sm_90", wide, x).kernels[0].source  # The block's number.
    assert_same(thor.jit(wide, device="cuda")(x), function(x + np.arange(rows)[:, None] * 2**32 % 7))
