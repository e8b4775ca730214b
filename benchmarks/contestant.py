"""What runs in a contestant's process."""

from __future__ import annotations

import ctypes
import functools
import gc
import re
import resource
import time
from pathlib import Path
from typing import Any

from benchmarks.accuracy import as_arrays
from benchmarks.problems import Problem, Solution
from benchmarks.results import Measurement, Memory
from benchmarks.runners import RUNNERS, Runner

FEWEST_CALLS = 2  # In a turn.
SETTLING_SECONDS = 0.02  # For the threads of the contestant before to stop spinning.
BRIEF_SECONDS = 0.03  # Long enough to tell that a peer is far behind, and to hide the waking of threads.
SPARE_CALLS = 4  # A heap may take these to reach its full size, and they are not counted.
FEW_FAULTS = 8


def return_free_memory() -> None:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)


def _resident_bytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) << 10


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


class Contestant:
    """What the process keeps between its turns."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        gc.freeze()  # Or each collection would walk through all of PyTorch.

    def start(self, problem: Problem) -> bool:
        """Compiles the workload and calls it once, if the library can express it."""
        if not self.runner.expresses(problem.workload.fn):
            return False
        self.function = self.runner.prepare(problem.workload.fn)
        self.arrays = [entry.array(self.runner.adopt) for entry in problem.inputs()]
        self.plan = self.function.plan(*self.arrays) if hasattr(self.function, "plan") else None
        self.memory: Memory | None = None
        self.spare_calls = SPARE_CALLS
        if self.plan and problem.size == "large":
            self._call_watching_memory(self.plan)
        else:
            self.results = as_arrays(self.function(*self.arrays))
        return True

    def _call_watching_memory(self, plan: Any) -> None:
        """In a new process, where Thor's pool is empty."""
        plan.compile()
        return_free_memory()
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        before = _resident_bytes("VmRSS")
        self.results = as_arrays(self.function(*self.arrays))
        planned = plan.peak_bytes + sum(result.nbytes for result in self.results)
        self.memory = Memory(measured=_resident_bytes("VmHWM") - before, planned=planned)

    def check(self, solution: Solution) -> Measurement:
        results, self.results = self.results, []
        return Measurement(
            version=self.runner.version,
            seconds=0.0,
            calls=0,
            fault=solution.find_fault(results),
            work=solution.work,
            kernels=len(self.plan.kernels) if self.plan else None,
            memory=self.memory,
        )

    def _time_call(self) -> float:
        """Tries again if the heap had to grow."""
        faults, start = _page_faults(), time.perf_counter()
        self.runner.wait(self.function(*self.arrays))
        seconds = time.perf_counter() - start
        if self.spare_calls and _page_faults() - faults > FEW_FAULTS:
            self.spare_calls -= 1
            return self._time_call()
        return seconds

    def take_turn(self, duration: float, far_behind: float) -> list[float]:
        """The times of calls for `duration` seconds, or only briefly if each takes longer than `far_behind`."""
        time.sleep(SETTLING_SECONDS)
        gc.disable()
        best = self._time_call()  # Wakes the threads and fills the caches.
        samples = [best] if best > BRIEF_SECONDS else []
        total = sum(samples)
        fewest = 1 if best > 2 * far_behind else FEWEST_CALLS
        while len(samples) < fewest or total < (min(BRIEF_SECONDS, duration) if best > far_behind else duration):
            samples.append(self._time_call())
            total, best = total + samples[-1], min(best, samples[-1])
        gc.enable()
        return samples

    def finish(self) -> None:
        self.arrays, self.results = [], []


@functools.cache
def _contestant(runner: str) -> Contestant:
    return Contestant(RUNNERS[runner]())


def tell(runner: str, method: str, *arguments: Any) -> Any:
    """Calls a method of this process's contestant."""
    return getattr(_contestant(runner), method)(*arguments)
