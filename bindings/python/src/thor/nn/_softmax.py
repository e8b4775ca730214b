"""Softmax and its logarithms. Each subtracts the maximum first, so no exponential overflows."""

from __future__ import annotations

import math
from typing import Any

from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._errors import entry_point
from thor._ops.elementwise import exp, isfinite, log, where
from thor.nn._precision import as_constant, rounded, widened


def largest(x: Tensor, axis: Any) -> Tensor:
    """What to subtract. It cancels, so it needs no gradient."""
    return as_constant(x.max(axis, keepdims=True) if x.size else x.max(axis, keepdims=True, initial=-math.inf))


@entry_point
def softmax(x: Any, /, axis: Any = -1) -> Tensor:
    """`exp(x) / sum(exp(x))` over `axis`, which may be a tuple or `None`."""
    dtype, (x,) = widened("softmax", x)
    axes = convert.as_axes(axis, x.ndim, "softmax", x)
    weights = exp(x - largest(x, axes))
    return rounded(weights / weights.sum(axes, keepdims=True), dtype)


@entry_point
def log_softmax(x: Any, /, axis: Any = -1) -> Tensor:
    """`x - logsumexp(x)` over `axis`, which may be a tuple or `None`."""
    dtype, (x,) = widened("log_softmax", x)
    axes = convert.as_axes(axis, x.ndim, "log_softmax", x)
    shifted = x - largest(x, axes)
    return rounded(shifted - log(exp(shifted).sum(axes, keepdims=True)), dtype)


@entry_point
def logsumexp(x: Any, /, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))` over `axis`, by default over every element."""
    dtype, (x,) = widened("logsumexp", x)
    axes = convert.as_axes(axis, x.ndim, "logsumexp", x)
    shift = largest(x, axes)
    shift = where(isfinite(shift), shift, 0)
    result: Any = log(exp(x - shift).sum(axes, keepdims=True)) + shift
    return rounded(result if keepdims else result.squeeze(axes), dtype)
