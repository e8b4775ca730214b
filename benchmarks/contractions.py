"""Contractions that the peers hand to a tuned library: plain products, ResNet-50's convolutions, and attention."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.fields import FIELDS
from benchmarks.gradients import GRADIENTS
from benchmarks.workloads import WORKLOADS, Workload, normal

# The batch, then M x K times K x N. A "t" stores that operand transposed.
PRODUCTS = [
    ((), 128, 128, 128, "nn"),
    ((), 512, 512, 512, "nn"),
    ((), 2048, 2048, 2048, "nn"),
    ((), 1, 4096, 4096, "nn"),
    ((), 4096, 4096, 1, "nn"),
    ((), 8, 4096, 4096, "nn"),
    ((), 8, 4096, 4096, "nt"),
    ((), 50_000, 256, 16, "nn"),
    ((), 4096, 32, 4096, "nn"),
    ((), 64, 100_000, 64, "tn"),
    ((), 257, 131, 509, "nn"),
    ((), 1001, 997, 1023, "nn"),
    ((), 1024, 1024, 1024, "tn"),
    ((), 1024, 1024, 1024, "nt"),
    ((), 1024, 1024, 1024, "tt"),
    ((32,), 256, 64, 256, "nt"),
    ((512,), 64, 64, 64, "nn"),
    ((20_000,), 12, 12, 12, "nn"),
]

# Channels, side of the image, filters, side of the window, stride: every shape in ResNet-50.
CONVOLUTIONS = [
    (3, 224, 64, 7, 2),
    *[(64, 56, 64, 1, 1), (64, 56, 64, 3, 1), (64, 56, 256, 1, 1), (256, 56, 64, 1, 1)],
    *[(256, 56, 128, 1, 1), (128, 56, 128, 3, 2), (256, 56, 512, 1, 2)],
    *[(128, 28, 512, 1, 1), (512, 28, 128, 1, 1), (128, 28, 128, 3, 1)],
    *[(512, 28, 256, 1, 1), (256, 28, 256, 3, 2), (512, 28, 1024, 1, 2)],
    *[(256, 14, 1024, 1, 1), (1024, 14, 256, 1, 1), (256, 14, 256, 3, 1)],
    *[(1024, 14, 512, 1, 1), (512, 14, 512, 3, 2), (1024, 14, 2048, 1, 2)],
    *[(512, 7, 2048, 1, 1), (2048, 7, 512, 1, 1), (512, 7, 512, 3, 1)],
]


@dataclass(frozen=True)
class Suite:
    peers: tuple[str, ...]
    workloads: list[Workload]


def _products(dtype: str) -> Iterator[Workload]:
    for batch, m, k, n, forms in PRODUCTS:

        def product(xp: Any, a: Any, b: Any, forms: str = forms) -> Any:
            return (a.mT if forms[0] == "t" else a) @ (b.mT if forms[1] == "t" else b)

        shapes = ((k, m) if forms[0] == "t" else (m, k), (n, k) if forms[1] == "t" else (k, n))
        name = f"{'x'.join(map(str, (*batch, m, k, n)))}-{forms}-{dtype}"
        yield Workload(name, "contract", 2, product, tuple(normal(*batch, *shape, dtype=dtype) for shape in shapes))


def _convolutions(images: int) -> Iterator[Workload]:
    for channels, side, filters, window, stride in CONVOLUTIONS:

        def convolution(xp: Any, x: Any, weight: Any, stride: int = stride, padding: int = window // 2) -> Any:
            return xp.conv(x, weight, None, stride, padding)

        name = f"{images}x{channels}x{side}-to-{filters}-by-{window}/{stride}"
        makers = (normal(images, channels, side, side), normal(filters, channels, window, window))
        yield Workload(name, "contract", 1, convolution, makers)


def _flash_attention() -> Workload:
    """The formula for Thor, against `scaled_dot_product_attention`."""
    formula = WORKLOADS["causal_attention"]

    def attention(xp: Any, *arrays: Any) -> Any:
        return xp.causal_attention(*arrays) if hasattr(xp, "causal_attention") else formula.fn(xp, *arrays)

    return Workload("flash_attention", "contract", 1, attention, formula.makers)


SUITES = {
    "matmul-float32": Suite(("numpy", "torch"), list(_products("float32"))),
    "matmul-float64": Suite(("numpy", "torch"), list(_products("float64"))),
    "resnet-batch-1": Suite(("torch",), list(_convolutions(1))),
    "resnet-batch-8": Suite(("torch",), list(_convolutions(8))),
    "attention": Suite(("torch",), [_flash_attention()]),
}
EVERY_WORKLOAD = WORKLOADS | {workload.name: workload for suite in SUITES.values() for workload in suite.workloads}
EVERY_WORKLOAD |= FIELDS | {gradient.name: gradient for gradient in GRADIENTS.values()}
