"""Random programs give NumPy's bits, compiled and in the reference interpreter."""

import numpy as np
import pytest

import thor
from random_programs.generator import generate
from random_programs.program import Program, find_fault
from random_programs.shrink import report
from support.expressions import routes


def check(program, wrap):
    if text := report(program, lambda candidate: find_fault(candidate, wrap)):
        pytest.fail(text, pytrace=False)


def seeds(**counts):
    return pytest.mark.parametrize(("kind", "seed"), [(kind, seed) for kind in counts for seed in range(counts[kind])])


@seeds(small=120, square=40, long=3)
def test_programs_compiled_and_interpreted(device, kind, seed):
    program = generate(kind, seed)
    for wrap in routes(device).values():
        check(program, wrap)


@seeds(large=40, huge=3)
def test_large_programs_compiled(device, kind, seed):
    check(generate(kind, seed), routes(device)["compiled"])


@seeds(small=10, square=4, large=10)
def test_programs_compile_for_aarch64(kind, seed):
    program = generate(kind, seed)
    plan = thor.jit(program.function()).plan(*program.arguments(), target="aarch64")
    plan.compile()
    assert all(kernel.source for kernel in plan.kernels)


def test_a_planted_fault_is_found_and_shrunk_to_its_line():
    class WrongNumPy:
        def __getattr__(self, name):
            return np.minimum if name == "maximum" else getattr(np, name)

    program = Program(
        {"a": "sample((4, 5), 'float32', 0, layout='strided')", "b": "sample((5,), 'int8', 1)"},
        ["p = a + b", "q = np.maximum(p, 0)", "r = np.sum(q, axis=0)", "s = b * 2"],
        ["r", "s"],
    )
    text = report(program, lambda candidate: find_fault(candidate, lambda _: candidate.function(WrongNumPy())))
    assert text.startswith("def program(p):\n    q = np.maximum(p, 0)\n    return [q]\n")
