"""Updates of slices and scatters: their values, and that they cost only the part that changes."""

import numpy as np
import pytest

import thor
from support.compare import assert_close, assert_same
from support.counting import counted
from thor._array.tensor import Tensor
from thor._graph import node as nodes

INDEXED = nodes.INDEXED
UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def bytes_moved(plan):
    return sum(kernel.bytes_moved for kernel in plan.kernels)


def sweep_rows(a):
    for i in range(1, len(a)):
        a[i, 1:-1] += 0.5 * (a[i - 1, :-2] + a[i - 1, 2:])
    return a


def sweep_columns(a):
    for j in range(1, a.shape[1]):
        a[:, j] = a[:, j - 1] * 0.5 + a[:, j]
    return a


def shift_rows(a):
    for i in range(len(a)):
        a[i, 1:] = a[i, :-1] + 1  # Each reads what it replaces.
    return a


def fill_rows(a):
    out = np.zeros_like(a)
    for i in range(len(a)):
        out[i] = a[-1 - i] * i
    return out


@pytest.mark.parametrize("program", [sweep_rows, sweep_columns, shift_rows, fill_rows])
@pytest.mark.parametrize("of_argument", [True, False])
def test_a_series_of_updates_costs_the_slices(program, of_argument, device, rng):
    def function(a):
        return program(a) if of_argument else program(a * 2) + 1

    x = rng.standard_normal((60, 70))
    jitted, changed, expected = thor.jit(function, device=device), x.copy(), x.copy()
    assert_same(jitted(changed), function(expected))
    assert_same(changed, expected)
    plan = jitted.plan(x)
    assert bytes_moved(plan) < 10 * x.nbytes
    assert plan.peak_bytes < 2.1 * x.nbytes


def test_an_array_that_is_still_needed_is_not_updated_in_place(device, rng):
    def function(a):
        b = np.sort(a, axis=0)
        c = b.copy()
        c[0] = c[1]
        c[2] = c[0] + c[3]
        d = c.copy()
        d[4] = d[2] - d[5]
        d[6] = d[4] * d[0]
        return np.sort(d - c, axis=1) + b, c

    x = rng.standard_normal((30, 40))
    for actual, expected in zip(thor.jit(function, device=device)(x), function(x), strict=True):
        assert_same(actual, expected)


def test_a_thousand_stencil_steps_share_their_kernels_and_buffers(rng):
    def heat(u, steps):
        u = u.copy()
        for _ in range(steps):
            u[1:-1, 1:-1] += 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1])
            u[:, -1] = u[:, -2]
        return u

    x, jitted = rng.standard_normal((90, 100)), thor.jit(heat)
    jitted(x, 12)
    with counted() as growth:
        assert_same(jitted(x, 1000), heat(x, 1000))
    assert growth["compilations"] == 0
    assert jitted.plan(x, 100).peak_bytes < 2.1 * x.nbytes


def test_reading_from_each_version_of_an_array_does_not_copy_it():
    def function(a):
        total = 0
        for i in range(20):
            k = a[i].argmax() % len(a)
            total = total + a[k, i] + a[i + 1].max()
            a[k] *= 0.5
            a[i + 1] += a[i]
        return total

    x = np.random.default_rng(0).standard_normal((200, 300))
    jitted, changed = thor.jit(function), x.copy()
    assert_close(jitted(changed), function(x))
    assert_same(changed, x)
    assert bytes_moved(jitted.plan(x)) < 4 * x.nbytes


def test_the_cells_of_a_table_share_their_kernels():
    def edit_distance(s, t):
        table = np.add.outer(np.arange(len(s) + 1), np.arange(len(t) + 1))
        for i, j in np.ndindex(len(s), len(t)):
            table[i + 1, j + 1] = np.min([table[i, j + 1] + 1, table[i + 1, j] + 1, table[i, j] + (s[i] != t[j])])
        return table[-1, -1]

    plan = thor.jit(edit_distance).plan(np.arange(9), np.arange(8))
    assert len({kernel.source for kernel in plan.kernels}) < 15


def random_slices(rng, shape):
    """Two slices of one shape."""
    pairs = []
    for extent in shape:
        step = rng.choice([1, 1, 1, 2, -1])
        length = rng.choice([1, 2, extent // 2, (extent - 1) // abs(step)])
        span = (length - 1) * abs(step) + 1
        starts = rng.integers(0, extent - span + 1, 2)
        backwards = [slice(start + span - 1, start - 1 if start else None, -1) for start in starts]
        pairs.append(backwards if step < 0 else [slice(start, start + span, step) for start in starts])
    return tuple(zip(*pairs, strict=True))


def random_updates(rng, shape):
    steps = [(*rng.integers(0, 3, 2), *random_slices(rng, shape), rng.integers(0, 6)) for _ in range(10)]

    def function(a, b):
        arrays = [a, b * 2, b.copy()]
        for to, source, here, there, kind in steps:
            if kind == 0:
                arrays[to] = arrays[source].copy()
            elif kind == 1:
                arrays[to][here] += arrays[source][there]
            else:
                arrays[to][here] = arrays[to if kind > 3 else source][there] + 1
        return arrays[0] - 1, arrays[1], arrays[2]

    return function


@pytest.mark.parametrize("seed", range(4))
def test_random_series_of_updates_agree_with_numpy(seed, device):
    rng = np.random.default_rng(seed)
    function, (a, b) = random_updates(rng, (70, 90)), rng.integers(0, 99, (2, 70, 90), dtype=np.int32)
    changed = np.asfortranarray(a) if seed % 2 else a.copy()
    for actual, expected in zip(thor.jit(function, device=device)(changed, b), function(a, b), strict=True):
        assert_same(actual, expected)
    assert_same(changed, a)


def scatter(base, values, indices, axes, combine):
    spread = [nodes.broadcast(index._read(), values.shape) for index in indices]
    return Tensor(nodes.scatter(base._read(), values._read(), spread, axes, combine))


def scattered(base, values, indices, axes, combine):
    grid, given, result = np.indices(values.shape), iter(indices), base.copy()
    places = tuple(np.broadcast_to(next(given), values.shape) if axis == INDEXED else grid[axis] for axis in axes)
    if combine is None:
        for turn in np.ndindex(values.shape):
            result[tuple(place[turn] for place in places)] = values[turn]
    else:
        UFUNCS[combine].at(result, places, values)
    return result


SCATTERS = {
    "histogram": ((9,), (300,), [(300,)], (INDEXED,), "sum"),
    "rows": ((11, 270), (70, 270), [(70, 1)], (INDEXED, 1), "sum"),
    "along rows": ((3, 20), (3, 80), [(3, 80)], (0, INDEXED), "max"),
    "last stays": ((5, 3, 4), (9, 3, 10), [(9, 1, 10), (1, 1, 10)], (INDEXED, 1, INDEXED), None),
    "few": ((7, 6), (2, 7, 2), [(2, 7, 2)], (1, INDEXED), "prod"),
    "one row": ((7, 19), (19,), [()], (INDEXED, 0), None),
}


@pytest.mark.parametrize("case", SCATTERS)
def test_a_scatter_applies_every_value(case, device, rng):
    base_shape, value_shape, index_shapes, axes, combine = SCATTERS[case]
    base, values = (rng.integers(-9, 9, shape).astype(np.float32) for shape in (base_shape, value_shape))
    extents = [extent for extent, axis in zip(base_shape, axes, strict=True) if axis == INDEXED]
    indices = [rng.integers(-extent, extent, shape) for extent, shape in zip(extents, index_shapes, strict=True)]

    def function(base, values, indices):
        return [scatter(start, values + 1, indices, axes, combine) for start in (base, np.ones_like(base))]

    jitted = thor.jit(function, device=device)
    for actual, start in zip(jitted(base, values, indices), (base, np.ones_like(base)), strict=True):
        assert_same(actual, scattered(start, values + 1, indices, axes, combine), signed_zeros=False)
    indices[0] = np.where(indices[0] == indices[0].max(), extents[0], indices[0])
    with pytest.raises(IndexError, match="out of bounds"):
        jitted(base, values, indices)


def test_a_scatter_reads_its_base_before_changing_it(device, rng):
    def function(x, index):
        x[...] = scatter(x, x[index - 1] + 1, [index], (INDEXED,), "sum")

    x, index = rng.standard_normal(5000), np.arange(1, 40) % 17
    expected = scattered(x, x[index - 1] + 1, [index], (INDEXED,), "sum")
    jitted = thor.jit(function, device=device)
    jitted(x, index)
    assert_close(x, expected)
    assert bytes_moved(jitted.plan(x, index)) < x.nbytes / 4


@pytest.mark.parametrize("index", [np.array([2, 9, 1]), np.int64(-10)])
def test_a_bad_index_leaves_the_argument_as_it_was(index):
    @thor.jit
    def clear(x, index):
        x[index] = 0

    x = np.ones((9, 40))
    with pytest.raises(IndexError, match="out of bounds"):
        clear(x, index)
    assert x.all()


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("rows", "count", "adds"),
    [(9, 3, False), (9, 3, True), (1, 3, False), (9, 100, False), (9, 100, True)],
    ids=["set", "add", "one row", "sorted set", "sorted add"],
)
def test_a_gpu_writes_nothing_for_a_bad_index(rows, count, adds):
    def update(x, index, values):
        np.add.at(x, index, values) if adds else x.__setitem__(index, values)

    index, values = np.arange(count) % min(rows, 2) - rows, np.arange(count * 40.0).reshape(count, 40)
    index[-2:] = rows, -rows - 1
    expected = np.ones((rows, 40))
    x = thor.asarray(expected, device="cuda")
    update(expected, index[:-2], values[:-2])
    thor.jit(update)(x, index, values)
    with pytest.raises(IndexError, match=f"index ({rows}|{-rows - 1}) is out of bounds"):
        x.device.synchronize()
    assert_same(x.numpy(), expected)


@pytest.mark.cuda
def test_a_gpu_marks_nothing_among_zeros_for_a_bad_index():
    def one_hot(labels):
        return scatter(np.zeros_like(labels, shape=(3, 4)), np.ones_like(labels), [labels], (0, INDEXED), "sum")

    marks = thor.jit(one_hot)(thor.asarray([-4, 4, 3], device="cuda"))
    with pytest.raises(IndexError, match="index 4"):
        marks.numpy()
    assert marks.tolist() == [[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1]]


def test_one_value_for_each_row_of_zeros_fuses_with_its_reader(rng):
    def function(p, labels):
        return p - scatter(np.zeros_like(p), np.ones(len(p)), [labels], (0, INDEXED), "sum")

    assert len(thor.jit(function).plan(rng.random((64, 100)), rng.integers(0, 100, 64)).kernels) == 1
