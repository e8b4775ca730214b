"""A workload's inputs at other sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from benchmarks.workloads import Workload

Shape = tuple[int, ...]


class _Resized:
    """Stands in for a random generator, and gives `shape` whatever shape it is asked for."""

    def __init__(self, rng: np.random.Generator, shape: Shape, longest: int) -> None:
        self.rng, self.shape, self.longest = rng, shape, longest

    def standard_normal(self, _shape: Shape) -> NDArray[Any]:
        return self.rng.standard_normal(self.shape)

    def uniform(self, low: float, high: float, _shape: Shape) -> NDArray[Any]:
        return self.rng.uniform(low, high, self.shape)

    def integers(self, low: int, high: int, _shape: Shape) -> NDArray[Any]:
        return self.rng.integers(low, min(high, self.longest), self.shape)  # They may be indices.


def resized_inputs(workload: Workload, shapes: Sequence[Shape]) -> list[NDArray[Any]]:
    rng, longest = np.random.default_rng(0), max(map(max, shapes))
    generators = (cast(np.random.Generator, _Resized(rng, shape, longest)) for shape in shapes)
    return [make(generator) for make, generator in zip(workload.makers, generators, strict=True)]
