"""What a jitted function takes, what it returns, and when it traces again."""

import collections
import copy
import dataclasses
import gc
import inspect
import math
import pickle
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import thor
from support.compare import assert_same, memory_order
from support.counting import counted

X = np.arange(12, dtype=np.float32).reshape(3, 4)
Pair = collections.namedtuple("Pair", "first second")


@thor.jit
def affine(x, gain=2):
    """Doubles and adds one."""
    return x * gain + 1


def test_nests_go_in_and_come_out():
    def function(pair, *, named):
        nested = collections.OrderedDict(b=[named["w"][0] * 2], a=None)
        return {"pair": Pair(pair.first + pair.second, "label"), 3: (nested, 7)}

    jitted = thor.jit(function)
    for x in (X, X + 1):
        result = jitted(Pair(x, 1.5), named={"w": [x]})
        assert type(result["pair"]) is Pair
        assert_same(result["pair"].first, x + 1.5)
        assert (result["pair"].second, result[3][1], type(result[3][0])) == ("label", 7, collections.OrderedDict)
        assert list(result[3][0]) == ["b", "a"]
        assert_same(result[3][0]["b"][0], x * 2)


def test_dicts_with_other_keys_or_order_are_told_apart():
    jitted = thor.jit(lambda d: d["a"] - d["b"])
    assert_same(jitted({"a": X, "b": 0 * X}), X)
    assert_same(jitted({"b": X, "a": 0 * X}), 0 - X)


def test_a_dataclass_goes_in_and_comes_out():
    @dataclasses.dataclass
    class State:
        position: object
        name: str

    state = State(X.copy(), "start")
    jitted = thor.jit(lambda state: State(state.position * 2, state.name))
    jitted(state)
    state.position += 1
    assert_same(jitted(state).position, (X + 1) * 2)


def test_a_warm_call_runs_no_python():
    class Model:
        w = X

        @thor.jit
        def forward(self, x, k, scalar):
            return {"y": x * self.w * k + scalar, "view": x.T, "total": x.sum()}

    model, scalar, calls = Model(), np.float32(1), []
    model.forward(X, 1.5, scalar=scalar)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    bound = model.forward
    bound(X, 2.5, scalar=scalar)
    model.forward(X, 3.5, scalar=scalar)
    sys.setprofile(None)
    assert calls == []


def test_floats_and_numpy_scalars_are_run_time_values():
    function = lambda x, a, b: x * (1 - a / 3) + -a * b + np.sqrt(a)  # noqa: E731
    jitted = thor.jit(function)
    with counted() as new:
        for k in range(200):
            assert_same(jitted(X, k / 7, np.int16(k)), function(X, k / 7, np.int16(k)))
    assert new["traces"] == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda k: 1 if k > 2 else 5,
        math.sqrt,
        int,
        round,
        np.float32,
        lambda k: k**3,
        lambda k: 7 // k,
        lambda k: max(k * 2, 4),
        lambda k: len(f"{k}"),
        lambda k: {1.25: 3}.get(k, 4),
        lambda k: k.is_integer(),
        lambda k: int(np.ceil(k)),
        lambda k: np.arange(0, k).sum(),
        lambda k: np.array([k, 1])[0],
    ],
)
def test_a_float_becomes_static_when_python_needs_it(use):
    function = lambda x, k, free: x * use(k) + free  # noqa: E731
    jitted = thor.jit(function)
    with counted() as new:
        for free, k in enumerate((1.25, 3.0, 1.25, 3.0)):
            assert_same(jitted(X, k, float(free)), function(X, k, float(free)))
    assert new["traces"] <= 2


def test_a_traced_float_passes_for_a_float():
    assert thor.jit(lambda k: (isinstance(k, float), np.isscalar(k), np.ndim(k)))(1.5) == (True, True, 0)


@pytest.mark.parametrize("kind", [float, np.float32])
def test_a_scalar_exponent_gives_numpys_special_cases(kind):
    x = np.array([-np.inf, -0.0, 3, 1e-20], np.float32)
    jitted = thor.jit(lambda x, p: x**p)
    with np.errstate(all="ignore"):
        for exponent, expected in ((2, x * x), (0.5, np.sqrt(x)), (-1, 1 / x)):
            assert_same(jitted(x, kind(exponent)), expected)


def test_a_new_int_traces_again_but_does_not_compile():
    affine(X, 5)
    with counted() as new:
        assert_same(affine(X, 6), X * 6 + 1)
    assert (new["traces"], new["compilations"]) == (1, 0)


def test_static_argnames_apply_by_position_and_by_keyword():
    @thor.jit(static_argnames="k")
    def function(x, k):
        return x * k, type(k)

    for k in (0.0, -0.0, np.float32(2)):
        for result, kind in (function(X, k), function(X, k=k)):
            assert_same(result, X * k)
            assert kind is type(k)


def test_equal_static_objects_share_a_trace_unless_what_is_read_differs():
    @dataclasses.dataclass(frozen=True)
    class Options:
        shift: object

    flags = np.array([True])
    jitted = thor.jit(lambda x, options, part, dtype: (x + options.shift)[part].astype(dtype))
    with counted() as new:
        for shift in (1, 1, True):
            assert_same(jitted(flags, Options(shift), slice(0, 1), np.int8), (flags + shift).astype(np.int8))
    assert new["traces"] == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.T * 2,
        lambda x: x.transpose(1, 2, 0) + 1,
        lambda x: (x * 2).transpose(2, 0, 1),
        lambda x: x.T.sum(axis=1),
        lambda x: x.T.astype(np.float64),
        lambda x: x.T.copy(),
        lambda x: x.T + np.ones(x.T.shape),
        lambda x: np.zeros_like(x.T),
        lambda x: np.concatenate([x.T, x.T]),
        lambda x: np.cumsum(x.T, axis=1),
        lambda x: x[:, [0, 2]],
    ],
)
def test_results_have_numpys_memory_order(function):
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    result = thor.jit(function)(x)
    assert_same(result, function(x))
    assert memory_order(result) == memory_order(function(x))


def test_results_are_of_the_kind_that_numpy_gives():
    function = lambda x, k: (x.sum(), x[0, 0], x[0, 0, ...], np.where(True, x[0, 0], 1), k, k * 2, x.ndim)  # noqa: E731
    assert list(map(type, thor.jit(function)(X, 1.5))) == list(map(type, function(X, 1.5)))


def test_a_view_of_an_argument_comes_back_as_a_view_with_no_launch():
    function = lambda x: (x, x[::-1, 1:].T, x.reshape(2, 6), np.broadcast_to(x, (2, 3, 4)))  # noqa: E731
    jitted = thor.jit(function)
    with counted() as new:
        for x in (X.copy(), X.copy()):
            assert jitted(x)[0] is x
            for result, expected in zip(jitted(x), function(x), strict=True):
                assert result.__array_interface__ == expected.__array_interface__
    assert new["launches"] == 0


def test_results_share_memory_exactly_where_numpys_do():
    def function(x):
        y = x + 1
        return y, y, y[1:].T, y.copy(), x + 1, x.copy(), x.T.reshape(-1), np.zeros(3), np.zeros(3), x

    def sharing(arrays):
        return [[np.shares_memory(a, b) for a in arrays] for b in arrays]

    assert sharing(thor.jit(function)(X)) == sharing(function(X))


def test_each_call_gets_its_own_constant_result():
    jitted = thor.jit(lambda: (np.array([1, 2]), np.hanning(3)))
    for result in jitted():
        result[...] = 9
    assert [result.tolist() for result in jitted()] == [[1, 2], [0, 1, 0]]


def test_a_large_result_is_an_ordinary_array():
    x = np.arange(100_000, dtype=np.float32)
    result = affine(x)
    assert result.flags.owndata
    assert result.base is None
    result.resize(200_000, refcheck=False)
    assert_same(result[:100_000], x * 2 + 1)


def test_a_call_keeps_neither_arguments_nor_results():
    x = X.copy()
    jitted = thor.jit(lambda x: (x + 1, x[0]))
    references = [weakref.ref(array) for array in (x, *jitted(x), *jitted(x))]
    del x
    assert [reference() for reference in references] == [None] * 5


def test_a_jitted_method_does_not_keep_its_instances():
    class Model:
        def __init__(self, gain):
            self.gain = gain

        @thor.jit
        def forward(self, x):
            return x * self.gain

    for gain in range(3):
        model = Model(gain)
        assert_same(model.forward(X), X * gain)
        reference = weakref.ref(model)
        del model
        gc.collect()
        assert reference() is None


def test_a_jitted_function_in_a_cycle_is_collected():
    class Model:
        def __init__(self):
            self.gain = 2
            self.forward = thor.jit(lambda x: x * self.gain)

    model = Model()
    model.forward(X)
    reference = weakref.ref(model.forward)
    del model
    gc.collect()
    assert reference() is None


@pytest.mark.filterwarnings("ignore:jit. .* has been traced")
def test_the_cache_is_bounded_and_keeps_what_is_in_use():
    jitted = thor.jit(lambda k: k)
    with counted() as new:
        for k in range(1, 1000):
            assert (jitted(0), jitted(k)) == (0, k)
        jitted(1)
    assert new["traces"] == 1001


def test_threads_that_arrive_together_trace_once():
    jitted, barrier, results = thor.jit(lambda x: x * X + 3), threading.Barrier(8), []

    def run():
        barrier.wait()
        results.append(jitted(X).tobytes())

    threads = [threading.Thread(target=run) for _ in range(8)]
    with counted() as new:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert results == [(X * X + 3).tobytes()] * 8
    assert new["traces"] == 1


def test_a_jitted_function_inside_another_fuses_with_it():
    assert [kernel.kind for kernel in thor.jit(lambda x: affine(affine(x))).plan(X).kernels] == ["map"]


def test_a_jitted_function_looks_like_the_original():
    assert (affine.__name__, affine.__doc__) == ("affine", "Doubles and adds one.")
    assert list(inspect.signature(affine).parameters) == ["x", "gain"]
    assert pickle.loads(pickle.dumps(affine)) is affine
    assert_same(copy.deepcopy(thor.jit(np.negative))(X), -X)


def test_a_plan_needs_only_specs_and_runs_nothing():
    with counted() as new:
        plan = affine.plan(thor.spec((1 << 20, 1 << 20), "float32"), gain=0.5)
        plan.compile()
    (kernel,) = plan.kernels
    assert (kernel.kind, kernel.bytes_moved >> 40, kernel.flops >> 40, plan.peak_bytes) == ("map", 8, 2, 0)
    assert "define" in kernel.source
    assert "map" in str(plan)
    assert new["launches"] == 0


def test_the_first_call_imports_nothing_heavy():
    heavy = ("llvmlite", "ml_dtypes", "cuda.pathfinder", "torch", "scipy", "numpy.random")
    script = f"import sys, numpy, thor; thor.jit(numpy.exp)(numpy.ones(3)); print(sys.modules.keys() & {heavy})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_devices_and_build_info_agree():
    cpu = thor.devices()[0]
    assert thor.build_info()["devices"]["cpu"]["target"] == cpu.target
    assert_same(thor.jit(np.negative, device=cpu)(X), -X)
