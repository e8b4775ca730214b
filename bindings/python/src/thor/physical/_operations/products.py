"""Matrix products and convolution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from thor import nn
from thor._graph import node as nodes
from thor._graph.node import Shape
from thor.physical._arguments import Check, each, flag, integer
from thor.physical._operations.table import Slope, operation
from thor.physical._operations.values import Value, factor, float_type

_TRANSPOSES = {"transpose_a": flag, "transpose_b": flag}


def _count_matmul(result: Value, a: Value, *_: Value, transpose_a: bool, **__: bool) -> int:
    return 2 * math.prod(result.shape) * a.shape[-2 if transpose_a else -1]


@operation("matmul", _TRANSPOSES, slope=Slope.other_operands, flops=_count_matmul, is_staged=True)
def _matmul(a: Value, b: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    dtype = float_type(a, b)
    if min(len(a.shape), len(b.shape)) < 2:
        raise RuntimeError(f"needs operands of rank >= 2, not {a} and {b}.")
    left, right = (
        factor(x).mT if is_transposed else factor(x) for x, is_transposed in ((a, transpose_a), (b, transpose_b))
    )
    if left.shape[-1] != right.shape[-2]:
        raise RuntimeError(f"incompatible matrix dimensions: {list(left.shape)} times {list(right.shape)}.")
    return Value(left @ right, dtype)


def _count_gemm(result: Value, a: Value, b: Value, c: Value, *scales: Value, **transposes: bool) -> int:
    one = nodes.constant(1, result.node.dtype).attributes
    others = sum((scale.node.op, scale.node.attributes) != ("constant", one) for scale in scales)
    return _count_matmul(result, a, **transposes) + (1 + others) * math.prod(result.shape)


@operation("gemm", {**_TRANSPOSES, "transpose_c": flag}, slope=Slope.other_operands, flops=_count_gemm, is_staged=True)
def _gemm(a: Value, b: Value, c: Value, alpha: Value, beta: Value, *, transpose_c: bool, **transposes: bool) -> Value:
    if transpose_c:
        raise RuntimeError("transpose_c is not supported. Pass c.T instead.")
    if (len(a.shape), len(b.shape)) != (2, 2):
        raise RuntimeError(f"needs operands of rank 2, not {a} and {b}. Use matmul for batches.")
    product = _matmul(a, b, **transposes)
    if c.shape not in (product.shape, product.shape[1:]):
        raise RuntimeError(f"the addend, {c}, must have the shape {list(product.shape)} or {list(product.shape[1:])}.")
    float_type(alpha, beta)
    if math.prod(alpha.shape) != 1 or math.prod(beta.shape) != 1:
        raise RuntimeError(f"alpha and beta must each have a single element, but they are {alpha} and {beta}.")
    return Value(alpha.data.reshape(1) * product.data + beta.data.reshape(1) * c.data, float_type(a, b, c))


@operation("outer_product", slope=Slope.other_operands, flops=2, is_staged=True)
def _outer_product(a: Value, b: Value) -> Value:
    dtype = float_type(a, b)
    if (len(a.shape), len(b.shape)) != (1, 1):
        raise RuntimeError(f"needs operands of rank 1, not {a} and {b}.")
    return Value(np.multiply(a.data[:, None], b.data), dtype)


def _at_least(least: int) -> Check[int]:
    def check(name: str, value: Any) -> int:
        if integer(name, value) < least:
            raise RuntimeError(f"{name} must be {'positive' if least else 'non-negative'}, not {value}.")
        return int(value)

    return check


@operation(
    "convolution",
    {
        "stride": each(_at_least(1)),
        "padding": each(_at_least(0)),
        "dilation": each(_at_least(1)),
        "groups": _at_least(1),
    },
    slope=Slope.other_operands,
    flops=lambda result, x, w, **_: 2 * math.prod(result.shape) * math.prod(w.shape[1:]),
    is_staged=True,
)
def _convolution(x: Value, w: Value, *, stride: Shape, padding: Shape, dilation: Shape, groups: int) -> Value:
    """`padding` has the amounts before and after each axis in turn."""
    dtype, rank = float_type(x, w), len(stride) + 2
    if (len(x.shape), len(w.shape)) != (rank, rank):
        raise RuntimeError(f"needs an input and a filter of rank {rank}, not {x} and {w}.")
    if (len(padding), len(dilation)) != (2 * len(stride), len(stride)):
        raise RuntimeError(f"needs two paddings and a dilation for each stride, not {padding} and {dilation}.")
    pairs = list(zip(padding[::2], padding[1::2], strict=True))
    return Value(nn.conv(factor(x), factor(w), None, stride, pairs, dilation, groups), dtype)
