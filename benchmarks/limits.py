"""The least time that a workload can take on this machine. Its work is counted from its source, not from a plan."""

from __future__ import annotations

import math
import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from benchmarks.fields import Table
from benchmarks.sizes import Input
from benchmarks.workloads import Maker

CACHE_LINE = 64
ELEMENTARY_OPERATIONS = 20  # A range reduction and a short polynomial.

# JAX's primitives. Any other costs one operation for each element of its result.
_ELEMENTARY = {"asin", "atan2", "cos", "erf", "exp", "log", "logistic", "pow", "sin", "tanh"}
_MOVES = {"broadcast_in_dim", "concatenate", "dynamic_slice", "gather", "iota", "pad", "reshape", "rev", "slice"}
_MOVES |= {"copy", "split", "squeeze", "stack", "stop_gradient", "transpose"}


class Machine(TypedDict):
    name: str
    cache_bytes: int  # Of the largest cache.
    bandwidth: float
    peaks: dict[str, float]  # Operations in a second, by precision.


class Work(TypedDict):
    bytes: int
    operations: int
    precision: str


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def measure_machine() -> Machine:
    from thor._inspect.machine import copy_bandwidth, peak_flops

    caches = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return Machine(
        name=describe_machine(),
        cache_bytes=max((int(path.read_text().strip("K\n")) << 10 for path in caches), default=0),
        bandwidth=copy_bandwidth(),
        peaks={precision: peak_flops(precision) for precision in ("float32", "float64")},
    )


def _seconds(work: Work, machine: Machine) -> tuple[float, float]:
    return work["bytes"] / machine["bandwidth"], work["operations"] / machine["peaks"][work["precision"]]


def limit_seconds(work: Work, machine: Machine) -> float:
    return max(_seconds(work, machine))


def bound(work: Work, machine: Machine) -> str:
    """What sets the limit: "operations" if they take longer than the bytes, else "memory" unless they fit "cache"."""
    moving, computing = _seconds(work, machine)
    return "operations" if computing > moving else "memory" if work["bytes"] > machine["cache_bytes"] else "cache"


def _bytes_spanned(array: Any) -> int:
    """A gap of less than a cache line is moved with the elements around it."""
    run, runs = array.itemsize, 1
    for stride, extent in sorted(zip(array.strides, array.shape, strict=True)):
        if stride - run < CACHE_LINE:
            run += stride * (extent - 1)
        else:
            runs *= extent
    return int(run * runs)


def bytes_read(makers: Sequence[Maker], inputs: Sequence[Input]) -> int:
    """Each input counts once, and a table only for the rows that are looked up."""
    sizes = [_bytes_spanned(entry.outline()) for entry in inputs]
    for k, maker in enumerate(makers):
        if isinstance(maker, Table):
            sizes[k] = sizes[k] // inputs[k].shape[0] * int(np.count_nonzero(np.bincount(inputs[k + 1].block)))
    return sum(sizes)


def _operations_of(equation: Any) -> int:
    name, parameters = equation.primitive.name, equation.params
    shapes, count = [operand.aval.shape for operand in equation.invars], int(equation.outvars[0].aval.size)
    if inner := parameters.get("jaxpr") or parameters.get("call_jaxpr"):
        return count_operations(getattr(inner, "jaxpr", inner))
    if name == "dot_general":
        (summed, _), _ = parameters["dimension_numbers"]
        return int(2 * count * math.prod(shapes[0][axis] for axis in summed))
    if name == "conv_general_dilated":
        return int(2 * count * math.prod(shapes[1][1:]))
    if name.startswith("reduce_window"):
        return int(count * (math.prod(parameters["window_dimensions"]) - 1))
    if name.startswith(("reduce_", "arg")):
        return int(math.prod(shapes[0]))
    return 0 if name in _MOVES else count * ELEMENTARY_OPERATIONS if name in _ELEMENTARY else count


def count_operations(jaxpr: Any) -> int:
    """The arithmetic that the results of a JAX trace depend on, as it is written."""
    needed, total = set(map(id, jaxpr.outvars)), 0
    for equation in reversed(jaxpr.eqns):
        if not needed.isdisjoint(map(id, equation.outvars)):
            needed.update(map(id, equation.invars))
            total += _operations_of(equation)
    return total
