"""The benchmark workloads are right and fuse within their budgets, and compilations stay bounded."""

import numpy as np
import pytest

import thor
from benchmarks.accuracy import as_arrays, find_fault
from benchmarks.fields import FIELDS
from benchmarks.runners import RUNNERS, float64_numpy
from benchmarks.sizes import SIZES, sized_inputs
from benchmarks.workloads import WORKLOADS, row_softmax
from support.compare import assert_close, assert_same
from support.gpu import is_emulated
from support.workloads import reduced_inputs

NAMES = list(WORKLOADS)
RESULT_DTYPES = {"normalize_images": "float32", "nearest_centroid": "int64"}  # Otherwise that of the first input.


@pytest.mark.parametrize("name", NAMES)
def test_workload_is_right_and_within_its_kernel_budget(device, name):
    workload, reference = WORKLOADS[name], float64_numpy()
    inputs = reduced_inputs(workload) if device == "cuda" and is_emulated() else workload.inputs()
    function = thor.jit(lambda *arrays: workload.fn(thor, *arrays), device=device)
    exact = as_arrays(workload.fn(reference.xp, *map(reference.adopt, inputs)))
    dtypes = [RESULT_DTYPES.get(name, inputs[0].dtype.name)] * len(exact)
    assert find_fault(as_arrays(function(*inputs)), exact, dtypes) == ""
    assert len(function.plan(*inputs, target="cpu").kernels) <= workload.kernels


@pytest.mark.parametrize("name", FIELDS)
def test_workload_from_another_field_is_right(name):
    function, inputs, reference = FIELDS[name].fn, sized_inputs(name, SIZES["small"]), float64_numpy()
    exact = as_arrays(function(reference.xp, *map(reference.adopt, inputs)))
    dtypes = [result.dtype.name for result in as_arrays(function(RUNNERS["numpy"]().xp, *inputs))]
    assert find_fault(as_arrays(RUNNERS["thor"]().prepare(function)(*inputs)), exact, dtypes) == ""


@pytest.mark.filterwarnings("ignore:jit. .* has been traced")
def test_softmax_over_200_shapes_needs_at_most_12_cpu_kernels(rng):
    softmax = thor.jit(lambda x: row_softmax(thor, x))
    values = rng.standard_normal(4000 * 4000, np.float32)
    sources = set()  # Earlier tests may have compiled some of these already.
    before = thor.stats()["compilations"]
    for rows, columns in rng.integers(1, 4000, (200, 2)).tolist():
        x = values[: rows * columns].reshape(rows, columns)
        assert_close(softmax(x)[[0, -1]], row_softmax(np, x[[0, -1]].astype(np.float64)))
        sources.update(kernel.source for kernel in softmax.plan(x, target="cpu").kernels)
    assert thor.stats()["compilations"] - before <= len(sources) <= 12


def test_200_float_arguments_compile_one_kernel(device, rng):
    def formula(x, k):
        return abs(np.trunc(x) * k) - np.ceil(x) * k  # No other test has this kernel.

    function = thor.jit(formula, device=device)
    x = rng.standard_normal(67, np.float32)
    before = thor.stats()
    for k in [0.0, -0.0, 1.0, 2.0, np.inf, *rng.standard_normal(195).tolist()]:
        with np.errstate(invalid="ignore"):
            assert_same(function(x, k), formula(x, k))
    after = thor.stats()
    assert (after["traces"] - before["traces"], after["compilations"] - before["compilations"]) == (1, 1)
