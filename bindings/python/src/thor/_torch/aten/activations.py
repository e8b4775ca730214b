"""Activations and their gradients. The rarer ones reach the table through PyTorch's decompositions."""

from __future__ import annotations

import math
from typing import Any

from thor._torch.aten.pointwise import formula
from thor._torch.aten.table import Call, translates
from thor._torch.aten.value import Value, apply, where

_CUBIC = 0.044715
_SLOPE = math.sqrt(2 / math.pi)

formula("relu")(lambda x: apply("maximum", x, 0))
formula("leaky_relu")(lambda x, slope: where(x > 0, x, x * slope))
formula("silu")(lambda x: x * apply("sigmoid", x))
formula("threshold_backward")(lambda gradient, x, threshold: where(x <= threshold, 0, gradient))
formula("tanh_backward")(lambda gradient, y: gradient * (1 - y * y))
formula("sigmoid_backward")(lambda gradient, y: gradient * (1 - y) * y)


@formula("elu")
def _elu(x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    return where(x > 0, x * scale, apply("expm1", x * input_scale) * (alpha * scale))


@formula("silu_backward")
def _silu_backward(gradient: Value, x: Value) -> Value:
    gate = apply("sigmoid", x)
    return gradient * gate * (1 + x * (1 - gate))


def _gelu_gate(x: Value, approximate: str) -> Value:
    """The normal distribution function, or its approximation: `(1 + tanh(y)) / 2` is `sigmoid(2 * y)`."""
    if approximate == "tanh":
        return apply("sigmoid", x * (2 * _SLOPE + 2 * _SLOPE * _CUBIC * (x * x)))
    return 0.5 * (1 + apply("erf", x * math.sqrt(0.5)))


@formula("gelu")
def _gelu(x: Value, approximate: str) -> Value:
    return x * _gelu_gate(x, approximate)


@formula("gelu_backward")
def _gelu_backward(gradient: Value, x: Value, approximate: str) -> Value:
    gate = _gelu_gate(x, approximate)
    if approximate == "tanh":
        density = gate * (1 - gate) * (2 * _SLOPE + 6 * _SLOPE * _CUBIC * (x * x))
    else:
        density = apply("exp", x * x * -0.5) * (_SLOPE / 2)
    return gradient * (gate + x * density)


@translates("_softmax")
def softmax(call: Call, x: Value, axis: int, *_: Any) -> Value:
    x = x.to(call.wide)
    weights = apply("exp", x - x.reduce("max", axis))
    return weights / weights.sum(axis)


@translates("_safe_softmax")
def _safe_softmax(call: Call, x: Value, axis: int, *_: Any) -> Value:
    """A row that is masked entirely gives zeros."""
    x = x.to(call.dtype).to(call.wide)
    return where(x.reduce("max", axis).equals(-math.inf), 0, softmax(call, x, axis))


@translates("_log_softmax")
def _log_softmax(call: Call, x: Value, axis: int, *_: Any) -> Value:
    x = x.to(call.wide)
    shifted = x - x.reduce("max", axis)
    return shifted - apply("log", apply("exp", shifted).sum(axis))


@translates("_softmax_backward_data")
def _softmax_backward(call: Call, gradient: Value, y: Value, axis: int, *_: Any) -> Value:
    gradient, y = gradient.to(call.wide), y.to(call.wide)
    return y * (gradient - (gradient * y).sum(axis))


@translates("_log_softmax_backward_data")
def _log_softmax_backward(call: Call, gradient: Value, y: Value, axis: int, *_: Any) -> Value:
    gradient = gradient.to(call.wide)
    return gradient - apply("exp", y.to(call.wide)) * gradient.sum(axis)
