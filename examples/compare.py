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


def seconds_for(function: Callable[..., Array], *arrays: Array) -> float:
    start = time.perf_counter()
    function(*arrays)
    return time.perf_counter() - start


def compare(function: Callable[..., Array], *arrays: Array) -> Array:
    """Returns Thor's result. Raises if it is not NumPy's."""
    compiled = thor.jit(function)
    first_call = seconds_for(compiled, *arrays)
    print(f"\n== {function.__name__}: {function.__doc__}\n\n{compiled.plan(*arrays)}\n")

    result: Array = compiled(*arrays)
    expected = function(*arrays)
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5, strict=True)
    difference = np.abs(result - expected).max()
    agreement = f"to within {difference:.1e}" if difference else "exactly"
    print(f"Agrees with NumPy {agreement} on {result.size:,} values.")

    plain, fused = (statistics.median(seconds_for(run, *arrays) for _ in range(9)) for run in (function, compiled))
    print(f"NumPy {plain * 1e3:.1f} ms, Thor {fused * 1e3:.1f} ms (first call {first_call * 1e3:.0f} ms).")
    print(f"Speed-up: {plain / fused:.1f}x")
    return result
