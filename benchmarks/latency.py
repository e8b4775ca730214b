"""What a call costs apart from its kernels: the import, dispatch, the first compilation, and recompilation."""

from __future__ import annotations

import compileall
import functools
import importlib.util
import mmap
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from benchmarks.processes import Failure, Worker, in_new_process
from benchmarks.results import Figures
from benchmarks.runners import RUNNERS
from benchmarks.sizes import SCALABLE, sized_inputs
from benchmarks.workloads import row_softmax

PROCESSES = 3
CALLS_IN_BATCH = 2000
VARIANTS = 200
LONGEST_EXTENT = 3000
IMPORTERS = 11  # Processes that time each import.
READY_BYTES = 192 << 20  # More than the results of a first call take.

WARM_CALL = "Warm call of `a * b + a` on 16-element NumPy arrays (µs)"
IMPORTS = {state: f"Import, with Thor's cache {state} (ms)" for state in ("empty", "in use")}


def _warm_call(name: str) -> float:
    runner = RUNNERS[name]()
    a, b = np.ones((2, 16), np.float32)
    names = {"function": runner.compile(lambda a, b: a * b + a), "a": a, "b": b}
    call = "function(a, b).block_until_ready()" if name == "jax.jit" else "function(a, b)"
    return _median_time(call, names)


def _warm_call_on_torch_tensors(name: str) -> float:
    import torch

    a, b = torch.ones(16), torch.ones(16)
    if name == "torch":  # Written out, so that it pays for no call.
        return _median_time("a * b + a", {"a": a, "b": b})
    return _median_time("function(a, b)", {"function": RUNNERS[name]().compile(lambda a, b: a * b + a), "a": a, "b": b})


def _median_time(statement: str, names: dict[str, Any]) -> float:
    return statistics.median(timeit.repeat(statement, number=CALLS_IN_BATCH, repeat=15, globals=names)) / CALLS_IN_BATCH


def _ready_free_memory() -> None:
    """A virtual machine gives idle pages back to its host, and getting them again can take longer than compiling."""
    with mmap.mmap(-1, READY_BYTES, flags=mmap.MAP_PRIVATE) as pages:
        pages.madvise(mmap.MADV_HUGEPAGE)
        pages[:: mmap.PAGESIZE] = bytes(READY_BYTES // mmap.PAGESIZE)


def _import_jax() -> None:
    RUNNERS["jax.jit"]()


def _first_call(name: str, workload: str) -> float:
    # These come before Thor's import, so that no work that it leaves running can hide behind them.
    inputs = sized_inputs(workload, 1)
    _ready_free_memory()
    runner = RUNNERS[name]()
    # Both take NumPy arrays: making them JAX arrays first would compile a copy, and start XLA off the clock.
    start = time.perf_counter()
    runner.wait(runner.prepare(SCALABLE[workload].fn)(*inputs))
    return time.perf_counter() - start


def _compile_thors_modules() -> None:
    """As an installer does, and did for the peers. A checkout may have no bytecode."""
    spec = importlib.util.find_spec("thor")
    for folder in (spec and spec.submodule_search_locations) or ():
        compileall.compile_dir(folder, quiet=1)


def _import_seconds(module: str, cache: str) -> float:
    program = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    environment = {**os.environ, "THOR_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, "-c", program], env=environment, timeout=60))


def _imports(cache: str) -> dict[str, float]:
    """In milliseconds. Thor's includes NumPy's."""
    turns = [{module: _import_seconds(module, cache) for module in ("thor", "numpy")} for _ in range(IMPORTERS)]
    return {module: statistics.median(turn[module] for turn in turns) * 1e3 for module in turns[0]}


def _call_with_many_shapes(thor: Any) -> None:
    softmax = thor.jit(lambda x: row_softmax(thor, x))
    rng = np.random.default_rng(0)
    values = rng.standard_normal(LONGEST_EXTENT**2, np.float32)
    for rows, columns in rng.integers(1, LONGEST_EXTENT, (VARIANTS, 2), endpoint=True):
        softmax(values[: rows * columns].reshape(rows, columns))


def _call_with_many_floats(thor: Any) -> None:
    scale = thor.jit(lambda x, factor: x * factor)
    for factor in np.random.default_rng(0).standard_normal(VARIANTS).tolist():
        scale(np.ones(1000, np.float32), factor)


def _count_compilations(calls: Callable[[Any], None]) -> int:
    import thor

    calls(thor)
    return int(thor.stats()["compilations"])


def _with_one_cache(runs: int, patience: float, function: Callable[..., float], *arguments: Any) -> list[float]:
    """The results of `function` in successive processes. The first finds Thor's disk cache empty."""
    with tempfile.TemporaryDirectory() as cache:
        settings = {"THOR_CACHE_DIR": cache}
        return [in_new_process(function, *arguments, settings=settings, patience=patience) for _ in range(runs)]


def _first_calls_of_jax(workloads: Sequence[str], patience: float) -> list[float]:
    """Its import takes far longer than what is timed, so the processes do that side by side."""
    with ExitStack() as stack:
        workers = [Worker(settings={"JAX_ENABLE_COMPILATION_CACHE": "false"}) for _ in workloads]
        for worker in workers:
            stack.callback(worker.close, grace=0)
            worker.ask(_import_jax)
        for worker in workers:
            worker.answer(patience)
        pairs = zip(workers, workloads, strict=True)
        return [worker.call(_first_call, "jax.jit", workload, patience=patience) for worker, workload in pairs]


def measure_first_calls(
    workloads: Sequence[str], runners: Sequence[str], patience: float, failures: list[str]
) -> Iterator[Figures]:
    """Seconds at the standard size, each in a new process that has no cache. Yields a few workloads at a time."""
    _compile_thors_modules()
    cores = min(8, len(os.sched_getaffinity(0)))
    for start in range(0, len(workloads), cores):
        figures: Figures = {workload: {} for workload in workloads[start : start + cores]}
        try:
            for workload, row in figures.items() if "thor" in runners else ():
                [row["thor"]] = _with_one_cache(1, patience, _first_call, "thor", workload)
            if "jax.jit" in runners:
                for row, seconds in zip(figures.values(), _first_calls_of_jax(list(figures), patience), strict=True):
                    row["jax.jit"] = seconds
        except Failure as failure:
            failures.append(f"First calls of {', '.join(figures)}: a process {failure}")
        yield figures


def _warm_calls(runners: Sequence[str], patience: float) -> Figures:
    def microseconds(function: Callable[[str], float], *names: str) -> dict[str, float]:
        return {name: in_new_process(function, name, patience=patience) * 1e6 for name in names if name in runners}

    return {
        WARM_CALL: microseconds(_warm_call, "thor", "numpy", "jax.jit"),
        WARM_CALL.replace("NumPy arrays", "PyTorch tensors"): microseconds(
            _warm_call_on_torch_tensors, "thor", "torch"
        ),
    }


def _import_times(patience: float) -> Figures:
    with tempfile.TemporaryDirectory() as cache:
        empty = _imports(cache)
        in_new_process(_first_call, "thor", "softmax", settings={"THOR_CACHE_DIR": cache}, patience=patience)
        return {IMPORTS["empty"]: empty, IMPORTS["in use"]: _imports(cache)}


def _disk_cache(patience: float) -> Figures:
    pairs = [_with_one_cache(2, patience, _first_call, "thor", "softmax") for _ in range(PROCESSES)]
    cold, cached = (statistics.median(times) * 1e3 for times in zip(*pairs, strict=True))
    return {
        "First call of `softmax`, empty cache (ms)": {"thor": cold},
        "First call of `softmax`, second process (ms)": {"thor": cached},
    }


def _compilations(patience: float) -> Figures:
    shapes, shapes_again = _with_one_cache(2, patience, _count_compilations, _call_with_many_shapes)
    [floats] = _with_one_cache(1, patience, _count_compilations, _call_with_many_floats)
    return {
        f"Compilations for softmax over {VARIANTS} shapes": {"thor": shapes},
        "Compilations for the same shapes in a second process": {"thor": shapes_again},
        f"Compilations for {VARIANTS} float arguments": {"thor": floats},
    }


def measure_latency(runners: Sequence[str], patience: float, failures: list[str]) -> Iterator[Figures]:
    """Yields a few rows at a time. Times are medians."""
    _compile_thors_modules()
    parts: dict[str, Callable[[float], Figures]] = {"Warm calls": functools.partial(_warm_calls, runners)}
    if "thor" in runners:
        parts |= {"Imports": _import_times, "The disk cache": _disk_cache, "Compilations": _compilations}
    for title, part in parts.items():
        try:
            yield part(patience)
        except (Failure, subprocess.SubprocessError) as failure:
            failures.append(f"{title}: {failure}")
