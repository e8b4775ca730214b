"""Streams, events and asynchronous copies. The emulator defers work, so a missing dependency gives a wrong answer."""

import concurrent.futures
import types

import numpy as np
import pytest

import thor
from support import foreign_arrays
from support.compare import assert_same
from support.gpu_runtime import X, double, driver_calls, increment, on_gpu, start_afresh, take

pytestmark = pytest.mark.cuda

WAITS = {"cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize"}


@pytest.fixture(autouse=True)
def _no_stale_answers():
    """A cached block may hold the right answer from an earlier test."""
    start_afresh()


def test_a_read_waits_for_a_write_on_another_stream():
    y = on_gpu(X)
    for _ in range(3):
        with thor.Stream():
            y = double(y)
    assert_same(y.numpy(), X * 8)


def test_a_write_waits_for_reads_on_other_streams():
    x, reads = on_gpu(X), []
    for _ in range(20):
        with thor.Stream():
            reads.append(double(x))
    with thor.Stream():
        increment(x)
        assert_same(x.numpy(), X + 1)
    for read in reads:
        assert_same(read.numpy(), X * 2)


@pytest.mark.emulator
def test_streams_that_only_read_the_same_tensor_do_not_wait_for_each_other():
    x, first, second = on_gpu(X), thor.Stream(), thor.Stream()
    with first:
        double(x)
        event = thor.Event().record()
    with second:
        double(x).numpy()
        with driver_calls() as made:
            double(x)
    assert not event.is_done()
    assert "cuStreamWaitEvent" not in made


@pytest.mark.emulator
def test_with_blocks_nest_and_belong_to_their_thread():
    outer, inner = thor.Stream(), thor.Stream()
    with outer:
        with inner:
            in_inner = thor.Event().record()
        in_outer = thor.Event().record()
        elsewhere = concurrent.futures.ThreadPoolExecutor(1).submit(lambda: thor.Event().record()).result()
    outer.synchronize()
    assert [event.is_done() for event in (in_inner, in_outer, elsewhere)] == [False, True, False]


@pytest.mark.parametrize("through_event", [False, True])
def test_a_stream_can_wait_for_another(through_event):
    first, second = thor.Stream(), thor.Stream()
    event = thor.Event().record(first)
    second.wait(event if through_event else first)
    second.synchronize()
    assert event.is_done()


def test_events_time_the_work_between_them():
    start = thor.Event(timing=True).record()
    double(on_gpu(X))
    end = thor.Event(timing=True).record()
    assert start.elapsed_ms(end) > 0
    assert end.is_done()


def test_another_librarys_stream_is_wrapped_in_any_of_its_spellings():
    handle = foreign_arrays.new_stream()
    spellings = [{"__cuda_stream__": lambda: (0, handle)}, {"cuda_stream": handle}, {"ptr": handle}]
    streams = [thor.Stream.wrap(handle), *(thor.Stream.wrap(types.SimpleNamespace(**s)) for s in spellings)]
    assert {(stream.__cuda_stream__(), stream.device.name) for stream in streams} == {((0, handle), "cuda:0")}
    assert thor.Stream.wrap(0) == thor.Stream.wrap(2) == thor.Stream.wrap(thor.Stream.wrap(1))


def test_a_tensor_outlives_the_foreign_stream_that_made_it():
    handle = foreign_arrays.new_stream()
    with thor.Stream.wrap(handle):
        y = double(on_gpu(X))
    foreign_arrays.driver("cuStreamDestroy_v2", handle)
    assert_same(double(y).numpy(), X * 4)


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda: thor.Stream("cpu"), ValueError, "the CPU has no streams"),
        (lambda: thor.Stream(0), TypeError, "Stream.wrap"),
        (lambda: thor.Stream.wrap("cuda"), TypeError, "neither a CUDA stream nor the handle"),
        (lambda: thor.Stream().wait(3), TypeError, "thor.Event or a thor.Stream"),
        (lambda: thor.Event().record().elapsed_ms(thor.Event().record()), ValueError, "timing=True"),
        (lambda: thor.Event(timing=True).elapsed_ms(thor.Event(timing=True)), ValueError, "recorded"),
        (lambda: thor.asarray(X).to("cuda", pinned=True), ValueError, "goes with 'cpu'"),
    ],
)
def test_misuse_is_explained(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse()


@pytest.mark.emulator
def test_a_pipeline_of_pinned_copies_never_waits():
    batches = thor.asarray(np.stack([X, X + 1, X + 2])).to("cpu", pinned=True)
    upload, download = thor.Stream(), thor.Stream()
    double(on_gpu(X))
    with driver_calls() as made:
        results = [double(batch.to("cuda", stream=upload)).to("cpu", stream=download, pinned=True) for batch in batches]
    assert WAITS.isdisjoint(made)
    assert made["cuMemHostAlloc"] == len(results)  # None for staging.
    assert_same(results[0].numpy(), X * 2)
    assert_same(double(results[1]).numpy(), (X + 1) * 4)
    assert_same((results[2][1:] + 1).numpy(), X[1:] * 2 + 5)


def test_a_write_to_pinned_memory_waits_for_the_copy_that_reads_it():
    pinned = thor.asarray(X).to("cpu", pinned=True)
    for step in range(2):
        uploaded = pinned.to("cuda", stream=thor.Stream())
        increment(pinned)
        assert_same(uploaded.numpy(), X + step)


def test_threads_share_tensors_and_keep_their_own_errors():
    shared = on_gpu(X)
    add, take_from_host = thor.jit(np.add), thor.jit(take, device="cuda")

    def work(number):
        with thor.Stream() if number % 2 else thor.Stream.wrap(0):
            for step in range(10):
                assert_same(add(shared, on_gpu(X * number + step)).numpy(), X * (number + 1) + step)
                with pytest.raises(IndexError, match=f"index {100 + number} "):
                    take_from_host(X, np.array([0, 100 + number]))

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
