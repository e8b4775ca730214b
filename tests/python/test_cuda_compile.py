"""GPU plans compile. These tests run no kernel, so they say nothing about values."""

import itertools

import numpy as np
import pytest

import thor
from benchmarks.workloads import WORKLOADS
from random_programs.generator import generate
from support.data import DTYPES, FLOATS
from support.expressions import define, numpy_results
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


def compile_table(target, expressions, **arguments):
    plan = plan_for(target, define(expressions, arguments, thor), *arguments.values())
    assert plan.kernels
    plan.compile()


def defined(expressions, **arguments):
    def numpy_accepts(expression):
        try:
            numpy_results([expression], arguments)
        except TypeError:
            return False
        return True

    return list(filter(numpy_accepts, expressions))


def target_for(dtype):
    return BOTH_COMPILERS[DTYPES.index(dtype) % 2]


@pytest.mark.parametrize("dtype", DTYPES)
def test_exact_operations_and_casts_compile(dtype):
    unary = "abs negative sign floor ceil trunc round isnan isinf isfinite signbit bitwise_invert"
    binary = "maximum minimum copysign nextafter pow"
    table = [
        *(f"xp.{name}(x)" for name in unary.split()),
        *(f"xp.{name}(x, y)" for name in binary.split()),
        *(
            f"x {symbol} y"
            for symbol in ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>", "==", "!=", "<", "<="]
        ),
        *(f"x.astype({other!r})" for other in DTYPES),
        *["np.fmod(x, y)", "xp.where(x < y, x, y)", "x // 7"],
    ]
    x, y = np.ones(64, dtype), np.ones(64, dtype)
    compile_table(target_for(dtype), defined(table, x=x, y=y), x=x, y=y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_elementary_functions_compile(dtype):
    unary = "sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
    table = [f"xp.{name}(x)" for name in [*unary.split(), "erf", "sigmoid"]]
    table += [f"xp.{name}(x, y)" for name in ["atan2", "hypot", "logaddexp"]]
    compile_table(target_for(dtype), table, x=np.ones(64, dtype), y=np.ones(64, dtype))


@pytest.mark.parametrize(("dtype", "axis"), list(zip(DTYPES, itertools.cycle([0, 1, 1]))))
def test_reductions_and_scans_compile(dtype, axis):
    names = "sum prod max min any all argmax argmin cumulative_sum cumulative_prod"
    table = [f"xp.{name}(x, axis={axis})" for name in names.split()]
    compile_table(target_for(dtype), table, x=np.ones((300, 1200), dtype))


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


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["small", "square", "large"])
def test_random_programs_compile(kind, seed):
    program = generate(kind, seed)
    plan = plan_for(BOTH_COMPILERS[seed % 2], program.function(), *program.arguments())
    plan.compile()
    assert all("__global__" in kernel.source for kernel in plan.kernels)
