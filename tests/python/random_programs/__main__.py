"""Checks a range of seeds, and prints each failing program, shrunk."""

import argparse
import functools
import os
import sys
import tempfile
import time
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

from random_programs.generator import KINDS, generate
from random_programs.program import find_fault
from random_programs.shrink import report
from support.expressions import routes


def find_fault_by_name(program, device, route):
    return find_fault(program, routes(device)[route])


class Worker:
    """Runs programs in another process, so that a crash is a fault like any other."""

    def __init__(self):
        self.pool = ProcessPoolExecutor(1)

    def find_fault(self, program, device, route):
        try:
            fault = self.pool.submit(find_fault_by_name, program, device, route).result()
        except BrokenProcessPool:
            fault = "Crash: the process died"
        if fault and fault.startswith(("Crash", "RuntimeError")):  # A GPU's fault ends CUDA for its process.
            self.pool.shutdown()
            self.pool = ProcessPoolExecutor(1)
        return fault


def main():
    parser = argparse.ArgumentParser("python -m random_programs", description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="one past the last seed")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop early, after this long")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--route", choices=["compiled", "interpreted"], default="compiled")
    options = parser.parse_args()

    check = functools.partial(Worker().find_fault, device=options.device, route=options.route)
    deadline = time.monotonic() + options.seconds
    checked = failures = 0
    for seed in range(options.first, options.stop):
        if text := report(generate(options.kind, seed), check):
            print(f"# seed {seed}\n{text}\n", flush=True)
            failures += 1
        checked += 1
        if time.monotonic() > deadline:
            break
    print(f"{failures} of {checked} programs failed")
    return 1 if failures else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("THOR_CACHE_DIR", cache)  # These kernels are of no use to anyone else.
        sys.exit(main())
