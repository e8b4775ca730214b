"""Arguments that share memory, such as `a[1:]` and `a[:-1]`: a write to one must show in the other."""

from __future__ import annotations

import types
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds

from thor._dtypes import BOOL, INT64, Array
from thor._errors import describe, listing, unsupported
from thor._graph import node as nodes
from thor._graph.node import INDEXED, Memory, Node, constant_like
from thor._graph.node import elementwise as op
from thor._tracing.argument import Argument

#: NumPy's exact test of overlap can take exponential time.
_OVERLAP_EFFORT = 100_000


class Aliases:
    """Finds which of a trace's arguments, a list that may grow, share memory."""

    def __init__(self, arguments: Sequence[Argument]) -> None:
        self._arguments = arguments
        self._known: dict[Argument, list[Argument]] = {}
        self._neighbours: dict[Argument, list[Argument]] = {}

    def of(self, written: Argument) -> list[Argument]:
        if written not in self._known:
            self._known[written] = [] if written.abstract else self._find(written)
        return self._known[written]

    def _find(self, written: Argument) -> list[Argument]:
        if not _is_nested(written.array):
            raise unsupported("a write to an argument that may overlap itself", [written.array], "Pass a copy.")
        if written not in self._neighbours:
            self._neighbours = _neighbours(self._arguments)
        others = sorted(self._neighbours.get(written, []), key=lambda other: other.operand)
        return [other for other in others if other is not written and _overlap(written.array, other.array)]


def _neighbours(arguments: Sequence[Argument]) -> dict[Argument, list[Argument]]:
    """For each argument in memory, those in the same unbroken run of addresses."""
    bounds = {each: byte_bounds(_outline(each.array)) for each in arguments if not (each.abstract or each.by_value)}
    runs: dict[Argument, list[Argument]] = {}
    run: list[Argument] = []
    end = 0
    for argument in sorted(bounds, key=bounds.__getitem__):
        low, high = bounds[argument]
        if low >= end:
            run = []
        run.append(argument)
        runs[argument], end = run, max(end, high)
    return runs


def show_write(written: Argument, alias: Argument) -> None:
    """Each then runs on a private copy, and they agree on the elements that they share when copied back."""
    source, target = written.array, alias.array
    distance = _address(target) - _address(source)
    steps = (distance, *source.strides, *target.strides)
    if source.dtype != target.dtype or any(step % source.itemsize for step in steps):
        raise unsupported(
            f"a write to an argument, {describe(source)}, whose bytes another reads differently",
            advice=f"Pass a copy of one of {listing([source, target])}.",
        )
    written.isolated = alias.isolated = True
    if (distance, source.shape, source.strides) == (0, target.shape, target.strides):
        alias.tensor._node = written.tensor._node
    else:
        alias.tensor._node = _merged(written.tensor._node, source, alias.tensor._node, target, distance)


def _address(array: Memory) -> int:
    return int(array.__array_interface__["data"][0]) if isinstance(array, np.ndarray) else array.address


def _overlap(first: Memory, second: Memory) -> bool:
    try:
        return bool(np.shares_memory(_outline(first), _outline(second), max_work=_OVERLAP_EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _outline(array: Memory) -> Array:
    """An ndarray at the same addresses, which no GPU shares with the host. Its elements must not be read."""
    if isinstance(array, np.ndarray):
        return array
    if 0 in array.shape:
        return np.empty(0)
    interface = {"shape": array.shape, "strides": array.strides, "typestr": f"|V{array.itemsize}", "version": 3}
    return np.asarray(types.SimpleNamespace(__array_interface__={**interface, "data": (array.address, True)}))


def _long_axes(array: Memory) -> list[int]:
    """The axes of more than one element, from the largest stride to the smallest."""
    axes = [axis for axis, extent in enumerate(array.shape) if extent > 1]
    return sorted(axes, key=lambda axis: -abs(array.strides[axis]))


def _is_nested(array: Memory) -> bool:
    """Whether each stride steps over all of the smaller ones, as after any slicing and transposing."""
    span = array.itemsize
    for axis in reversed(_long_axes(array)):
        if abs(array.strides[axis]) < span:
            return False
        span += abs(array.strides[axis]) * (array.shape[axis] - 1)
    return True


def _merged(new: Node, source: Memory, old: Node, target: Memory, distance: int) -> Node:
    """`old`, but for the elements of `target` that lie in `source`, which come from `new`."""
    shape = target.shape
    lowest = sum(min(stride, 0) * (extent - 1) for stride, extent in zip(source.strides, source.shape, strict=True))
    rest = nodes.constant(distance - lowest, INT64, shape)  # Each element's distance from the start of `source`.
    for axis, stride in enumerate(target.strides):
        position = nodes.spread(nodes.iota(shape[axis]), shape, [axis])
        rest = op("add", rest, op("multiply", position, constant_like(stride, rest)))

    zero = constant_like(0, rest)
    indices = [zero] * len(source.shape)
    inside = nodes.constant(True, BOOL, shape)
    for axis in _long_axes(source):
        step, last = constant_like(abs(source.strides[axis]), rest), constant_like(source.shape[axis] - 1, rest)
        position, rest = op("floor_divide", rest, step), op("remainder", rest, step)
        clamped = op("minimum", op("maximum", position, zero), last)
        inside = op("bitwise_and", inside, op("equal", position, clamped))
        indices[axis] = clamped if source.strides[axis] > 0 else op("subtract", last, clamped)
    inside = op("bitwise_and", inside, op("equal", rest, zero))
    shared = nodes.gather(new, indices, [INDEXED] * len(source.shape)) if indices else nodes.broadcast(new, shape)
    return op("where", inside, shared, old)
