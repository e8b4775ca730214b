"""In-place operators, `out=` and assignment leave every array as NumPy would."""

import numpy as np
import pytest

import thor
from support.compare import assert_same
from thor._testing import interpreted


def define(statements):
    scope = {"np": np}
    exec(f"def function(x, y):\n    {statements}", scope)
    return scope["function"]


def agrees(jitted, split, memory):
    """Calls it on parts of `memory`, and the original on the same parts of a copy."""
    ours, theirs = memory.copy(), memory.copy()
    result, expected = jitted(*split(ours)), jitted.__wrapped__(*split(theirs))
    assert_same(ours, theirs)
    if expected is not None:
        assert_same(result, expected)


@pytest.mark.parametrize(
    "statements",
    [
        "x += y; return x",
        "before = x * 1; x *= y; return before - x",
        "x[1:] += x[:-1]",
        "x[...] = x.T",
        "x[::-1, ::2] = y[:, :2]",
        "x[1] = 3; x[:, -1] = y[0]; x[2, 2] = x[0, 0]",
        "row = x[1]; x += 1; return row * 1",
        "element = x[1, 1]; x += 1; element += 1; return element",
        "x.reshape(2, 8)[:, 3:6] = 0",
        "x.T.reshape(-1)[:] = 0",
        "x.T[None][0, 1:3].T[::-1] -= 1",
        "x[[0, 1]][:] = 0",
        "x[:0] = 1",
        "x[0], x[1] = x[1], x[0]",
        "x[0] = [1, 2, 3, 4]; x[1] = y[None, None, 1]",
        "np.add(x, y, out=y); np.sqrt(y * y, x)",
        "np.multiply(y[0], 2, out=x, where=y > 20)",
        "np.sum(y, axis=0, out=x[0]); np.cumsum(y[0], out=x[1]); np.clip(y[0], 17, 18, out=x[2])",
        "x += y.astype(np.float64) / 3",
        "x.fill(2); np.copyto(y, x[0], where=y > 20)",
        "x[x > 5] = 0",
        "x[y[0] > 17] = y[1]",
        "x[:, y[0] > 17] = y[:, :1]",
        "x[x.argmax() % 4] = y[0]; x[0, y.argmin() - 1] = 7",
        "x[[0, 2, 0]] = y[:3]; x[[1, 3], [0, -1]] += 5; x[:, np.arange(4) % 2 == 0] = y[:, :2]",
    ],
)
def test_a_statement_has_numpys_effect(statements, device):
    function = define(statements)
    for jitted in (interpreted(function), thor.jit(function, device=device)):
        agrees(jitted, tuple, np.arange(32, dtype=np.float32).reshape(2, 4, 4))


ALIASINGS = [
    lambda a: (a[0], a[1]),
    lambda a: (a[0], a[0]),
    lambda a: (a[0], a[0].T),
    lambda a: (a[0, 1:], a[0, :-1]),
    lambda a: (a[0, :-1], a[0, 1:]),
    lambda a: (a[0, ::-1, ::-1], a[0]),
    lambda a: (a[0, :, ::2], a[0, :, 1::2]),
    lambda a: (a[0, :, ::2], a[0, :, 1:3]),
    lambda a: (a[0], a[0, 2]),
    lambda a: (a[0, 1], a[0, 1, 2, ...]),
    lambda a: (a[0], a.reshape(-1)[6:22].reshape(4, 4)),
]


@pytest.mark.parametrize("statements", ["x += y; return y * 1", "x += 1; y *= 2; x[0] = 0; return x + y"])
def test_one_function_follows_every_way_that_its_arguments_overlap(statements, device):
    jitted = thor.jit(define(statements), device=device)
    for split in ALIASINGS * 2:
        agrees(jitted, split, np.arange(32, dtype=np.float32).reshape(2, 4, 4))


def test_an_argument_may_be_a_captured_array(device):
    captured = np.ones(3)

    @thor.jit(device=device)
    def function(x):
        x += 1
        return captured * 1

    assert_same(function(np.ones(3)), np.ones(3))
    assert_same(function(captured), np.full(3, 2.0))


def test_swapped_and_misaligned_arrays_are_updated(device):
    jitted = thor.jit(define("x[1:] += y"), device=device)
    records = np.zeros(5, dtype=[("tag", "u1"), ("value", "f4")])
    for x in (np.zeros(5, ">f4"), records["value"]):
        jitted(x, 2.0)
        assert x.tolist() == [0, 2, 2, 2, 2]
    assert not records["tag"].any()


def test_a_read_only_array_is_refused_even_after_a_warm_call():
    jitted, x = thor.jit(define("x += y")), np.zeros(3)
    jitted(x, 1)
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        jitted(x, 1)
    assert x.tolist() == [1, 1, 1]


def test_a_write_to_bytes_that_another_argument_reinterprets_is_refused():
    x = np.zeros(4, np.float32)
    with pytest.raises(TypeError, match="Pass a copy"):
        thor.jit(define("x += 1; return y + 0"))(x, x.view(np.int32))


def test_a_function_that_fails_to_trace_writes_nothing():
    x = np.zeros(3)
    with pytest.raises(ValueError, match="broadcast"):
        thor.jit(define("x += 1; x += y"))(x, np.zeros(4))
    assert not x.any()
