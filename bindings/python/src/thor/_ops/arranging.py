"""More ways to cut arrays up and put them together."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._dtypes import BOOL
from thor._errors import describe
from thor._ops import masks, views
from thor._ops.composite import array, integers, known, part, result, tensor, xp


@implements(np.diag)
def _diag(v: Any, k: int = 0) -> Any:
    x, k = tensor(v, "diag"), operator.index(k)
    if x.ndim == 2:
        return x.diagonal(k)
    if x.ndim != 1:
        raise ValueError(f"diag: needs a vector or a matrix, not {describe(x)}.")
    padded = xp.pad(x, (0, abs(k)))
    return array(xp.where(xp.eye(padded.size, k=k, dtype=BOOL), padded[:, None] if k > 0 else padded, x.dtype.type(0)))


implements(np.diagflat)(lambda v, k=0: _diag(xp.ravel(v), k))


@implements(np.kron)
def _kron(a: Any, /, b: Any) -> Any:
    rank = max(tensor(a, "kron").ndim, tensor(b, "kron").ndim)
    a, b = views.at_least(a, rank), views.at_least(b, rank)
    blocks = xp.expand_dims(a, range(1, 2 * rank, 2)) * xp.expand_dims(b, range(0, 2 * rank, 2))
    return result(array(blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])))


@implements(np.rot90)
def _rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    x = tensor(m, "rot90")
    if len(axes) != 2:
        raise ValueError(f"rot90: needs two axes, not {axes}.")
    plane = convert.as_axes(axes, x.ndim, "rot90", x)
    for _ in range(k % 4):
        x = xp.flip(x, plane[1]).swapaxes(*plane)
    return x[...]


@implements(np.rollaxis)
def _rollaxis(a: Any, /, axis: int, start: int = 0) -> Any:
    x = tensor(a, "rollaxis")
    axis = convert.as_axis(axis, x.ndim, "rollaxis", x)
    start = start if start == x.ndim else convert.as_axis(start, x.ndim, "rollaxis", x)
    return xp.moveaxis(x, axis, start - (axis < start))


@implements(np.atleast_3d)
def _atleast_3d(*arrays: Any) -> Any:
    tensors = [x if x.ndim > 2 else x[..., None] for x in (views.at_least(x, 2) for x in arrays)]
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


implements(np.dstack)(lambda tup: xp.concatenate([_atleast_3d(x) for x in tup], 2))


def _define_split(original: Any, axis: int, least_rank: int) -> None:
    @implements(original)
    def split(ary: Any, indices_or_sections: Any) -> Any:
        x = tensor(ary, original.__name__)
        if x.ndim < least_rank:
            raise ValueError(f"{original.__name__}: needs {least_rank} or more axes, unlike {describe(x)}.")
        return xp.split(x, indices_or_sections, min(axis, x.ndim - 1))


_define_split(np.vsplit, 0, 2)
_define_split(np.hsplit, 1, 1)
_define_split(np.dsplit, 2, 3)


def _depth(blocks: Any) -> int:
    if isinstance(blocks, tuple):
        raise TypeError("block: only lists can arrange blocks, not tuples.")
    if not isinstance(blocks, list):
        return 0
    depths = {_depth(block) for block in blocks}
    if len(depths) != 1:
        raise ValueError("block: the lists must not be empty, and must all be nested to one depth.")
    return depths.pop() + 1


@implements(np.block)
def _block(arrays: Any) -> Any:
    def rank_of(blocks: Any) -> int:
        return max(map(rank_of, blocks)) if isinstance(blocks, list) else int(tensor(blocks, "block").ndim)

    def joined(blocks: Any, depth: int) -> Any:
        return xp.concatenate([joined(x, depth - 1) for x in blocks], -depth) if depth else views.at_least(blocks, rank)

    rank = max(_depth(arrays), rank_of(arrays))
    return xp.copy(joined(arrays, _depth(arrays)))


@implements(np.resize)
def _resize(a: Any, /, new_shape: Any) -> Any:
    flat, shape = xp.ravel(a), convert.as_shape(new_shape, "resize")
    size = math.prod(shape)
    if flat.size == 0 or size == 0:
        return xp.zeros_like(flat, shape=shape)
    return array(xp.tile(flat, -(-size // flat.size))[:size].reshape(shape))


def _with_axis(value: Any, axis: int | None, name: str) -> tuple[Any, int]:
    x = tensor(value, name)
    return (x.reshape(-1), 0) if axis is None else (x, convert.as_axis(axis, x.ndim, name, x))


def _positions(obj: Any, name: str) -> Any:
    if isinstance(obj, slice):
        return obj
    masks.require_values(name, tensor(obj, name))
    return known(obj, name) if isinstance(obj, convert.SYMBOLIC) else obj


def _taken(x: Any, sources: Any, axis: int) -> Any:
    """`x.take(sources, axis)`, as slices if those are few."""
    runs = np.split(sources, np.flatnonzero(np.diff(sources) != 1) + 1)
    if not sources.size or len(runs) > 8:
        return x.take(sources, axis)
    return xp.concatenate([part(x, axis, run[0], run[-1] + 1) for run in runs], axis)


@implements(np.delete)
def _delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    x, axis = _with_axis(arr, axis, "delete")
    extent = x.shape[axis]
    if getattr(obj, "shape", None) == () and obj.dtype != BOOL and tensor(obj, "delete")._read().varying:
        gap, kept = xp.arange(extent)[integers(obj, "delete")], xp.arange(extent - 1)
        return x.take(kept + (kept >= gap), axis)
    return _taken(x, np.delete(np.arange(extent), _positions(obj, "delete")), axis)


@implements(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    x, axis = _with_axis(arr, axis, "insert")
    extent, places = x.shape[axis], _positions(obj, "insert")
    values = xp.array(values, x.dtype, ndmin=x.ndim)
    count = np.insert(np.arange(extent), places, 0).size - extent
    if count == 1:  # One place takes any number of values.
        values = xp.moveaxis(values, 0, axis) if not isinstance(places, slice) and np.ndim(places) == 0 else values
        count = values.shape[axis]
    added = xp.empty((*x.shape[:axis], count, *x.shape[axis + 1 :]), x.dtype)
    added[...] = values
    sources = np.insert(np.arange(extent), places, np.arange(extent, extent + count))
    return _taken(xp.concatenate([x, added], axis), sources, axis)


def _define_indices_from(original: Any) -> None:
    """These read only the shape."""

    @implements(original)
    def function(arr: Any, *args: Any, **kwargs: Any) -> Any:
        indices = original(np.broadcast_to(False, tensor(arr, original.__name__).shape), *args, **kwargs)
        return tuple(tensor(index, original.__name__) for index in indices)


for _original in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    _define_indices_from(_original)
