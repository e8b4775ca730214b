"""The GEMM and attention kernels that the backends hold, and the benchmark workloads, on each architecture."""

import subprocess
import sys
from pathlib import Path

import pytest

import thor
from benchmarks.accuracy import find_fault
from benchmarks.runners import float64_numpy
from benchmarks.workloads import WORKLOADS
from generator.sources import instances as listed_instances
from support.compare import assert_close
from support.gpu import TARGETS, assert_compiles_without_spills, plan_for, workload_specs
from support.templates import architecture, attention, check_exact, in_float64, operands, product, run
from support.workloads import reduced_inputs


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", [name for name, workload in WORKLOADS.items() if workload.family == "contract"])
def test_a_reduced_workload_is_right_and_within_its_kernel_budget(name, dtype):
    workload = WORKLOADS[name]
    inputs = [x.astype(dtype) for x in reduced_inputs(workload)]
    result, used = run(lambda *arrays: workload.fn(thor, *arrays), *inputs)
    assert find_fault([result], [in_float64(lambda *x: workload.fn(float64_numpy().xp, *x), *inputs)], [dtype]) == ""
    assert len(plan_for(architecture("cuda"), lambda *x: workload.fn(thor, *x), *inputs).kernels) <= workload.kernels
    assert {"TensorCores" in instance for instance in used if "Combine" not in instance} == {dtype == "float16"}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_fused_epilogues_of_a_full_sized_mlp_spill_nothing(dtype, target):
    workload = WORKLOADS["mlp"]
    specs = [thor.spec(spec.shape, dtype) for spec in workload_specs(workload)]
    plan = plan_for(target, lambda *arrays: workload.fn(thor, *arrays), *specs)
    assert len(plan.kernels) == workload.kernels
    assert [assembly["stack_bytes"] for assembly in assert_compiles_without_spills(plan, target)] == [0, 0]


@pytest.mark.cuda
def test_every_precompiled_kernel_is_right_and_needs_no_compilation(rng):
    if architecture("cuda") not in TARGETS:
        pytest.skip("this GPU has no backend")
    before, used = thor.stats()["compilations"], set()
    # Large tiles, with enough terms to go round their stages; then small ones, with enough to be split.
    for dtype, large in [("float16", (1288, 1928, 200)), ("bfloat16", (1288, 1928, 24)), ("float32", (1288, 968, 56))]:
        for sizes in [large, (72, 88, 648)]:
            for transposed in [False, True]:
                used.update(check_exact(product(False, transposed), *operands(rng, dtype, *sizes, False, transposed)))
    causal = attention("np.where(i >= j, s, -np.inf)")
    for dtype, head in [("float16", 64), ("float16", 128), ("bfloat16", 48), ("bfloat16", 96), ("float32", 64)]:
        arrays = list(rng.standard_normal((3, 2, 200, head)).astype(dtype))
        result, instances = run(causal, *arrays)
        assert_close(result, in_float64(causal, *arrays), ulps=16 if dtype == "float32" else 2)
        used.update(instances)
    assert thor.stats()["compilations"] == before
    assert used == {kernel for header, kernel in listed_instances("common") if header in ("gemm.cuh", "attention.cuh")}


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("sm", "tests"), [("89", "every_precompiled"), ("90", "every_precompiled"), ("80", "reduced and float16")]
)
def test_the_tiles_of_another_architecture(sm, tests):
    """sm_80 has no backend, and gets the generic ones."""
    emulate = Path(__file__).parents[1] / "emulator" / "run"
    command = [
        emulate,
        "--sm",
        sm,
        sys.executable,
        "-m",
        "pytest",
        "--device=cuda",
        __file__,
        "-k",
        f"({tests}) and not another",
    ]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
