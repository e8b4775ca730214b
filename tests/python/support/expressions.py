"""Checks tables of expressions against NumPy.

In an expression, `xp` stands for both `thor` and `np`. A table becomes one function, since compiling takes longer than
anything else in a test. It runs compiled and in the reference interpreter.
"""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import thor
from support.compare import assert_same, assert_within_ulps, is_float, memory_order
from thor._testing import interpreted


def _through_float64(function):
    return lambda x: function(x.astype(np.float64)).astype(np.sqrt(x).dtype)


BEYOND_NUMPY = SimpleNamespace(
    erf=_through_float64(np.vectorize(math.erf, otypes=[np.float64])),
    rsqrt=_through_float64(lambda x: 1 / np.sqrt(x)),
    sigmoid=_through_float64(lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))),
)


def define(expressions, parameters, xp, extras=thor):
    """The function of `parameters` that returns the list of `expressions`."""
    return eval(f"lambda {', '.join(parameters)}: [{', '.join(expressions)}]", {"xp": xp, "np": np, "thor": extras})


def numpy_results(expressions, arguments):
    with np.errstate(all="ignore"):
        return define(expressions, arguments, np, BEYOND_NUMPY)(*arguments.values())


def routes(device):
    """The ways to run a function through Thor, by name. The interpreter has no device, and goes with the CPU."""
    compiled = {"compiled": lambda function: thor.jit(function, device=device)}
    return {"interpreted": interpreted, **compiled} if device == "cpu" else compiled


def check(device, expressions, *, ulps=0, signed_zeros=True, **arguments):
    """Each expression has NumPy's type, dtype, shape, memory order and bits (or is within `ulps` of them)."""
    __tracebackhide__ = True
    expected = numpy_results(expressions, arguments)
    # Both spellings give one graph, which the CPU is enough to show.
    for xp in (thor, np) if "xp." in "".join(expressions) and device == "cpu" else (np,):
        failures = []
        for route, wrap in routes(device).items():
            results = wrap(define(expressions, arguments, xp))(*arguments.values())
            for expression, result, answer in zip(expressions, results, expected, strict=True):
                label = f"{route} {expression.replace('xp.', f'{xp.__name__}.')}"
                try:
                    _compare(result, answer, ulps, signed_zeros, label)
                except AssertionError as failure:
                    failures.append(str(failure))
        if failures:
            pytest.fail("\n".join(failures))


def check_where_defined(device, expressions, *, ulps=0, signed_zeros=True, **arguments):
    """As `check`, but an expression whose dtypes NumPy refuses must be refused likewise."""
    __tracebackhide__ = True
    defined = []
    for expression in expressions:
        try:
            numpy_results([expression], arguments)
        except (TypeError, OverflowError) as refusal:
            kind = TypeError if isinstance(refusal, TypeError) else OverflowError
            check_raises(device, kind, expression, **arguments)
        else:
            defined.append(expression)
    check(device, defined, ulps=ulps, signed_zeros=signed_zeros, **arguments)


def check_raises(device, error, expression, **arguments):
    """NumPy raises `error` for the expression, and so does Thor."""
    __tracebackhide__ = True
    with pytest.raises(error):
        numpy_results([expression], arguments)
    for xp in (thor, np):
        for route, wrap in routes(device).items():
            try:
                wrap(define([expression], arguments, xp))(*arguments.values())
            except error:
                continue
            pytest.fail(f"{route} {expression} with xp = {xp.__name__} did not raise {error.__name__}")


def _compare(result, answer, ulps, signed_zeros, label):
    if ulps and is_float(answer.dtype):
        assert_within_ulps(result, answer, ulps, label=label)
    else:
        assert_same(result, answer, signed_zeros=signed_zeros, label=label)
    if isinstance(result, np.ndarray) != isinstance(answer, np.ndarray):
        raise AssertionError(f"{label} is a {type(result).__name__}, not a {type(answer).__name__}")
    if 0 not in answer.strides and memory_order(result) != memory_order(answer):
        raise AssertionError(f"{label} has strides {result.strides}, not in the order of {answer.strides}")
