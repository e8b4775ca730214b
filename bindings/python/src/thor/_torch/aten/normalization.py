"""Layer, group and batch norm, and their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from thor._torch.aten.reductions import moments
from thor._torch.aten.table import Call, translates
from thor._torch.aten.value import Value, apply


def _affine(x: Value, weight: Value | None, bias: Value | None = None) -> Value:
    x = x if weight is None else x * weight.to(x.dtype)
    return x if bias is None else x + bias.to(x.dtype)


def _normalize(x: Value, axes: Sequence[int], epsilon: float, weight: Value | None, bias: Value | None) -> list[Value]:
    """The result, the mean, the inverse of the deviation, and the variance."""
    x = x.widened()
    variance, mean = moments(x, axes)
    inverse = apply("rsqrt", variance + epsilon)
    return [_affine((x - mean) * inverse, weight, bias), mean, inverse, variance]


def _gradients(
    gradient: Value,
    x: Value,
    mean: Value,
    inverse: Value,
    weight: Value | None,
    axes: Sequence[int] | None,
    shared_axes: Sequence[int],
) -> list[Value]:
    """For the input, the weight and the bias. The statistics are over `axes`, or else do not depend on `x`."""
    x = x.widened()
    gradient, inverse = gradient.to(x.dtype), inverse.to(x.dtype)
    normalized, scaled = (x - mean.to(x.dtype)) * inverse, _affine(gradient, weight)
    if axes is not None:
        scaled = scaled - scaled.mean(axes) - normalized * (scaled * normalized).mean(axes)
    return [scaled * inverse, *[y.sum(shared_axes) if shared_axes else y for y in (gradient * normalized, gradient)]]


@translates("native_layer_norm")
def _layer_norm(call: Call, x: Value, shape: Sequence[int], weight: Any, bias: Any, epsilon: float) -> list[Value]:
    return _normalize(x, range(-len(shape), 0), epsilon, weight, bias)


@translates("native_layer_norm_backward")
def _layer_norm_backward(
    call: Call, gradient: Value, x: Value, shape: Sequence[int], mean: Value, inverse: Value, weight: Any, *_: Any
) -> list[Value]:
    return _gradients(gradient, x, mean, inverse, weight, range(-len(shape), 0), range(x.rank - len(shape)))


def _by_groups(x: Value, groups: int) -> Value:
    """(batch, groups, channels of a group, *space)"""
    return x.reshape((x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))


def _per_channel(vector: Value | None, x: Value, groups: int | None = None) -> Any:
    channels = (x.shape[1],) if groups is None else (groups, x.shape[1] // groups)
    return vector and vector.reshape((*channels, *[1] * (x.rank - 2)))


@translates("native_group_norm")
def _group_norm(call: Call, x: Value, weight: Any, bias: Any, *options: Any) -> list[Value]:
    *_, groups, epsilon = options
    weight, bias = _per_channel(weight, x, groups), _per_channel(bias, x, groups)
    result, *statistics = _normalize(_by_groups(x, groups), range(2, x.rank + 1), epsilon, weight, bias)
    return [result.reshape(x.shape), *statistics]


@translates("native_group_norm_backward")
def _group_norm_backward(
    call: Call, gradient: Value, x: Value, mean: Value, inverse: Value, weight: Any, *options: Any
) -> list[Value]:
    *_, groups, _ = options
    mean, inverse = (y.reshape((x.shape[0], groups, *[1] * (x.rank - 1))) for y in (mean, inverse))
    space, weight = range(3, x.rank + 1), _per_channel(weight, x, groups)
    found = _gradients(
        _by_groups(gradient, groups), _by_groups(x, groups), mean, inverse, weight, [2, *space], [0, *space]
    )
    return [found[0].reshape(x.shape), found[1].flatten(), found[2].flatten()]


def _all_but_channels(x: Value) -> list[int]:
    return [0, *range(2, x.rank)]


@translates("_native_batch_norm_legit_no_training _batch_norm_no_update")
def _batch_norm_inference(
    call: Call, x: Value, weight: Any, bias: Any, mean: Value, variance: Value, momentum: float, epsilon: float
) -> list[Value]:
    """One scale and one shift for each channel, which is what `fold_scales` looks for."""
    mean, inverse = mean.to(call.wide), apply("rsqrt", variance.to(call.wide) + epsilon)
    scale = _affine(inverse, weight)
    shift = _affine(-mean, scale, bias)
    return [_affine(x.to(call.wide), scale.spread(x.shape, [1]), shift.spread(x.shape, [1])), mean, inverse]


@translates("_native_batch_norm_legit.no_stats")
def _batch_norm_training(call: Call, x: Value, weight: Any, bias: Any, *options: Any) -> list[Value]:
    return _normalize(x, _all_but_channels(x), options[-1], _per_channel(weight, x), _per_channel(bias, x))


@translates("_native_batch_norm_legit_functional")
def _batch_norm(
    call: Call, x: Value, weight: Any, bias: Any, mean: Value, variance: Value, is_training: bool, *options: float
) -> list[Value]:
    """Its last two results are the running statistics."""
    if not is_training:
        return [*_batch_norm_inference(call, x, weight, bias, mean, variance, *options), mean, variance]
    result, own_mean, inverse, own_variance = _batch_norm_training(call, x, weight, bias, *options)
    momentum, count = options[0], x.count(_all_but_channels(x))
    pairs = (mean, own_mean), (variance, own_variance * count / (count - 1))
    running = [old.to(call.wide) * (1 - momentum) + new.flatten() * momentum for old, new in pairs]
    return [result, own_mean, inverse, *running]


@translates("native_batch_norm_backward")
def _batch_norm_backward(call: Call, gradient: Value, x: Value, weight: Any, *others: Any) -> list[Value]:
    running_mean, running_variance, mean, inverse, is_training, epsilon, _ = others
    if not is_training:
        mean, inverse = running_mean, apply("rsqrt", running_variance.widened() + epsilon)
    axes, (mean, inverse, weight) = _all_but_channels(x), (_per_channel(y, x) for y in (mean, inverse, weight))
    return _gradients(gradient, x, mean, inverse, weight, axes if is_training else None, axes)
