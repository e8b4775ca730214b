"""The driver code, against NVIDIA's headers and a stand-in that records calls but runs no kernel."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from cuda.pathfinder import find_nvidia_header_directory

STUBS = Path(__file__).parent / "cuda_stubs"
SOURCES = Path(__file__).parents[2] / "src"

SCRIPT = """
import os, numpy as np, thor

def attempt(device="cuda", length=100):
    try:
        thor.jit(lambda x: x * 2, device=device)(np.ones(length, "float32"))
    except (RuntimeError, MemoryError) as error:
        print(type(error).__name__, error, flush=True)
    else:
        print("finished", flush=True)
"""


def compile_cpp(*arguments):
    headers = [f"-isystem{find_nvidia_header_directory(name)}" for name in ("cudart", "nvrtc")]
    subprocess.run([os.environ.get("CXX", "c++"), "-std=c++20", *headers, *arguments], check=True)


def run_python(code, libraries, **settings):
    environment = {**os.environ, **{f"STUB_{name.upper()}": str(value) for name, value in settings.items()}}
    environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [str(libraries), os.environ.get("LD_LIBRARY_PATH")]))
    command = [sys.executable, "-c", SCRIPT + textwrap.dedent(code)]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True, timeout=120).stdout


def calls(output, *wanted):
    made = [line.removeprefix("driver: ") for line in output.splitlines() if line.startswith("driver: ")]
    return [call for call in made if call in wanted or not wanted]


@pytest.fixture(scope="module")
def stub(tmp_path_factory):
    directory = tmp_path_factory.mktemp("driver")
    compile_cpp("-shared", "-fPIC", STUBS / "recording_driver.cpp", "-o", directory / "libcuda.so.1")
    return directory


def test_declarations_match_nvidias_headers():
    compile_cpp("-fsyntax-only", f"-I{SOURCES}", STUBS / "abi_check.cpp")


def test_without_a_driver_the_error_says_what_to_do(tmp_path):
    (tmp_path / "libcuda.so.1").touch()  # Hides the machine's own, if it has one.
    output = run_python("attempt(); attempt('cpu'); print(len(thor.devices()), 'device')", tmp_path)
    assert "no NVIDIA driver was found" in output
    assert 'device="cpu"' in output
    assert output.endswith("finished\n1 device\n")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"version": 11080}, "too old: it supports CUDA 11.8"),
        ({"init": 100}, "found no GPU"),
        ({"init": 803}, "does not match the NVIDIA kernel module"),
        ({"cubin": 209, "ptx": 222}, "too old for this NVRTC"),
        ({"launch": 701}, "launching a kernel failed: as ordered (STUB_ERROR)"),
        ({"sm": 35}, "cannot compile for sm_35"),
    ],
)
def test_a_failing_driver_is_explained(stub, settings, message):
    assert message in run_python("attempt()", stub, **settings)


def test_a_bad_device_number_says_how_many_there_are(stub):
    output = run_python("attempt('cuda:2'); attempt('cuda:1')", stub)
    assert "there is no cuda:2: this process sees 2 GPUs" in output
    assert "finished" in output


def test_listing_gpus_makes_no_context(stub):
    output = run_python("print(thor.devices())", stub)
    assert "cuda:1" in output
    assert calls(output) == []


def test_a_call_uploads_launches_downloads_and_frees(stub):
    output = run_python("attempt()", stub)
    assert "finished" in output
    assert calls(output, "context", "cubin", "ptx") == ["context", "cubin"]
    assert calls(output, "upload", "launch", "download") == ["upload", "launch", "download"]
    assert len(calls(output, "allocate")) == len(calls(output, "free"))


@pytest.mark.parametrize("sm", [89, 250])
def test_ptx_is_loaded_when_the_cubin_is_refused(stub, sm):
    output = run_python("attempt()", stub, cubin=209, sm=sm)
    assert calls(output, "cubin", "ptx", "launch") == ["cubin", "ptx", "launch"]


def test_running_out_of_memory_is_a_memory_error_and_recoverable(stub):
    output = run_python("attempt(length=1_000_000); attempt()", stub)
    assert "MemoryError cuda:0: out of memory: 4000000 bytes are needed, and 1 of 8 MiB are free" in output
    assert "finished" in output


def test_a_forked_child_gets_an_error_and_never_calls_the_driver(stub):
    code = """
    attempt()
    if os.fork() == 0:
        print("child", flush=True)
        attempt()
        os._exit(0)
    os.wait()
    print("parent", flush=True)
    attempt()
    """
    child, parent = run_python(code, stub).split("child\n")[1].split("parent\n")
    assert "forked after CUDA had started" in child
    assert calls(child) == []
    assert "finished" in parent
