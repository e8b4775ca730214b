"""Checks programs in another process, so that a crash or a hang is a fault like any other."""

import gc
import multiprocessing
import os
import resource
from collections import Counter

from random_programs.generator import generate
from random_programs.program import REFUSALS

MOST_BYTES = 2**30  # A process keeps every GPU kernel that it has loaded, so it is replaced at this size.


class Worker:
    def __init__(self, device, environment, timeout):
        self.device, self.environment, self.timeout = device, environment, timeout
        self.tally = Counter()
        self._process = None

    def find_fault(self, program):
        """Takes a program, or the arguments of `generate`. Raises one of `REFUSALS` if NumPy does."""
        if self._process is None:
            self._start()
        try:
            self._pipe.send(program)
            if not self._pipe.poll(self.timeout):
                self.stop()
                return f"Hang: no answer in {self.timeout} s"
            fault, tally, must_stop = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            status = self._process.exitcode
            self.stop()
            return f"Crash: the process ended with {f'signal {-status}' if status < 0 else f'status {status}'}"
        self.tally.update(tally)
        if must_stop:
            self.stop()
        if isinstance(fault, Exception):
            raise fault
        return fault

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, self.device, self.environment), daemon=True)
        self._process.start()
        theirs.close()

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None


def _serve(pipe, device, environment):
    os.environ.update(environment)
    import thor  # Not at the top, since it reads the environment.
    from random_programs.check import find_fault

    gc.freeze()
    while True:
        program, tally = pipe.recv(), Counter(compilations=-thor.stats()["compilations"])
        try:
            fault = find_fault(generate(*program) if isinstance(program, tuple) else program, device, tally)
        except REFUSALS as refusal:
            fault = ValueError(f"NumPy refuses the program: {refusal!r}")
        tally["compilations"] += thor.stats()["compilations"]
        has_lost_gpu = device == "cuda" and str(fault).startswith("RuntimeError")  # A fault ends CUDA for its process.
        pipe.send((fault, tally, has_lost_gpu or _resident_bytes() > MOST_BYTES))


def _resident_bytes():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * resource.getpagesize()
