"""The gradient of each workload that has float results, with respect to all its float inputs."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.accuracy import as_arrays
from benchmarks.runners import RUNNERS
from benchmarks.workloads import WORKLOADS, Workload

PEERS = ("jax.jit",)

# The most kernels that a good plan needs. `nearest_centroid` gives integers, and so has no gradient.
KERNELS = {
    "polynomial": 1,
    "bias_gelu": 2,
    "swiglu": 1,
    "black_scholes": 1,
    "haversine": 1,
    "adamw": 1,
    "normalize_images": 2,
    "rotary": 2,
    "heat_step": 1,
    "symmetrize": 1,
    "softmax": 1,
    "residual_layer_norm": 3,
    "rms_norm_half": 3,
    "cross_entropy": 1,
    "standardize_columns": 5,
    "huber_loss": 1,
    "gravity": 2,
    "price_paths": 2,
    "mlp": 7,
    "causal_attention": 7,
}


@dataclass(frozen=True)
class Gradient(Workload):
    """Its inputs are the forward workload's, then a cotangent for each result. As data, those cannot fold away."""

    forward: Workload

    def inputs(self, seed: int = 0) -> list[np.ndarray]:
        inputs, rng = self.forward.inputs(seed), np.random.default_rng(seed + 1)
        results = as_arrays(self.forward.fn(RUNNERS["numpy"]().xp, *inputs))
        return inputs + [np.asarray(rng.standard_normal(result.shape), result.dtype) for result in results]

    def differentiated(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        return [array for array in arrays[: len(self.makers)] if array.dtype.kind == "f"]


def _gradient(forward: Workload, xp: Any, *arrays: Any) -> Any:
    inputs, cotangents = arrays[: len(forward.makers)], arrays[len(forward.makers) :]

    def loss(*inputs: Any) -> Any:
        results = forward.fn(xp, *inputs)
        pairs = zip(results if isinstance(results, tuple) else (results,), cotangents, strict=True)
        return sum(xp.sum(result * cotangent) for result, cotangent in pairs)

    return xp.grad(loss, argnums=tuple(k for k, array in enumerate(inputs) if array.dtype.kind == "f"))(*inputs)


def _of(forward: Workload) -> Gradient:
    function = functools.partial(_gradient, forward)
    return Gradient(f"grad({forward.name})", forward.family, KERNELS[forward.name], function, forward.makers, forward)


GRADIENTS = {name: _of(WORKLOADS[name]) for name in KERNELS}
