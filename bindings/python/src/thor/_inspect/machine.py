"""What a device can do at best, as a yardstick for kernels. Each figure is measured once, when it is first wanted."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import thor
from thor import _thor

#: Of each array that is copied: far more than a cache holds.
_COPIED_BYTES = 256 << 20
_REPEATS = 5
#: A run this long hides the cost of starting it, so its work need not grow further.
_LONG_ENOUGH_SECONDS = 0.02
#: Of the CPU's loop of multiply-adds: some tens of milliseconds.
_TRIPS = 1 << 22
#: The multiply-adds of each of a GPU's threads.
_CHAINS, _LINKS = 4, 28


def limit_seconds(bytes_moved: float, flops: float, dtype: str = "float32", device: str = "cpu") -> float:
    """The least time that this work can take out of cache: to move its bytes, or to do its operations."""
    return max(bytes_moved / copy_bandwidth(device), flops and flops / peak_flops(dtype, device))


@functools.cache
def copy_bandwidth(device: str = "cpu") -> float:
    """Bytes read plus bytes written in a second, when every core copies a part of an array."""
    if device != "cpu":
        return _best_rate(
            thor.jit(thor.negative), lambda n: (n,), "float32", device, lambda n: 8 * n, _COPIED_BYTES // 4
        )
    source, target = np.ones(_COPIED_BYTES // 4, np.float32), np.ones(_COPIED_BYTES // 4, np.float32)
    cores = len(os.sched_getaffinity(0))
    parts = np.array_split(target, cores), np.array_split(source, cores)
    with ThreadPoolExecutor(cores) as threads:
        by_numpy = _best_seconds(lambda: list(threads.map(np.copyto, *parts)), device)
    # Which is faster depends on the processor: the C library's copy, or a loop of vectors.
    copy = thor.jit(_copy)
    return 2 * _COPIED_BYTES / min(by_numpy, _best_seconds(lambda: copy(target, source), device))


@functools.cache
def peak_flops(dtype: str = "float32", device: str = "cpu") -> float:
    """Operations in a second on every core, a multiply-add counting as two.

    For a narrow float it is float32's, or that of a GPU's matrix products if they are faster.
    """
    is_narrow = dtype not in ("float32", "float64")
    if device == "cpu":
        return peak_flops("float32", device) if is_narrow else _cpu_peak(dtype)
    if not is_narrow:
        chains = thor.jit(_multiply_adds, fast_math=True)
        return _best_rate(chains, lambda n: (n,), dtype, device, lambda n: 2 * _CHAINS * _LINKS * n, 1 << 23)
    products = _best_rate(thor.jit(lambda a: a @ a), lambda n: (n, n), dtype, device, lambda n: 2 * n**3, 8192)
    return max(products, peak_flops("float32", device))


def _cpu_peak(dtype: str) -> float:
    from thor._inspect.peak_loop import PeakLoop  # It imports llvmlite's Python, which is slow.

    loop, cores = PeakLoop(dtype, _thor.find_device("cpu").target), len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as threads:
        seconds = _best_seconds(lambda: list(threads.map(loop.run, [_TRIPS] * cores)), "cpu")
    return cores * _TRIPS * loop.flops_per_trip / seconds


def _copy(target: Any, source: Any) -> None:
    target[...] = source


def _multiply_adds(x: Any) -> Any:
    chains = [x + offset for offset in range(1, _CHAINS + 1)]
    for _ in range(_LINKS):
        chains = [chain * x + x for chain in chains]
    return sum(chains[1:], chains[0])


def _best_rate(
    function: Callable[[Any], Any],
    shape: Callable[[int], tuple[int, ...]],
    dtype: str,
    device: str,
    work: Callable[[int], int],
    largest: int,
) -> float:
    """Work in a second, over sizes that grow to `largest` unless the device is too slow for that."""
    best = 0.0
    for size in (largest >> shift for shift in range(12, -1, -2)):
        x = thor.asarray(np.zeros(shape(size), getattr(thor, dtype)), device=device)
        seconds = _best_seconds(functools.partial(function, x), device)
        best = max(best, work(size) / seconds)
        if seconds > _LONG_ENOUGH_SECONDS:
            break
    return best


def _best_seconds(run: Callable[[], object], device: str) -> float:
    synchronize = _thor.find_device(device).synchronize
    seconds = []
    for _ in range(1 + _REPEATS):  # The first compiles.
        start = time.perf_counter()
        run()
        synchronize()
        seconds.append(time.perf_counter() - start)
    return min(seconds)
