"""The caching allocator."""

import emulator
import numpy as np
import pytest

import thor
from support.compare import assert_same
from support.gpu_runtime import X, address_of, bytes_in_use, double, driver_calls, gpu, on_gpu, start_afresh

pytestmark = pytest.mark.cuda

MEBIBYTE = 1 << 20


@pytest.fixture(autouse=True)
def _empty_cache():
    start_afresh()


def mebibytes(count):
    return on_gpu(np.zeros(int(count * MEBIBYTE), np.uint8))


def test_a_stream_gets_its_own_block_back_at_once():
    x, before = on_gpu(X), bytes_in_use()
    with thor.Stream():
        assert len({address_of(double(x)) for _ in range(5)}) == 1
    assert bytes_in_use() == before


@pytest.mark.parametrize("reader", [thor.Stream, lambda: thor.Stream.wrap(0)], ids=["own", "default"])
def test_a_block_is_not_reused_while_another_stream_reads_it(reader):
    with thor.Stream():
        x = on_gpu(X)
        with reader():
            y = double(x)
        del x
        assert_same(on_gpu(-X).numpy(), -X)
    assert_same(y.numpy(), X * 2)


def test_another_stream_gets_a_block_once_its_work_is_done():
    with thor.Stream() as first:
        address = address_of(on_gpu(X))
    first.synchronize()
    assert address_of(on_gpu(X)) == address


@pytest.mark.emulator
def test_a_host_that_runs_ahead_does_not_pin_ever_more_memory():
    with driver_calls() as made:
        tensors = [on_gpu(X + step) for step in range(200)]
    assert made["cuMemHostAlloc"] <= 64
    assert [tensor[0].item() for tensor in tensors] == list(range(200))


def test_large_arrays_of_nearly_one_size_share_a_block():
    assert len({address_of(mebibytes(1.01 + step / 100)) for step in range(5)}) == 1


@pytest.mark.emulator
def test_a_small_array_has_an_allocation_of_exactly_its_size():
    """So that the emulator and compute-sanitizer see a kernel that overruns it."""
    on_gpu(X)
    with emulator.recording() as launches:
        double(on_gpu(X[:63]))
    assert [buffer.size for buffer in launches[0].buffers] == [252, 252]


@pytest.mark.emulator
def test_small_blocks_of_ever_new_sizes_do_not_pile_up():
    before, sizes = emulator.allocated_bytes(), range(2, 4200)
    for size in sizes:
        on_gpu(np.zeros(size, np.uint8))
    assert emulator.allocated_bytes() - before < sum(sizes) / 10


@pytest.mark.emulator
def test_emptying_the_cache_returns_memory_to_the_driver():
    before, pinned = emulator.allocated_bytes(), emulator.pinned_bytes()
    mebibytes(1)
    assert emulator.allocated_bytes() == before + MEBIBYTE
    gpu().empty_cache()
    assert (emulator.allocated_bytes(), emulator.pinned_bytes()) == (before, pinned)


@pytest.mark.emulator
def test_the_cache_is_freed_before_memory_is_said_to_have_run_out():
    with emulator.memory_limit(emulator.allocated_bytes() + 4 * MEBIBYTE):
        with thor.Stream():
            mebibytes(3)
        with driver_calls() as made:
            held = mebibytes(2)
        assert made["cuMemFree_v2"] == 1
        with pytest.raises(
            MemoryError, match=r"cuda:0: out of memory: 3145728 bytes are needed, 2 of \d+ MiB are free"
        ):
            mebibytes(3)
        with pytest.raises(MemoryError, match="out of memory"):
            thor.jit(np.negative, device="cuda")(np.zeros(MEBIBYTE * 3 // 2, np.int8))
        del held
        assert not mebibytes(3).numpy().any()


def test_an_impossible_result_is_a_memory_error_and_later_calls_work():
    with pytest.raises(MemoryError, match="cuda:0: out of memory"):
        thor.eval(thor.ones(1 << 38, "float32", device="cuda"))
    assert_same(double(on_gpu(X)).numpy(), X * 2)


@pytest.mark.emulator
def test_the_cache_makes_room_for_a_new_kernels_code():
    x = on_gpu(X)
    function = thor.jit(lambda x: np.floor(np.minimum(x, 9) / 2) - np.ceil(x))
    with emulator.memory_limit(emulator.allocated_bytes()), pytest.raises(MemoryError, match="out of memory"):
        function(x)
    mebibytes(1)
    with emulator.memory_limit(emulator.allocated_bytes()):
        assert_same(function(x).numpy(), function.__wrapped__(X))
