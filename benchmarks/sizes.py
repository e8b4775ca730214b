"""Each workload at any amount of work, with inputs that are cheap to make."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from benchmarks.fields import FIELDS, View
from benchmarks.resize import Shape
from benchmarks.workloads import WORKLOADS, Maker

SCALABLE = WORKLOADS | FIELDS
SIZES = {"standard": 1.0, "small": 1 / 64, "large": 10.0}  # The work. A small problem has about 1 MiB.
BLOCK = 262_147  # Random values repeat with this period. It is a prime, so no two rows start alike.

# An "n" marks each axis that grows, in each input as it is stored. The work goes as that power of those extents.
GROWTH = {
    "polynomial": ("n n n n", 1),
    "bias_gelu": ("n. .", 1),
    "swiglu": ("n.", 1),
    "black_scholes": ("n n n", 1),
    "haversine": ("n n n n", 1),
    "adamw": ("n n n n", 1),
    "normalize_images": ("n... . .", 1),
    "rotary": ("..n. n. n.", 1),
    "heat_step": ("nn", 2),
    "symmetrize": ("nn", 2),
    "softmax": ("n.", 1),
    "residual_layer_norm": ("n. n. . .", 1),
    "rms_norm_half": ("n. .", 1),
    "cross_entropy": ("n. n.", 1),
    "standardize_columns": ("n.", 1),
    "huber_loss": ("n n", 1),
    "nearest_centroid": ("n. ..", 1),
    "gravity": ("n. n", 2),
    "price_paths": ("n.", 1),
    "mlp": ("nn nn n nn", 3),
    "causal_attention": (".n. .n. .n.", 2),
    "fir_filter": ("n .", 1),
    "fm_demodulate": ("n.", 1),
    "integrate_signal": ("n", 1),
    "grayscale": ("nn.", 2),
    "sobel": ("nn", 2),
    "max_pool": ("nn..", 2),
    "depthwise_block": ("nn.. n... n", 2),
    "wave_step": ("nnn nnn nnn", 3),
    "spring_forces": ("n. n.", 1),
    "ensemble_spread": ("n..", 1),
    "mixture_posterior": ("n . . .", 1),
    "row_correlation": (".n .n", 1),
    "triangle_normals": ("n. n.", 1),
    "ray_hits_box": ("n. . .", 1),
    "hash_buckets": ("n", 1),
    "fnv1a": ("n.", 1),
    "embedding_bag": ("n. n. n.", 1),
    "factorization_machine": ("n.. n", 1),
    "quantize_rows": ("n.", 1),
    "decode_attention": ("... n.. n..", 1),
}


def _is_prime(number: int) -> bool:
    return number > 1 and all(number % divisor for divisor in range(2, math.isqrt(number) + 1))


def _grown(extent: int, factor: float) -> int:
    """A prime stays a prime."""
    target = max(1, round(extent * factor))
    nearby = (target + sign * distance for distance in itertools.count() for sign in (1, -1))
    return next(filter(_is_prime, nearby)) if _is_prime(extent) else target


class _Sampler:
    """Stands in for a random generator. It notes the grown shape, and draws only a block of the values."""

    def __init__(self, factor: float) -> None:
        self.rng, self.factor = np.random.default_rng(0), factor
        self.extents: dict[int, int] = {}

    def draw(self, maker: Maker, axes: str) -> Input:
        self.axes = axes
        block = (maker.stored if isinstance(maker, View) else maker)(cast(np.random.Generator, self))
        return Input(block, self.shape, maker.take if isinstance(maker, View) else None)

    def _count(self, shape: Shape) -> int:
        grown = {n: _grown(n, self.factor) for n, axis in zip(shape, self.axes, strict=True) if axis == "n"}
        self.shape = tuple(grown[n] if axis == "n" else n for n, axis in zip(shape, self.axes, strict=True))
        self.extents |= grown
        return min(math.prod(self.shape), BLOCK)

    def standard_normal(self, shape: Shape) -> NDArray[Any]:
        return self.rng.standard_normal(self._count(shape))

    def uniform(self, low: float, high: float, shape: Shape) -> NDArray[Any]:
        return self.rng.uniform(low, high, self._count(shape))

    def integers(self, low: int, high: int, shape: Shape) -> NDArray[Any]:
        count = self._count(shape)
        if high in self.extents:  # Indices into an axis that grows. If they repeated, so would the rows that they read.
            return self.rng.integers(low, self.extents[high], math.prod(self.shape))
        return self.rng.integers(low, high, count)


@dataclass(frozen=True)
class Input:
    """An array in which `block` repeats, or a view of one."""

    block: NDArray[Any]
    shape: Shape
    take: Callable[[Any], Any] | None = None

    def stored(self) -> NDArray[Any]:
        array = np.empty(math.prod(self.shape), self.block.dtype)
        for start in range(0, array.size, self.block.size):
            array[start : start + self.block.size] = self.block[: array.size - start]
        return array.reshape(self.shape)

    def viewed(self, stored: Any) -> Any:
        return self.take(stored) if self.take else stored

    def array(self, adopt: Callable[[Any], Any] = np.asarray) -> Any:
        return self.viewed(adopt(self.stored()))

    def outline(self) -> Any:
        """An array with the right shape, type and strides, which must not be read."""
        strides = [self.block.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        return self.viewed(np.lib.stride_tricks.as_strided(self.block, self.shape, strides, writeable=False))


def recipe(name: str, work: float) -> list[Input]:
    """The inputs of a workload at `work` times its standard work. They are the same in every process."""
    axes, power = GROWTH[name]
    sampler = _Sampler(work ** (1 / power))
    return list(itertools.starmap(sampler.draw, zip(SCALABLE[name].makers, axes.split(), strict=True)))


def sized_inputs(name: str, work: float) -> list[NDArray[Any]]:
    return [entry.array() for entry in recipe(name, work)]
