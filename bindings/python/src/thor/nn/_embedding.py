"""From tokens and their positions to vectors."""

from __future__ import annotations

import math
import operator
from typing import Any

from thor import _dtypes
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import FLOAT32, FLOAT64, is_integer
from thor._errors import describe, entry_point, listing
from thor._ops.creation import arange
from thor._ops.elementwise import cos, pow, round, sin, where
from thor._ops.joining import concat, stack
from thor.nn._precision import as_constant, rounded, widened


@entry_point
def embedding(indices: Any, weight: Any, /, padding_idx: int | None = None) -> Tensor:
    """The rows of the table `weight` at `indices`. The row at `padding_idx` gets no gradient."""
    indices, weight = convert.as_tensor(indices, "embedding"), convert.as_tensor(weight, "embedding")
    if not is_integer(indices.dtype) or weight.ndim != 2:
        raise TypeError(f"embedding: takes integer indices and then a table of rows, not {listing([indices, weight])}.")
    rows: Tensor = weight[indices[None]][0]  # With an axis, even one index gives a copy.
    if padding_idx is None:
        return rows
    count, padding = len(weight), operator.index(padding_idx)
    if not -count <= padding < count:
        raise IndexError(f"embedding: padding_idx, {padding}, is not a row of {describe(weight)}.")
    is_padding = (indices == padding % count) | (indices == padding % count - count)
    return where(is_padding[..., None], as_constant(rows), rows)


@entry_point
def one_hot(indices: Any, /, num_classes: int, *, dtype: Any = FLOAT32) -> Tensor:
    """A new last axis of `num_classes` zeros, with a one at each index that is in range."""
    indices = convert.as_tensor(indices, "one_hot")
    if not is_integer(indices.dtype):
        raise TypeError(f"one_hot: takes integers, not {describe(indices)}. Cast them with astype.")
    (count,) = convert.as_shape(num_classes, "one_hot")
    return rounded(indices[..., None] == arange(count), _dtypes.require(dtype, "one_hot"))


@entry_point
def rotary_embedding(x: Any, /, positions: Any = None, *, base: float = 10000.0, interleaved: bool = False) -> Tensor:
    """Turns pair `k` of the features of `x`, `(..., tokens, width)`, by `position / base ** (2 * k / width)`.

    `positions` broadcasts to `x.shape[:-1]`, and by default numbers the tokens from 0. A pair is features `k` and
    `k + width // 2`, or neighbours if `interleaved`.
    """
    name = "rotary_embedding"
    dtype, (x,) = widened(name, x)
    if x.ndim < (2 if positions is None else 1) or x.shape[-1] % 2:
        raise ValueError(f"{name}: takes (..., tokens, width) with an even width, not {describe(x)}.")
    positions = arange(x.shape[-2]) if positions is None else convert.as_tensor(positions, name)
    if convert.broadcast_shapes([positions.shape, x.shape[:-1]]) != x.shape[:-1]:
        raise ValueError(f"{name}: positions, {describe(positions)}, cannot be broadcast to {x.shape[:-1]}.")
    half = x.shape[-1] // 2
    # Whole turns are dropped in float64, since float32 would lose the angle of a distant position.
    turns = positions.astype(FLOAT64)[..., None] * (pow(base, arange(half) / -half) / math.tau)
    angles = ((turns - round(turns)) * math.tau).astype(x.dtype)
    cosine, sine = cos(angles), sin(angles)
    first, second = (x[..., ::2], x[..., 1::2]) if interleaved else (x[..., :half], x[..., half:])
    turned = [first * cosine - second * sine, second * cosine + first * sine]
    return rounded(stack(turned, axis=-1).reshape(x.shape) if interleaved else concat(turned, axis=-1), dtype)
