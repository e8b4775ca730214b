"""What a call costs apart from its kernels: dispatch, the first compilation, and recompilation."""

from __future__ import annotations

import statistics
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.processes import in_new_process
from benchmarks.runners import RUNNERS
from benchmarks.workloads import row_softmax

PROCESSES = 7
CALLS_IN_BATCH = 2000
VARIANTS = 200
LONGEST_EXTENT = 3000
SOFTMAX_SHAPES = [(8, 1024), (8192, 1024)]

Figures = dict[str, dict[str, float]]  # By description, then by runner.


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
    return statistics.median(timeit.repeat(statement, number=CALLS_IN_BATCH, repeat=25, globals=names)) / CALLS_IN_BATCH


def _first_call(name: str, shape: tuple[int, int]) -> float:
    # The input comes first, so that no work that an import leaves running can hide behind making it.
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    runner = RUNNERS[name]()
    # Both take the NumPy array: making it a JAX array first would compile a copy, and start XLA off the clock.
    start = time.perf_counter()
    result = runner.prepare(row_softmax)(x)
    runner.wait(result)
    return time.perf_counter() - start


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


def _with_one_cache(runs: int, function: Callable[..., float], *arguments: Any) -> list[float]:
    """The results of `function` in successive processes. The first finds Thor's disk cache empty."""
    with tempfile.TemporaryDirectory() as cache:
        return [in_new_process(function, *arguments, settings={"THOR_CACHE_DIR": cache}) for _ in range(runs)]


def measure_latency(runners: Sequence[str]) -> Figures:
    """Times are medians. torch.compile takes no part, and JAX keeps no disk cache."""
    figures: Figures = {
        "Warm call of `a * b + a` on 16-element NumPy arrays (µs)": {
            name: in_new_process(_warm_call, name) * 1e6 for name in runners if name in ("thor", "numpy", "jax.jit")
        },
        "Warm call of `a * b + a` on 16-element PyTorch tensors (µs)": {
            name: in_new_process(_warm_call_on_torch_tensors, name) * 1e6
            for name in runners
            if name in ("thor", "torch")
        },
    }
    for shape in SOFTMAX_SHAPES:
        first = figures[f"First call of softmax on {shape}, empty cache (ms)"] = {}
        if "thor" in runners:
            cold, cached = zip(*(_with_one_cache(2, _first_call, "thor", shape) for _ in range(PROCESSES)), strict=True)
            first["thor"] = statistics.median(cold) * 1e3
            figures[f"First call of softmax on {shape}, second process (ms)"] = {
                "thor": statistics.median(cached) * 1e3
            }
        if "jax.jit" in runners:
            first["jax.jit"] = statistics.median(_with_one_cache(PROCESSES, _first_call, "jax.jit", shape)) * 1e3
    if "thor" in runners:
        shapes, shapes_again = _with_one_cache(2, _count_compilations, _call_with_many_shapes)
        [floats] = _with_one_cache(1, _count_compilations, _call_with_many_floats)
        figures[f"Compilations for softmax over {VARIANTS} shapes"] = {"thor": shapes}
        figures["Compilations for the same shapes in a second process"] = {"thor": shapes_again}
        figures[f"Compilations for {VARIANTS} float arguments"] = {"thor": floats}
    return figures
