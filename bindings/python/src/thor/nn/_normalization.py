"""Layer, RMS and group normalisation."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._errors import describe, entry_point
from thor._graph import node as nodes
from thor._ops.elementwise import rsqrt
from thor.nn._precision import rounded, widened


def _scaled_to_one(x: Any, axes: Any, eps: Any) -> Any:
    return x * rsqrt((x * x).mean(axes, keepdims=True) + eps)


def _standardized(x: Any, axes: Any, eps: Any) -> Any:
    return _scaled_to_one(x - x.mean(axes, keepdims=True), axes, eps)


def _affine(name: str, x: Any, weight: Tensor | None, bias: Tensor | None, axes: Sequence[int]) -> Any:
    shape = tuple(x.shape[axis] for axis in sorted(axes))
    for role, parameter, combine in (("weight", weight, operator.mul), ("bias", bias, operator.add)):
        if parameter is None:
            continue
        if convert.broadcast_shapes([parameter.shape, shape]) != shape:
            raise ValueError(f"{name}: the {role} is {describe(parameter)}, but for {describe(x)} it must be {shape}.")
        x = combine(x, Tensor(nodes.spread(nodes.broadcast(parameter._read(), shape), x.shape, sorted(axes))))
    return x


@entry_point
def layer_norm(x: Any, /, weight: Any = None, bias: Any = None, eps: float = 1e-5, *, axis: Any = -1) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, over `axis`, which may be a tuple."""
    dtype, (x, weight, bias) = widened("layer_norm", x, weight, bias)
    axes = convert.as_axes(axis, x.ndim, "layer_norm", x)
    return rounded(_affine("layer_norm", _standardized(x, axes, eps), weight, bias, axes), dtype)


@entry_point
def rms_norm(x: Any, /, weight: Any = None, eps: float = 1e-6, *, axis: Any = -1) -> Tensor:
    """`x / sqrt(mean(x * x) + eps) * weight`, over `axis`, which may be a tuple."""
    dtype, (x, weight) = widened("rms_norm", x, weight)
    axes = convert.as_axes(axis, x.ndim, "rms_norm", x)
    return rounded(_affine("rms_norm", _scaled_to_one(x, axes, eps), weight, None, axes), dtype)


@entry_point
def group_norm(x: Any, /, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    """Normalises each group of channels of `x`, which is `(batch, channels, ...)`, over them and all later axes.

    `weight` and `bias` have one element for each channel.
    """
    dtype, (x, weight, bias) = widened("group_norm", x, weight, bias)
    groups = operator.index(num_groups)
    if x.ndim < 2 or groups < 1 or x.shape[1] % groups:
        raise ValueError(f"group_norm: cannot split {describe(x)}, (batch, channels, ...), into {groups} equal groups.")
    grouped = x.reshape(x.shape[0], groups, math.prod(x.shape[1:]) // groups)
    return rounded(_affine("group_norm", _standardized(grouped, 2, eps).reshape(x.shape), weight, bias, [1]), dtype)
