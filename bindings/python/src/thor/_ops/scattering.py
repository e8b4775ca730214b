"""Sending values to positions that are data. Values that meet are combined in an order that never varies."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.stand_in import resolve
from thor._array.tensor import Tensor
from thor._dtypes import BOOL, FLOAT64, INT64
from thor._errors import TracingError, describe, entry_point, listing
from thor._graph import combining
from thor._graph import node as nodes
from thor._graph.node import Node
from thor._ops import indexing
from thor._ops.assignment import fitted, stored
from thor._ops.composite import array, bounded, integers, is_traced, operand, tensor, xp
from thor._ops.indexing import Places


def combined(name: str, x: Tensor, places: Places, values: Any, kind: str) -> Node:
    """The contents of `x`, combined with `values` at `places` by "sum", "prod", "max" or "min"."""
    node = fitted(values, x.dtype, places.shape, name)
    if 0 in places.shape:
        return x._read()
    wide = _dtypes.widened(x.dtype) if kind in ("sum", "prod") else x.dtype
    kind = combining.kind_for(kind, x.dtype)
    total = nodes.scatter(nodes.cast(x._read(), wide), nodes.cast(node, wide), places.indices, places.axes, kind)
    return nodes.cast(total, x.dtype)


@entry_point
def scatter_add(x: Any, indices: Any, values: Any, /, *, axis: int = 0) -> Tensor:
    """A copy of `x`, with `values` added at `indices` along `axis`. An index that repeats adds each of its values.

    `values` broadcasts to the shape of `take(x, indices, axis=axis)`. `indices` may be a tuple of arrays, for `axis`
    and the axes after it. The result's bits are the same on every run.
    """
    name = "scatter_add"
    x, values = tensor(x, name), operand(values, name)
    axis = convert.as_axis(axis, x.ndim, name, x)
    arrays = [integers(index, name) for index in (indices if isinstance(indices, tuple) else (indices,))]
    if not 0 < len(arrays) <= x.ndim - axis:
        raise IndexError(f"{name}: {len(arrays)} index arrays do not fit {describe(x)} from axis {axis}.")
    if not np.can_cast(convert.result_dtype([x, values], name), x.dtype, "same_kind"):
        raise TypeError(f"{name}: cannot add {describe(values)} to {describe(x)}. Cast one with astype.")
    return Tensor(combined(name, x, indexing.locate(name, x, dict(enumerate(arrays, axis)), axis), values, "sum"))


def _count_of(name: str, labels: Any, parameter: str) -> int:
    """How many bins hold `labels`."""
    if is_traced(labels):
        raise TracingError(
            f"{name}: needs {parameter} inside jit, since the result's length cannot depend on the values of "
            f"{describe(labels)}. It is then that length, and a value that is too large for it raises IndexError."
        )
    if labels.size and labels.min() < 0:
        raise ValueError(f"{name}: {describe(labels)} must have no negative elements.")
    return int(labels.max(initial=-1)) + 1


@entry_point
def segment_sum(data: Any, segment_ids: Any, num_segments: int | None = None) -> Tensor:
    """For each `k` below `num_segments`, the sum of the rows of `data` whose id is `k`. The ids may be in any order.

    An id out of range raises `IndexError`. Outside `jit`, `num_segments` defaults to one more than the largest id.
    The result's bits are the same on every run.
    """
    name = "segment_sum"
    data, ids = tensor(data, name), integers(segment_ids, name)
    if data.shape[: ids.ndim] != ids.shape:
        raise ValueError(f"{name}: the data and the ids, {listing([data, ids])}, must have the same leading axes.")
    count = _count_of(name, ids, "num_segments") if num_segments is None else operator.index(num_segments)
    totals = xp.zeros((count, *data.shape[ids.ndim :]), INT64 if data.dtype is BOOL else data.dtype)
    return scatter_add(totals, bounded(ids, count), data)


@implements(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Tensor:
    labels, length = integers(x, "bincount"), operator.index(minlength)
    if labels.ndim != 1 or length < 0:
        raise ValueError(f"bincount: needs one axis and a minlength of 0 or more, not {describe(labels)} and {length}.")
    if not is_traced(labels) or (length == 0 and labels.size):
        length = max(length, _count_of("bincount", labels, "minlength"))
    if weights is None:
        return segment_sum(xp.ones(labels.shape, INT64), labels, length)
    weights = tensor(weights, "bincount").astype(FLOAT64, casting="safe")
    if weights.shape != labels.shape:
        raise ValueError(f"bincount: the weights and the list, {listing([weights, labels])}, differ in shape.")
    return segment_sum(weights if labels.size else weights.astype(INT64), labels, length)


def cycled(values: Any, x: Any, count: int, name: str) -> Any:
    """`count` elements for `x`, taken from `values` over and over."""
    values = operand(values, name)
    flat = array(Tensor(fitted(values, x.dtype, getattr(values, "shape", ()), name))).reshape(-1)
    return flat[:count] if flat.size >= count else xp.resize(flat, count)


def _overwrite(target: Any, contents: Any, name: str) -> None:
    convert.store(target, contents.reshape(np.shape(resolve(target)))._read(), name)


@implements(np.put)
def _put(
    a: Any, /, ind: Any = None, v: Any = None, mode: str = "raise", *, indices: Any = None, values: Any = None
) -> None:
    """The method calls `ind` and `v` by the longer names."""
    flat, v = tensor(a, "put").flatten(), values if v is None else v
    index = indexing.wrapped("put", integers(indices if ind is None else ind, "put").reshape(-1), flat.size, mode)
    if tensor(v, "put").size:
        flat[index] = cycled(v, flat, index.size, "put")
        _overwrite(a, flat, "put")


def _flat_mask(mask: Any, x: Any, name: str) -> Any:
    mask = tensor(mask, name)
    if mask.size != x.size:
        raise ValueError(f"{name}: the mask and the data, {listing([mask, x])}, must be the same size.")
    return mask.astype(BOOL).reshape(-1)


@implements(np.putmask)
def _putmask(a: Any, /, mask: Any, values: Any) -> None:
    x = tensor(a, "putmask")
    chosen = _flat_mask(mask, x, "putmask").reshape(x.shape)
    if tensor(values, "putmask").size:
        _overwrite(a, xp.where(chosen, cycled(values, x, x.size, "putmask").reshape(x.shape), x), "putmask")


@implements(np.place)
def _place(arr: Any, mask: Any, vals: Any) -> None:
    x, count = tensor(arr, "place"), tensor(vals, "place").size
    chosen = _flat_mask(mask, x, "place")
    if count:
        ranks = (chosen.cumsum() - 1) % count if count > 1 else 0
        _overwrite(arr, xp.where(chosen, cycled(vals, x, count, "place")[ranks], x.reshape(-1)), "place")
    elif chosen.any():
        raise ValueError("place: cannot insert from an empty array.")


@implements(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    name = "put_along_axis"
    x, index = tensor(arr, name), tensor(indices, name)
    if axis is None:
        x, axis = x.flatten(), 0
    axis = convert.as_axis(axis, x.ndim, name, x)
    places = indexing.locate_along(name, x, index, axis)
    if nodes.with_extent(places.shape, axis, x.shape[axis]) != x.shape:  # Several rows of indices write one of `x`.
        rows = xp.indices(x.shape, sparse=True)
        places = indexing.locate(name, x, {k: index if k == axis else rows[k] for k in range(x.ndim)}, 0)
    _overwrite(arr, Tensor(stored(x, places, values, name)), name)


@implements(np.fill_diagonal)
def _fill_diagonal(a: Any, /, val: Any, wrap: bool = False) -> None:
    name = "fill_diagonal"
    x = tensor(a, name)
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError(f"{name}: needs a matrix, or more axes of one length, not {describe(x)}.")
    if x.size == 0 or tensor(val, name).size == 0:
        return
    first, *others = xp.indices(x.shape, sparse=True)
    count, ranks = min(x.shape), others[0]
    if wrap and x.ndim == 2:
        count, ranks = -(-x.size // (x.shape[1] + 1)), first - first // (x.shape[1] + 1)
        first = first % (x.shape[1] + 1)
    # A choice for each element fuses with what makes and reads the matrix, which a scatter would not.
    on_diagonal = first == others[0]
    for other in others[1:]:
        on_diagonal = on_diagonal & (first == other)
    is_uniform = tensor(val, name).size == 1
    values = cycled(val, x, 1, name) if is_uniform else cycled(val, x, count, name).take(ranks, mode="clip")
    convert.store(a, xp.where(on_diagonal, values, x)._read(), name)
