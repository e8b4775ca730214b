"""Thor's side of `make gpu-check`, at tiny sizes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import thor
from benchmarks.gpu import contestants, races
from benchmarks.gpu.cases import CASES, RACES, Race
from benchmarks.gpu.report import Report
from benchmarks.runners import RUNNERS
from benchmarks.workloads import WORKLOADS

ROOT = Path(__file__).parents[2]


def gpu_check(folder, *arguments):
    command = [sys.executable, "-m", "benchmarks.gpu", "--installed", "--report", folder, *arguments]
    status = subprocess.run(command, cwd=ROOT, capture_output=True, check=False).returncode
    return status, (folder / "report.md").read_text()


def test_every_workload_is_raced_and_well_beyond_the_cache():
    assert set(WORKLOADS) <= {name.split()[0] for name in CASES}
    for case in RACES["maps"].cases + RACES["reductions"].cases:
        specs = [thor.spec(shape, x.dtype) for shape, x in zip(case.shapes_at(1), case.inputs(0), strict=True)]
        plan = RUNNERS["thor"]().prepare(case.workload.fn).plan(*specs, target="sm_90")
        assert not case.memory_bound or sum(kernel.bytes_moved for kernel in plan.kernels) > 500e6, case.workload.name


@pytest.mark.emulator
def test_races_go_on_when_the_peers_fail(tmp_path, monkeypatch):
    for peer in ("torch", "jax"):
        (tmp_path / f"{peer}.py").write_text("import os; os.abort()" if peer == "jax" else "raise OSError('no GPU')")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}")
    workloads = ["bias_gelu", "131072x256x256 float16"]
    status, report = gpu_check(tmp_path, "maps", "matmul", "--scale=0.0002", "--workloads", *workloads)
    assert status == 0, report
    assert re.search(r"\| bias_gelu \| 0 \| [\d.]+ \| failed \| failed \|  \| \d+% \|  \| 1 \|", report)
    assert re.search(r"\| 131072x256x256 float16 \| 0 \| [\d.]+ \| [\d.]+ \| failed \|.* 1; tensor cores", report)
    assert "torch.compile on bias_gelu: OSError: no GPU" in report
    assert "jax.jit on bias_gelu: its process died" in report


@pytest.mark.emulator
def test_a_failing_test_fails_the_check_but_a_broken_sanitizer_does_not(tmp_path, monkeypatch):
    (tmp_path / "compute-sanitizer").write_text("#!/bin/sh\necho Device not supported; exit 1\n")
    (tmp_path / "compute-sanitizer").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    status, report = gpu_check(tmp_path, "tests", "sanitizer", "--pytest=--no-such-option")
    assert status == 1
    assert "**Not run**" in report
    assert "Device not supported" in report
    assert report.endswith("**Failed**: The tests.\n")


def test_the_report_does_its_sums_and_a_wrong_answer_fails(tmp_path, monkeypatch):
    def entries(case, *_):
        fault = "an error" if case.workload.name == "swiglu" else ""
        thor = races.Entry(contestants.Answer("1", fault, 10**9, "1"), 0.002 if fault else 0.001, fault)
        return {"thor": thor, "torch.compile": races.Entry(contestants.Answer("2"), 0.004)}

    monkeypatch.setattr(races, "_measure_bandwidth", lambda *_: 1.1e12)
    monkeypatch.setattr(races, "_run_case", entries)
    report = Report(tmp_path)
    races.run_race(
        Race(["thor", "torch.compile"], [CASES["adamw"], CASES["swiglu"]]), races.Settings(1, "cuda"), report
    )
    text = report.path.read_text()
    assert "| adamw | 1000 | 1000.0 | 4000.0 | 4.00 | 91% |  | 1 |" in text
    assert "| swiglu | 1000 | 2000.0 (wrong) | 4000.0 | 2.00 | 45% |" in text
    assert "**2.83**" in text
    assert "**1 of 2** reach" in text
    assert report.failures == ["thor on swiglu"]
