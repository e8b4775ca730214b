"""Pooling, as reductions of a view of the windows."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import FLOAT64, is_float
from thor._errors import describe, entry_point
from thor._graph import combining, marks
from thor._graph import node as nodes
from thor._graph.node import Node, constant_like
from thor._graph.node import elementwise as op
from thor.nn._windows import Window, for_each_axis, padding_pairs, result_extents, result_order, windows_of


def _windows(name: str, x: Tensor, kernel_size: Any, stride: Any, padding: Any, dilation: Any) -> list[Window]:
    count = len(kernel_size) if isinstance(kernel_size, (list, tuple)) else x.ndim - 2
    if not 0 < count <= x.ndim or 0 in x.shape[-count:]:
        raise ValueError(
            f"{name}: cannot pool {describe(x)} with kernel_size {kernel_size}. It takes a (batch, channels, ...) "
            "array, or a tuple with a size for each of the last axes, which must not be empty."
        )
    sizes = for_each_axis(kernel_size, count, name, "kernel_size")
    strides = sizes if stride is None else for_each_axis(stride, count, name, "stride")
    dilations = for_each_axis(dilation, count, name, "dilation")
    options = zip(sizes, strides, dilations, padding_pairs(padding, count, name), strict=True)
    windows = [Window(size, step, gap, *pair) for size, step, gap, pair in options]
    if any(max(window.before, window.after) > window.span // 2 for window in windows):
        raise ValueError(f"{name}: padding, {padding}, must be at most half of the window, {kernel_size}.")
    return windows


def _fitted(name: str, x: Tensor, windows: list[Window], ceil_mode: bool) -> list[Window]:
    """With `ceil_mode`, pads further for a last window that overhangs, if it starts within `x`."""
    fitted = []
    for window, length in zip(windows, x.shape[-len(windows) :], strict=True):
        overhang = (window.span - window.before - length - window.after) % window.stride
        overhangs = ceil_mode and window.positions(length) * window.stride < window.before + length
        fitted.append(window._replace(after=window.after + overhang) if overhangs else window)
    result_extents(x, fitted, name)
    return fitted


def _reduced(node: Node, kind: str, windows: Sequence[Window]) -> Node:
    rank = len(node.shape)
    return nodes.reduce(node, kind, tuple(range(rank - len(windows), rank)))


@entry_point
def max_pool(
    x: Any,
    /,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    *,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window of `x`, which is `(batch, channels, *space)`.

    A tuple `kernel_size` pools that many of the last axes. `stride` is by default the window's size. With
    `return_indices`, it also gives the first position of each maximum in the flattened `space`.
    """
    x = convert.as_tensor(x, "max_pool")
    windows = _fitted("max_pool", x, _windows("max_pool", x, kernel_size, stride, padding, dilation), ceil_mode)
    wide = _dtypes.widened(x.dtype)  # float8_e4m3fn has no infinity to pad with.
    elements = windows_of(nodes.cast(x._read(), wide), windows, combining.identity("max", wide))
    largest = _reduced(elements, "max", windows)
    result = Tensor(nodes.cast(_with_gradient_to_first(largest, elements), x.dtype), result_order(x))
    if not return_indices:
        return result

    space = x.shape[-len(windows) :]
    beyond = math.prod(space)
    positions = nodes.broadcast(windows_of(nodes.reshape(nodes.iota(beyond), space), windows, beyond), elements.shape)
    return result, Tensor(_first_largest(largest, elements, positions, beyond), result_order(x))


def _first_largest(largest: Node, elements: Node, positions: Node, beyond: int) -> Node:
    """The least of the `positions` at which each window holds its maximum."""
    kept = range(len(largest.shape))
    is_largest = op("equal", elements, nodes.spread(largest, elements.shape, kept))
    if is_float(elements.dtype):
        is_largest = op("bitwise_or", is_largest, op("isnan", elements))
    candidates = op("where", is_largest, positions, constant_like(beyond, positions))
    return nodes.reduce(candidates, "min", tuple(range(len(kept), len(elements.shape))))


def _with_gradient_to_first(largest: Node, elements: Node) -> Node:
    """Elements that tie do not share a window's gradient, as they do that of `max`."""
    if not (marks.is_differentiating() and is_float(elements.dtype)):
        return largest
    rank = len(largest.shape)
    window = elements.shape[rank:]
    numbers = nodes.cast(nodes.reshape(nodes.iota(math.prod(window)), window), np.dtype("int32"))
    taps = nodes.broadcast(numbers, elements.shape)
    first = nodes.spread(_first_largest(largest, elements, taps, math.prod(window)), elements.shape, range(rank))
    chosen = op("where", op("equal", taps, first), elements, constant_like(0, elements))
    return marks.differentiate_as(largest, nodes.reduce(chosen, "sum", tuple(range(rank, len(elements.shape)))))


@entry_point
def avg_pool(
    x: Any,
    /,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    *,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of `x`, which is `(batch, channels, *space)`.

    A tuple `kernel_size` pools that many of the last axes. `stride` is by default the window's size. Padding counts as
    zeros unless `count_include_pad` is false, and `divisor_override` replaces the count. Integers give float64.
    """
    x = convert.as_tensor(x, "avg_pool")
    if divisor_override is not None and operator.index(divisor_override) == 0:
        raise ValueError("avg_pool: divisor_override must not be zero.")
    given = _windows("avg_pool", x, kernel_size, stride, padding, 1)
    windows = _fitted("avg_pool", x, given, ceil_mode)
    dtype = x.dtype if is_float(x.dtype) else FLOAT64
    total = _reduced(windows_of(nodes.cast(x._read(), _dtypes.widened(dtype)), windows, 0), "sum", windows)

    count: Any = divisor_override
    if count is None:
        count = 1
        for axis, window in enumerate(given, -len(given)):
            margins = (window.before, window.after) if count_include_pad else (0, 0)
            count = count * _overlaps(window, total.shape[axis], -margins[0], x.shape[axis] + margins[1], -axis)
    mean = op("divide", total, convert.as_node(count, total.dtype, total.shape, "avg_pool"))
    return Tensor(nodes.cast(mean, dtype), result_order(x))


def _overlaps(window: Window, positions: int, low: int, high: int, rank: int) -> Any:
    """How much of the window at each position is between `low` and `high`, along the first of `rank` axes."""
    if -window.before >= low and (positions - 1) * window.stride - window.before + window.size <= high:
        return window.size
    starts = (
        Tensor(nodes.reshape(nodes.iota(positions), (positions, *[1] * (rank - 1)))) * window.stride - window.before
    )
    return (starts + window.size).clip(max=high) - starts.clip(min=low)
