"""What is raced, and at what size."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from benchmarks.resize import Shape, resized_inputs
from benchmarks.workloads import WORKLOADS, Workload, normal

N = -1  # In a shape, the extent that `--scale` changes.
LEAST_EXTENT = 3


def sample(array: NDArray[Any]) -> NDArray[Any]:
    """A few steps along the first axis, from the first to the last."""
    return array.take(sorted({(len(array) - 1) * quarter // 4 for quarter in range(5)}), axis=0)


@dataclass(frozen=True)
class Case:
    workload: Workload
    extent: int
    shapes: Sequence[Shape]
    memory_bound: bool = True
    multiplications: int = 0  # For each step along N, if it is a contraction.

    def extent_at(self, scale: float) -> int:
        return max(LEAST_EXTENT, round(self.extent * scale))

    def shapes_at(self, scale: float) -> list[Shape]:
        return [tuple(self.extent_at(scale) if n == N else n for n in shape) for shape in self.shapes]

    def inputs(self, scale: float) -> list[NDArray[Any]]:
        return resized_inputs(self.workload, self.shapes_at(scale))

    def sampled(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """The inputs of a contraction's sampled results. The float64 reference for all would take too long."""
        return [sample(x) if shape[0] == N else x for x, shape in zip(inputs, self.shapes, strict=True)]


@dataclass(frozen=True)
class Race:
    contestants: Sequence[str]
    cases: Sequence[Case]


def _named(name: str, extent: int, *shapes: Shape, memory_bound: bool = True) -> Case:
    return Case(WORKLOADS[name], extent, shapes, memory_bound)


# Each that is bound by memory moves at least 500 MB, which is ten times an H100's L2 cache.
_MAPS = [
    _named("polynomial", 2**24, *[(N,)] * 4),
    _named("bias_gelu", 24576, (N, 3072), (3072,)),
    _named("swiglu", 12288, (N, 8192)),
    _named("black_scholes", 2**25, *[(N,)] * 3),
    _named("haversine", 2**24, *[(N,)] * 4),
    _named("adamw", 20_000_000, *[(N,)] * 4),
    _named("normalize_images", 768, (N, 224, 224, 3), (3,), (3,)),
    _named("rotary", 128, (N, 4, 1024, 128), (1024, 64), (1024, 64)),
    _named("heat_step", 6146, (N, N)),
    _named("symmetrize", 9000, (N, N)),
]
_REDUCTIONS = [
    _named("softmax", 65536, (N, 1024)),
    _named("residual_layer_norm", 49152, (N, 768), (N, 768), (768,), (768,)),
    _named("rms_norm_half", 32768, (N, 4096), (4096,)),
    _named("cross_entropy", 2560, (N, 50257), (N, 1)),
    _named("standardize_columns", 1_400_000, (N, 50)),
    _named("huber_loss", 2**26, (N,), (N,)),
    _named("nearest_centroid", 200_000, (N, 16), (64, 16), memory_bound=False),
    _named("gravity", 6144, (N, 3), (N,), memory_bound=False),
    _named("price_paths", 32768, (N, 2048)),
]


def _contraction(like: Workload, name: str, dtype: str, extent: int, multiplications: int, *shapes: Shape) -> Case:
    """Weights are scaled so that results stay near one, as float16 needs."""
    scales = [1 if shape[0] == N else math.prod(shape[1:]) ** -0.5 for shape in shapes]
    makers = tuple(normal(dtype=dtype, scale=scale) for scale in scales)
    return Case(replace(like, name=f"{name} {dtype}", makers=makers), extent, shapes, False, multiplications)


def _products(dtype: str) -> Iterator[Case]:
    plain = Workload("", "contract", 2, lambda xp, a, b: a @ b, ())
    transposed = replace(plain, fn=lambda xp, a, b: a @ b.mT)
    for m, k, n in [(8192, 8192, 8192), (4096, 4096, 4096), (4001, 3997, 4023), (131072, 256, 256), (16, 8192, 16384)]:
        yield _contraction(plain, f"{m}x{k}x{n}", dtype, m, k * n, (N, k), (k, n))
    yield _contraction(transposed, "4096x4096x4096-nt", dtype, 4096, 4096**2, (N, 4096), (4096, 4096))
    yield _contraction(plain, "512x256x128x256", dtype, 512, 256 * 128 * 256, (N, 256, 128), (N, 128, 256))
    mlp_shapes = (N, 768), (768, 3072), (3072,), (3072, 768)
    yield _contraction(WORKLOADS["mlp"], "mlp", dtype, 16384, 2 * 768 * 3072, *mlp_shapes)


def _attention(dtype: str, heads: int, tokens: int, width: int) -> Case:
    """PyTorch takes this to its flash kernel. Half of the scores are masked, and not counted."""
    shapes = [(N, tokens, width)] * 3

    def attention(xp: Any, *arrays: Any) -> Any:
        if hasattr(xp, "causal_attention"):
            return xp.causal_attention(*arrays)
        if hasattr(xp, "nn"):
            return xp.nn.attention(*arrays, causal=True)
        q, k, v = arrays
        return WORKLOADS["causal_attention"].fn(xp, q * (8 / math.sqrt(width)), k, v)

    like = replace(WORKLOADS["causal_attention"], fn=attention)
    return _contraction(like, f"attention-{heads}x{tokens}x{width}", dtype, heads, tokens**2 * width, *shapes)


def _convolution(dtype: str, channels: int, side: int, filters: int, window: int, stride: int) -> Case:
    like = Workload("", "contract", 1, lambda xp, x, weight: xp.conv(x, weight, None, stride, window // 2), ())
    name = f"conv-128x{channels}x{side}-to-{filters}-by-{window}/{stride}"
    multiplications = (side // stride) ** 2 * filters * channels * window**2
    shapes = (N, channels, side, side), (filters, channels, window, window)
    return _contraction(like, name, dtype, 128, multiplications, *shapes)


_DTYPES = ("float16", "float32")
_ATTENTION = [
    *(_attention(dtype, *shape) for dtype in _DTYPES for shape in [(192, 1024, 64), (32, 4096, 64), (32, 4096, 128)]),
    _contraction(WORKLOADS["causal_attention"], "causal_attention", "float32", 96, 1024**2 * 64, *[(N, 1024, 64)] * 3),
]
_LAYERS = [(3, 224, 64, 7, 2), (64, 56, 64, 3, 1), (256, 56, 64, 1, 1), (256, 28, 256, 3, 2), (512, 7, 512, 3, 1)]

_COMPILERS = ("thor", "torch.compile", "jax.jit")
_LIBRARIES = ("thor", "thor alone", "torch")
RACES = {
    "maps": Race(_COMPILERS, _MAPS),
    "reductions": Race(_COMPILERS, _REDUCTIONS),
    "matmul": Race(_LIBRARIES, [case for dtype in _DTYPES for case in _products(dtype)]),
    "attention": Race(("thor", "torch"), _ATTENTION),
    "convolution": Race(_LIBRARIES, [_convolution(dtype, *layer) for dtype in _DTYPES for layer in _LAYERS]),
}
CASES = {case.workload.name: case for race in RACES.values() for case in race.cases}
