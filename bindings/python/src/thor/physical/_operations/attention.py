"""Scaled dot-product attention."""

from __future__ import annotations

import enum
import functools
import math
import operator
from typing import Any

import numpy as np

from thor import nn
from thor._array.tensor import Tensor
from thor._dtypes import FLOAT32, INT64
from thor._graph import node as nodes
from thor._ops.conversion import asarray
from thor.physical._arguments import each, flag, integer, member_of, number, optional
from thor.physical._data_types import FLOATS, FP8, storage_of
from thor.physical._operations.table import Slope, operation
from thor.physical._operations.values import Value, factor, float_type


class AttentionTensorLayout(enum.Enum):
    """The order of the batch, head, sequence and width axes."""

    bhsd = 0
    bshd = 1


class AttentionMaskKind(enum.Enum):
    """Which keys a query sees. The corner says which end of the queries lines up with that end of the keys."""

    none = 0
    causal_top_left = 1
    causal_bottom_right = 2
    sliding_window_top_left = 3
    sliding_window_bottom_right = 4


def _heads_first(x: Any, layout: str) -> Any:
    """It is its own inverse."""
    return x if layout == "bhsd" else x.transpose(0, 2, 1, 3)


def _lengths(x: Value | None, batch: int, default: int) -> Any:
    if x is not None and (x.dtype in FLOATS or x.shape != (batch,)):
        raise RuntimeError(f"sequence lengths must be integers of shape [{batch}], not {x}.")
    return default if x is None else x.data.astype(INT64).reshape(batch, 1, 1, 1)


def _alibi_slopes(heads: int) -> Any:
    """A geometric series for the largest power of two, and for other heads the points in between."""
    whole = 1 << (heads.bit_length() - 1)
    steps = [k + 1 if k < whole else k - whole + 0.5 for k in range(heads)]
    return asarray([2 ** (-8 * step / whole) for step in steps], FLOAT32).reshape(heads, 1, 1)


def _count(result: Value, q: Value, k: Value, *_: Value, layouts: tuple[str, ...], **__: Any) -> int:
    keys = k.shape[2 if layouts[1] == "bhsd" else 1]
    return 2 * keys * (math.prod(q.shape) + math.prod(result.shape))


@operation(
    "attention",
    {
        "layouts": each(member_of(AttentionTensorLayout), 4),
        "mask_kind": member_of(AttentionMaskKind),
        "bounds": each(integer, 2),
        "scale": optional(number),
        "alibi": flag,
    },
    slope=Slope.result,
    flops=_count,
    is_staged=True,
)
def _attention(
    q: Value,
    k: Value,
    v: Value,
    first: Value | None = None,
    second: Value | None = None,
    third: Value | None = None,
    *,
    layouts: tuple[str, ...],
    mask_kind: str,
    bounds: tuple[int, ...],
    scale: float | None,
    alibi: bool,
) -> Value:
    """The further operands are a bias, two sequence lengths, or all three."""
    given, query_lengths, key_lengths = (first, second, third) if second is None or third else (None, first, second)
    dtype = float_type(q, k, v)
    if any(len(x.shape) != 4 for x in (q, k, v)):
        raise RuntimeError(f"needs operands of rank 4, not {q}, {k} and {v}.")
    *layouts_in, layout_out = layouts
    working = FLOAT32 if dtype in FP8 else storage_of(dtype)
    query, key, value = map(_heads_first, [factor(x).astype(working) for x in (q, k, v)], layouts_in)
    (batch, heads, queries, _), keys = query.shape, key.shape[2]
    rows, columns = Tensor(nodes.iota(queries))[:, None], Tensor(nodes.iota(keys))
    row_count, column_count = _lengths(query_lengths, batch, queries), _lengths(key_lengths, batch, keys)
    ahead = columns - rows - (column_count - row_count if mask_kind.endswith("bottom_right") else 0)

    left, right = bounds if mask_kind.startswith("sliding") else (0, 0)
    conditions = [ahead <= right] * (mask_kind != "none") + [ahead > -left] * (left > 0)
    if query_lengths is not None:
        conditions += [rows < row_count, columns < column_count]
    mask = functools.reduce(operator.and_, conditions) if conditions else None
    biases = [] if given is None else [given.data]
    if alibi:
        biases.append(_alibi_slopes(heads) * ahead.astype(FLOAT32))

    def attend(allowed: Any) -> Any:
        bias = functools.reduce(operator.add, biases) if biases else None
        return nn.attention(query, key, value, allowed, bias=bias, scale=scale).astype(FLOAT32)

    if mask is None or (mask_kind == "causal_top_left" and query_lengths is None):
        return Value(_heads_first(attend(mask), layout_out), dtype)
    sees_any = mask.any(-1, keepdims=True)
    return Value(_heads_first(np.where(sees_any, attend(mask | ~sees_any), 0), layout_out), dtype)
