"""Bad input raises at the user's line, with NumPy's exception type, and names the operation and the shapes."""

import re
import traceback

import numpy as np
import pytest
from numpy.exceptions import AxisError

import thor

X, Y = np.ones((3, 4), np.float32), np.ones(5, np.int32)

ANYWHERE = [
    (lambda x, y: x + y, ValueError, "add", "(3, 4)", "(5,)"),
    (lambda x, y: np.where(x > 0, x, y), ValueError, "where", "(3, 4)", "(5,)"),
    (lambda x, y: np.concatenate([x, y]), ValueError, "concat", "(3, 4)", "(5,)"),
    (lambda x, y: thor.stack([x, y]), ValueError, "stack", "(3, 4)", "(5,)"),
    (lambda x, y: x.reshape(5, -1), ValueError, "reshape", "(3, 4)", "(5, -1)"),
    (lambda x, y: np.broadcast_to(x, 4), ValueError, "broadcast_to", "(3, 4)", "(4,)"),
    (lambda x, y: x.__setitem__(0, y), ValueError, "assignment", "(4,)", "(5,)"),
    (lambda x, y: np.add(x, 1, out=x[0]), ValueError, "add", "(3, 4)", "(4,)"),
    (lambda x, y: x[:0].max(axis=0), ValueError, "max", "(0, 4)"),
    (lambda x, y: x.sum(axis=(0, -2)), ValueError, "sum", "(3, 4)"),
    (lambda x, y: y**-1, ValueError, "pow", "(5,)"),
    (lambda x, y: x.sum(axis=2), AxisError, "sum", "(3, 4)"),
    (lambda x, y: thor.argmax(x, axis=-3), AxisError, "argmax", "(3, 4)"),
    (lambda x, y: np.cumsum(x, 2), AxisError, "cumsum", "(3, 4)"),
    (lambda x, y: x[3], IndexError, "index 3", "(3, 4)"),
    (lambda x, y: x[[0, -4]], IndexError, "index -4", "(3, 4)"),
    (lambda x, y: x[0, 0, 0], IndexError, "too many", "(3, 4)"),
    (lambda x, y: x[x], IndexError, "integer", "(3, 4)"),
    (lambda x, y: x[y > 0], IndexError, "mask", "(3, 4)", "(5,)"),
    (lambda x, y: y + 2**40, OverflowError, "add", "int32"),
    (lambda x, y: x & x, TypeError, "bitwise_and", "(3, 4)"),
    (lambda x, y: y.__iadd__(0.5), TypeError, "add", "(5,)", "same_kind"),
    (lambda x, y: x.astype(object), TypeError, "astype", "object", "(3, 4)"),
    (lambda x, y: x // 1j, TypeError, "floor_divide", "complex", "(3, 4)"),
    (lambda x, y: x @ y, ValueError, "matmul", "(3, 4)", "(5,)"),
    (lambda x, y: np.datetime_as_string(x), TypeError, "numpy.datetime_as_string", "(3, 4)"),
    (lambda x, y: x.byteswap(), TypeError, "byteswap", "(3, 4)"),
    (lambda x, y: np.sort(x, axis=2), np.exceptions.AxisError, "sort", "(3, 4)"),
    (lambda x, y: x.argsort(kind="bubble"), ValueError, "argsort", "bubble"),
    (lambda x, y: x.sort(order="name"), ValueError, "sort", "fields", "(3, 4)"),
    (lambda x, y: np.real_if_close(x), TypeError, "numpy.real_if_close", "(3, 4)"),
    (lambda x, y: np.power.reduceat(y, y), TypeError, "power.reduceat", "(5,)"),
]

IN_A_TRACE = [
    (lambda x, y: x if x.sum() > 0 else -x, TypeError, "branch", "where", "bool ()", "test_errors.py"),
    (lambda x, y: x > 0 and x < 1, ValueError, "branch", "where", "(3, 4)"),
    (lambda x, y: float(x[0, 0]), TypeError, "float()", "float32 ()"),
    (lambda x, y: x[: y[0]], TypeError, "slice bound", "int32 ()"),
    (lambda x, y: x[x > 0], TypeError, "mask", "where", "(3, 4)"),
    (lambda x, y: np.lib.scimath.sqrt([1.0] * 5)[y], TypeError, "NumPy array", "(5,)"),
    (lambda x, y: np.add(y, 1, out=np.lib.scimath.sqrt([1.0] * 5)), TypeError, "add", "np.zeros", "(5,)"),
]


def check_error(call, function, error, *words):
    with pytest.raises(error) as caught:
        call()
    last = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (last.filename, last.lineno) == (__file__, function.__code__.co_firstlineno)
    assert [word for word in words if word not in str(caught.value)] == [], caught.value


@pytest.mark.parametrize("case", ANYWHERE + IN_A_TRACE, ids=lambda case: case[2])
def test_an_error_in_a_trace(case):
    check_error(lambda: thor.jit(case[0])(X, Y), *case)


@pytest.mark.parametrize("case", ANYWHERE, ids=lambda case: case[2])
def test_an_error_on_lazy_tensors(case):
    check_error(lambda: case[0](thor.asarray(X), thor.asarray(Y)), *case)


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        (np.ones(2, object), "object (in an array of shape (2,))"),
        (np.array(["a"]), "<U1"),
        (np.clongdouble(1), "complex256"),
        (np.ma.ones(2), "MaskedArray"),
        (thor.spec(3, "int8"), ".plan()"),
    ],
)
def test_an_argument_that_thor_cannot_take(argument, words):
    call = lambda: thor.jit(np.negative)(argument)  # noqa: E731
    check_error(call, call, TypeError, words)


def test_a_captured_array_of_an_unsupported_dtype_is_an_error_only_if_used():
    phases = np.ones(4, np.clongdouble)
    jitted = thor.jit(lambda x, used: x * abs(phases) if used else x)
    assert jitted(X, False) is X
    with pytest.raises(TypeError, match="complex256"):
        jitted(X, True)


def test_a_traced_array_cannot_outlive_its_trace():
    kept = []
    thor.jit(lambda x: kept.append(x * 2))(X)
    for use in (lambda: np.asarray(kept[0] + 1), lambda: thor.jit(lambda x: x + kept[0])(X)):
        with pytest.raises(TypeError, match="traced array"):
            use()


def test_an_argument_that_contains_itself():
    nest = []
    nest.append(nest)
    with pytest.raises(ValueError, match="contains itself"):
        thor.jit(len)(nest)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: thor.jit("cpu"), TypeError, "needs a function"),
        (lambda: thor.jit(lambda x: x, static_argnames=["k"]), ValueError, "'k'"),
        (lambda: thor.jit(lambda x: x, static_argnames=["x"])(X), TypeError, "cannot be static"),
        (lambda: thor.jit(np.negative, device="tpu")(X), ValueError, "tpu"),
        (lambda: thor.jit(np.negative).plan(X, target="riscv"), ValueError, "riscv"),
        (lambda: thor.spec((-1, 2), "float32"), ValueError, "(-1, 2)"),
        (lambda: thor.busday_count, AttributeError, "busday_count"),
        (lambda: thor.busday_count, AttributeError, "busday_count"),
    ],
)
def test_a_bad_option(call, error, words):
    with pytest.raises(error, match=re.escape(words)):
        call()


def test_an_index_error_of_a_scatter_names_no_other_operation():
    def store(x, places):
        x[places] = 1

    with pytest.raises(IndexError, match=r"^indexing: index 7 is out of bounds for an axis of size 3"):
        thor.jit(store)(np.zeros(3), np.array([7]))
