"""Windows that slide along the last axes of an array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._errors import describe
from thor._graph import node as nodes
from thor._graph.node import Node, Shape
from thor._graph.strides import Order


class Window(NamedTuple):
    """Along one axis."""

    size: int
    stride: int
    dilation: int
    before: int  #: The padding.
    after: int

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def positions(self, length: int) -> int:
        return (self.before + length + self.after - self.span) // self.stride + 1


def for_each_axis(value: Any, count: int, operation: str, name: str, least: int = 1) -> tuple[int, ...]:
    """An option that is one integer for all `count` axes, or one for each."""
    try:
        values = convert.as_integers(value)
    except TypeError:
        raise TypeError(f"{operation}: {name} must be an integer or a sequence of them, not {value!r}.") from None
    if len(values) not in (1, count) or min(values) < least:
        raise ValueError(f"{operation}: {name} must be one integer or {count}, each {least} or more; got {value}.")
    return values * (count // len(values))


def padding_pairs(padding: Any, count: int, operation: str) -> list[tuple[int, ...]]:
    """The padding before and after each axis."""
    entries = list(padding) if isinstance(padding, (list, tuple)) else [padding]
    if len(entries) not in (1, count):
        raise ValueError(f"{operation}: padding must have one entry or {count}, one for each axis; got {padding}.")
    return [for_each_axis(entry, 2, operation, "an axis's padding", 0) for entry in entries * (count // len(entries))]


def result_extents(x: Tensor, windows: Sequence[Window], operation: str) -> Shape:
    extents = tuple(map(Window.positions, windows, x.shape[-len(windows) :]))
    if min(extents) < 1:
        spans = tuple(window.span for window in windows)
        raise ValueError(f"{operation}: a window that spans {spans} does not fit in {describe(x)} with its padding.")
    return extents


def result_order(x: Tensor) -> Order | None:
    """As in PyTorch, a batch whose channels are last in memory gives another."""
    channels_last = [0, *range(2, x.ndim), 1]
    return channels_last if x.ndim > 2 and convert.common_order([x], x.ndim) == channels_last else None


def padded(node: Node, widths: Sequence[tuple[int, int]], fill: float) -> Node:
    """Pads the last axes. A negative width cuts."""
    for axis, (before, after) in enumerate(widths, len(node.shape) - len(widths)):
        length = node.shape[axis]
        kept = length + min(before, 0) + min(after, 0)
        if kept <= 0:
            node = nodes.constant(fill, node.dtype, nodes.with_extent(node.shape, axis, before + length + after))
            continue
        coordinates = tuple((max(-before, 0) if k == axis else 0, k, 1) for k in range(len(node.shape)))
        node = nodes.view(node, nodes.with_extent(node.shape, axis, kept), coordinates)
        first, last = (nodes.with_extent(node.shape, axis, max(width, 0)) for width in (before, after))
        node = nodes.concat(
            [nodes.constant(fill, node.dtype, first), node, nodes.constant(fill, node.dtype, last)], axis
        )
    return node


def windows_of(node: Node, windows: Sequence[Window], fill: float) -> Node:
    """A view whose last axes run over one window, and those before them over its positions."""
    count = len(windows)
    lead = len(node.shape) - count
    extents = map(Window.positions, windows, node.shape[lead:])
    shape = (*node.shape[:lead], *extents, *[window.size for window in windows])
    steps = [{axis: 1} for axis in range(lead)]
    steps += [{axis: window.stride, axis + count: window.dilation} for axis, window in enumerate(windows, lead)]
    source = padded(node, [(window.before, window.after) for window in windows], fill)
    return nodes.affine_view(source, shape, [0] * len(steps), steps)


def convolved(x: Node, weight: Node, windows: Sequence[Window], groups: int) -> Node:
    """The forward convolution. Negative padding cuts."""
    shape = (x.shape[0], weight.shape[0], *map(Window.positions, windows, x.shape[2:]))
    cuts = [(min(window.before, 0), min(window.after, 0)) for window in windows]
    if 0 in x.shape or 0 in shape or any(n + sum(cut) <= 0 for n, cut in zip(x.shape[2:], cuts, strict=True)):
        return nodes.constant(0, x.dtype, shape)
    axes = [(window.stride, max(window.before, 0), max(window.after, 0), window.dilation) for window in windows]
    return nodes.convolve(padded(x, cuts, 0), weight, tuple(zip(*axes, strict=True)), groups, shape)
