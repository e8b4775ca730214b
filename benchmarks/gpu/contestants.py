"""What runs in each contestant's process.

All are timed by the same CUDA events on the legacy stream, which Thor and PyTorch work on. JAX has streams of its own,
so its last event is recorded once it has been waited for.
"""

from __future__ import annotations

import ctypes
import functools
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy import as_arrays, find_fault
from benchmarks.gpu import driver
from benchmarks.gpu.cases import CASES, Case, sample
from benchmarks.runners import RUNNERS, Runner, float64_numpy

COPIED_BYTES = 1 << 30
BATCHES = 7
CALLS_IN_A_BATCH = 20
LONGEST_TIMING_SECONDS = 2  # Something this slow needs no more precision.


@dataclass(frozen=True)
class Answer:
    """What is learnt from the first call. Only Thor's answers are checked."""

    version: str
    fault: str = ""
    bytes: int = 0  # Of the inputs and results: the least that any program moves.
    kernels: str = ""  # How many, and by what methods if the plan says.


def time_on_gpu(call: Callable[[], Any], wait: Callable[[Any], Any] = lambda _: None) -> float:
    """The seconds that one call takes, as the median over batches of calls that are queued back to back."""
    import thor

    def time_batch(calls: int) -> float:
        start, end = thor.Event(timing=True), thor.Event(timing=True)
        wait(call())  # The GPU is busy, and its clocks are up, when the batch starts.
        start.record()
        for _ in range(calls):
            results = call()
        wait(results)
        return start.elapsed_ms(end.record()) / 1e3 / calls

    once = time_batch(1)
    calls = min(CALLS_IN_A_BATCH, int(LONGEST_TIMING_SECONDS / BATCHES / max(once, 1e-9)))
    return statistics.median(time_batch(calls) for _ in range(BATCHES)) if calls > 1 else once


def copy_bandwidth(scale: float) -> float:
    """Bytes read plus bytes written in a second, by the driver's own copy."""
    size = ctypes.c_size_t(max(1, int(COPIED_BYTES * scale)))
    source, target = driver.allocate(size.value), driver.allocate(size.value)
    driver.call("cuMemcpyHtoD_v2", source, np.random.default_rng(0).bytes(size.value), size)
    return 2 * size.value / time_on_gpu(lambda: driver.call("cuMemcpyDtoDAsync_v2", target, source, size, None))


@functools.cache
def _runner(contestant: str, peer_device: str) -> Runner:
    if contestant == "thor alone":  # As where neither cuDNN nor cuBLASLt is installed.
        patch("thor._backends.locate_library", return_value=None).start()
    return RUNNERS["thor"]("cuda") if contestant.startswith("thor") else RUNNERS[contestant](peer_device)


def _find_fault(case: Case, inputs: list[Any], results: list[Any]) -> str:
    function, wide = case.workload.fn, float64_numpy()
    if case.multiplications:
        inputs, results, dtypes = case.sampled(inputs), list(map(sample, results)), [inputs[0].dtype.name]
    else:
        dtypes = [result.dtype.name for result in as_arrays(function(RUNNERS["numpy"]().xp, *case.inputs(0)))]
    return find_fault(results, as_arrays(function(wide.xp, *map(wide.adopt, inputs))), dtypes)


_prepared: list[Any] = []


def prepare(contestant: str, name: str, scale: float, peer_device: str) -> Answer:
    """Compiles a case and runs it once."""
    _prepared.clear()
    runner, case = _runner(contestant, peer_device), CASES[name]
    function, inputs = runner.prepare(case.workload.fn), case.inputs(scale)
    arrays = [runner.adopt(array) for array in inputs]
    _prepared.extend([functools.partial(function, *arrays), runner.wait])
    outputs = function(*arrays)
    if not contestant.startswith("thor"):
        runner.wait(outputs)
        return Answer(runner.version)
    results = [tensor.numpy() for tensor in (outputs if isinstance(outputs, tuple) else (outputs,))]
    plan = function.plan(*arrays, target=f"sm_{driver.architecture()}")  # type: ignore[attr-defined]
    kernels = "; ".join([str(len(plan.kernels)), *dict.fromkeys(re.findall("runs as (.*)", str(plan)))])
    moved = sum(array.nbytes for array in inputs + results)
    return Answer(runner.version, _find_fault(case, inputs, results), moved, kernels)


def time_prepared() -> float:
    return time_on_gpu(*_prepared)
