"""Ways that fusing compilers go wrong between calls: confused caches, deep graphs, threads and forks."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import thor
from support.compare import assert_same
from support.data import DTYPES, small_integers

SCALE = 2


def test_known_equal_keys(device):
    add = thor.jit(lambda x, k: x + k, device=device)
    x = np.array([True])
    for _ in range(2):
        assert_same(add(x, 1), np.int64([2]))
        assert_same(add(x, True), np.array([True]))
        assert_same(add(x, 1.0), np.float64([2]))


EQUAL_KEYS = [1, True, 1.0, np.float32(1), np.float64(1), np.int8(1), np.True_, np.array(1), np.ones(1), 0, 0.0, -0.0]
EQUAL_KEYS += [-1, -2]  # Python gives these one hash.


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [(lambda k: k, lambda k: k), (lambda k: {"k": (k,)}, lambda nest: nest["k"][0])],
    ids=["bare", "nested"],
)
def test_equal_arguments_of_different_kinds_are_told_apart(device, wrap, unwrap):
    multiply = thor.jit(lambda x, k: x * unwrap(k), device=device)
    x = np.ones(19, np.int8)
    for k in EQUAL_KEYS * 2:
        assert_same(multiply(x, wrap(k)), x * k, label=repr(k))


def test_equal_static_arguments_of_different_kinds_are_told_apart(device):
    multiply = thor.jit(lambda x, k: x * k, device=device, static_argnames=("k",))
    x = np.ones(19, bool)
    for k in [1, True, 1.0, 0.0, -0.0, 0, False] * 2:
        assert_same(multiply(x, k=k), x * k, label=repr(k))


def test_equal_constants_in_one_graph_are_told_apart(device):
    def products(x):
        return x * 0.0, x * -0.0, x * 1, x * 1.0, x * True

    x = np.ones(19, bool)
    for result, answer in zip(thor.jit(products, device=device)(x), products(x), strict=True):
        assert_same(result, answer)


def test_arrays_of_equal_size_are_told_apart(device, rng):
    square = thor.jit(lambda x: x * x, device=device)
    arrays = [small_integers(rng, 12, dtype) for dtype in DTYPES]
    for x in arrays + [arrays[-1].reshape(shape) for shape in [(3, 4), (4, 3), (12, 1), (1, 12)]]:
        assert_same(square(x), x * x)


def test_known_stale_global(device, monkeypatch):
    scale = thor.jit(lambda x: x * SCALE, device=device)
    assert_same(scale(np.float32([1])), np.float32([2]))
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert_same(scale(np.float32([1])), np.float32([3]))


def scale_by_global(x):
    return x * SCALE


@pytest.mark.parametrize("place", ["helper", "closure", "attribute", "key"])
def test_no_capture_is_served_stale(device, monkeypatch, place):
    value, model, settings = None, SimpleNamespace(layer=SimpleNamespace()), {}
    functions = {
        "helper": lambda x: scale_by_global(x),
        "closure": lambda x: x * value,
        "attribute": lambda x: x * model.layer.weight,
        "key": lambda x: x * settings["scale"],
    }
    scale = thor.jit(functions[place], device=device)
    x = np.ones(3, np.int8)
    for value in (2, 3, 3.0, 0.0, -0.0, np.float32(5), np.arange(3), np.arange(3) + 1, np.ones((2, 3), np.float16)):
        monkeypatch.setitem(globals(), "SCALE", value)
        model.layer.weight = settings["scale"] = value
        assert_same(scale(x), x * value, label=repr(value))
    value[0] = 7
    assert_same(scale(x), x * value)


def decay(x):
    for _ in range(5000):
        x = x * 0.999 + 1
    return x


def diamonds(x):
    """Expanded as a tree, this has 2**300 leaves."""
    for _ in range(300):
        x = x * 0.5 + abs(x) * 0.25
    return x


def views(x):
    for _ in range(500):
        x = x[::-1].reshape(6, 11).T.reshape(-1)
    return x + 1


def stencils(x):
    """Fused whole, this reads each input 2**40 times."""
    for _ in range(40):
        x = (x[1:] + x[:-1]) * 0.5
    return x


def updates(x):
    out = x.copy()
    for step in range(300):
        out[step % 66] += out[step * 7 % 66]
    return out


def rolls(x):
    for _ in range(100):
        x = np.concatenate([x[3:], np.pad(x[:2], (1, 0))]) + 1
    return x


def extremes(x):
    for _ in range(100):
        x = x * 0.5 - x.max()
    return x


@pytest.mark.parametrize("function", [decay, diamonds, views, stencils, updates, rolls, extremes])
def test_deep_graphs_give_numpys_bits(device, rng, function):
    x = rng.standard_normal(66, np.float32)
    assert_same(thor.jit(function, device=device)(x), function(x))


def test_a_function_of_hundreds_of_arrays(device, rng):
    arrays = [rng.standard_normal(19, np.float32) for _ in range(600)]
    assert_same(thor.jit(lambda arrays: sum(arrays), device=device)(arrays), sum(arrays))


def standardize(x):
    """Several kernels with temporaries between them, and sums whose bits depend on their order."""
    centred = x - x.mean(axis=0)
    return np.cumsum(centred / centred.std(), axis=1)


def test_eight_threads_get_the_same_bits(device, rng):
    columns = 257 if device == "cpu" else 33  # Enough for the CPU to use its own threads too.
    arrays = [rng.standard_normal((2003 + k % 2, columns), np.float32) for k in range(8)]
    shared = thor.jit(standardize, device=device)  # Not yet traced: the threads race for that too.
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(shared, arrays * 4))
    alone = thor.jit(standardize, device=device)
    for result, answer in zip(results, [alone(x) for x in arrays] * 4, strict=True):
        assert_same(result, answer)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_runs_old_kernels_and_compiles_new_ones(rng):
    def child():
        assert_same(function(x), answer)
        assert_same(thor.jit(lambda x: x * 1.0625 - 17)(x), x * 1.0625 - 17)

    x = rng.standard_normal((2003, 257), np.float32)
    function = thor.jit(standardize)
    answer = function(x)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(timeout=120)
    process.kill()
    assert process.exitcode == 0
    assert_same(function(x), answer)


def test_the_number_of_threads_does_not_change_the_bits():
    script = """if True:
        import zlib, numpy as np, thor
        x = np.random.default_rng(0).standard_normal((3001, 701), np.float32)
        sums = thor.jit(lambda x: (x.sum(), x.sum(axis=0), x.var(axis=1), np.cumsum(x), np.cumsum(x, axis=0)))
        print([zlib.crc32(result.tobytes()) for result in sums(x)])
    """
    outputs = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"THOR_NUM_THREADS": threads})
        for threads in ("1", "2", "7")
    }
    assert len(outputs) == 1
