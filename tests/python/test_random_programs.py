"""A short, seeded run of the program fuzzer, and checks that it can find a fault."""

import numpy as np
import pytest

import thor
from random_programs.check import find_fault, function_of
from random_programs.generator import generate
from random_programs.program import Program
from random_programs.shrink import shrink


def check(program, device):
    if fault := find_fault(program, device):
        program, fault = shrink(program, fault, lambda candidate: find_fault(candidate, device))
        pytest.fail(f"{program}\n{fault}", pytrace=False)


@pytest.mark.parametrize("batch", range(8))
def test_programs_give_numpys_results(device, batch):
    for seed in range(25 if device == "cpu" else 4):
        check(generate(1000 * batch + seed), device)


@pytest.mark.parametrize("seed", range(8))
def test_programs_compile_for_aarch64(seed):
    program = generate(seed, "large" if seed % 2 else "medium")
    plan = thor.jit(function_of(program)).plan(*program.arguments(0), target="aarch64")
    plan.compile()
    assert all(kernel.source for kernel in plan.kernels if kernel.kind in ("map", "reduce"))


def test_a_fault_is_shrunk_to_its_line():
    class WrongNumPy:
        def __getattr__(self, name):
            return np.minimum if name == "maximum" else getattr(np, name)

    def find(program):
        return find_fault(program, "cpu", compiled=program.function({"np": WrongNumPy()}))

    program = Program(
        ["v2 = a0 + a1", "v3 = np.maximum(v2, 0)", "v4 = np.sum(v3, axis=0)", "v5 = a1 * 2"],
        ["v4", "v5"],
        [{"a0": "sample((40, 5), 'float32', 0, layout='strided')", "a1": "sample((5,), 'int8', 1)"}],
    )
    shrunk, _ = shrink(program, find(program), find)
    assert shrunk == Program(["v3 = np.maximum(a0, 0)"], ["v3"], [{"a0": "sample((2, 2), 'float32', 0)"}])
