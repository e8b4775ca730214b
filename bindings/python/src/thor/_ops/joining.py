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
from thor._errors import describe, listing
from thor._graph import node as nodes
from thor._graph.extent import typical
from thor._ops import masks, views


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
            voters = [x.strides for x in tensors if x.shape[axis] != 1 != x.shape[other]]
            votes = [abs(typical(strides[axis])) > abs(typical(strides[other])) for strides in voters]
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
    """Each element repeated along `axis`. Inside `jit`, the counts must be known while tracing."""
    x = views.reshape(x, -1) if axis is None else views.at_least(x, 1)
    axis = convert.as_axis(axis or 0, x.ndim, "repeat", x)
    if isinstance(repeats, int):
        return _repeated(x, nodes.with_extent((1,) * x.ndim, axis, *convert.as_shape(repeats, "repeat")), inner=True)
    counts = convert.as_tensor(repeats, "repeat")
    masks.require_values("repeat with an array of counts", counts)
    if counts.ndim > 1 or counts.size not in (1, x.shape[axis]):
        raise ValueError(f"repeat: the counts, {describe(counts)}, do not match axis {axis} of {describe(x)}.")
    if counts.size == 1:
        return repeat(x, operator.index(counts.item()), axis)
    if counts.size and not _dtypes.is_integer(counts.dtype) and counts.dtype is not _dtypes.BOOL:
        raise TypeError(f"repeat: the counts must be integers, not {describe(counts)}.")
    counts = counts.astype(_dtypes.INT64)
    if counts.min(initial=0) < 0:
        raise ValueError(f"repeat: the counts, {describe(counts)}, may not be negative.")
    if not counts._read().gpu:
        return x.take(np.repeat(np.arange(counts.size), counts.numpy()), axis)  # type: ignore[no-any-return]
    sources = counts.cumsum().searchsorted(Tensor(nodes.iota(int(counts.sum()))), side="right")
    return x.take(sources, axis)  # type: ignore[no-any-return]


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
