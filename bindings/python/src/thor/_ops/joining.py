"""Functions that lay arrays, or parts of one, side by side."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.dispatch import IMPLEMENTATIONS, implements
from thor._array.tensor import Tensor
from thor._errors import describe, listing, unsupported
from thor._graph import node as nodes
from thor._graph.node import Node
from thor._ops import views


def _tensors(arrays: Any, name: str) -> list[Tensor]:
    tensors = [convert.as_tensor(x, name) for x in arrays]
    if not tensors:
        raise ValueError(f"{name}: needs at least one array.")
    return tensors


@implements(np.concatenate)
def concat(
    arrays: Any, /, axis: int | None = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tensor:
    """Joins `arrays` along an axis that they have. With `axis=None` they are flattened first."""
    tensors = _tensors(arrays, "concat")
    if axis is None:
        tensors, axis = [Tensor(nodes.flatten(x._read())) for x in tensors], 0
    first = tensors[0]
    if first.ndim == 0:
        raise ValueError("concat: zero-dimensional arrays cannot be concatenated. Use stack.")
    axis = convert.as_axis(axis, first.ndim, "concat", first)
    for x in tensors:
        if x.ndim != first.ndim or nodes.with_extent(x.shape, axis, 0) != nodes.with_extent(first.shape, axis, 0):
            raise ValueError(f"concat: cannot join {listing([first, x])} along axis {axis}: the other axes must match.")
    if dtype is None and out is None:
        dtype = convert.result_dtype(tensors, "concat")
    else:
        dtype = _dtypes.require(out.dtype if dtype is None else dtype, "concat")
        if not all(np.can_cast(x.dtype, dtype, casting) for x in tensors):
            raise TypeError(f"concat: cannot cast {listing(tensors)} to {dtype} with casting rule '{casting}'.")
    node = nodes.concat([nodes.cast(x._read(), dtype) for x in tensors], axis)
    return convert.result(node, _joined_order(tensors), out, "concat")


def _joined_order(tensors: Sequence[Tensor]) -> list[int]:
    """NumPy's: as for a ufunc, but sorted from the outermost axis, and with zero strides counting."""
    order: list[int] = []
    for axis in range(tensors[0].ndim):
        place = len(order)
        for position in reversed(range(place)):
            other = order[position]
            votes = [
                abs(x.strides[axis]) > abs(x.strides[other]) for x in tensors if x.shape[axis] != 1 != x.shape[other]
            ]
            if not all(votes):
                break
            if votes:
                place = position
        order.insert(place, axis)
    return order


@implements(np.stack)
def stack(arrays: Any, /, axis: int = 0, out: Any = None, **options: Any) -> Tensor:
    """Joins `arrays`, which have one shape, along a new axis."""
    tensors = _tensors(arrays, "stack")
    for x in tensors:
        if x.shape != tensors[0].shape:
            raise ValueError(f"stack: all arrays must have the same shape, unlike {listing([tensors[0], x])}.")
    axis = convert.as_axis(axis, tensors[0].ndim + 1, "stack", tensors[0])
    return concat([views.expand_dims(x, axis) for x in tensors], axis, out, **options)


@implements(np.vstack)
def _vstack(arrays: Any, /, **options: Any) -> Tensor:
    return concat([views.at_least(x, 2) for x in arrays], 0, **options)


@implements(np.hstack)
def _hstack(arrays: Any, /, **options: Any) -> Tensor:
    tensors = [views.at_least(x, 1) for x in _tensors(arrays, "hstack")]
    return concat(tensors, 0 if tensors[0].ndim == 1 else 1, **options)


@implements(np.column_stack)
def _column_stack(arrays: Any, /) -> Tensor:
    return concat([views.reshape(x, (-1, 1)) if x.ndim < 2 else x for x in _tensors(arrays, "column_stack")], 1)


@implements(np.append)
def _append(x: Any, /, values: Any, axis: int | None = None) -> Tensor:
    return concat([x, values], axis)


@implements(np.roll)
def roll(x: Any, /, shift: Any, axis: Any = None) -> Tensor:
    """Moves elements along `axis`; those that leave one end enter at the other."""
    x = convert.as_tensor(x, "roll")
    if axis is None:
        return views.reshape(roll(views.reshape(x, -1), shift, 0), x.shape)
    rolled = x
    for distance, along in np.broadcast(convert.as_integers(shift), convert.as_integers(axis)):
        along = convert.as_axis(along, x.ndim, "roll", x)
        cut = -int(distance) % (x.shape[along] or 1)
        rolled = concat([views.sliced(rolled, along, part) for part in (slice(cut, None), slice(cut))], along)
    return Tensor(rolled._read(), x._order())


def _repeated(x: Tensor, counts: Sequence[int], inner: bool) -> Tensor:
    """Repeats along each axis: each element if `inner`, or else the whole axis."""
    pairs = [(n, count) if inner else (count, n) for n, count in zip(x.shape, counts, strict=True)]
    spread = nodes.spread(x._read(), sum(pairs, ()), range(0 if inner else 1, 2 * x.ndim, 2))
    return Tensor(nodes.reshape(spread, tuple(a * b for a, b in pairs)))


@implements(np.tile)
def tile(x: Any, /, reps: Any) -> Tensor:
    """`x` repeated `reps[k]` times along each axis."""
    counts = convert.as_shape(reps, "tile")
    x = views.at_least(x, len(counts))
    return _repeated(x, (1,) * (x.ndim - len(counts)) + counts, inner=False)


@implements(np.repeat)
def repeat(x: Any, /, repeats: Any, axis: int | None = None) -> Tensor:
    """Each element repeated along `axis`. The counts must be known while tracing."""
    x = views.reshape(x, -1) if axis is None else views.at_least(x, 1)
    axis = convert.as_axis(axis or 0, x.ndim, "repeat", x)
    counts = convert.as_shape(repeats, "repeat")
    if len(counts) == 1:
        return _repeated(x, nodes.with_extent((1,) * x.ndim, axis, counts[0]), inner=True)
    return x.take(np.repeat(np.arange(x.shape[axis]), counts), axis)  # type: ignore[no-any-return]


@implements(np.diff)
def diff(x: Any, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times."""
    x = convert.as_tensor(x, "diff")
    if n < 0 or x.ndim == 0:
        raise ValueError(f"diff: cannot take {n} differences of {describe(x)}.")
    axis = convert.as_axis(axis, x.ndim, "diff", x)
    if n > 0 and (prepend is not None or append is not None):
        parts = _tensors([part for part in (prepend, x, append) if part is not None], "diff")
        x = concat([p if p.ndim else views.broadcast_to(p, nodes.with_extent(x.shape, axis, 1)) for p in parts], axis)
    subtract = IMPLEMENTATIONS[np.not_equal if x.dtype is _dtypes.BOOL else np.subtract]
    for _ in range(n):
        x = subtract(views.sliced(x, axis, slice(1, None)), views.sliced(x, axis, slice(-1)))
    return x  # type: ignore[no-any-return]


def _pairs(value: Any, rank: int, what: str) -> list[list[Any]]:
    """A (before, after) pair for each axis, from any of the forms that `np.pad` takes."""
    if isinstance(value, (Tensor, np.ndarray)) and value.ndim > 0:
        value = [list(row) if row.ndim else row for row in value]
    rows = value if isinstance(value, (list, tuple)) else [value]
    rows = rows if rows and isinstance(rows[0], (list, tuple)) else [rows]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise ValueError(f"pad: {what} must hold one or two values, for all {rank} axes or for each; got {value}.")
    return [[row[0], row[-1]] for row in (rows * rank if len(rows) == 1 else rows)]


def _border(x: Tensor, axis: int, width: int, after: bool, mode: str) -> Node:
    """What a mode that copies from `x` puts on one side of it."""
    length = x.shape[axis]
    if length == 0:
        raise ValueError(f"pad: cannot extend the empty axis {axis} of {describe(x)} with mode '{mode}'.")
    positions = np.pad(np.arange(length), (0, width) if after else (width, 0), mode)  # type: ignore[call-overload]
    positions = positions[length:] if after else positions[:width]
    steps = set(np.diff(positions).tolist()) or {0}
    if len(steps) > 1:
        return x.take(positions, axis)._read()  # type: ignore[no-any-return]
    coordinates = [(0, k, 1) for k in range(x.ndim)]
    coordinates[axis] = (int(positions[0]), axis, steps.pop())
    return nodes.view(x._read(), nodes.with_extent(x.shape, axis, width), tuple(coordinates))


@implements(np.pad)
def pad(x: Any, /, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Tensor:
    """Extends `x` on each side. The modes are `constant`, `edge`, `wrap`, `reflect` and `symmetric`."""
    x = convert.as_tensor(x, "pad")
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise unsupported(f"pad with mode {mode!r}", [x])
    if isinstance(pad_width, dict):
        given = {convert.as_axis(axis, x.ndim, "pad", x): width for axis, width in pad_width.items()}
        pad_width = [convert.as_integers(given.get(axis, 0)) for axis in range(x.ndim)]
    widths, fills = _pairs(pad_width, x.ndim, "pad_width"), _pairs(constant_values, x.ndim, "constant_values")
    node = x._read()
    for axis in range(x.ndim):
        pieces = [node]
        for after in (False, True):
            width = operator.index(widths[axis][after])
            if width < 0:
                raise ValueError(f"pad: the widths {pad_width} for {describe(x)} can't be negative.")
            if width > 0 and mode == "constant":
                fill = convert.as_tensor(fills[axis][after], "pad")
                side = convert.as_node(fill, x.dtype, nodes.with_extent(node.shape, axis, width), "pad")
                pieces.insert(len(pieces) * after, side)
            elif width > 0:
                pieces.insert(len(pieces) * after, _border(Tensor(node), axis, width, after, mode))
        node = nodes.concat(pieces, axis)
    return Tensor(node, x._order("A"))
