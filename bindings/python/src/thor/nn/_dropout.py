"""Dropout."""

from __future__ import annotations

from typing import Any

from thor import random
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._errors import entry_point
from thor._ops.elementwise import where
from thor.nn._precision import rounded, widened


@entry_point
def dropout(x: Any, /, key: Any, p: float = 0.5, training: bool = True) -> Tensor:
    """Zeroes each element with probability `p`, and divides the others by `1 - p`.

    `key` is from `thor.random`, and decides which. Unless `training`, it is not used and `x` keeps its values.
    """
    if isinstance(p, (int, float)) and not 0 <= p <= 1:
        raise ValueError(f"dropout: p must be from 0 to 1, not {p}.")
    dtype, (x,) = widened("dropout", x)
    if not training:
        return rounded(x, dtype)
    kept = convert.as_tensor(1 - p, "dropout")
    scale = (1 / where(kept == 0, 1, kept)).astype(x.dtype)
    return rounded(where(random.bernoulli(key, kept, x.shape), x * scale, 0), dtype)
