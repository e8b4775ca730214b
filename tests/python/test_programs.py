"""Whole NumPy programs, and the promises about updates and about shapes that depend on data."""

import numpy as np
import pytest

import thor
from support.compare import assert_same
from support.programs import PROGRAMS
from thor import _nest
from thor._testing import interpreted


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_a_textbook_program_runs_unchanged(program, rng):
    a, v = rng.standard_normal((5, 5)), rng.standard_normal(5)
    for actual, exact in zip(_nest.leaves(thor.jit(program)(a, v)), _nest.leaves(program(a, v)), strict=True):
        np.testing.assert_allclose(actual, exact, rtol=1e-11, atol=1e-11, strict=True)


def stencil(u, steps):
    for _ in range(steps):
        u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[0] = u[1]


def test_a_long_loop_of_steps_needs_no_more_kernels_or_memory_than_a_short_one(rng):
    u, compiled = rng.standard_normal(5000), thor.jit(stencil)
    compiled(u.copy(), 20)
    before, expected = thor.stats()["compilations"], u.copy()
    compiled(u, 200)
    stencil(expected, 200)
    assert_same(u, expected)
    assert thor.stats()["compilations"] == before
    assert compiled.plan(u, 200).peak_bytes <= 3 * u.nbytes


@pytest.mark.parametrize("key", ["5", "k", "k, 1:-1", "i", "i, i", "i, 1:"])
def test_an_update_moves_only_what_it_writes(key):
    scope = {}
    exec(f"def update(x, k, i): x[{key}] += 1", scope)
    plan = thor.jit(scope["update"]).plan(thor.spec((1000, 1000), "float32"), np.int64(1), thor.spec((3,), "int64"))
    assert sum(kernel.bytes_moved for kernel in plan.kernels) < 100_000


def test_repeated_indices_are_treated_as_in_numpy(device, rng):
    def update(x, i, values):
        stored, added_once, added = x.copy(), x.copy(), x.copy()
        stored[i] = values
        added_once[i] += values
        np.add.at(added, i, values)
        return stored, added_once, added

    arguments = rng.integers(-9, 9, 37), rng.integers(-37, 37, 1031), rng.integers(-9, 9, 1031)
    for actual, exact in zip(thor.jit(update, device=device)(*arguments), update(*arguments), strict=True):
        assert_same(actual, exact)


def test_a_view_at_a_traced_position_is_returned_and_writes_the_argument():
    def scale_row(x, k):
        row = x[k]
        row *= 2
        return row

    x = np.arange(6.0).reshape(3, 2)
    assert_same(interpreted(scale_row)(x, np.int64(-1)), np.array([8.0, 10]))
    assert_same(x, np.array([[0.0, 1], [2, 3], [8, 10]]))


def add_under_mask(x, y):
    x[x > 0] += y


def store_under_mask(x, y):
    x[x > 0] = y


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x[x > 0],
        lambda x, y: x[x > 0].sum(),
        lambda x, y: np.nonzero(x),
        lambda x, y: np.where(x),
        lambda x, y: np.argwhere(x),
        lambda x, y: np.flatnonzero(x),
        lambda x, y: np.unique(x),
        lambda x, y: thor.unique_counts(x),
        lambda x, y: np.setdiff1d([1], x),
        lambda x, y: np.compress(x, y),
        lambda x, y: np.repeat(x, y),
        lambda x, y: np.delete(x, y),
        lambda x, y: np.histogram(x, "auto"),
        add_under_mask,
        store_under_mask,
    ],
)
def test_a_shape_that_depends_on_data_is_refused_with_the_where_form(function):
    with pytest.raises(TypeError, match=r"test_programs.py.*np\.where\(mask"):
        interpreted(function)(np.arange(3), np.arange(3))


def test_a_shape_may_depend_on_the_constants_of_a_trace():
    def function(x):
        positions = np.arange(6)
        return x[positions % 2 == 0], x[np.unique(positions // 2)], np.repeat(x, positions), x[np.bincount(positions)]

    x = np.arange(6.0)
    for actual, exact in zip(interpreted(function)(x), function(x), strict=True):
        assert_same(actual, exact)


def test_bincount_has_the_length_that_it_is_given(device):
    count = thor.jit(lambda x: np.bincount(x, minlength=4), device=device)
    assert_same(count(np.array([0, 2, 2])), np.array([1, 0, 2, 0]))
    for outside in (4, -1):
        with pytest.raises(IndexError):
            count(np.array([0, 2, outside]))
    with pytest.raises(TypeError, match="minlength"):
        thor.jit(np.bincount, device=device)(np.array([0, 2, 2]))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x, i: thor.segment_sum(x, i, 2), IndexError),
        (lambda x, i: thor.segment_sum(x, i - 1, 3), IndexError),
        (lambda x, i: thor.segment_sum(x, i), TypeError),
        (lambda x, i: thor.segment_sum(x, i[1:], 3), ValueError),
        (lambda x, i: thor.scatter_add(x, i + 1, 1), IndexError),
        (lambda x, i: thor.scatter_add(i, i, x), TypeError),
        (lambda x, i: thor.top_k(x, 4), ValueError),
        (lambda x, i: thor.searchsorted(x, x, side="middle"), ValueError),
        (lambda x, i: np.quantile(x, i), IndexError),
        (lambda x, i: np.quantile(x, 2), ValueError),
        (lambda x, i: np.nanargmax(x * np.nan), IndexError),
        (lambda x, i: np.histogram(x / x)[0], IndexError),
        (lambda x, i: np.choose(i, [x, x]), IndexError),
        (lambda x, i: np.unravel_index(i, (1, 2)), IndexError),
        (lambda x, i: np.power.at(x, i, 2), NotImplementedError),
        (lambda x, i: np.pad(x, 1, "edge", constant_values=1), ValueError),
        (lambda x, i: np.lib.stride_tricks.as_strided(x, (4,), x.strides), ValueError),
        (lambda x, i: np.lib.stride_tricks.as_strided((x * 1j).imag, (2,)), NotImplementedError),
        (lambda x, i: (long := np.tile(x, 9), np.add.at(long[:20], i + 18, 1)), IndexError),
        (lambda x, i: x.view(np.int64).fill(0), ValueError),
    ],
)
def test_bad_input_raises(function, error):
    with pytest.raises(error):
        interpreted(function)(np.arange(3.0), np.arange(3))


def test_searching_and_segment_sums_over_many_elements(device, rng):
    def function(table, values):
        bins = np.searchsorted(table, values)
        return bins, thor.segment_sum(values, bins // 64, 17), thor.top_k(values, 5)

    table, values = np.sort(rng.standard_normal(1031)), rng.standard_normal(3001)
    compiled = thor.jit(function, device=device)
    bins, totals, (largest, positions) = compiled(table, values)
    assert_same(bins, np.searchsorted(table, values))
    np.testing.assert_allclose(totals, np.bincount(bins // 64, values, 17), rtol=1e-12)
    assert_same(compiled(table, values)[1], totals)
    assert_same(positions, np.argsort(-values)[:5])
    assert_same(largest, values[positions])


def random_key(rng, shape):
    key = []
    for extent in shape:
        kind = rng.choice(["slice", "slice", "integer", "traced", "vector", "column", "mask"])
        if kind == "slice":
            key.append(slice(*(rng.choice([None, 1, -1, 3]) for _ in range(2)), rng.choice([None, 2, -1])))
        elif kind == "mask":
            key.append(np.isin(np.arange(extent), rng.permutation(extent)[:2]).tolist())
        else:
            index = rng.integers(-extent, extent, {"vector": 2, "column": (3, 1)}.get(kind))
            key.append(int(index) if kind == "integer" else index)
        key += [None] * (rng.random() < 0.1)
    return tuple(key)


def test_random_assignments_through_views(rng):
    def update(x, outer, key, values):
        view = x[outer]
        before = view[key].copy()
        view[key] = values
        view[key] *= 2
        np.subtract.at(view, key, values)
        return before

    for _ in range(150):
        x = rng.integers(-99, 99, (5, 6, 7))
        outer = tuple(slice(rng.choice([None, 1, -2]), None, rng.choice([1, -1, 2])) for _ in range(3))
        if min(x[outer].shape) < 2:
            continue
        key = random_key(rng, x[outer].shape)
        values, expected = rng.integers(-99, 99, x[outer][key].shape), x.copy()
        arrays = {place: item for place, item in enumerate(key) if isinstance(item, (np.ndarray, np.generic))}

        def traced(x, arrays, values, outer=outer, key=key):
            return update(x, outer, tuple(arrays.get(place, item) for place, item in enumerate(key)), values)

        assert_same(interpreted(traced)(x, arrays, values), update(expected, outer, key, values), label=str(key))
        assert_same(x, expected, label=str(key))


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_top_k_of_long_rows_keeps_ties_in_order(dtype, rng):
    x = rng.integers(-40, 40, (403, 4)).astype(dtype)
    x[:, 0] = np.iinfo("int16").min
    if dtype == "float32":
        x[:, 1], x[[7, 300], 2], x[:, 0] = np.nan, np.nan, -np.inf
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    for mode, sign in (("largest", -1), ("smallest", 1)):
        values, indices = interpreted(thor.top_k)(x, 5, axis=0, mode=mode)
        assert_same(indices, np.argsort(sign * ranks, axis=0, stable=True)[:5])
        assert_same(values, np.take_along_axis(x, indices, 0))


def test_elements_that_a_mask_leaves_out_do_not_reach_the_gradient():
    def total(x):
        y = x.copy()
        y[y > 0] **= 0.5
        return y.sum() + np.piecewise(x, [x > 0], [np.sqrt]).sum() + np.nanmean(np.where(x > 0, x, np.nan))

    assert_same(interpreted(thor.grad(total))(np.array([-1.0, 0.0, 4.0])), np.array([1, 1, 1.5]))
