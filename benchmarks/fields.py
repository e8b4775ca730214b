"""Workloads from other fields, at awkward sizes: prime extents, short rows, middle axes, strides and gathers.

They follow the rules of `workloads.py`. Besides the array API, ``xp`` has each library's own ``max_pool`` and
``depthwise_conv``.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.workloads import Array, Maker, Workload, integers, normal, register, row_softmax, uniform


@dataclass(frozen=True)
class View:
    """An input that is a view of a stored array. Each library takes the view itself, so that it keeps its strides."""

    stored: Maker
    take: Callable[[Array], Array]

    def __call__(self, rng: np.random.Generator) -> Array:
        return self.take(self.stored(rng))


@dataclass(frozen=True)
class Table:
    """An input of which only the rows that the next input names are read."""

    stored: Maker

    def __call__(self, rng: np.random.Generator) -> Array:
        return self.stored(rng)


def signed(bound: int, *shape: int, dtype: str) -> Maker:
    return lambda rng: rng.integers(-bound, bound, shape).astype(dtype)


FIELDS: dict[str, Workload] = {}
workload = register(FIELDS)


@workload("signal", 1, normal(8_000_009), normal(17))
def fir_filter(xp, signal, taps):
    count = signal.shape[0] - taps.shape[0] + 1
    return sum(taps[k] * signal[k : k + count] for k in range(taps.shape[0]))


@workload("signal", 1, signed(2048, 6_000_011, 2, dtype="int16"))
def fm_demodulate(xp, samples):
    i, q = xp.astype(samples[:, 0], xp.float32) + 0.5, xp.astype(samples[:, 1], xp.float32) + 0.5
    return xp.atan2(q[1:] * i[:-1] - i[1:] * q[:-1], i[1:] * i[:-1] + q[1:] * q[:-1])


@workload("signal", 3, normal(4_000_037, dtype="float64"))
def integrate_signal(xp, acceleration):
    return xp.cumulative_sum(0.5e-3 * (acceleration[1:] + acceleration[:-1]), axis=0)


@workload("image", 1, integers(256, 3001, 4001, 3, dtype="uint8"))
def grayscale(xp, image):
    wide = xp.astype(image, xp.int32)
    return xp.astype((77 * wide[..., 0] + 150 * wide[..., 1] + 29 * wide[..., 2] + 128) >> 8, xp.uint8)


@workload("image", 1, uniform(0, 1, 2999, 3001))
def sobel(xp, image):
    down = image[:-2] + 2 * image[1:-1] + image[2:]
    across = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    dx, dy = down[:, 2:] - down[:, :-2], across[2:] - across[:-2]
    return xp.sqrt(dx * dx + dy * dy)


@workload("image", 1, normal(17, 61, 113, 113))
def max_pool(xp, x):
    return xp.max_pool(x, 3, 2)


@workload("image", 1, normal(29, 89, 57, 57), normal(89, 1, 3, 3), normal(89))
def depthwise_block(xp, x, weight, bias):
    return xp.clip(xp.depthwise_conv(x, weight) + bias[:, None, None], 0, 6)


@workload("physics", 1, normal(173, 179, 181), normal(173, 179, 181), uniform(0.1, 0.3, 173, 179, 181))
def wave_step(xp, u, previous, courant):
    inner = (slice(1, -1),) * 3
    neighbours = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    laplacian = neighbours + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:] - 6 * u[inner]
    return 2 * u[inner] - previous[inner] + courant[inner] ** 2 * laplacian


@workload("physics", 1, normal(100_003, 3), integers(100_003, 100_003, 13))
def spring_forces(xp, position, neighbours):
    offset = position[neighbours] - position[:, None, :]
    length = xp.sqrt(xp.sum(offset * offset, axis=-1, keepdims=True) + 1e-6)
    return xp.sum(40 * (length - 0.5) * offset / length, axis=1)


@workload("statistics", 1, normal(1511, 37, 251))
def ensemble_spread(xp, forecasts):
    mean = xp.mean(forecasts, axis=1)
    return mean, xp.sqrt(xp.sum((forecasts - mean[:, None, :]) ** 2, axis=1) / (forecasts.shape[1] - 1))


@workload("statistics", 1, normal(1_000_003, scale=2), normal(7), uniform(0.5, 2, 7), uniform(0.1, 0.2, 7))
def mixture_posterior(xp, x, mean, deviation, weight):
    z = (x[:, None] - mean) / deviation
    return row_softmax(xp, xp.log(weight / deviation) - 0.5 * z * z)


# Stored by columns, as a data frame's values are.
@workload("statistics", 1, *[View(normal(41, 200_003), lambda stored: stored.T)] * 2)
def row_correlation(xp, x, y):
    x, y = x - xp.mean(x, axis=1, keepdims=True), y - xp.mean(y, axis=1, keepdims=True)
    return xp.sum(x * y, axis=1) / xp.sqrt(xp.sum(x * x, axis=1) * xp.sum(y * y, axis=1))


@workload("geometry", 1, Table(normal(250_007, 3, dtype="float64")), integers(250_007, 500_009, 3))
def triangle_normals(xp, vertices, faces):
    corner = vertices[faces[:, 0]]
    u, v = vertices[faces[:, 1]] - corner, vertices[faces[:, 2]] - corner
    cross = xp.stack([u[:, j] * v[:, k] - u[:, k] * v[:, j] for j, k in ((1, 2), (2, 0), (0, 1))], axis=1)
    return cross / xp.sqrt(xp.sum(cross * cross, axis=1, keepdims=True) + 1e-6)


# The first six fields of records of eight.
@workload("geometry", 1, View(normal(2_000_003, 8), lambda stored: stored[:, :6]), uniform(-2, -1, 3), uniform(0, 1, 3))
def ray_hits_box(xp, rays, low, high):
    origin, inverse = rays[:, :3], 1 / rays[:, 3:]
    first, second = (low - origin) * inverse, (high - origin) * inverse
    enters, leaves = xp.max(xp.minimum(first, second), axis=1), xp.min(xp.maximum(first, second), axis=1)
    return (enters <= leaves) & (leaves >= 0)


@workload("hashing", 1, integers(2**62, 5_000_011))
def hash_buckets(xp, keys):
    """SplitMix64's finalizer. PyTorch cannot shift unsigned words, so the sign is masked off."""
    keys = (keys ^ ((keys >> 30) & (2**34 - 1))) * (0xBF58476D1CE4E5B9 - 2**64)
    keys = (keys ^ ((keys >> 27) & (2**37 - 1))) * (0x94D049BB133111EB - 2**64)
    return xp.astype((keys ^ ((keys >> 31) & (2**33 - 1))) % 1_000_003, xp.int32)


@workload("hashing", 1, integers(256, 3_000_017, 13, dtype="uint8"))
def fnv1a(xp, keys):
    state = 0x811C9DC5 - 2**32
    for k in range(keys.shape[1]):
        state = (xp.astype(keys[:, k], xp.int32) ^ state) * 0x01000193
    return state


@workload("recommender", 1, Table(normal(500_009, 48)), integers(500_009, 16_381, 19), uniform(0, 1, 16_381, 19))
def embedding_bag(xp, table, items, weights):
    return xp.sum(table[items] * weights[:, :, None], axis=1)


@workload("recommender", 1, normal(32_749, 39, 10, scale=0.1), normal(32_749))
def factorization_machine(xp, embeddings, linear):
    pairs = xp.sum(embeddings, axis=1) ** 2 - xp.sum(embeddings * embeddings, axis=1)
    return 1 / (1 + xp.exp(-(linear + 0.5 * xp.sum(pairs, axis=1))))


@workload("language", 1, normal(4099, 2753))
def quantize_rows(xp, x):
    scale = xp.max(xp.abs(x), axis=1, keepdims=True) / 127
    return xp.astype(xp.round(x / scale), xp.int8), scale


# The cache is stored by position, then head, and read by head.
@workload("language", 3, normal(12, 1, 80), *[View(normal(8191, 12, 80), lambda stored: stored.swapaxes(0, 1))] * 2)
def decode_attention(xp, query, keys, values):
    return row_softmax(xp, query @ xp.permute_dims(keys, (0, 2, 1)) / math.sqrt(query.shape[-1])) @ values
