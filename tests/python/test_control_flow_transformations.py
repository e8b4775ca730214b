"""Derivatives and batches of `cond` and the loops, against the same programs written out in Python."""

import types

import numpy as np
import pytest

import thor
from support.compare import assert_close, assert_same
from thor._testing import interpreted

XS = np.sin(np.arange(12.0)).reshape(4, 3)
W = np.cos(np.arange(9.0)).reshape(3, 3) / 2


def unrolled_scan(f, carry, xs, reverse=False):
    ys = [None] * len(xs)
    for i in reversed(range(len(xs))) if reverse else range(len(xs)):
        carry, ys[i] = f(carry, xs[i])
    return carry, np.stack(ys)


def unrolled_fori_loop(lower, upper, f, value):
    for i in range(lower, upper):
        value = f(i, value)
    return value


UNROLLED = types.SimpleNamespace(
    scan=unrolled_scan,
    fori_loop=unrolled_fori_loop,
    cond=lambda p, f, g, *xs: np.where(p, f(*xs), g(*xs)),
)


def recurrent(flow, xs, w):
    last, ys = flow.scan(lambda h, x: (np.tanh(h @ w + x), h * x), xs[0] * w[0], xs, reverse=True)
    return last.sum() + (ys * xs).sum()


def delayed(flow, xs, w):
    """The derivative takes several trips to reach the last carry, and never reaches the count."""
    step = lambda i, c: (c[0] * w[0] + xs[i], np.sin(c[0]), c[1] * c[2], c[3] + 1)  # noqa: E731
    _, _, last, count = flow.fori_loop(0, 4, step, (np.ones(3), np.ones(3), np.ones(3), 0))
    return last.sum() * count


def updating(flow, xs, w):
    def step(i, table):
        table = table.copy()
        table[i] = np.sin(table[i - 1] @ w)
        return table

    return (flow.fori_loop(1, 4, step, xs) ** 2).sum()


def nested(flow, xs, w):
    def step(h, x):
        inner = lambda h: flow.fori_loop(0, 2, lambda i, h: np.sin(h * w[i] + x), h)  # noqa: E731
        return flow.cond(x.sum() > 0, inner, lambda h: h * h, h), h.sum()

    last, sums = flow.scan(step, w[2], xs)
    return last.prod() + sums[2]


def transformations(function):
    """Modes and orders of differentiation, and batches of each argument."""

    def run(xs, w):
        gradient = thor.grad(function, (0, 1))
        squared = lambda xs, w: sum((part**2).sum() for part in gradient(xs, w))  # noqa: E731
        batch = np.stack([xs, -xs])
        return (
            *thor.jvp(function, (xs, w), (xs + 1, w.T)),
            *gradient(xs, w),
            thor.grad(function, 1)(xs, w),
            *thor.grad(squared, (0, 1))(xs, w),
            *thor.jvp(gradient, (xs, w), (xs + 1, w.T))[1],
            thor.grad(lambda w: thor.jvp(lambda xs: function(xs, w), (xs,), (xs,))[1])(w),
            thor.vmap(function, (None, 0))(xs, np.stack([w, w.T])),
            *thor.vmap(gradient, (0, None))(batch, w),
            thor.grad(lambda batch: thor.vmap(function, (0, None))(batch, w).sum())(batch),
        )

    return run


@pytest.mark.parametrize("program", [recurrent, delayed, updating, nested])
def test_transformations_agree_with_the_unrolled_program(program):
    actual = interpreted(transformations(lambda xs, w: program(thor, xs, w)))(XS, W)
    expected = interpreted(transformations(lambda xs, w: program(UNROLLED, xs, w)))(XS, W)
    for number, pair in enumerate(zip(actual, expected, strict=True)):
        assert_close(*pair, ulps=256, label=str(number))


def test_a_compiled_gradient_runs_the_loop_once_each_way(device):
    function = thor.jit(thor.value_and_grad(lambda w, xs: recurrent(thor, xs, w)), device=device)
    expected = interpreted(thor.value_and_grad(lambda w, xs: recurrent(UNROLLED, xs, w)))(W, XS)
    for pair in zip(function(W, XS), expected, strict=True):
        assert_close(*pair, ulps=64)
    assert [kernel.kind for kernel in function.plan(W, XS).kernels].count("loop") == 2


def test_reverse_mode_keeps_only_the_carries_that_it_reads():
    gradient = thor.jit(thor.grad(lambda x: thor.fori_loop(0, 1000, lambda i, c: np.roll(c, 1) * 0.5, x).sum()))
    assert gradient.plan(thor.spec((1024,), "float64")).peak_bytes < 5 * 1024 * 8


def test_the_untaken_branch_does_not_spoil_a_gradient():
    root = lambda x: thor.cond(x > 0, np.sqrt, lambda x: x * 3, x)  # noqa: E731
    x = np.array([4.0, -1.0, 0.0])
    assert_same(interpreted(thor.vmap(thor.grad(root)))(x), np.array([0.25, 3, 3]))
    assert_same(interpreted(thor.grad(lambda x: thor.vmap(root)(x).sum()))(x), np.array([0.25, 3, 3]))


def doubled_past_ten(x):
    return thor.while_loop(lambda y: y < 10, lambda y: y * 2, x)


def test_a_while_loop_has_forward_mode_only():
    assert interpreted(lambda x: thor.jvp(doubled_past_ten, (x,), (x * 0 + 1,)))(np.float64(3)) == (12, 4)
    with pytest.raises(ValueError, match=r"cannot pass through while_loop.*Use scan"):
        thor.grad(doubled_past_ten)(np.float64(3))
    assert interpreted(thor.grad(lambda x: x * doubled_past_ten(thor.stop_gradient(x))))(np.float64(3)) == 12


def test_lanes_that_are_finished_or_on_the_other_side_read_nothing_out_of_range():
    def lanes(table, start):
        tail = thor.fori_loop(start, 3, lambda i, total: total + table[i], 0.0)
        return tail, thor.cond(start < 3, lambda: table[start], lambda: -1.0)

    batched, table = thor.jit(thor.vmap(lanes, (None, 0))), np.array([1.0, 2.0, 4.0])
    assert [x.tolist() for x in batched(table, np.array([7, 0, 2, 3]))] == [[0, 7, 4, 0], [-1, 1, 4, -1]]
    assert [x.tolist() for x in batched(table, np.array([7, 8, 9, 3]))] == [[0] * 4, [-1] * 4]
    assert [x.shape for x in batched(table, np.zeros(0, int))] == [(0,), (0,)]
