"""Times the workloads. The contestants take turns on each, so a drift in the machine's speed affects all alike."""

from __future__ import annotations

import functools
import gc
import pickle
import statistics
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from numpy.typing import NDArray

from benchmarks.accuracy import as_arrays, find_fault
from benchmarks.contractions import EVERY_WORKLOAD
from benchmarks.gradients import Gradient
from benchmarks.processes import process
from benchmarks.runners import RUNNERS, Runner, float64_jax, float64_numpy

ROUNDS = 3
FEWEST_CALLS = 2  # In a round.
SETTLING_SECONDS = 0.02  # For the threads of the contestant before to stop spinning.


class Measurement(TypedDict):
    version: str
    seconds: float  # The median call.
    fault: str  # Empty if the answer is right.
    bytes: int  # Of the inputs and results: the least that any program moves.
    kernels: int | None


@dataclass(frozen=True)
class Problem:
    workload: str
    inputs: list[NDArray[Any]]
    references: list[NDArray[Any]]
    dtypes: list[str]

    @staticmethod
    def pose(workload: str) -> Problem:
        posed = EVERY_WORKLOAD[workload]
        inputs = posed.inputs()
        if isinstance(posed, Gradient):
            wide, models = float64_jax(), posed.differentiated(inputs)
        else:
            wide, models = float64_numpy(), as_arrays(posed.fn(RUNNERS["numpy"]().xp, *inputs))
        references = as_arrays(wide.prepare(posed.fn)(*map(wide.adopt, inputs)))
        return Problem(workload, inputs, references, [model.dtype.name for model in models])


class Contestant:
    """What a contestant's process keeps between its turns."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner

    def start(self, problem: Problem) -> Measurement:
        """Compiles the workload and checks its answer."""
        self.function = self.runner.prepare(EVERY_WORKLOAD[problem.workload].fn)
        self.arrays = [self.runner.adopt(array.copy()) for array in problem.inputs]
        results = as_arrays(self.function(*self.arrays))
        plan = getattr(self.function, "plan", None)
        return Measurement(
            version=self.runner.version,
            seconds=0.0,
            fault=find_fault(results, problem.references, problem.dtypes),
            bytes=sum(array.nbytes for array in problem.inputs + results),
            kernels=len(plan(*self.arrays).kernels) if plan else None,
        )

    def time_call(self) -> float:
        start = time.perf_counter()
        self.runner.wait(self.function(*self.arrays))
        return time.perf_counter() - start

    def time_round(self, duration: float) -> list[float]:
        time.sleep(SETTLING_SECONDS)
        gc.disable()
        self.time_call()  # Wakes the threads and fills the caches.
        samples: list[float] = []
        while len(samples) < FEWEST_CALLS or sum(samples) < duration:
            samples.append(self.time_call())
        gc.enable()
        return samples


@functools.cache
def _contestant(runner: str) -> Contestant:
    return Contestant(RUNNERS[runner]())


def _start(runner: str, problem: Path) -> Measurement:
    with problem.open("rb") as file:
        return _contestant(runner).start(pickle.load(file))


def _time_round(runner: str, duration: float) -> list[float]:
    return _contestant(runner).time_round(duration)


def _race(problem: Path, processes: Mapping[str, Executor], duration: float) -> dict[str, Measurement]:
    starts = {runner: executor.submit(_start, runner, problem) for runner, executor in processes.items()}
    measurements = {runner: start.result() for runner, start in starts.items()}
    samples: dict[str, list[float]] = {runner: [] for runner in processes}
    for _ in range(ROUNDS):
        for runner, executor in processes.items():
            samples[runner] += executor.submit(_time_round, runner, duration / ROUNDS).result()
    for runner, measurement in measurements.items():
        measurement["seconds"] = statistics.median(samples[runner])
    return measurements


def measure_throughput(
    workloads: Sequence[str], runners: Sequence[str], allocator: str, duration: float
) -> dict[str, dict[str, Measurement]]:
    """By workload, then by runner. Each is timed for at least `duration` seconds."""
    table = {}
    with ExitStack() as stack:
        problem = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "problem"
        processes = {runner: stack.enter_context(process(allocator)) for runner in runners}
        for workload in workloads:
            with problem.open("wb") as file:
                pickle.dump(Problem.pose(workload), file, pickle.HIGHEST_PROTOCOL)
            table[workload] = _race(problem, processes, duration)
            times = ", ".join(f"{runner} {entry['seconds'] * 1e3:.2f}" for runner, entry in table[workload].items())
            print(f"{workload} ({allocator} allocator, ms): {times}", file=sys.stderr)
    return table
