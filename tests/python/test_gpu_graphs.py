"""Thor's own CUDA graphs, and its launches in a caller's."""

import numpy as np
import pytest

import thor
from support.compare import assert_same
from support.counting import counted
from support.foreign_arrays import Exchange, Graph, Interface, new_stream
from support.gpu_runtime import (
    WIDE,
    X,
    address_of,
    bytes_in_use,
    double,
    driver_calls,
    gpu,
    increment,
    on_gpu,
    plus_table,
    start_afresh,
    take,
    two_passes,
)

pytestmark = pytest.mark.cuda


@pytest.fixture(autouse=True)
def _no_stale_answers():
    start_afresh()


@pytest.mark.emulator
def test_a_loop_settles_on_one_graph_launch_for_each_call():
    function, x = thor.jit(two_passes), on_gpu(WIDE)
    with driver_calls() as first:
        y = function(x, 2.0)
    assert first["cuLaunchKernel"] > 1
    assert "cuGraphCreate" not in first
    for _ in range(3):
        y = function(x, 2.0)
    with driver_calls() as made, counted() as new:
        for _ in range(4):
            y = function(x, 2.0)
    assert made == {"cuGraphLaunch": 4}
    assert new["launches"] == 4 * first["cuLaunchKernel"]
    assert_same(y.numpy(), two_passes(WIDE, 2.0))


def test_queued_launches_of_a_graph_keep_their_own_addresses_and_scalars():
    function, streams, results = thor.jit(two_passes), [thor.Stream(), thor.Stream.wrap(0)], []
    for step in range(8):
        with streams[step % 2]:
            results.append(function(on_gpu(WIDE + step), float(step)))
    for step, result in enumerate(results):
        assert_same(result.numpy(), two_passes(WIDE + step, float(step)))


def test_a_callers_graph_replays_on_the_new_contents_of_its_inputs():
    function, x, stream = thor.jit(two_passes), on_gpu(WIDE), thor.Stream()
    function(x, 2.0), function(x, 2.0)  # It now has a graph of its own, which cannot be launched into a capture.
    with stream, Graph(stream.handle) as graph:
        increment(x)
        y = function(x, 2.0)
    for step in (1, 2):
        graph.replay()
        assert_same(y.numpy(), two_passes(WIDE + step, 2.0))
    graph.destroy()


def test_a_first_call_can_be_captured_and_its_constants_serve_later_calls():
    function = thor.jit(plus_table)
    x, stream = on_gpu(X), thor.Stream()
    with stream, Graph(stream.handle) as graph:
        y = function(x)
    assert_same(function(x).numpy(), X * 2)
    graph.replay()
    assert_same(y.numpy(), X * 2)
    graph.destroy()


def test_a_stream_that_blocks_on_the_default_one_can_be_captured(monkeypatch):
    """CuPy's streams do, unless told otherwise. Even an event on the default stream would spoil the capture."""
    monkeypatch.setattr(Interface, "stream", 1)
    x, lent, stream = on_gpu(X), Interface.full((64,), 3), thor.Stream.wrap(new_stream(blocking=True))
    double(x)  # The cache now has a block of the constant's size, last used on the default stream.
    with stream, Graph(stream.handle) as graph:
        y = thor.jit(lambda x, lent: plus_table(x) + lent)(x, lent)
    graph.replay()
    assert_same(y.numpy(), X * 2 + 3)
    graph.destroy()


@pytest.mark.emulator
def test_memory_that_a_graph_may_replay_is_held_until_the_graph_is_destroyed():
    before, x, stream = bytes_in_use(), on_gpu(X), thor.Stream()
    with stream:
        with Graph(stream.handle) as graph:
            between = double(x)
            y, addresses = double(between), {address_of(x), address_of(between)}
        del x, between
        gpu().empty_cache()
        others = [on_gpu(-X) for _ in range(4)]
    graph.replay()
    assert addresses.isdisjoint(map(address_of, others))
    assert_same(y.numpy(), X * 4)
    del y, others
    graph.destroy()
    gpu().synchronize()
    assert bytes_in_use() == before


def test_a_kernel_with_too_many_parameters_reads_them_from_a_table_even_in_a_replay():
    def function(x):
        return np.concatenate([x[: 3 + 2 * k : 2, ::3, ::2, ::3] for k in range(28)])

    array = np.arange(60 * 15 * 10 * 15, dtype=np.float32).reshape(60, 15, 10, 15)
    jitted, x, stream = thor.jit(function), on_gpu(array), thor.Stream()
    assert "parameters[" in jitted.plan(x, target=x.device.target).kernels[0].source
    with stream, Graph(stream.handle) as graph:
        y = jitted(x)
    assert_same(jitted(x).numpy(), function(array))
    graph.replay()
    assert_same(y.numpy(), function(array))
    graph.destroy()


def test_a_capture_can_fork_to_another_stream_and_join_again():
    x, main, side = on_gpu(X), thor.Stream(), thor.Stream()
    with main, Graph(main.handle) as graph:
        side.wait(main)
        y = double(x)
        with side:
            y = double(y)
        y = double(y)
    graph.replay()
    assert_same(y.numpy(), X * 8)
    graph.destroy()


@pytest.mark.parametrize("stream", [thor.Stream, lambda: thor.Stream.wrap(Exchange.stream)], ids=["own", "theirs"])
def test_calls_on_a_librarys_arrays_join_its_capture(stream):
    Exchange.stream = new_stream()
    x = Exchange.full((64,), 1)
    with stream(), Graph(Exchange.stream) as graph:
        y = double(double(x))
    x.fill(5)
    graph.replay()
    assert y.read() == [20] * 64
    graph.destroy()


def test_a_bad_index_in_a_replay_is_raised():
    x, indices, stream = on_gpu(X), on_gpu(np.array([0, 64])), thor.Stream()
    with stream, Graph(stream.handle) as graph:
        take(x, indices)
    graph.replay()
    with pytest.raises(IndexError, match="index 64"):
        stream.synchronize()
    graph.destroy()


def test_what_a_capture_forbids_is_refused_and_leaves_it_intact():
    x, stream = on_gpu(X), thor.Stream()
    with stream, Graph(stream.handle) as graph:
        y = double(x)
        for refused in (y.numpy, stream.synchronize, lambda: on_gpu(X), lambda: thor.jit(np.add)(x, X)):
            with pytest.raises(RuntimeError, match="being captured"):
                refused()
    graph.replay()
    assert_same(y.numpy(), X * 2)
    graph.destroy()
