"""`cond`, the loops and host steps, against the Python loops that they stand for."""

import signal

import numpy as np
import pytest

import thor
from support.compare import assert_close, assert_same
from support.counting import counted
from thor._graph import calls
from thor._testing import interpreted

X = np.linspace(-1, 1, 24).reshape(6, 4)


def kernel_of(plan, kind):
    (kernel,) = (kernel for kernel in plan.kernels if kernel.kind == kind)
    return kernel


def diffuse(i, u):
    u[1:-1] = (u[:-2] + u[2:]) * 0.5 + i
    return u


def test_a_stencil_alternates_between_two_buffers_for_any_count(device):
    function = thor.jit(lambda u, n: thor.fori_loop(2, n, diffuse, u), device=device)
    traced = thor.jit(lambda u, n: thor.fori_loop(2, n, diffuse, u), device=device)
    for upper in (0, 5, 6):
        expected = X.copy()
        for i in range(2, upper):
            diffuse(i, expected)
        assert_same(function(X, upper), expected)
        assert_same(traced(X, np.int64(upper)), expected)
    loop = kernel_of(function.plan(X, 1000), "loop")
    assert [kernel.bytes_moved for kernel in loop.bodies[1].kernels] <= [3 * X.nbytes]
    assert "998 trips; carries: 0 in place, 1 in alternating buffers" in str(function.plan(X, 1000))
    with counted() as new:
        function(X, 7)
    assert new["compilations"] == 0


def test_updating_a_row_of_a_carry_costs_the_row_even_in_inner_loops_and_branches():
    def fill(table, row):
        def inner(i, table):
            table[i] = row * i
            return table

        def outer(i, table):
            return thor.cond(i > 0, lambda table: thor.fori_loop(0, 3, inner, table), lambda table: table, table)

        return thor.fori_loop(0, 2, outer, table)

    table, row = np.ones((1000, 8)), np.arange(8.0)
    function = thor.jit(fill)
    assert_same(function(table, row), np.vstack([row * 0, row, row * 2, table[3:]]))
    assert (table == 1).all()
    trip = kernel_of(function.plan(table, row), "loop").bodies[1]
    assert sum(kernel.bytes_moved for kernel in trip.kernels) < table.nbytes / 50


def recurrence(xs, weight, reverse):
    def step(carry, x):
        hidden = np.tanh(carry["hidden"] * weight + x[0])
        return {"count": carry["count"] + 1, "hidden": hidden}, (hidden.sum() + x[1], None, carry["hidden"])

    return thor.scan(step, {"hidden": np.zeros(4), "count": 0}, (xs, xs[:, 0]), reverse=reverse)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_carries_and_stacks_nests(device, reverse):
    xs = np.asfortranarray(X)[::-1]
    hidden, sums, earlier = np.zeros(4), np.empty(6), np.empty((6, 4))
    for i in reversed(range(6)) if reverse else range(6):
        earlier[i], hidden = hidden, np.tanh(hidden * 0.5 + xs[i])
        sums[i] = hidden.sum() + xs[i, 0]
    for function in (thor.jit(recurrence, device=device), interpreted(recurrence)):
        carry, ys = function(xs, 0.5, reverse)
        assert carry["count"] == 6
        assert ys[1] is None
        for actual, expected in ((carry["hidden"], hidden), (ys[0], sums), (ys[2], earlier)):
            assert_close(actual, expected)


def test_scan_takes_a_length_and_empty_arrays():
    (a, b), firsts = thor.scan(lambda c, _: ((c[1], c[0] + c[1]), c[0]), (0, 1), length=7)
    assert (a, b, firsts.tolist()) == (13, 21, [0, 1, 1, 2, 3, 5, 8])
    carry, ys = thor.scan(lambda c, x: (c + x, x * 2), X[0], X[:0])
    assert_same(carry, X[0])
    assert ys.shape == (0, 4)
    carry, ys = thor.scan(lambda c, x: ((c[0] + 1, c[1] + x), x), (0, X[0, :0]), X[:, :0])
    assert (carry[0], carry[1].shape, ys.shape) == (6, (0,), (6, 0))


def collatz(n):
    def step(state):
        n, steps = state
        return thor.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

    return thor.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]


def test_a_branch_in_a_loop_follows_the_data_with_one_trace(device):
    function = thor.jit(collatz, device=device)
    with counted() as new:
        assert [function(np.int64(n)) for n in (1, 6, 7)] == [0, 8, 16]
    assert new["traces"] == 1
    assert interpreted(collatz)(np.int64(27)) == 111


def test_only_the_taken_branch_runs(device):
    def element(x, i, limit):
        return thor.cond(i < limit, lambda x: x[i], lambda x: -1, x)

    function = thor.jit(element, device=device)
    assert [function(X[0], np.int64(i), 4) for i in (1, 9)] == [X[0, 1], -1]
    with pytest.raises(IndexError, match="index 9"):
        function(X[0], np.int64(9), 10)


def test_a_bad_index_ends_a_loop_that_would_otherwise_go_on(device):
    function = thor.jit(lambda x: thor.while_loop(lambda i: x[i] < 5, lambda i: i + 1, 0), device=device)
    with pytest.raises(IndexError, match="index 4"):
        function(X[0])
    assert function(np.arange(4.0) * 3) == 2


def test_carries_have_the_dtypes_of_the_python_loop():
    def loops(x):
        total = thor.fori_loop(0, 3, lambda i, total: total + x[i] * i, 0)
        pair, _ = thor.scan(lambda c, x: ((c[1], c[0] + x), None), (0.0, 0.0), x)
        halved = thor.fori_loop(0, 2, lambda i, c: c / 2, 1)
        converted = thor.fori_loop(0, 2, lambda i, c: c.astype(np.int64) + 1, 0)
        return total, *pair, halved, converted, thor.fori_loop(0, 2, lambda i, z: z * 1j + x[0], 1)

    results = interpreted(loops)(np.float32([1, 2, 3]))
    assert [x.dtype.name for x in results] == ["float32", "float32", "float32", "float64", "int64", "complex64"]
    assert results == (8, 2, 4, 0.25, 2, 1j)


def test_finding_the_dtypes_makes_no_float_argument_static():
    function = thor.jit(lambda dt: thor.fori_loop(0, 3, lambda i, t: np.where(t + dt > 1, t, t + dt), 0.0))
    with counted() as new:
        assert (function(0.25), function(0.5)) == (0.75, 1)
    assert new["traces"] == 1


def test_outside_jit_a_body_is_traced_too():
    table = np.arange(4.0)

    def step(i, total):
        scratch = np.zeros(2)
        scratch[0] = table[i]
        return total + scratch

    assert_same(thor.fori_loop(0, 4, step, np.ones(2)), np.array([7.0, 1.0]))
    lazy = thor.asarray(table) * 2
    result = thor.cond(lazy.sum() > 0, lambda x: x + lazy, lambda x: x, lazy)
    assert type(result) is thor.Tensor
    assert_same(result.numpy(), table * 4)


def test_a_trip_count_can_be_a_named_dimension(tmp_path):
    def rows(x):
        return thor.fori_loop(1, x.shape[0], lambda i, total: total + x[i], x[0])

    thor.export(rows, thor.spec(("n", 4), "float64"), path=tmp_path / "rows.thor")
    assert_close(thor.load(tmp_path / "rows.thor")(X[:5]), X[:5].sum(axis=0))


def changes_outer(x):
    return thor.cond(x.sum() > 0, lambda: x[0].fill(1), lambda: None)


def leaks(x):
    kept = []
    thor.fori_loop(0, 2, lambda i, c: kept.append(c) or c, x)
    return kept[-1] + 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: thor.fori_loop(0, 2, lambda i, c: (c[0], c[1][1:]), (x, x)), r"carry\[1\] starts as float64 \(6, 4"),
        (lambda x: thor.while_loop(np.any, lambda c: c > 0, x), "makes it bool"),
        (lambda x: thor.scan(lambda c, y: ({"b": y}, y), {"a": x[0]}, x), "keys 'a', but .* keys 'b'"),
        (lambda x: thor.fori_loop(0, 2, lambda i, c: None, x), "starts as an array, but the body makes it None"),
        (lambda x: thor.cond(x[0, 0], lambda: [x], lambda: [x.T]), r"result\[0\] is float64 \(6, 4\) if"),
        (lambda x: thor.cond(x > 0, np.sin, np.cos, x), "one bool.*np.where"),
        (lambda x: thor.cond(x[0, 0], x, x), "needs a function"),
        (lambda x: thor.fori_loop(0, 2.5, diffuse, x), "one integer"),
        (lambda x: thor.scan(lambda c, y: c, x[0], x), "must return a pair"),
        (lambda x: thor.scan(lambda c, y: (c, y), 0, (x, x.T)), "needs one length"),
        (lambda x: thor.scan(lambda c, y: (c, y), 0), "pass the number of trips"),
        (changes_outer, "cannot change an array from outside it"),
        (leaks, "was used outside it"),
    ],
)
def test_misuse_is_explained(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        thor.jit(function)(X.copy())


@calls.host_function("test.inverse")
def inverse(matrix, scale):
    return np.linalg.inv(matrix) * scale, matrix.trace()


def inverted(i, x):
    return thor.Tensor(calls.host("test.inverse", [x._read()], [(x.shape, x.dtype), ((), x.dtype)], scale=2)[0])


def test_a_host_step_runs_in_a_loop_and_raises_its_own_errors(device):
    function = thor.jit(lambda x: thor.fori_loop(0, 2, inverted, inverted(0, x)), device=device)
    matrix = np.array([[2.0, 1.0], [0.0, 4.0]]).T
    assert_close(function(matrix), np.linalg.inv(matrix) * 2)
    assert "on the host: test.inverse" in str(function.plan(matrix))
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        function(matrix * 0)


def test_a_signal_interrupts_an_endless_loop():
    function = thor.jit(lambda n: thor.while_loop(lambda n: n > 0, lambda n: n, n))
    function(np.int64(0))
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            function(np.int64(1))
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_compiling_a_plan_compiles_its_bodies():
    function = thor.jit(lambda x: thor.fori_loop(0, 3, lambda i, c: np.cosh(c) - np.exp2(c), x))
    function.plan(X).compile()
    with counted() as new:
        function(X)
    assert new["compilations"] == 0


@pytest.mark.emulator
def test_a_counted_loop_never_waits_and_can_be_captured():
    from support.foreign_arrays import Graph
    from support.gpu_runtime import driver_calls, on_gpu

    counted_loop, waiting = thor.jit(lambda u: thor.fori_loop(2, 5, diffuse, u)), thor.jit(collatz)
    x, n, stream = on_gpu(X), on_gpu(np.array(6)), thor.Stream()
    expected, _ = counted_loop(x).numpy(), waiting(n)
    with driver_calls() as made:
        counted_loop(x)
    assert made["cuLaunchKernel"] == 4
    assert not any("Synchronize" in name or "Memcpy" in name for name in made)
    with stream, Graph(stream.handle) as graph:
        y = counted_loop(x)
        with pytest.raises(RuntimeError, match="cannot capture cond, while_loop"):
            waiting(n)
    graph.replay()
    assert_same(y.numpy(), expected)
    graph.destroy()
