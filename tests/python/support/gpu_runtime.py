"""What the tests of the GPU runtime share. They use few functions, since each kernel costs a compilation."""

import contextlib
import gc
import subprocess
import sys
import textwrap
from pathlib import Path

import emulator
import numpy as np

import thor
from thor import _thor
from thor._errors import is_internal

X = np.arange(64, dtype=np.float32)

double = thor.jit(lambda x: x * 2)
take = thor.jit(lambda x, indices: x[indices])


@thor.jit
def increment(x):
    x += 1


def plus_table(x):
    """Adds `X`, as a constant of the trace."""
    return x + np.array(range(64), np.float32)


def two_passes(x, scale):
    """On `WIDE` it is several kernels, with a temporary between them."""
    return x * scale - x.sum()


WIDE = np.arange(100_000, dtype=np.float32) % 7


def on_gpu(array):
    return thor.asarray(array, device="cuda")


def address_of(tensor):
    return thor._foreign.borrow(tensor).address


def gpu():
    return _thor.find_device("cuda")


def bytes_in_use():
    reserved, idle = _thor.gpu_memory(gpu())
    return reserved - idle


def start_afresh():
    gc.collect()
    gpu().synchronize()
    gpu().empty_cache()


@contextlib.contextmanager
def driver_calls():
    """Yields a dict that, after the block, counts its calls of the emulated driver, but for entering the context."""
    before, made = emulator.calls(), {}
    yield made
    made.update({name: count for name, count in (emulator.calls() - before).items() if "Current" not in name})


@contextlib.contextmanager
def thor_python_calls():
    """Yields a list of the Python functions of Thor's that run in the block."""
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and is_internal(frame.f_code) and names.append(frame.f_code))
    try:
        yield names
    finally:
        sys.setprofile(None)


def run_emulated(*code, sm="120"):
    """What these pieces of code print, in a process of its own with these GPUs."""
    run = Path(__file__).parents[2] / "emulator" / "run"
    script = "\n".join(["import emulator", *map(textwrap.dedent, code)])
    command = [run, "--sm", sm, sys.executable, "-c", script]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout
