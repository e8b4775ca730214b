"""A workload at a size, and the answer that every contestant must give."""

from __future__ import annotations

import functools
import hashlib
import math
import os
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.accuracy import NEAR_TIES, as_arrays, find_fault
from benchmarks.contractions import EVERY_WORKLOAD
from benchmarks.gradients import Gradient
from benchmarks.limits import Work, bytes_read, count_operations
from benchmarks.resize import Shape
from benchmarks.runners import RUNNERS, float64_jax, float64_numpy
from benchmarks.sizes import SCALABLE, SIZES, Input, recipe, sized_inputs
from benchmarks.workloads import Workload

SAMPLES = 50_000
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "thor-benchmarks"


@dataclass(frozen=True)
class Problem:
    name: str
    size: str = "standard"

    def __str__(self) -> str:
        return self.name if self.size == "standard" else f"{self.name}, {self.size}"

    @property
    def workload(self) -> Workload:
        return EVERY_WORKLOAD[self.name]

    @property
    def is_sampled(self) -> bool:
        """Whether only a sample of each result is checked."""
        return self.size == "large"

    def inputs(self) -> list[Input]:
        if self.name in SCALABLE:
            return recipe(self.name, SIZES[self.size])
        return [Input(array.ravel(), array.shape) for array in self.workload.inputs()]


def _sample(result: Any) -> Any:
    """Both ends, where remainders are handled, and places drawn from the whole."""
    ends = np.arange(-SAMPLES // 10, SAMPLES // 10) % result.size
    places = np.concatenate([ends, np.random.default_rng(0).integers(result.size, size=SAMPLES)])
    return result[np.unravel_index(places, result.shape)] if result.ndim else result


@dataclass(frozen=True)
class Solution:
    work: Work
    files: list[Path]  # The results in float64, which contestants map.
    shapes: list[Shape]
    dtypes: list[str]
    is_sampled: bool
    near_ties: float

    def find_fault(self, results: list[NDArray[Any]]) -> str:
        if (shapes := [result.shape for result in results]) != self.shapes:
            return f"the results have shapes {shapes}, not {self.shapes}"
        checked = list(map(_sample, results)) if self.is_sampled else results
        return find_fault(checked, [np.load(file, mmap_mode="r") for file in self.files], self.dtypes, self.near_ties)


def _exact_results(problem: Problem, inputs: list[Input]) -> list[NDArray[Any]]:
    function = problem.workload.fn
    if problem.is_sampled:  # NumPy's temporaries would take seconds, and gigabytes.
        wide = float64_jax()

        def samples(*arrays: Any) -> Any:
            results = function(wide.xp, *map(wide.adopt, arrays))
            return tuple(map(_sample, results if isinstance(results, tuple) else (results,)))

        return as_arrays(wide.compile(samples)(*(entry.array() for entry in inputs)))
    wide = float64_jax() if isinstance(problem.workload, Gradient) else float64_numpy()
    return as_arrays(wide.prepare(function)(*(entry.array(wide.adopt) for entry in inputs)))


def _result_dtypes(problem: Problem, inputs: list[Input]) -> list[np.dtype[Any]]:
    """NumPy's, or for a gradient those of the inputs."""
    arrays = sized_inputs(problem.name, SIZES["small"]) if problem.name in SCALABLE else [x.array() for x in inputs]
    if isinstance(problem.workload, Gradient):
        return [array.dtype for array in problem.workload.differentiated(arrays)]
    return [result.dtype for result in as_arrays(problem.workload.fn(RUNNERS["numpy"]().xp, *arrays))]


def _solve(problem: Problem, folder: Path) -> Solution:
    import jax

    inputs, function = problem.inputs(), functools.partial(problem.workload.fn, RUNNERS["jax.jit"]().xp)
    outlines = [jax.ShapeDtypeStruct(entry.outline().shape, entry.block.dtype) for entry in inputs]
    trace = jax.make_jaxpr(function)(*outlines)
    shapes, dtypes = [result.shape for result in trace.out_avals], _result_dtypes(problem, inputs)
    files = [folder / f"{k}.npy" for k in range(len(shapes))]
    for file, result in zip(files, _exact_results(problem, inputs), strict=True):
        file.unlink(missing_ok=True)
        np.save(file, result)
    written = sum(math.prod(shape) * dtype.itemsize for shape, dtype in zip(shapes, dtypes, strict=True))
    work = Work(
        bytes=bytes_read(problem.workload.makers, inputs) + written,
        operations=count_operations(trace.jaxpr),
        precision="float64" if outlines[0].dtype.itemsize == 8 else "float32",
    )
    near_ties = NEAR_TIES if any(outline.dtype.kind == "f" for outline in outlines) else 0
    return Solution(work, files, shapes, [dtype.name for dtype in dtypes], problem.is_sampled, near_ties)


def solve(problem: Problem, scratch: Path) -> Solution:
    """A sampled solution is small and slow to find, so it is kept until a file that defines it changes."""
    if not problem.is_sampled:
        return _solve(problem, scratch)
    sources = ("workloads", "fields", "sizes", "runners", "limits", "problems")
    definition = b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in sources)
    folder = CACHE / "solutions" / hashlib.sha256(definition + np.__version__.encode()).hexdigest()[:16] / str(problem)
    if not (folder / "solution").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "partial").write_bytes(pickle.dumps(_solve(problem, folder)))
        (folder / "partial").replace(folder / "solution")
    solution: Solution = pickle.loads((folder / "solution").read_bytes())
    return solution
