"""Nothing that a function captures is served stale."""

import collections
import dataclasses
import functools
import random
import threading
import types
import warnings

import numpy as np
import pytest
from numpy import zeros

import thor
from support.compare import assert_same
from support.counting import counted

X = np.arange(4, dtype=np.float32)
SCALE = 2
WEIGHTS = np.ones(4, np.float32)


@pytest.fixture
def rebind(monkeypatch):
    return functools.partial(monkeypatch.setitem, globals())


def follows(function, *changes, args=(X,)):
    """After each change the jitted function agrees with the plain one, and is then warm."""
    jitted = thor.jit(function)
    previous = None
    for change in (lambda: None, *changes):
        change()
        expected = function(*args)
        assert previous is None or expected.tobytes() != previous.tobytes(), "the change had no effect"
        assert_same(jitted(*args), expected)
        with counted() as new:
            assert_same(jitted(*args), expected)
        assert new["traces"] == 0
        previous = expected


def scaled(x):
    return x * SCALE


def test_a_global_is_followed_through_values_that_compare_equal(rebind):
    values = (3, 1, True, 1.0, 0.0, -0.0)
    jitted = thor.jit(lambda x: scaled(x))
    for value in values:
        rebind("SCALE", value)
        assert_same(jitted(np.array([True])), np.array([True]) * value)


def test_a_captured_array_is_an_argument_even_with_no_traced_operand(rebind):
    rebind("WEIGHTS", np.ones(4, np.float32))
    jitted = thor.jit(lambda x: x + WEIGHTS * 2 + np.sqrt(WEIGHTS).sum() + WEIGHTS[0])
    jitted(X)
    with counted() as new:
        WEIGHTS[:] = 4
        assert_same(jitted(X), X + 20)
        rebind("WEIGHTS", np.zeros(4, np.float32))
        assert_same(jitted(X), X)
    assert new["traces"] == 0
    assert type(WEIGHTS) is np.ndarray


def test_a_captured_array_may_change_shape_and_dtype_or_become_a_number(rebind):
    replacements = (np.arange(8).reshape(2, 4), np.full(4, 3, np.int8), 7.5, np.float64(2))
    follows(lambda x: x * WEIGHTS, *[functools.partial(rebind, "WEIGHTS", value) for value in replacements])


def test_closure_variables_are_followed():
    offset = np.zeros(4, np.float32)

    def replace():
        nonlocal offset
        offset = 5

    follows(lambda x: sum(x + offset * k for k in range(2)), lambda: offset.fill(1), replace)


def test_only_the_keys_that_are_read_are_checked():
    config = {"dt": 0.5, "step": 0, "nested": [0, {"gain": 2}]}
    function = lambda x: x * config["dt"] * config["nested"][1]["gain"]  # noqa: E731
    follows(function, lambda: config.update(dt=3), lambda: config["nested"][1].update(gain=4))
    jitted = thor.jit(function)
    with counted() as new:
        for config["step"] in range(3):
            jitted(X)
    assert new["traces"] == 1


def test_containers_that_are_iterated_are_followed_whole():
    terms, table = [1.0, np.ones(4, np.float32)], {"a": 1}
    follows(
        lambda x: sum((term * 2 for term in terms), x) + sum(table.values()) + table.get("c", 0),
        lambda: terms.append(3),
        lambda: terms[1].fill(7),
        lambda: table.update(b=2),
        lambda: table.update(c=2),
    )


Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: object


@pytest.mark.parametrize(
    ("hold", "fetch"),
    [
        (lambda w: (0, (w,)), lambda held: held[1][0]),
        (lambda w: Pair(0, w), lambda held: held.second),
        (lambda w: [w], lambda held: held[-1]),
        (lambda w: collections.deque([w]), lambda held: held[0]),
        (Frozen, lambda held: held.value),
        (lambda w: types.SimpleNamespace(w=w), lambda held: getattr(held, "W".lower())),
        (lambda w: types.MappingProxyType({"w": w}), lambda held: held["w"]),
        (lambda w: type("Settings", (), {"w": w}), lambda held: held.w),
        (lambda w: type("Settings", (), {"w": w})(), lambda held: held.w),
        (lambda w: functools.partial(np.multiply, w), lambda held: held(1)),
        (lambda w: functools.partial(lambda k: k, k=w), lambda held: held()),
        (lambda w: lambda default=w: default, lambda held: held()),
        (lambda w: thor.jit(lambda: w + 0), lambda held: held()),
    ],
)
def test_an_array_is_found_in_any_holder(hold, fetch):
    weights = np.ones(4, np.float32)
    held = hold(weights)
    follows(lambda x: x + fetch(held) * 2, lambda: weights.fill(3))
    assert type(fetch(held)) is np.ndarray


class Layer:
    gain = 1

    def __init__(self, value):
        self.w = np.full(4, value, np.float32)

    @property
    def doubled(self):
        return self.w * 2

    def apply(self, x):
        return scaled(x) * self.doubled * self.gain

    def __call__(self, x):
        return self.apply(x)


class Shifted(Layer):
    def apply(self, x):
        return super().apply(x) + 1


class Model:
    def __init__(self):
        self.layers = [Layer(1), Shifted(2)]

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x

    jitted = thor.jit(forward)


def test_methods_properties_and_base_classes_are_followed(rebind, monkeypatch):
    model = Model()
    follows(
        model.forward,
        lambda: model.layers[1].w.fill(5),
        lambda: setattr(model.layers[0], "w", np.arange(4, dtype=np.float32)),
        lambda: model.layers.append(Layer(3)),
        lambda: monkeypatch.setattr(Layer, "gain", 2),
        lambda: setattr(model.layers[0], "gain", 7),
        lambda: rebind("SCALE", 9),
        lambda: setattr(model.layers[1], "apply", np.negative),
    )


def test_a_jitted_method_tells_instances_apart():
    first, second = Model(), Model()
    second.layers[0].w[:] = 9
    for model in (first, second, first):
        assert_same(model.jitted(X), model.forward(X))
    bound = second.jitted
    second.layers[0].w[:] = 4
    assert_same(bound(X), second.forward(X))
    assert len(bound.plan(X).kernels) == 1


def test_a_helper_in_another_module_is_followed():
    module = types.ModuleType("helpers")
    exec("RATE = 2\nTABLE = None\ndef helper(x):\n    return x * RATE + TABLE * 2", vars(module))
    module.TABLE = np.ones(4, np.float32)
    follows(
        lambda x: module.helper(x),
        lambda: setattr(module, "RATE", 3),
        lambda: module.TABLE.fill(0),
        lambda: setattr(module, "helper", np.negative),
    )


def test_a_mutable_static_argument_is_followed():
    chosen = {1}
    follows(lambda x, chosen: x * sum(chosen), lambda: chosen.add(2), args=(X, chosen))


def test_two_names_for_one_array_may_part():
    state = types.SimpleNamespace(a=np.ones(4, np.float32))
    state.b = state.a
    follows(lambda x: x + state.a * 2 + state.b, lambda: setattr(state, "b", np.zeros(4, np.float32)))


def test_a_traced_index_reads_a_captured_table():
    table = np.arange(10.0) ** 2
    follows(lambda i: table[i], lambda: table.fill(1), args=(np.array([3, -1]),))


def test_a_captured_lazy_tensor_is_followed():
    weights = thor.asarray(X) + 1
    jitted = thor.jit(lambda x: x + weights * 2)
    assert_same(jitted(X), X + (X + 1) * 2)
    weights[0] = 10
    assert jitted(X)[0] == 20


def test_a_captured_array_is_updated_in_place_on_every_call():
    state = types.SimpleNamespace(total=np.zeros(4, np.float32))
    total = state.total

    @thor.jit
    def accumulate(x):
        state.total += x

    with counted() as new:
        for _ in range(3):
            accumulate(X)
    assert new["traces"] == 1
    assert state.total is total
    assert_same(total, 3 * X)


def test_rebinding_captured_state_to_a_traced_array_is_refused():
    state = types.SimpleNamespace(total=np.zeros(4))

    def accumulate(x):
        state.total = state.total + x

    with pytest.raises(TypeError, match=r"`total`.*in place"):
        thor.jit(accumulate)(X)
    assert_same(state.total, np.zeros(4))


def test_a_table_that_is_made_on_first_use_stays_a_numpy_array():
    state = types.SimpleNamespace(table=None)

    def function(x):
        if state.table is None:
            state.table = np.arange(4, dtype=np.float32)
        return x + state.table

    jitted = thor.jit(function)
    assert_same(jitted(X), 2 * X)
    state.table[:] = 1
    assert_same(jitted(X), X + 1)


def test_side_effects_happen_only_while_tracing():
    count, counts, log = 0, {"calls": 0}, []

    @thor.jit
    def function(x):
        nonlocal count
        count += 1
        counts["calls"] += 1
        log.append(x.shape)
        return x + 1

    for x in (X, X[:2], X, X[:2]):
        function(x)
    assert (count, counts, log) == (2, {"calls": 2}, [(4,), (2,)])


def test_a_counter_that_the_result_depends_on_is_not_stale():
    step = 0

    @thor.jit
    def function(x):
        nonlocal step
        step += 1
        return x * step

    assert [function(X)[1] for _ in range(3)] == [1, 2, 3]


def test_an_imported_creation_function_makes_a_scratch_array():
    def function(x):
        out = zeros(5)
        out[1:] = x
        return out

    assert_same(thor.jit(function)(X), function(X))
    assert zeros is np.zeros


def test_other_threads_see_numpy_while_one_traces():
    seen = []

    def look():
        seen.extend([np.zeros(2), WEIGHTS * 2, np.exp(WEIGHTS), WEIGHTS[:2], np.asarray(WEIGHTS)])

    def function(x):
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        return x * WEIGHTS

    thor.jit(function)(X)
    assert [type(value) for value in seen] == [np.ndarray] * 5


def test_two_threads_trace_over_the_same_capture_at_once():
    barrier, results = threading.Barrier(2, timeout=60), {}

    def run(k):
        def function(x):
            barrier.wait()
            return x + WEIGHTS * k + np.zeros(4, np.float32)

        results[k] = thor.jit(function)(X)

    threads = [threading.Thread(target=run, args=(k,)) for k in (1, 2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(results[1], X + 1)
    assert_same(results[2], X + 2)
    assert type(WEIGHTS) is np.ndarray
    assert np.zeros is zeros


def test_captures_are_restored_after_an_error():
    with pytest.raises(ZeroDivisionError):
        thor.jit(lambda x: WEIGHTS * (1 // 0))(X)
    assert type(WEIGHTS) is np.ndarray
    assert np.zeros is zeros


GENERATOR = np.random.default_rng(0)
SYSTEM = random.SystemRandom()
NORMAL = np.random.default_rng(1).normal


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.rand(4),
        lambda: GENERATOR.random(4),
        lambda: NORMAL(size=4),
        lambda: np.random.default_rng().random(4),
        lambda: random.random(),
        lambda: random.gauss(0, 1) + random.randrange(2**30),
        lambda: SYSTEM.random(),
    ],
)
def test_random_draws_are_fresh_on_every_call_with_one_warning(draw):
    jitted = thor.jit(lambda x: x + draw())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = {jitted(X).tobytes() for _ in range(3)}
    assert len(results) == 3
    assert [("random" in str(warning.message), warning.filename) for warning in caught] == [(True, __file__)]


def test_a_generator_argument_advances_as_in_numpy():
    jitted = thor.jit(lambda x, generator: x + generator.random(4))
    ours, theirs = np.random.default_rng(5), np.random.default_rng(5)
    with pytest.warns(RuntimeWarning, match="random"):
        for _ in range(2):
            assert_same(jitted(X, ours), X + theirs.random(4))
