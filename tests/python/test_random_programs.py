"""A short, seeded run of the program fuzzer, and checks that it can find a fault."""

import os
import signal
import sys

import numpy as np
import pytest

import thor
from random_programs import __main__ as campaigns
from random_programs.check import find_fault, function_of
from random_programs.generator import generate
from random_programs.planted_bugs import BUGS
from random_programs.program import Program
from random_programs.shrink import shrink
from random_programs.worker import Worker
from support.compare import assert_same


def check(program, device):
    if fault := find_fault(program, device):
        program, fault = shrink(program, fault, lambda candidate: find_fault(candidate, device))
        pytest.fail(f"{program}\n{fault}", pytrace=False)


@pytest.mark.parametrize("batch", range(8))
def test_programs_give_numpys_results(device, batch):
    for seed in range(25 if device == "cpu" else 3):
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


def test_a_crash_is_reported_with_its_seed_and_the_run_goes_on(monkeypatch, capsys):
    class CrashingWorker(Worker):
        def find_fault(self, program):
            if program == (8, None):
                os.kill(self._process.pid, signal.SIGKILL)
            return super().find_fault(program)

    monkeypatch.setattr(campaigns, "Worker", CrashingWorker)
    monkeypatch.setattr(sys, "argv", ["fuzz", "--seed", "7", "--count", "9", "--failures", "2", "--shrink", "0"])
    monkeypatch.setattr(campaigns, "supported_levels", lambda: [""])  # The machine's own, which takes one process.
    campaign = campaigns.Campaign(campaigns.parse_options())
    campaign.work()
    report = capsys.readouterr().out
    assert "# --seed 8 --count 1" in report
    assert "# Crash: the process ended with signal 9" in report
    assert campaign.summary().startswith("1 of 9 programs failed")


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_still_applies(name):
    assert BUGS[name].planted() != BUGS[name].path.read_text()


# Faults that the fuzzer found.


def test_a_reduction_inside_its_own_sibling(device):
    def squared(x):
        return np.sum(x * x)

    def loss(x, w):
        return squared(x[1, 1:] @ w)

    def second_order(x, w, target):
        return thor.grad(lambda x: squared(target - thor.grad(loss)(x, w)))(x)

    x, w, target = (
        np.arange(rows * columns, dtype="f").reshape(rows, -1) % 5 for rows, columns in [(9, 4), (3, 3), (9, 4)]
    )
    hessian, expected = 2 * w @ w.T, np.zeros_like(x)
    expected[1, 1:] = -2 * (target[1, 1:] - x[1, 1:] @ hessian) @ hessian
    assert_same(thor.jit(second_order, device=device)(x, w, target), expected)


def test_the_imaginary_part_of_reals_has_numpys_layout(device):
    x = np.ones((2, 3, 4), np.float32).transpose(1, 0, 2)
    assert np.asarray(thor.jit(np.imag, device=device)(x)).strides == np.imag(x).strides
