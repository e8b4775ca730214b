"""Transposed convolution, as forward ones whose results interleave. No stuffed zero is ever multiplied.

Along an axis, tap `k` takes input `i` to position `i * stride + k * dilation` of the unpadded result. So the positions
with one remainder modulo the stride, a *phase*, see only some of the taps, and are a forward convolution with those.
Neighbouring phases that have as many taps become more output channels of one convolution.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from thor._graph import node as nodes
from thor._graph.node import Node, Shape
from thor.nn._windows import Window, convolved, padded


class _Phases(NamedTuple):
    """Consecutive phases of one axis. The first reads the taps `last_tap, last_tap - tap_step, ...`."""

    phases: int
    last_tap: int
    tap_step: int
    window: Window  #: Of the forward convolution. Its size is zero if no tap reaches these phases.


def convolve_transposed(x: Node, weight: Node, windows: Sequence[Window], extents: Shape, groups: int) -> Node:
    """`extents` are the result's, after its batch and channels."""
    count = len(windows)
    lead = (x.shape[0], weight.shape[1] * groups)
    if 0 in lead or 0 in x.shape:
        return nodes.constant(0, x.dtype, (*lead, *extents))
    # A period is `stride` positions. These are the ones that the padding leaves some of.
    periods = [
        range(w.before // w.stride, -(-(w.before + n) // w.stride)) for w, n in zip(windows, extents, strict=True)
    ]
    runs = list(map(_runs, windows, x.shape[2:], periods))

    def assemble(chosen: list[_Phases]) -> Node:
        """(batch, channels, *phases, *periods), for the `chosen` phases of the first axes and all of the others'."""
        if len(chosen) < count:
            return nodes.concat([assemble([*chosen, run]) for run in runs[len(chosen)]], 2 + len(chosen))
        shape = (*lead, *[run.phases for run in chosen], *map(len, periods))
        if any(run.window.size == 0 for run in chosen):
            return nodes.constant(0, x.dtype, shape)
        return nodes.reshape(convolved(x, _taps(weight, chosen, groups), [run.window for run in chosen], groups), shape)

    pairs = [(len(own), window.stride) for own, window in zip(periods, windows, strict=True)]
    places = [0, 1, *range(3, 2 * count + 2, 2), *range(2, 2 * count + 2, 2)]
    interleaved = nodes.spread(assemble([]), (*lead, *sum(pairs, ())), places)
    whole = nodes.reshape(interleaved, (*lead, *map(math.prod, pairs)))
    starts = [window.before % window.stride for window in windows]
    cuts = zip(starts, extents, whole.shape[2:], strict=True)
    return padded(whole, [(-start, start + extent - length) for start, extent, length in cuts], 0)


def _runs(window: Window, length: int, periods: range) -> list[_Phases]:
    common = math.gcd(window.stride, window.dilation)
    tap_step, dilation = window.stride // common, window.dilation // common
    first_taps = {tap * window.dilation % window.stride: tap for tap in range(min(tap_step, window.size))}
    runs: list[_Phases] = []
    for phase in range(window.stride):
        taps = range(first_taps.get(phase, window.size), window.size, tap_step)
        run = _Phases(1, 0, 0, Window(0, 1, 1, 0, 0))
        if taps:
            delay = taps[0] * window.dilation // window.stride
            before = delay + (len(taps) - 1) * dilation - periods.start
            run = _Phases(1, taps[-1], tap_step, Window(len(taps), 1, dilation, before, periods.stop - delay - length))
        previous = runs[-1] if runs else None
        if previous and previous.window == run.window and (not taps or window.dilation == 1):
            runs[-1] = previous._replace(phases=previous.phases + 1)
        else:
            runs.append(run)
    return runs


def _taps(weight: Node, runs: Sequence[_Phases], groups: int) -> Node:
    """The weight of the forward convolution, whose output channels are (group, output, *phases)."""
    count = len(runs)
    channels, outputs = weight.shape[0] // groups, weight.shape[1]
    outer = (groups, outputs, *[run.phases for run in runs])
    inner = (channels, *[run.window.size for run in runs])
    steps = [{0: channels, 2 + count: 1}, {1: 1}]
    steps += [{2 + axis: 1, 3 + count + axis: -run.tap_step} for axis, run in enumerate(runs)]
    view = nodes.affine_view(weight, outer + inner, [0, 0, *[run.last_tap for run in runs]], steps)
    return nodes.reshape(view, (math.prod(outer), *inner))
