"""Attention, as the plain formula. The compiler finds it there as it does in a user's own."""

from __future__ import annotations

import math
from typing import Any

from thor import _dtypes
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import BOOL, DType, is_float
from thor._errors import describe, entry_point, listing
from thor._graph import node as nodes
from thor._graph.node import Shape
from thor._ops.creation import arange
from thor._ops.elementwise import exp, where


@entry_point
def attention(
    query: Any, key: Any, value: Any, mask: Any = None, *, bias: Any = None, causal: bool = False, scale: Any = None
) -> Tensor:
    """`softmax(scale * query @ key.mT + bias) @ value`, for arrays of shape `(..., heads, tokens, width)`.

    A query attends to the keys where the bool `mask` is true and, if `causal`, to none at a later position than its
    own. `scale` is by default `1 / sqrt(width)`. With fewer heads of `key` and `value`, each serves a group of
    consecutive heads of `query`.
    """
    operands = [convert.as_tensor(x, "attention") for x in (query, key, value)]
    batch, groups = _batch_and_groups(*operands)
    dtype = convert.result_dtype(operands, "attention")
    if not is_float(dtype):
        raise TypeError(f"attention: takes floats, not {listing(operands)}. Cast them with astype.")
    (queries, width), (keys, value_width) = operands[0].shape[-2:], operands[2].shape[-2:]
    wide = _dtypes.widened(dtype)
    q, k, v = operands[0].astype(wide), operands[1].astype(wide), operands[2].astype(_dtypes.unpacked(dtype))

    def by_groups(x: Tensor) -> Tensor:
        return x if groups == 1 else x.reshape(*x.shape[:-3], x.shape[-3] // groups, groups, *x.shape[-2:])

    if groups > 1:
        k, v = k[..., None, :, :], v[..., None, :, :]
    scores = by_groups(q) @ k.mT * _scale(1 / math.sqrt(width or 1) if scale is None else scale, wide)
    if bias is not None:
        scores = scores + by_groups(_over_scores("bias", bias, (*batch, queries, keys))).astype(wide)
    if mask is not None:
        scores = where(by_groups(_over_scores("mask", mask, (*batch, queries, keys))), scores, -math.inf)
    if causal:
        scores = where(arange(queries)[:, None] >= arange(keys), scores, -math.inf)
    weights = exp(scores - scores.max(axis=-1, keepdims=True)) if keys else scores
    result = (weights / weights.sum(axis=-1, keepdims=True)).astype(v.dtype) @ v
    return Tensor(nodes.reshape(nodes.cast(result._read(), dtype), (*batch, queries, value_width)))


def _batch_and_groups(query: Tensor, key: Tensor, value: Tensor) -> tuple[Shape, int]:
    """The result's leading axes, and how many heads of `query` share one of `key` and `value`."""
    given = f"attention: query, key and value are {listing([query, key, value])}"
    if min(query.ndim, key.ndim, value.ndim) < 2:
        raise ValueError(f"{given}, but each must be (..., tokens, width).")
    if query.shape[-1] != key.shape[-1]:
        raise ValueError(f"{given}, but query and key must have one width.")
    if key.shape[-2] != value.shape[-2]:
        raise ValueError(f"{given}, but key and value must have as many tokens.")
    shared, groups = convert.broadcast_shapes([key.shape[:-2], value.shape[:-2]]), 1
    differ = shared and query.ndim > 2 and shared[-1] not in (0, 1, query.shape[-3]) and query.shape[-3] != 0
    if shared and differ and query.shape[-3] % shared[-1] == 0:
        shared, groups = (*shared[:-1], query.shape[-3]), query.shape[-3] // shared[-1]
    batch = None if shared is None else convert.broadcast_shapes([query.shape[:-2], shared])
    if batch is None:
        raise ValueError(f"{given}, but their leading axes must broadcast, or the heads of key divide those of query.")
    return batch, groups


def _scale(scale: Any, dtype: DType) -> Tensor:
    operand = convert.as_operand(scale, "attention")
    if type(operand) is Tensor and operand.ndim > 0:
        raise ValueError(f"attention: scale must be a scalar, not {describe(operand)}. Multiply the query by it.")
    return Tensor(convert.as_node(operand, dtype, (), "attention"))


def _over_scores(name: str, x: Any, shape: Shape) -> Tensor:
    x = convert.as_tensor(x, "attention")
    if (x.dtype is BOOL) != (name == "mask"):
        raise TypeError(f"attention: {name} is {describe(x)}. Pass bools as mask=, and numbers to add as bias=.")
    if convert.broadcast_shapes([x.shape, shape]) != shape:
        raise ValueError(f"attention: {name}, {describe(x)}, cannot be broadcast to the scores' shape, {shape}.")
    return Tensor(nodes.broadcast(x._read(), shape))
