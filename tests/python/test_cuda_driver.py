"""The driver's declarations, its failures, several GPUs, forks and exit. Most need a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

import emulator
import pytest
from cuda.pathfinder import find_nvidia_header_directory

from support.gpu_runtime import X, double, on_gpu, run_emulated
from thor import _host, _thor

TESTS = Path(__file__).parent

ATTEMPT = """
import numpy as np, thor

def attempt(device="cuda"):
    try:
        print(thor.jit(lambda x: x * 2, device=device)(np.ones(64, "float32"))[0], flush=True)
    except RuntimeError as error:
        print(error, flush=True)
"""


def test_declarations_match_nvidias_headers():
    headers = [f"-isystem{find_nvidia_header_directory(name)}" for name in ("cudart", "nvrtc")]
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", f"-I{TESTS.parents[1] / 'src'}", *headers]
    subprocess.run([*command, TESTS / "support" / "cuda_abi_check.cpp"], check=True)


def test_without_a_driver_the_error_says_what_to_do(tmp_path):
    (tmp_path / "libcuda.so.1").touch()  # Hides the machine's own, if it has one.
    search_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")]))
    code = ATTEMPT + "attempt(); attempt('cpu'); print(len(thor.devices()), 'device')"
    environment = {**os.environ, "LD_LIBRARY_PATH": search_path}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True, timeout=120)
    assert "no NVIDIA driver was found" in output
    assert 'device="cpu"' in output
    assert output.endswith("2.0\n1 device\n")


@pytest.mark.parametrize(("driver", "chosen"), [(12080, "12"), (13000, "13"), (0, "13")])
def test_of_two_nvrtcs_the_driver_gets_one_whose_code_it_can_load(monkeypatch, tmp_path, driver, chosen):
    library = tmp_path / "thor_test_nvidia" / "cuda_nvrtc" / "lib" / "libnvrtc.so.12"
    library.parent.mkdir(parents=True)
    library.touch()
    monkeypatch.setattr("nvidia.__spec__.submodule_search_locations", [str(library.parents[2])])
    newest = type("Loaded", (), {"abs_path": "libnvrtc.so.13"})
    monkeypatch.setattr("cuda.pathfinder.load_nvidia_dynamic_lib", lambda name: newest)
    monkeypatch.setattr(_thor, "driver_version", lambda: driver)
    assert _host.locate_library("nvrtc").endswith(f"libnvrtc.so.{chosen}")


COMPILE_AND_WATCH = """
import ctypes, resource, signal, threading, thor

def state():
    actions = [ctypes.create_string_buffer(256) for _ in range(2)]
    for number, action in zip((signal.SIGINT, signal.SIGTERM), actions):
        assert ctypes.CDLL(None).sigaction(number, None, action) == 0
    return [(action[:16], action[136:140]) for action in actions]  # The handler and its mask, and its flags.

signal.signal(signal.SIGINT, print), signal.signal(signal.SIGTERM, print)
resource.setrlimit(resource.RLIMIT_STACK, (4 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))
before, limits = state(), set()
plan = thor.jit(lambda x: x * 3 - 7).plan(thor.spec((64,), "int16"), target="sm_89")
compiling = threading.Thread(target=plan.compile)
compiling.start()
while compiling.is_alive():
    limits.add(resource.getrlimit(resource.RLIMIT_STACK)[0])
    compiling.join(0.002)
print(thor.stats()["compilations"], state() == before, limits <= {4 << 20})
"""


def test_nvrtc_leaves_the_signal_handlers_and_the_stack_limit_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("THOR_CACHE_DIR", str(tmp_path))
    assert subprocess.check_output([sys.executable, "-c", COMPILE_AND_WATCH], text=True, timeout=120) == "1 True True\n"


@pytest.mark.emulator
def test_a_driver_that_cannot_serve_is_explained_and_may_be_tried_again():
    code = """
    for trouble in (
        emulator.driver_version(11080),
        emulator.failing("cuInit", 100),
        emulator.failing("cuInit", 803),
        emulator.failing("cuModuleLoadData", 222),
    ):
        with trouble:
            attempt()
    attempt("cuda:1")
    attempt()
    """
    expected = [
        "too old: it supports CUDA 11.8",
        "found no GPU",
        "does not match the NVIDIA kernel module",
        "too old for this NVRTC",
        "there is no cuda:1: this process sees 1 GPU,",
        "2.0",
    ]
    for line, part in zip(run_emulated(ATTEMPT, code).splitlines(), expected, strict=True):
        assert part in line


@pytest.mark.emulator
def test_a_refused_launch_is_explained_and_later_ones_work():
    with emulator.failing("cuLaunchKernel", 701), pytest.raises(RuntimeError, match="launching a kernel failed"):
        double(on_gpu(X))
    assert double(on_gpu(X)).tolist() == (X * 2).tolist()


@pytest.mark.emulator
def test_no_more_cubins_are_made_once_the_driver_has_refused_one():
    code = """
    import numpy as np, thor
    x = thor.asarray(np.arange(64, dtype="float32"), device="cuda")
    print((x * 2).numpy()[3], (x + x * x).numpy()[3], emulator.calls()["matching cubins"])
    """
    assert run_emulated(code).split() == ["6.0", "12.0", "1"]


@pytest.mark.emulator
def test_two_gpus_in_one_process():
    code = """
    assert [device.target for device in thor.devices()[1:]] == ["sm_89", "sm_120"]
    assert "cuDevicePrimaryCtxRetain" not in emulator.calls()
    x = np.arange(64, dtype="float32")
    double = thor.jit(lambda x: x * 2)

    with emulator.recording() as launches, thor.Stream("cuda:0"), thor.Stream("cuda:1") as second:
        there = double(double(thor.asarray(x, device="cuda:0")).to("cuda:1"))
        thor.asarray(-x, device="cuda:0").numpy()  # It must not get the block that the copy has yet to read.
        assert (there.device, there.tolist()) == ("cuda:1", (x * 4).tolist())
        assert thor.jit(double, device="cuda:1")(x).tolist() == (x * 2).tolist()
    assert [launch.device for launch in launches] == [0, 1, 1]
    assert emulator.calls()["matching cubins"] == 2  # Each is offered its cubin before the PTX.
    assert thor.Stream.wrap(second.handle).device == "cuda:1"
    described = types.SimpleNamespace(__cuda_array_interface__=there.__cuda_array_interface__)
    assert thor.asarray(described).device == "cuda:1"

    here = there.to("cuda:0")
    assert [t.device for t in thor.eval(here * 2, there * 2)] == ["cuda:0", "cuda:1"]
    both = [here, there]
    assert thor.jit(lambda i: both[i] * 2)(1).device == "cuda:1"
    for mixed in (np.add, thor.jit(lambda a, b: (a * 2, b * 2)), lambda a, b: a.__setitem__(..., b)):
        with pytest.raises(ValueError, match="The operands are on cuda:0 and cuda:1"):
            mixed(here, there)
    with pytest.raises(ValueError, match="was given an array on cuda:1"):
        thor.jit(np.negative, device="cuda:0")(there)
    with pytest.raises(ValueError, match="needs a stream on cuda:0"):
        there.to("cuda:0", stream=second)
    with pytest.raises(ValueError, match="the stream is on cuda:1"):
        thor.Event("cuda:0").record(second)
    """
    run_emulated("import types, numpy as np, pytest, thor", code, sm="89,120")


@pytest.mark.emulator
def test_a_forked_child_gets_an_error_and_never_calls_the_driver():
    code = """
    import gc, os, sys
    x = thor.asarray(np.ones(64, "float32"), device="cuda")
    double, stream, event = thor.jit(lambda x: x * 2), thor.Stream(), thor.Event().record()
    y = double(x)
    if os.fork() == 0:
        before = emulator.calls()
        attempt()
        for use in (lambda: double(x), y.numpy, stream.synchronize, event.is_done, stream.device.empty_cache):
            try:
                use()
            except RuntimeError as error:
                print(error)
        del x, y, double, stream, event, use
        gc.collect()
        print(dict(emulator.calls() - before))
        attempt("cpu")
        sys.exit()
    print(os.wait()[1], y[0].item())
    """
    *errors, calls, on_cpu, parent = run_emulated(ATTEMPT, code).splitlines()
    assert ["forked after CUDA had started" in error for error in errors] == [True] * 6
    assert (calls, on_cpu, parent) == ("{}", "2.0", "0 2.0")


@pytest.mark.emulator
def test_a_process_exits_cleanly_with_work_queued_and_a_daemon_thread_at_work():
    code = """
    import threading, numpy as np, thor
    double, started = thor.jit(lambda x: x * 2), threading.Event()
    x = thor.asarray(np.ones(64, "float32"), device="cuda")
    kept = double(x), x.__dlpack__(), thor.Stream(), thor.Event().record()

    def work():
        while True:
            with thor.Stream():
                double(x).numpy()
            started.set()

    threading.Thread(target=work, daemon=True).start()
    started.wait()
    print("leaving")
    """
    assert run_emulated(code) == "leaving\n"
