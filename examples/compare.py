"""Runs a function with NumPy and with Thor, and prints the plan, the agreement and the speed-up."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import thor

Array = NDArray[Any]

PRINTED_KERNELS = 4


def seconds_for(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def compare(function: Callable[..., Any], *arguments: Any, tolerance: float = 1e-5) -> Any:
    """Returns Thor's result, which is an array or a tuple of them. Raises if it is not NumPy's."""
    compiled = thor.jit(function)
    before = thor.stats()
    first_call = seconds_for(compiled, *arguments)
    counts = {name: count - before[name] for name, count in thor.stats().items()}
    print(f"\n== {function.__name__}: {function.__doc__}\n")
    if counts["launches"] <= PRINTED_KERNELS:
        print(compiled.plan(*arguments), end="\n\n")
    else:
        print(f"{counts['launches']:,} launches of {counts['compilations'] + counts['disk_hits']} new kernels.")

    result, expected = compiled(*arguments), function(*arguments)
    pairs = list(zip(result, expected, strict=True)) if isinstance(expected, tuple) else [(result, expected)]
    for actual, exact in pairs:
        np.testing.assert_allclose(actual, exact, rtol=tolerance, atol=tolerance, equal_nan=False, strict=True)
    difference = max(np.abs(actual - exact.astype(np.float64)).max() for actual, exact in pairs)
    agreement = f"to within {difference:.1e}" if difference else "exactly"
    print(f"Agrees with NumPy {agreement} on {sum(exact.size for _, exact in pairs):,} values.")

    plain, fused = (statistics.median(seconds_for(run, *arguments) for _ in range(3)) for run in (function, compiled))
    print(f"NumPy {plain * 1e3:.1f} ms, Thor {fused * 1e3:.1f} ms (first call {first_call * 1e3:.0f} ms).")
    print(f"Speed-up: {plain / fused:.1f}x")
    return result
