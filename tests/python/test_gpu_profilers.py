"""What NVIDIA's profilers see: the names of kernels, and NVTX ranges."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import thor
from support.gpu import plan_for
from support.gpu_runtime import run_emulated


def softmax(x):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def add_to_rows(x):
    np.add.at(x, x[:8, 0].astype(int), 1)


def entry_of(function, shape=(300, 200)):
    source = plan_for("sm_90", function, thor.spec(shape, "float32")).kernels[-1].source
    return re.search(r"__global__ void (?:__launch_bounds__\(.*?\) )?(\w+)\(", source)[1]


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (softmax, "thor_reduce_max_exp_sum_divide"),
        (lambda x: x * 2 + 1, "thor_map_multiply_add"),
        (lambda x: np.concatenate([x, x]), "thor_map_copy"),
        (lambda x: np.cumsum(np.tanh(x), axis=1), "thor_scan_tanh_sum"),
        (lambda x: x[x[:, 0].astype(int)], "thor_map_take"),
        (lambda x: np.sqrt(np.log(np.cos(np.sin(np.exp(x) + 1)))), "thor_map_exp_sin_cos_log"),
        (add_to_rows, "thor_scatter_add"),
    ],
)
def test_a_kernel_is_named_for_its_kind_and_operations(function, name):
    assert entry_of(function) == name


def test_a_name_does_not_keep_equal_code_from_being_shared():
    def sine_first(x):
        sine = np.sin(x)
        return np.exp(x) * 3 + sine

    def sine_last(y):
        return np.exp(y) * 5 + np.sin(y)

    assert entry_of(sine_first) == entry_of(sine_last, (64, 1024))


TWO_CALLS = """
import numpy as np, thor
x = thor.asarray(np.ones(100_000, "float32"), device="cuda")
function = thor.jit(lambda x: x - np.exp(x).max())
function(x), function(x)
print("graphs", emulator.calls()["cuGraphLaunch"])
"""


@pytest.mark.cuda
@pytest.mark.emulator
def test_a_profiler_sees_a_range_for_each_call_and_each_kernel_in_it(tmp_path, monkeypatch):
    source, library = Path(__file__).parent / "stand_ins" / "nvtx_profiler.c", tmp_path / "libprofiler.so"
    monkeypatch.setenv("NVTX_INJECTION64_PATH", str(library))
    assert run_emulated(TWO_CALLS) == "graphs 1\n"  # It does not exist yet.
    subprocess.run([os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-xc", source, "-o", library], check=True)
    call = r"thor_call\( thor_reduce_exp_max\( \) (thor_\w+\( \) )+\) "
    assert re.fullmatch(f"({call}){{2}}graphs 0\n", run_emulated(TWO_CALLS))
