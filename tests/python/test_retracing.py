"""A function that keeps retracing says once what causes it."""

import gc
import types
import warnings
import weakref

import numpy as np
import pytest

import thor

X = np.ones(3, np.float32)
CONFIG = types.SimpleNamespace(step=0, names=[])


class Layer:
    def __init__(self, scale):
        self.scale = scale

    @thor.jit
    def __call__(self, x):
        return x * self.scale


def complaints(call, count=40):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for k in range(count):
            call(k)
    assert all(warning.filename == __file__ for warning in caught)
    return [str(warning.message) for warning in caught]


def scaled(x, factor, other=None):
    return x * factor


def branching(x, limit):
    return x if limit > 0 else -x


def stepping(x):
    return x * CONFIG.step


def with_step(function, k):
    CONFIG.step = k
    return function(X)


@pytest.mark.parametrize(
    ("function", "call", "message"),
    [
        (
            scaled,
            lambda f, k: f(X, k),
            "scaled has been traced 16 times, because its argument `factor` is a Python int",
        ),
        (scaled, lambda f, k: f(np.ones(k), k), "32 times, because its argument `x` keeps changing its shape"),
        (scaled, lambda f, k: f(X, 2.0 * k, other={"a": [0, str(k)]}), "`other['a'][1]` is static"),
        (scaled, lambda f, k: f(X, 2, [None] * k), "`other` keeps changing its length"),
        (scaled, lambda f, k: f(X, 2, lambda: None), "`other` is a new object each time"),
        (scaled, lambda f, k: f(X, k % 2, Layer(k)), "`other` is a new object each time"),
        (branching, lambda f, k: f(X, k + 0.5), "`limit` is a float whose value Python reads"),
        (stepping, with_step, "the captured value `CONFIG.step` keeps changing"),
        (lambda *xs: xs[0], lambda f, k: f(X, k), "`xs[1]` is a Python int"),
    ],
)
def test_the_cause_is_named_once(function, call, message):
    jitted = thor.jit(function)
    (complaint,) = complaints(lambda k: call(jitted, k))
    assert message in complaint


def test_a_static_argument_is_named():
    jitted = thor.jit(scaled, static_argnames="factor")
    (complaint,) = complaints(lambda k: jitted(X, k / 2))
    assert "`factor` is in static_argnames" in complaint


def test_an_attribute_is_named_by_its_argument():
    jitted, layer = thor.jit(lambda model, x: x * model.scale), Layer(0)
    (complaint,) = complaints(lambda k: (setattr(layer, "scale", k), jitted(layer, X)))
    assert "`model.scale` keeps changing" in complaint


def test_the_advice_works_and_a_few_variants_are_no_cause():
    jitted = thor.jit(scaled)
    assert complaints(lambda k: jitted(X, np.int64(k))) == []
    assert complaints(lambda k: jitted(np.ones(k % 7), k % 5)) == []


def test_a_models_many_layers_are_no_cause():
    layers = [Layer(k) for k in range(40)]
    assert complaints(lambda k: layers[k](X)) == []


def test_a_loaded_program_takes_any_number_of_sizes(tmp_path):
    thor.export(np.negative, thor.spec("n", "float64"), path=tmp_path / "p.thor", targets=())
    program = thor.load(tmp_path / "p.thor")
    assert complaints(lambda k: program(np.ones(k + 1))) == []


def test_watching_keeps_no_argument_alive():
    jitted, references = thor.jit(scaled), []
    for k in range(8):
        arguments = np.ones(k), 2, Layer(k)
        jitted(*arguments)
        references += map(weakref.ref, arguments[::2])
    del arguments
    gc.collect()
    assert not any(reference() is not None for reference in references)
