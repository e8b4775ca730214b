"""Convolution, plain and transposed, and its gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from thor._torch.aten.table import Call, translates
from thor._torch.aten.value import Value, gradients
from thor.nn._transposed import convolve_transposed
from thor.nn._windows import Window, convolved, for_each_axis


def _convolve(x: Value, weight: Value, space: Sequence[int], options: Sequence[Any]) -> Value:
    """`space` is the result's."""
    *steps, is_transposed, _, groups = options
    strides, padding, dilations = (for_each_axis(step, len(space), "convolution", "a step", 0) for step in steps)
    windows = list(map(Window, weight.shape[2:], strides, dilations, padding, padding))
    if is_transposed:
        return Value(convolve_transposed(x.node, weight.node, windows, tuple(space), groups))
    return Value(convolved(x.node, weight.node, windows, groups))


@translates("convolution")
def _convolution(call: Call, x: Value, weight: Value, bias: Value | None, *options: Any) -> Value:
    result = _convolve(x, weight, call.shape[2:], options)
    return result if bias is None else result.to(call.wide) + bias.to(call.wide).spread(result.shape, [1])


@translates("convolution_backward")
def _backward(call: Call, gradient: Value, x: Value, weight: Value, _: Any, *options: Any) -> list[Value | None]:
    found = gradients(lambda x, weight: _convolve(x, weight, gradient.shape[2:], options[:-1]), gradient, x, weight)
    return [*found, gradient.widened().sum([0, *range(2, gradient.rank)])]
