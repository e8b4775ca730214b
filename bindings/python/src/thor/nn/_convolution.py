"""Convolution: its arguments, and the forward form."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from thor import _dtypes
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import BOOL
from thor._errors import describe, entry_point, listing
from thor._graph import node as nodes
from thor._graph.node import Shape
from thor.nn._transposed import convolve_transposed
from thor.nn._windows import Window, convolved, for_each_axis, padding_pairs, result_extents, result_order


@entry_point
def conv(
    x: Any,
    /,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    *,
    transposed: bool = False,
    output_padding: Any = 0,
) -> Tensor:
    """PyTorch's convolution (a cross-correlation) of `x`, which is `([batch,] channels, *space)`, in 1 to 3 dimensions.

    `weight` is `(outputs, channels // groups, *window)`, or `(channels, outputs // groups, *window)` if `transposed`.
    `padding` is `"valid"`, `"same"`, an integer, or for each axis an integer or a `(before, after)` pair.
    """
    x, weight = convert.as_tensor(x, "conv"), convert.as_tensor(weight, "conv")
    biases = [] if bias is None else [convert.as_tensor(bias, "conv")]
    count = weight.ndim - 2
    if not 1 <= count <= 3 or x.ndim - count not in (1, 2) or 0 in weight.shape[2:]:
        raise ValueError(
            f"conv: cannot convolve {describe(x)} with the weight {describe(weight)}. The input is ([batch,] channels, "
            "*space) and the weight (outputs, channels, *window), with 1 to 3 axes of space and no empty window."
        )
    is_batched = x.ndim == weight.ndim
    batch = x if is_batched else x[None]
    outputs = _output_channels(batch, weight, operator.index(groups), transposed)
    if biases and biases[0].shape != (outputs,):
        raise ValueError(f"conv: the bias is {describe(biases[0])}, but there are {outputs} output channels.")
    dtype = convert.result_dtype([x, weight, *biases], "conv")
    if dtype is BOOL:
        raise TypeError(f"conv: not defined for {listing([x, weight])}. Cast one to a number with astype.")

    windows = _windows(batch.shape[2:], weight.shape[2:], stride, padding, dilation, transposed)
    extras = for_each_axis(output_padding, count, "conv", "output_padding", 0)
    working = _dtypes.unpacked(dtype)
    source, taps = (nodes.cast(nodes.cast(operand._read(), dtype), working) for operand in (batch, weight))
    if transposed:
        node = convolve_transposed(source, taps, windows, _transposed_extents(x, windows, extras), groups)
    elif any(extras):
        raise ValueError("conv: output_padding is only for transposed=True.")
    else:
        result_extents(x, windows, "conv")
        node = convolved(source, taps, windows, groups)

    for addend in biases:
        node = nodes.elementwise("add", node, nodes.spread(nodes.cast(addend._read(), working), node.shape, [1]))
    node = nodes.cast(node, dtype)
    return Tensor(node, result_order(x)) if is_batched else Tensor(nodes.reshape(node, node.shape[1:]))


def _output_channels(x: Tensor, weight: Tensor, groups: int, transposed: bool) -> int:
    if groups < 1 or weight.shape[0] % groups:
        raise ValueError(f"conv: groups, {groups}, must divide the first axis of the weight, {describe(weight)}.")
    outputs, channels = weight.shape[0], weight.shape[1] * groups
    if transposed:
        outputs, channels = channels, outputs
    if x.shape[1] != channels:
        raise ValueError(
            f"conv: with groups={groups} the weight, {describe(weight)}, takes {channels} channels, but the input has "
            f"{x.shape[1]}. Channels come before the axes of space."
        )
    return outputs


def _windows(space: Shape, sizes: Shape, stride: Any, padding: Any, dilation: Any, transposed: bool) -> list[Window]:
    count = len(sizes)
    strides, dilations = (
        for_each_axis(stride, count, "conv", "stride"),
        for_each_axis(dilation, count, "conv", "dilation"),
    )
    is_named = isinstance(padding, str)
    if is_named and padding != "valid" and (padding != "same" or transposed):
        raise ValueError(f"conv: padding must be numbers, 'valid' or, if not transposed, 'same'; got {padding!r}.")
    options = zip(sizes, strides, dilations, padding_pairs(0 if is_named else padding, count, "conv"), strict=True)
    windows = [Window(size, step, gap, *pair) for size, step, gap, pair in options]
    return list(map(_padded_to_same, windows, space)) if is_named and padding == "same" else windows


def _padded_to_same(window: Window, length: int) -> Window:
    """Pads so that there is a position for every `stride` elements. An odd element goes at the end."""
    total = max(window.span - 1 - (length - 1) % window.stride, 0)
    return window._replace(before=total // 2, after=total - total // 2)


def _transposed_extents(x: Tensor, windows: Sequence[Window], extras: Sequence[int]) -> Shape:
    if any(extra >= max(window.stride, window.dilation) for window, extra in zip(windows, extras, strict=True)):
        raise ValueError(f"conv: output_padding, {tuple(extras)}, must be less than the stride or the dilation.")
    extents = tuple(
        (length - 1) * window.stride + window.span - window.before - window.after + extra
        for length, window, extra in zip(x.shape[-len(windows) :], windows, extras, strict=True)
    )
    if min(extents) < 1:
        raise ValueError(f"conv: the padding leaves nothing of the transposed convolution of {describe(x)}.")
    return extents
