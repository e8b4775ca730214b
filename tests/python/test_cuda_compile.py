"""GPU plans compile. These tests run no kernel, so they say nothing about values."""

import itertools

import numpy as np
import pytest

import thor
from benchmarks.workloads import WORKLOADS
from support.gpu import TARGETS, assemble, assert_compiles_without_spills, plan_for, workload_specs

NAMES = [name for name, workload in WORKLOADS.items() if workload.family != "contract"]
# One NVRTC holds two compilers: one up to sm_90, and one from sm_100.
BOTH_COMPILERS = ["sm_89", "sm_120"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", NAMES)
def test_workload_is_within_its_kernel_budget_and_stays_in_registers(name, target):
    workload = WORKLOADS[name]
    plan = plan_for(target, lambda *arrays: workload.fn(thor, *arrays), *workload_specs(workload))
    assert 1 <= len(plan.kernels) <= workload.kernels
    for assembly in assert_compiles_without_spills(plan, target):
        # CUDA's float64 sin and cos call a function with a small frame, for huge angles only.
        assert assembly["stack_bytes"] == (40 if "trig_reduction_slowpath" in assembly["ptx"] else 0)
        assert f".target {target}" in assembly["ptx"]


def test_the_assembler_reports_spills_and_local_memory():
    spills = """extern "C" __global__ void __launch_bounds__(1024, 2) k(volatile float* x) {
      float held[64];
      _Pragma("unroll") for (int i = 0; i < 64; ++i) held[i] = x[i];
      _Pragma("unroll") for (int i = 0; i < 64; ++i) x[i] = held[63 - i];
    }"""
    indexes = """extern "C" __global__ void k(float* x, int n) {
      float held[64];
      for (int i = 0; i < n; ++i) held[i] = x[i];
      x[0] = held[n / 2];
    }"""
    assert assemble(spills)["spill_bytes"] > 0
    assert (assemble(indexes)["spill_bytes"], assemble(indexes)["stack_bytes"]) == (0, 256)


def test_each_target_compiles_a_kernel_once():
    def compilations(target):
        before = thor.stats()["compilations"]
        plan_for(target, lambda x: thor.tanh(x) * x - thor.floor(x), thor.spec((1000,), "float32")).compile()
        return thor.stats()["compilations"] - before

    assert [compilations(target) for target in [*TARGETS, *TARGETS]] == [1, 1, 1, 0, 0, 0]


def update_in_place(x):
    x[1:] += x[:-1]
    x /= x.sum(axis=1, keepdims=True)


def long_chain(x):
    for _ in range(400):
        x = x * 0.999 + 1
    return x


AWKWARD = {
    "views": (lambda x: x[::-1, 1::3].T.reshape(-1, 10) + 1, (30, 301)),
    "concat": (lambda x: thor.concat([x, x[:, :7] * 2, x.T[:, :1]], axis=1), (50, 50)),
    "pad": (lambda x: np.pad(x, ((1, 2), (3, 4))).sum(axis=1), (50, 70)),
    "gather": (lambda x: x[thor.argmax(x, axis=0)].max(axis=1), (50, 70)),
    "in place": (update_in_place, (50, 70)),
    "nested reductions": (lambda x: x.max(axis=2).sum(axis=1), (10, 300, 40)),
    "separated axes": (lambda x: x - x.mean(axis=(0, 2), keepdims=True), (30, 16, 500)),
    "full argmax": (lambda x: x.argmax(), (1_000_003,)),
    "reduced scan": (lambda x: x.cumsum(axis=1).max(axis=1), (70, 5001)),
    "many transposes": (lambda x: sum(x[k].T for k in range(12)) + x[0], (12, 100, 100)),
    "0-d": (lambda x: x * 2, ()),
    "empty reduction": (lambda x: x.sum(axis=0), (0, 3)),
    "long chain": (long_chain, (1000,)),
    "huge map": (lambda x: x[1:] * 2, (1 << 33,)),
    "huge transpose": (lambda x: x + x.T, (100_000, 100_000)),
    "huge reduction": (lambda x: (x.sum(axis=0), x.argmin(axis=1)), (100_000, 100_001)),
    "more blocks than a grid": (lambda x: x.sum(axis=1), (1 << 32, 8192)),
}


@pytest.mark.parametrize(("name", "target"), list(zip(AWKWARD, itertools.cycle(BOTH_COMPILERS))))
def test_awkward_graph_compiles_without_spills(name, target):
    function, shape = AWKWARD[name]
    plan = plan_for(target, function, thor.spec(shape, "float32"))
    assert plan.kernels
    assert_compiles_without_spills(plan, target)


@pytest.mark.parametrize(("shape", "axis"), [((130, 32_000), 1), ((130, 3_200_000), 0)])
def test_wide_accumulators_over_narrow_elements_do_not_spill(shape, axis):
    plan = plan_for("sm_120", lambda x: (x.argmax(axis), x.argmin(axis), x.sum(axis)), thor.spec(shape, "uint8"))
    (assembly,) = assert_compiles_without_spills(plan, "sm_120")
    assert assembly["registers"] <= 96


def test_an_empty_result_needs_no_kernel():
    assert len(plan_for("sm_90", lambda x: x + 1, thor.spec((0, 3), "float32")).kernels) == 0
