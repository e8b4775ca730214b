"""Checks random programs, and prints each one that fails, shrunk. docs/testing.md says how."""

import argparse
import itertools
import math
import os
import platform
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from random_programs.generator import KINDS, generate
from random_programs.shrink import shrink
from random_programs.worker import Worker

X86_LEVELS = ["x86-64-v2", "x86-64-v3", "x86-64-v4"]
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
        self._numbers, self._lock = itertools.count(), threading.Lock()
        self._start = self._last_report = time.monotonic()

    def work(self):
        """One job. It has a process for each level, and runs one at a time."""
        options = self.options
        workers = {level: Worker(options.device, _environment(level), options.timeout) for level in self.levels}
        try:
            while (number := next(self._numbers)) < options.count and not self._is_over():
                seed = options.seed + number
                level = self.levels[seed % len(self.levels)]
                self._check(seed, level, workers[level])
        finally:
            for worker in workers.values():
                worker.stop()

    def _is_over(self):
        is_late = time.monotonic() - self._start > self.options.seconds
        return is_late or self.is_interrupted or self.failures >= self.options.failures

    def _check(self, seed, level, worker):
        options = self.options
        fault = worker.find_fault((seed, options.kind))
        if self.is_interrupted:  # Ctrl-C has ended the worker too.
            return
        with self._lock:
            self.checked[level] += 1
            self.failures += fault is not None
            self.tally.update(worker.tally)
            if time.monotonic() - self._last_report > 30:
                self._last_report = time.monotonic()
                print(f"{self.checked.total()} programs so far, {self.failures} failed", flush=True)
        if fault is not None:
            program, fault = shrink(generate(seed, options.kind), fault, worker.find_fault, options.shrink)
            repeat = f"--seed {seed} --count 1 --device {options.device}" + f" --levels {level}" * (level != "cuda")
            repeat += f" --kind {options.kind}" * bool(options.kind)
            print(f"\n# {repeat}\n{IMPORTS}\n{program}\n# {fault.replace(chr(10), chr(10) + '# ')}\n", flush=True)
        worker.tally.clear()

    def summary(self):
        total, kinds = self.checked.total(), ("exact", "bounded", "unknown")
        results = sum(self.tally[kind] for kind in kinds) or 1
        return "\n".join(
            [
                f"{self.failures} of {total} programs failed ({', '.join(f'{self.checked[x]} on {x}' for x in self.levels)})",
                f"Their results: {', '.join(f'{self.tally[kind] / results:.1%} {kind}' for kind in kinds)}",
                f"Processor time for each: {1000 * self.tally['seconds'] / max(total, 1):.1f} ms",
            ]
        )


def _environment(level):
    return {} if level == "cuda" else {"THOR_CPU_ISA": level}


def main():
    options = parse_options()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads would spin.
    campaign = Campaign(options)
    print(f"Checking up to {options.count} programs, from --seed {options.seed}", flush=True)
    with ThreadPoolExecutor(options.jobs) as pool:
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
