"""Jitted functions on Dask arrays, under the local schedulers."""

import collections
import dataclasses
import pickle
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import xarray
from dask.base import tokenize
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import thor

X = np.random.default_rng(0).standard_normal((11, 6))
WEIGHTS = np.arange(18.0).reshape(6, 3)
ROWS, TILES = ((4, 4, 3), (6,)), ((5, 0, 6), (4, 2))


@pytest.fixture(autouse=True)
def synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


def counted(action):
    before = thor.stats()
    result = action()
    return result, collections.Counter(thor.stats()) - collections.Counter(before)


def check(function, *arguments, reference=None):
    """`function` returns a tuple."""
    lazy = thor.jit(function)(*arguments)
    expected = (reference or function)(*dask.compute(*arguments))
    for array, actual, wanted in zip(lazy, dask.compute(*lazy), expected, strict=True):
        assert isinstance(array, da.Array)
        assert (array.shape, array.dtype) == (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
        assert_allclose(actual, wanted, rtol=1e-12, atol=1e-12)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def test_a_call_is_one_trace_and_computes_nothing():
    def explode(block):
        raise AssertionError

    x = da.from_array(X, ROWS).map_blocks(explode, meta=X[:0, :0])
    result, counts = counted(lambda: thor.jit(softmax)(x))
    assert counts == {"traces": 1}
    assert result.chunks == ROWS


def test_each_chunk_is_one_launch_for_all_results_and_ragged_chunks_share_code():
    x = da.from_array(np.arange(4500.0), ((1000, 1500, 1100, 900),))
    lazy = thor.jit(lambda x: (np.tanh(x) * 3 + x, x * np.arange(len(x))))(x)
    (_, second), counts = counted(lambda: dask.compute(*lazy))
    assert_array_equal(second, np.arange(4500.0) ** 2)
    assert counts["launches"] == 4
    assert counts["compilations"] + counts["disk_hits"] == 1


def test_reductions_cross_chunks():
    def reductions(x):
        whole = x.sum(), x.var(), x.argmax(), (x > 2).any(), (x > -9).all(), (x > 0).sum()
        return *whole, x.prod(0), x.min(0), x.max(1), x.argmin(0), (x - x.mean(0)) / x.std(0), softmax(x)

    check(reductions, da.from_array(X, TILES))


def test_extremes_find_the_first_of_equals_and_the_first_nan():
    x = np.array([[1, 5, 2, 5, 0, 0], [1, 2, 3, np.nan, 9, np.nan]])
    check(lambda x: (x.argmax(1), x.argmin(1), x.max(1)), da.from_array(x, (2, 2)))


def test_a_deep_tree_gives_the_same_bits_under_any_scheduler():
    x = np.random.default_rng(1).standard_normal(7000, np.float32)
    total = thor.jit(np.sum)(da.from_array(x, 100))
    assert total.compute() == total.compute(scheduler="threads") == pytest.approx(x.sum(dtype=float), abs=1e-4)


def test_products_scans_and_scatters_cross_chunks():
    def function(x, weights):
        peaks = np.full(3, -5.0)
        np.maximum.at(peaks, (x[:, 0] > 0).astype(int), x[:, 1])
        return x @ weights, x.T @ x, np.cumsum(x, 0), np.maximum.accumulate(x, 1), peaks

    check(function, da.from_array(X, TILES), WEIGHTS)


def test_a_half_precision_product_is_rounded_once():
    x = da.from_array(np.array([2048, 1, 1, 0], np.float16), 2)
    assert thor.jit(np.dot)(x, np.ones(4, np.float16)).compute() == 2050


def test_positions_are_right_in_every_chunk():
    def function(x, key):
        noise = thor.random.uniform(key, x.shape)
        return x + noise, np.tril(x), x * np.arange(x.size).reshape(x.shape)[::-1], WEIGHTS[(x > 0) * 1, 2]

    check(function, da.from_array(X, TILES), thor.random.key(7), reference=thor.jit(function))


def test_each_row_picks_its_own_element():
    labels = da.arange(11, chunks=5) % 6
    check(
        lambda x, labels: (x[np.arange(11), labels], x[np.arange(11)[:, None], [5, 0]]), da.from_array(X, ROWS), labels
    )


def test_attention_and_its_gradient_split_over_the_batch():
    def attend(x):
        return softmax(x @ x.mT) @ x

    def function(x):
        return attend(x), thor.grad(lambda x: (attend(x) ** 2).sum())(x)

    check(function, da.from_array(X[:8].reshape(4, 4, 3), (2, 4, 3)), reference=thor.jit(function))


def test_elements_move_between_chunks():
    def function(x):
        smooth = np.zeros_like(x)
        smooth[1:-1] = x[2:] - 2 * x[1:-1] + x[:-2]
        views = x[::-2, 1].T, x.reshape(6, 11), np.diagonal(x, 1), x[3:3]
        return smooth, *views, np.roll(x, 2, 0) + x, np.pad(x, 1), sliding_window_view(x, 3, 0).sum(-1)

    check(function, da.from_array(X, ROWS))


def test_sorts_and_host_steps_run_along_whole_axes():
    def function(x):
        return np.sort(x), np.fft.rfft(x), np.linalg.det(x[:, :4].reshape(-1, 2, 2))

    check(function, da.from_array(X, ROWS))


def test_gradients_loops_and_branches():
    def function(x, w):
        gradient = thor.grad(lambda w: np.tanh(x @ w).mean())
        fitted = thor.fori_loop(0, 2, lambda i, w: w - gradient(w) * (i + 1), w)
        total, rows = thor.scan(lambda total, column: (total + x @ column, (x @ column).max()), x[:, 0], w.T)
        return fitted, total, rows, thor.cond(x.sum() > 0, np.exp, np.negative, x)

    check(function, da.from_array(X, ROWS), WEIGHTS / 20, reference=thor.jit(function))


def test_mismatched_chunks_are_aligned():
    check(lambda x, y, z: (x * y + z,), da.from_array(X, ROWS), da.from_array(X, TILES), X + 1j)


def test_nests_scalars_and_captured_arrays():
    @dataclasses.dataclass
    class Fit:
        value: object
        note: str

    shift = da.from_array(X, ROWS)

    @thor.jit
    def function(inputs, scale):
        return {"fit": Fit(inputs["x"][0] * scale + shift, "done"), "scales": [scale, scale * 2]}

    for x in (da.from_array(X, TILES), X):
        result = function({"x": [x]}, 2.0)
        assert (result["scales"], result["fit"].note) == ([2.0, 4.0], "done")
        assert_array_equal(result["fit"].value.compute(), X * 2 + X)
    shift = X
    assert isinstance(function({"x": [X]}, 2.0)["fit"].value, np.ndarray)


def test_a_captured_dask_array_that_only_lends_its_shape_leaves_calls_warm():
    model = da.ones(5, chunks=2)
    function = thor.jit(lambda x: x * len(model) + WEIGHTS)
    function(WEIGHTS)
    result, counts = counted(lambda: function(WEIGHTS))
    assert_array_equal(result, 6 * WEIGHTS)
    assert counts["traces"] == 0


def test_results_have_deterministic_names_and_ignore_later_writes():
    function, x, row = thor.jit(lambda x, row, scale: (x + row).sum(0) * scale), da.from_array(X, ROWS), np.ones(6)
    first = function(x, row, 2.0)
    assert first.name == function(x, row, 2.0).name != function(x, row, 3.0).name
    row[:] = 5
    assert first.name != function(x, row, 2.0).name
    assert_allclose(first.compute(), (X + 1).sum(0) * 2)


def test_an_array_like_an_argument_is_chunked_like_it():
    assert thor.jit(np.ones_like)(da.from_array(X, ROWS)).chunks == ROWS


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sort(x.T, axis=1),
        lambda x: x[np.array([3, 1, 9])],
        lambda x: np.fft.fft(x[1:] * 2, axis=0),
        lambda x: thor.while_loop(lambda x: x.sum() < 9, np.exp, x),
    ],
)
def test_what_cannot_be_split_names_the_axis_to_rechunk(function):
    with pytest.raises(ValueError, match=r"axis 0 of the Dask array float64 \(11, 6\).*rechunk\(\{0: -1\}\)"):
        thor.jit(function)(da.from_array(X, ROWS))
    check(
        lambda x: (function(x),), da.from_array(X, ROWS).rechunk({0: -1}), reference=lambda x: [thor.jit(function)(x)]
    )


def test_misuse_is_explained():
    def add_to(target, other):
        target += other

    x = da.from_array(X, ROWS)
    with pytest.raises(TypeError, match="cannot write to a Dask array"):
        thor.jit(add_to)(x, X)
    with pytest.raises(TypeError, match="writes to an argument"):
        thor.jit(add_to)(X.copy(), x)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        thor.jit(softmax)(x[x[:, 0] > 0])
    with pytest.raises(ValueError, match=r"declares a chunk to be float64 \(., 6\), but it is float64 \(1, 6\)"):
        thor.jit(softmax)(x.map_blocks(lambda block: block[:1])).compute()


def test_map_blocks_and_apply_ufunc():
    jitted, x = thor.jit(softmax), da.from_array(X, ROWS)
    assert_allclose(x.map_blocks(jitted).compute(scheduler="threads"), softmax(X))
    labelled = xarray.DataArray(x, dims=("row", "class"))
    for mode in ("parallelized", "allowed"):
        result = xarray.apply_ufunc(
            jitted, labelled, input_core_dims=[["class"]], output_core_dims=[["class"]], dask=mode
        )
        assert result.chunks == ROWS
        assert_allclose(result.values, softmax(X))


def test_tokens_depend_on_the_function_and_its_options_but_not_on_its_calls():
    def scaling(factor, **options):
        return thor.jit(lambda x: x * factor, **options)

    with dask.config.set({"tokenize.ensure-deterministic": True}):
        used = scaling(2)
        used(X)
        assert tokenize(used) == tokenize(scaling(2))
        assert len({tokenize(f) for f in (used, scaling(3), scaling(2, fast_math=True), thor.jit(softmax))}) == 4


def test_a_loaded_program_takes_dask_arrays(tmp_path):
    thor.export(softmax, thor.spec(("rows", 6), "float64"), path=tmp_path / "softmax.thor", targets=())
    assert_allclose(thor.load(tmp_path / "softmax.thor")(da.from_array(X, ROWS)).compute(), softmax(X))


def test_mapped_files_are_not_copied(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "large.npy", "w+", np.float32, (4096, 1024))
    mapped[:] = 2
    da.to_npy_stack(tmp_path / "stack", da.full(mapped.shape, 3, dtype=np.float32, chunks=(1024, 1024)))
    function, stack = thor.jit(lambda x, y: (x * y).sum(0)), da.from_npy_stack(tmp_path / "stack")
    tracemalloc.start()
    try:
        total = function(mapped, stack).compute()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(total, 6 * 4096)
    assert peak < mapped.nbytes / 8


def test_lambdas_and_closures_pickle_with_cloudpickles_help():
    offset = X[0]
    function = thor.jit(lambda x: ((x + offset) ** 2).sum())
    assert pickle.loads(pickle.dumps(function))(X) == function(X)
    for gradient in (thor.grad(function), thor.grad(lambda x: ((x + offset) ** 2).sum())):
        assert_allclose(pickle.loads(pickle.dumps(gradient))(X), 2 * (X + offset))


def test_an_operation_with_no_rule_for_chunks_is_refused(monkeypatch):
    from thor._dask import links

    monkeypatch.delitem(links._RULES, "scan")
    with pytest.raises(NotImplementedError, match="scan on Dask's arrays"):
        thor.jit(np.cumsum)(da.ones(8, chunks=2))
