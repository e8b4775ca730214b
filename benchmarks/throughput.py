"""Times the workloads. The contestants take turns on each, so a drift in the machine's speed affects all alike."""

from __future__ import annotations

import math
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.contestant import return_free_memory, tell
from benchmarks.problems import CACHE, Problem, Solution, solve
from benchmarks.processes import MEMORY_LIMIT, Failure, Timeout, Worker
from benchmarks.results import Row, right_peers

FAR_BEHIND = 2.0  # A peer this many times slower than another is timed only briefly.
CLOSE_BEHIND = 1.5  # The two best peers go on to the large size, and a third if it is this close to the first.
MOST_TIMEOUTS = 3  # After these, a peer is left out.
TURNS = ("thor", "torch.compile", "jax.jit", "numba", "numexpr", "torch", "numpy")  # Slow ones then stop sooner.

# The peers' compiled code is kept between runs, as Thor's is.
_COMPILER_CACHES = {
    "TORCHINDUCTOR_CACHE_DIR": str(CACHE / "torch"),
    "NUMBA_CACHE_DIR": str(CACHE / "numba"),
    "JAX_COMPILATION_CACHE_DIR": str(CACHE / "jax"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
}


class Effort(NamedTuple):
    rounds: int
    seconds: float  # Of each turn.


def contenders(row: Row) -> list[str]:
    """Thor, and as many peers as memory holds. Never only one, since it may do far worse at another size."""
    peers = sorted((row[runner]["seconds"], runner) for runner in right_peers(row))
    count = 3 if len(peers) > 2 and peers[2][0] <= CLOSE_BEHIND * peers[0][0] else 2
    return ["thor", *(runner for _, runner in peers[:count])]


class Arena:
    """A process for each contestant, and one for the judge. Only one of them works while anything is timed.

    A contestant that fails is noted in `failures`, and starts the next race in a new process.
    """

    def __init__(self, allocator: str, patience: float, failures: list[str]) -> None:
        self._allocator, self._patience, self._failures = allocator, patience, failures
        self._folder = tempfile.TemporaryDirectory()
        self._workers: dict[str, Worker] = {}
        self._timeouts: Counter[str] = Counter()

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
        self._folder.cleanup()

    def _worker(self, name: str) -> Worker:
        if name not in self._workers:
            self._workers[name] = Worker("tuned" if name == "judge" else self._allocator, _COMPILER_CACHES)
        return self._workers[name]

    def _dismiss(self, name: str) -> None:
        if worker := self._workers.pop(name, None):
            worker.close(grace=0)

    def _answers(self, names: Iterable[str]) -> dict[str, Any]:
        """Of those that do not fail."""
        answers = {}
        for name in names:
            try:
                answers[name] = self._workers[name].answer(self._patience)
            except Failure as failure:
                self._dismiss(name)
                self._timeouts[name] += isinstance(failure, Timeout) and name not in ("thor", "judge")
                sequel = ", and was left out from then on" if self._timeouts[name] == MOST_TIMEOUTS else ""
                self._failures.append(f"{self._problem}: {name} {failure}{sequel}")
                print(self._failures[-1], file=sys.stderr)
        return answers

    def _tell(self, runners: Sequence[str], method: str, *arguments: Any) -> dict[str, Any]:
        for runner in runners:
            self._worker(runner).ask(tell, runner, method, *arguments)
        return self._answers(runners)

    def _make_room(self) -> None:
        """Only when it must: a virtual machine can take seconds for each gigabyte that it has to get back."""
        for name in sorted(self._workers, key=lambda name: -self._workers[name].resident_bytes):
            if sum(worker.resident_bytes for worker in self._workers.values()) > MEMORY_LIMIT * 0.45:
                self._workers[name].ask(return_free_memory)
                self._answers([name])

    def _start(self, runners: Sequence[str]) -> Row:
        """Each contestant's first call, checked."""
        problem = self._problem
        self._worker("judge").ask(solve, problem, Path(self._folder.name))
        if problem.size == "large":
            solved = self._answers(["judge"])  # There may not be memory for it and the contestants at once.
            self._dismiss("thor")  # To show how much memory a call takes, its pool must be empty.
            self._make_room()
            started = self._tell(runners, "start", problem)
        else:
            started = self._tell(runners, "start", problem)
            solved = self._answers(["judge"])
        solution: Solution | None = solved.get("judge")
        return self._tell([runner for runner in started if started[runner]], "check", solution) if solution else {}

    def _take_turns(self, checked: Row, effort: Effort) -> dict[str, list[float]]:
        samples: dict[str, list[float]] = {runner: [] for runner in sorted(checked, key=TURNS.index)}
        peers = right_peers(checked)
        for runner in list(samples) * effort.rounds:
            rivals = [statistics.median(samples[peer]) for peer in peers if samples[peer] and peer != runner]
            far_behind = math.inf if runner == "thor" else FAR_BEHIND * min(rivals, default=math.inf)
            if runner in self._workers and min(samples[runner], default=0) <= far_behind:
                samples[runner] += self._tell([runner], "take_turn", effort.seconds, far_behind).get(runner, [])
        return samples

    def rehearse(self, problem: Problem, runners: Sequence[str]) -> None:
        """Fills the caches that a race reads."""
        self._problem, start = problem, time.monotonic()
        if problem.is_sampled:
            self._worker("judge").ask(solve, problem, Path(self._folder.name))
            self._answers(["judge"])
        self._make_room()
        # Numba's code serves every size, and JAX compiles a large problem sooner than it runs one.
        compilers = ["torch.compile"] if problem.size == "large" else ["torch.compile", "jax.jit", "numba"]
        self._tell(list(self._tell([runner for runner in compilers if runner in runners], "start", problem)), "finish")
        print(f"{problem} prepared in {time.monotonic() - start:.1f} s", file=sys.stderr)

    def race(self, problem: Problem, runners: Sequence[str], effort: Effort) -> Row:
        """Has those of `runners` that can express the problem and were timed."""
        self._problem, start = problem, time.monotonic()
        runners = [runner for runner in runners if self._timeouts[runner] < MOST_TIMEOUTS]
        checked, row = self._start(runners), Row()
        for runner, samples in self._take_turns(checked, effort).items():
            if samples:
                row[runner] = checked[runner] | {"seconds": statistics.median(samples), "calls": len(samples)}
        self._tell([runner for runner in runners if runner in self._workers], "finish")

        notes = [f"{runner} {entry['seconds'] * 1e3:.3f} ms" for runner, entry in row.items()]
        notes += [f"{runner} is wrong: {entry['fault']}" for runner, entry in checked.items() if entry["fault"]]
        print(f"{problem} in {time.monotonic() - start:.1f} s: {', '.join(notes)}", file=sys.stderr)
        return row
