"""Checks random programs, and prints each one that fails, shrunk. docs/fuzzing.md says how."""

import argparse
import math
import os
import platform
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from random_programs.generator import KINDS, generate
from random_programs.program import REFUSALS
from random_programs.shrink import shrink
from random_programs.worker import Worker

X86_LEVELS = ["x86-64-v2", "x86-64-v3", "x86-64-v4"]
SECONDS_BETWEEN_REPORTS = 30
IMPORTS = "import numpy as np, thor\nfrom scipy import special\nfrom random_programs.program import sample"


def parse_options():
    parser = argparse.ArgumentParser("python -m random_programs", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=random.randrange(10**12), help="of the first program; by default a fresh one")
    add("--count", type=int, default=2000, help="of programs, whose seeds follow on (default: 2000)")
    add("--seconds", type=float, default=math.inf, help="stop early, after this long")
    add(
        "--device",
        choices=["cpu", "guarded", "cuda", "none"],
        default="cpu",
        help="guarded is the CPU between guard pages; with none, kernels are only planned",
    )
    add("--levels", nargs="+", help="values of THOR_CPU_ISA, taken in turn; by default all that this machine runs")
    add("--kind", choices=KINDS, help="only programs of this size")
    add(
        "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="programs at a time (default: one for each core)"
    )
    add("--timeout", type=float, default=120, help="the seconds after which a program has hung (default: 120)")
    add("--shrink", type=float, default=60, help="the most seconds to spend shrinking each failure (default: 60)")
    add("--failures", type=int, default=10, help="stop after this many (default: 10)")
    add("--cache", help="a folder in which to keep compiled kernels for later runs; by default a temporary one")
    return parser.parse_args()


def supported_levels():
    if platform.machine() != "x86_64":
        return ["aarch64"]
    command = [sys.executable, "-c", "import thor; print(thor.build_info())"]
    report = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    best = next(level for level in X86_LEVELS if level in report)
    return [best] if os.environ.get("THOR_CPU_ISA") else X86_LEVELS[: X86_LEVELS.index(best) + 1]


class Campaign:
    def __init__(self, options):
        self.options = options
        self.levels = ["cuda"] if options.device == "cuda" else options.levels or supported_levels()
        self.checked, self.tally, self.failures = Counter(), Counter(), 0
        self.is_interrupted = False
        self._next_seed, self._end, self._unfinished = options.seed, options.seed + options.count, set()
        self._lock = threading.Lock()
        self._start = self._last_report = time.monotonic()

    def work(self):
        """One job. It has a process for each level, and runs one at a time."""
        options = self.options
        workers = {level: Worker(options.device, _environment(level), options.timeout) for level in self.levels}
        try:
            while (seed := self._take_seed()) is not None:
                level = self.levels[seed % len(self.levels)]
                self._check(seed, level, workers[level])
        finally:
            for worker in workers.values():
                worker.stop()

    def _take_seed(self):
        with self._lock:
            is_late = time.monotonic() - self._start > self.options.seconds
            if self._next_seed == self._end or is_late or self.is_interrupted or self.failures >= self.options.failures:
                return None
            self._unfinished.add(self._next_seed)
            self._next_seed += 1
            return self._next_seed - 1

    def _check(self, seed, level, worker):
        worker.tally.clear()
        try:
            fault = worker.find_fault((seed, self.options.kind))
        except REFUSALS as refusal:  # The generator's own fault, which must not pass for a program that is right.
            fault = f"Invalid: {refusal}"
        if self.is_interrupted:  # Ctrl-C has ended the worker too.
            return
        with self._lock:
            self._unfinished.remove(seed)
            self.checked[level] += 1
            self.failures += fault is not None
            self.tally.update(worker.tally)
            if time.monotonic() - self._last_report > SECONDS_BETWEEN_REPORTS:
                self._last_report = time.monotonic()
                print(f"{self.checked.total()} programs so far, {self.failures} failed. {self._rest()}", flush=True)
        if fault is not None:
            self._report(seed, level, fault, worker)

    def _report(self, seed, level, fault, worker):
        options = self.options
        program, fault = shrink(generate(seed, options.kind), fault, worker.find_fault, options.shrink)
        repeat = f"--seed {seed} --count 1 --device {options.device}" + f" --levels {level}" * (level != "cuda")
        repeat += f" --kind {options.kind}" * bool(options.kind)
        print(f"\n# {repeat}\n{IMPORTS}\n{program}\n# {fault.replace(chr(10), chr(10) + '# ')}\n", flush=True)

    def _rest(self):
        seed = min(self._unfinished, default=self._next_seed)
        return f"The rest: --seed {seed} --count {self._end - seed}" if seed < self._end else "None is left."

    def summary(self):
        total, kinds = self.checked.total(), ("exact", "bounded", "unknown")
        levels = ", ".join(f"{self.checked[level]} on {level}" for level in self.levels)
        results = sum(self.tally[kind] for kind in kinds) or 1
        seconds, compilations = (x / max(total, 1) for x in (sum(os.times()[:4]), self.tally["compilations"]))
        return "\n".join(
            [
                f"{self.failures} of {total} programs failed ({levels}). {self._rest()}",
                f"Their results: {', '.join(f'{self.tally[kind] / results:.1%} {kind}' for kind in kinds)}",
                f"For each: {1000 * seconds:.1f} ms of processor time, {compilations:.2f} kernels compiled",
            ]
        )


def _environment(level):
    return {} if level == "cuda" else {"THOR_CPU_ISA": level}


def main():
    options = parse_options()
    campaign = Campaign(options)
    print(f"Checking up to {options.count} programs, from --seed {options.seed}", flush=True)
    with tempfile.TemporaryDirectory(prefix="thor-fuzz-") as cache, ThreadPoolExecutor(options.jobs) as pool:
        os.environ["THOR_CACHE_DIR"] = options.cache or cache  # These kernels would crowd out the user's own.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads would spin.
        # Most of the time is LLVM's, and glibc's defaults make it slow to free and allocate small blocks.
        os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.tcache_count=4096:glibc.malloc.arena_max=1")
        try:
            for job in [pool.submit(campaign.work) for _ in range(options.jobs)]:
                job.result()
        except KeyboardInterrupt:
            pass
        finally:
            campaign.is_interrupted = True
    print(campaign.summary())
    return 1 if campaign.failures else 0


if __name__ == "__main__":
    sys.exit(main())
