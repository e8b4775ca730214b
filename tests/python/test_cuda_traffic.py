"""What kernels ask of memory, from the emulator's counters: sectors that are not needed, and bank conflicts."""

import numpy as np
import pytest

import thor
from benchmarks.accuracy import as_arrays
from benchmarks.workloads import WORKLOADS, row_softmax
from support.data import small_integers
from support.gpu import plan_for, workload_specs
from support.workloads import reduced_inputs

pytestmark = pytest.mark.emulator

NAMES = [name for name, workload in WORKLOADS.items() if workload.family != "contract"]
# These read an operand several times, and leave that to the caches.
REREADING = ["heat_step", "symmetrize", "nearest_centroid", "gravity"]
BOUNDED = [name for name in NAMES if WORKLOADS[name].kernels == 1 and name not in REREADING]


def record(function, *inputs):
    """The launches of one call, and its results."""
    import emulator

    with emulator.recording() as launches:
        results = as_arrays(thor.jit(function, device="cuda")(*inputs))
    assert launches
    return launches, results


def large(sizes):
    """Which are about as large as the largest."""
    return 2 * np.array(sizes) >= max(sizes)


def sector_ratio(function, *inputs):
    """The sectors of the large operands that one kernel moves, over those that they fill."""
    (launch,), results = record(function, *inputs)
    sizes = [array.nbytes for array in (*inputs, *results)]
    touched = [buffer.loads.distinct_sectors + buffer.stores.distinct_sectors for buffer in launch.buffers]
    return np.dot([buffer.sectors for buffer in launch.buffers], large(touched)) / (np.dot(sizes, large(sizes)) / 32)


def worst_bank_conflict(function, *inputs):
    return max(launch.worst_bank_conflict for launch in record(function, *inputs)[0])


def call_of(name):
    workload = WORKLOADS[name]
    return (lambda *arrays: workload.fn(thor, *arrays)), *reduced_inputs(workload)


@pytest.mark.parametrize("name", BOUNDED)
def test_workload_moves_hardly_more_sectors_than_it_needs(name):
    assert 1 <= sector_ratio(*call_of(name)) <= 1.15


@pytest.mark.parametrize("name", NAMES)
def test_workload_has_at_most_two_way_bank_conflicts(name):
    assert worst_bank_conflict(*call_of(name)) <= 2


@pytest.mark.parametrize("name", [name for name in NAMES if WORKLOADS[name].kernels == 1])
def test_a_reduced_workload_runs_the_kernel_of_its_full_size(name):
    function, *inputs = call_of(name)
    target = thor.devices()[1].target
    (reduced,) = plan_for(target, function, *(thor.spec(x.shape, x.dtype) for x in inputs)).kernels
    (full,) = plan_for(target, function, *workload_specs(WORKLOADS[name])).kernels
    assert reduced.source == full.source


def test_the_ratio_sees_a_strided_read(rng):
    x = small_integers(rng, (4096, 16), "float32")
    assert sector_ratio(lambda x: x[:, 0] + x[:, 3] + x[:, 5] + x[:, 7], x) == pytest.approx(2)


COALESCED = {
    "odd rows": (lambda x: row_softmax(np, x), (64, 1001)),
    "column sums": (lambda x: (x * x).sum(axis=0), (100, 2048)),
    "column scans": (lambda x: (x * x).cumsum(axis=0), (100, 2048)),
    "pairs": (lambda x: x[:, ::-1] * 2, (20_000, 2)),
}


@pytest.mark.parametrize("name", COALESCED)
def test_awkward_layouts_coalesce(rng, name):
    function, shape = COALESCED[name]
    assert 1 <= sector_ratio(function, small_integers(rng, shape, "float32")) <= 1.15


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(192, 320), (2048, 8), (16, 2048)], ids=str)
def test_tiles_coalesce_results_of_both_orders_with_few_bank_conflicts(rng, shape, dtype):
    def both_orders(x, y):
        total = x + y.T
        return total, np.asfortranarray(total * total)

    x, y = small_integers(rng, shape, dtype), small_integers(rng, shape[::-1], dtype)
    assert 1 <= sector_ratio(both_orders, x, y) <= 1.15
    assert 1 <= worst_bank_conflict(both_orders, x, y) <= 2
