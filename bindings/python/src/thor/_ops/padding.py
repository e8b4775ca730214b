"""`pad`. As in NumPy, each axis extends the array that the earlier ones made."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.stand_in import resolve
from thor._array.tensor import Tensor
from thor._dtypes import is_integer
from thor._errors import describe, unsupported
from thor._graph import node as nodes
from thor._ops.composite import part, tensor, xp

_STATISTICS = {"maximum": "max", "minimum": "min", "mean": "mean", "median": "median"}
#: The one option that each mode takes, and its default.
_OPTIONS: dict[str, dict[str, Any]] = {
    "constant": {"constant_values": 0},
    "linear_ramp": {"end_values": 0},
    **{mode: {"reflect_type": "even"} for mode in ("reflect", "symmetric")},
    **{mode: {"stat_length": None} for mode in _STATISTICS},
    **{mode: {} for mode in ("edge", "wrap", "empty")},
}


def _pairs(value: Any, rank: int, what: str) -> list[list[Any]]:
    """A (before, after) pair for each axis, from any of the forms that `np.pad` takes."""
    value = resolve(value)
    if isinstance(value, (Tensor, np.ndarray)) and value.ndim > 0:
        value = [list(row) if row.ndim else row for row in value]
    rows = value if isinstance(value, (list, tuple)) else [value]
    rows = rows if not rows or isinstance(rows[0], (list, tuple)) else [rows]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise ValueError(f"pad: {what} must hold one or two values, for all {rank} axes or for each; got {value}.")
    return [[row[0], row[-1]] for row in (rows * rank if len(rows) == 1 else rows)]


def _copied(x: Any, axis: int, width: int, after: bool, mode: str) -> Any:
    length = x.shape[axis]
    positions = np.pad(np.arange(length), (0, width) if after else (width, 0), mode)  # type: ignore[call-overload]
    positions = positions[length:] if after else positions[:width]
    steps = set(np.diff(positions).tolist()) or {0}
    if len(steps) > 1:
        return x.take(positions, axis)
    coordinates = [(0, k, 1) for k in range(x.ndim)]
    coordinates[axis] = (int(positions[0]), axis, steps.pop())
    return Tensor(nodes.view(x._read(), nodes.with_extent(x.shape, axis, width), tuple(coordinates)))


def _continued(x: Any, axis: int, width: int, mode: str, option: Any) -> Any:
    """What a mode that computes from `x` puts after it."""
    length, edge = x.shape[axis], part(x, axis, -1, None)
    if mode == "linear_ramp":
        return xp.flip(xp.linspace(option, edge.squeeze(axis), width, False, dtype=x.dtype, axis=axis), axis)
    if mode in _STATISTICS:
        count = length if option is None else min(round(option), length)
        value = getattr(xp, _STATISTICS[mode])(part(x, axis, length - count, None), axis, keepdims=True)
        return value.round() if is_integer(x.dtype) else value
    while length > 1 and x.shape[axis] < length + width:
        mirrored = part(x, axis, -2 if mode == "reflect" else -1, -length - 1, -1)
        x = xp.concatenate([x, 2 * part(x, axis, -1, None) - mirrored], axis)
    return part(x, axis, length, length + width) if length > 1 else edge


def _border(x: Any, axis: int, width: int, after: bool, mode: str, option: Any) -> nodes.Node:
    if mode in ("constant", "empty"):
        side = tensor(0 if mode == "empty" else option, "pad")
    elif x.shape[axis] == 0:
        raise ValueError(f"pad: cannot extend the empty axis {axis} of {describe(x)} with mode '{mode}'.")
    elif mode == "edge":
        side = part(x, axis, -1, None) if after else part(x, axis, 0, 1)
    elif mode == "wrap" or (mode in ("reflect", "symmetric") and option != "odd"):
        side = _copied(x, axis, width, after, mode)
    elif after:
        side = _continued(x, axis, width, mode, option)
    else:
        side = xp.flip(_continued(xp.flip(x, axis), axis, width, mode, option), axis)
    return convert.as_node(side, x.dtype, nodes.with_extent(x.shape, axis, width), "pad")


@implements(np.pad)
def pad(x: Any, /, pad_width: Any, mode: str = "constant", **options: Any) -> Tensor:
    """Extends `x` on each side. It has NumPy's modes and their options, such as `constant_values`."""
    x = tensor(x, "pad")
    if callable(mode):
        raise unsupported("pad with a function as its mode", [x], "Pad with a constant, then assign to the borders.")
    if mode not in _OPTIONS:
        raise ValueError(f"pad: the mode must be one of {', '.join(_OPTIONS)}, not {mode!r}.")
    if unknown := options.keys() - _OPTIONS[mode].keys():
        raise ValueError(f"pad: the mode '{mode}' does not take {', '.join(sorted(unknown))}.")
    if isinstance(pad_width, dict):
        given = {convert.as_axis(axis, x.ndim, "pad", x): width for axis, width in pad_width.items()}
        pad_width = [convert.as_integers(given.get(axis, 0)) for axis in range(x.ndim)]
    ((name, value),) = {**_OPTIONS[mode], **options}.items() or [("", None)]
    widths, values = _pairs(pad_width, x.ndim, "pad_width"), _pairs(value, x.ndim, name)
    node = x._read()
    for axis in range(x.ndim):
        pieces = [node]
        for after in (False, True):
            width = operator.index(widths[axis][after])
            if width < 0:
                raise ValueError(f"pad: the widths {pad_width} for {describe(x)} can't be negative.")
            if width > 0:
                pieces.insert(len(pieces) * after, _border(Tensor(node), axis, width, after, mode, values[axis][after]))
        node = nodes.concat(pieces, axis)
    return Tensor(node, x._order("A"))
