"""Scratch arrays, constants, and the NumPy functions that are formulas over the graph's operations."""

import functools

import numpy as np
import scipy.special

import thor
from support.compare import assert_close, assert_same
from support.expressions import check
from thor._testing import graph_text, interpreted

X = np.arange(6, dtype=np.float32)


def shifted(x):
    out = np.zeros(len(x) + 1, x.dtype)
    out[1:] = x
    return out


def test_a_scratch_array_in_a_helper_needs_no_memory():
    jitted = thor.jit(lambda x: shifted(x) * 2)
    assert_same(jitted(X), shifted(X) * 2)
    assert jitted.plan(X).peak_bytes == 0


def test_numpy_imported_inside_the_function_makes_scratch_arrays():
    def function(x):
        import numpy
        from numpy import ones

        first, second = numpy.empty(6), ones(6)
        first[:], second[:] = x, x
        return first + second

    assert_same(thor.jit(function)(X), function(X))


def test_constants_can_be_read_by_python_and_by_libraries():
    def function(x):
        sizes = np.array([2, 3]) * 1
        matrix = np.zeros((2, 2))
        np.fill_diagonal(matrix, 2)
        if sizes.prod() == x.size and matrix[0, 0] > 1:
            x = x.reshape(sizes)[: sizes[0], : int(sizes[1])]
        weights = np.linalg.inv(matrix) @ np.ones(2) + scipy.special.gamma(np.arange(1, 3))
        return x * weights[:, None] + np.sort(np.array([3, 1, 2])) + float(np.linspace(0, 1, 3)[1])

    assert_same(thor.jit(function)(X), function(X))


def test_constants_of_other_dtypes_are_numpys():
    def function(x):
        return x * np.abs(2j * np.ones(6)) + len(np.array(["a", "b"])) + np.zeros(6, complex).real

    assert_same(thor.jit(function)(X), function(X))


def test_a_table_that_python_fills_is_one_constant():
    def function(x):
        table, names = np.ones(6, np.float32), {2: 0.5}
        for k in np.arange(1, 6):
            table[k] = table[k - 1] * names.get(k, 3)
        return x * table

    assert_same(thor.jit(function)(X), function(X))
    assert "update" not in graph_text(function, X)


def test_a_helper_that_caches_its_table_keeps_a_numpy_array():
    cache = {}

    @functools.cache
    def decorated(n):
        return np.arange(n) * 2

    def by_hand(n):
        if n not in cache:
            cache[n] = np.arange(n) * 3
        return cache[n]

    assert_same(thor.jit(lambda x: x + decorated(6) + by_hand(6))(X), X + 5 * np.arange(6))
    assert type(decorated(6)) is type(by_hand(6)) is np.ndarray


def test_compiled_code_that_makes_arrays_gets_numpys():
    def function(x):
        generator = np.random.default_rng(0)
        return x * generator.random(6) + generator.permutation(np.arange(6))

    assert_same(thor.jit(function)(X), function(X))


def test_a_scalar_type_converts_where_it_is_called_and_is_a_dtype_elsewhere():
    def function(x):
        kinds = {np.float64: np.int8}
        return np.float64(x.sum()), np.int8(x), x.astype(kinds[np.float64]), np.dtype(np.float32).type(2)

    for result, expected in zip(thor.jit(function)(X), function(X), strict=True):
        assert type(result) is type(expected)
        assert_same(result, expected)


def test_a_library_written_in_numpy_traces():
    assert_close(thor.jit(scipy.special.softmax)(X), scipy.special.softmax(X.astype(np.float64)))


def test_an_array_that_is_met_while_tracing_is_copied_at_each_use():
    def function(x):
        window = np.hanning(6)
        first = x * window
        window[:] = 1
        return first + x * window

    assert_same(thor.jit(function)(X), function(X))


def test_an_array_that_is_met_many_times_is_one_input():
    def function(x):
        window = np.hanning(6)
        return x * window + x / window

    assert graph_text(function, X).count("input") == 2


def test_a_long_chain_of_views_and_writes_needs_no_recursion():
    def function(x):
        view = x = x.reshape(2, 3) + 0
        for _ in range(2000):
            view = view.reshape(3, 2)[::-1][::-1].reshape(2, 3)[:, :]
        view[0] += 1
        return x, view + 0

    for result, expected in zip(interpreted(function)(X), function(X), strict=True):
        assert_same(result, expected)


def test_numpys_composite_functions(device, rng):
    expressions = [
        "np.array([x[0], y[1]])",
        "np.array([[x[0, 0], 1], [2, y[1, 1]]])",
        "np.max([x, y], axis=0)",
        "np.take([5, 6], x > 0)",
        "np.vstack([x, y[0]])",
        "np.hstack([x, y])",
        "np.column_stack([x[:, 0], y])",
        "np.append(x, y)",
        "np.roll(x, (1, -6), (0, 1))",
        "np.roll(x, 4)",
        "np.tile(x, (2, 1, 2))",
        "np.repeat(x, 2, axis=1)",
        "np.repeat(x, [1, 0, 2], axis=0)",
        "np.diff(x, 2, prepend=0)",
        "np.split(x, [1, 3], axis=1)[1] + 0",
        "np.array_split(x, 3, axis=1)[2] + 0",
        "np.diagonal(x, 1) + 0",
        "np.tril(x, 1) + np.triu(y, -1)",
        "np.meshgrid(x[0], y[:, 0])[1]",
        "np.moveaxis(x[None], 0, -1) + 0",
        "x.ravel('F')",
        "x.T.flatten('K')",
        "x.reshape((5, 3), order='F') + 0",
        "np.round(x * 7, 1)",
        "np.fmax(x, np.where(y > 0, np.nan, y))",
        "np.isclose(x, x + y * 1e-5)",
        "np.ptp(x, axis=0)",
        "np.count_nonzero(x > 0, axis=1)",
        "np.maximum.reduce(x)",
        "x.max(axis=1, where=y > 0, initial=-1)",
        "np.take(x, (y * 9).astype(int), mode='wrap')",
        "np.arange(0.1, 2, 0.1, dtype=np.float32)",
        "np.linspace(x[0], y[0], 7, axis=1)",
        "np.eye(3, 5, 1, dtype=np.int8)",
        *(f"np.pad(x, ((1, 0), (2, 7)), '{mode}')" for mode in ("edge", "wrap", "reflect", "symmetric")),
    ]
    x, y = rng.standard_normal((2, 3, 5), dtype=np.float32)
    check(device, expressions, x=x, y=y)


def test_a_ufunc_reduces_a_list_of_traced_arrays():
    def function(x):
        masks = np.logical_and.reduce([x > 0, x < 3, x != 1])
        return masks, np.maximum.reduce((x, 2 - x), axis=0), np.add.accumulate([x, x]), np.add.reduce([1, 2])

    x = np.arange(4, dtype=np.float32)
    for ours, theirs in zip(thor.jit(function)(x), function(x), strict=True):
        assert_same(ours, theirs)


def test_the_parts_of_a_float_argument_stay_weak():
    def function(x, t):
        return np.real(t) * x, np.imag(t) + x, np.real(2j * t + t) * x, np.imag(2j * t) * x, np.angle(-t * 1j) > x

    x, jitted = np.arange(4, dtype=np.float32), thor.jit(function)
    for t in (0.5, 3.0):
        for ours, theirs in zip(jitted(x, t), function(x, t), strict=True):
            assert_same(ours, theirs)
