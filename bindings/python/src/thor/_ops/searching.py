"""Finding and choosing elements, where the result's shape follows from the operands' shapes."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import BOOL, INT64, is_float
from thor._errors import describe, entry_point, listing
from thor._graph import combining
from thor._graph import node as nodes
from thor._ops import indexing, sorting
from thor._ops.composite import (
    array,
    bounded,
    integers,
    known,
    operand,
    promoted,
    result,
    tensor,
    xp,
)

#: Up to this many candidates, comparing with each is cheaper than sorting them and searching.
_COMPARED_CANDIDATES = 32
#: From this many elements for each one wanted, `top_k` gains by not sorting them all.
_BLOCKED_RATIO = 64


def _precedes(a: Any, b: Any) -> Any:
    """The order of `sort`."""
    if a.dtype.kind == "c":
        return _precedes(a.real, b.real) | (~_precedes(b.real, a.real) & _precedes(a.imag, b.imag))
    return (a < b) | (xp.isnan(b) & ~xp.isnan(a)) if is_float(a.dtype) else a < b


def _at(table: Any, positions: Any) -> Any:
    """`table[positions]`, without the checks that indexing makes while tracing."""
    return Tensor(nodes.gather(table._read(), [positions._read()], [nodes.INDEXED]))


@implements(np.searchsorted)
def searchsorted(x1: Any, /, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
    """Where each of `v` would go in the sorted vector `x1`: before its equals, or after them if `side` is "right".

    `sorter` holds the positions that sort `x1`, if it is not sorted.
    """
    table, values = promoted("searchsorted", x1, v)
    if table.ndim != 1:
        raise ValueError(f"searchsorted: the sorted array must have one axis, unlike {describe(table)}.")
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', not {side!r}.")
    if sorter is not None:
        if tensor(sorter, "searchsorted").shape != table.shape:
            raise ValueError(f"searchsorted: the sorter must have the shape of {describe(table)}.")
        table = table[integers(sorter, "searchsorted")]

    def passes(positions: Any) -> Any:
        element = _at(table, positions)
        return _precedes(element, values) if side == "left" else ~_precedes(values, element)

    # Every element takes the same number of steps, and no probe leaves the table.
    low, length = xp.zeros_like(values, INT64), table.size
    while length > 1:
        middle = low + length // 2
        low, length = xp.where(passes(middle), middle, low), length - length // 2
    return result(array(low + passes(low) if length else low))


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    x, bins = promoted("digitize", x, bins)
    if x.dtype.kind == "c":
        raise TypeError("digitize: x may not be complex.")
    side = "left" if right else "right"
    if bins.ndim != 1 or bins.size < 2:
        return searchsorted(bins, x, side)
    if not bins._read().varying:
        np.digitize([], known(bins, "digitize"))  # Checks that they are monotonic.
    falling = bins[-1:] < bins[:1]
    found = searchsorted(xp.where(falling, bins[::-1], bins), x, side)
    return result(xp.where(falling.reshape(()), bins.size - found, found))


@implements(np.isin)
def isin(
    x1: Any, /, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: str | None = None
) -> Tensor:
    """Whether each element of `x1` equals one of `test_elements`."""
    x, candidates = tensor(x1, "isin"), tensor(test_elements, "isin").reshape(-1)
    if candidates.size <= _COMPARED_CANDIDATES:
        found = (x[..., None] == candidates).any(axis=-1)
    else:
        candidates = xp.sort(candidates)
        found = candidates.take(searchsorted(candidates, x), mode="clip") == x
    return array(~found if invert else found)


if "in1d" in vars(np):  # NumPy 2.4 drops it.
    implements(vars(np)["in1d"])(lambda ar1, *args, **kwargs: isin(ar1, *args, **kwargs).reshape(-1))


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def _top_by_sorting(rows: Any, k: int, is_largest: bool) -> Any:
    return sorting.argsort(rows, descending=is_largest)[..., :k]


def _top_by_blocks(rows: Any, k: int, is_largest: bool) -> Any:
    """The best `k` elements lie in the `k` blocks whose best are best, so only those blocks are sorted."""
    *outer, length = rows.shape
    width = math.isqrt(length // k)
    count = -(-length // width)
    kind = "max" if is_largest else "min"
    worst = np.nan if is_float(rows.dtype) and not is_largest else combining.identity(kind, rows.dtype)
    blocks = xp.pad(rows, {-1: (0, count * width - length)}, constant_values=rows.dtype.type(worst))
    blocks = blocks.reshape(*outer, count, width)
    chosen = xp.sort(_top_by_sorting(blocks.max(-1) if is_largest else xp.nanmin(blocks, -1), k, is_largest))
    candidates = xp.take_along_axis(blocks, chosen[..., None], -2).reshape(*outer, k * width)
    best = _top_by_sorting(candidates, k, is_largest)
    return xp.take_along_axis(chosen, best // width, -1) * width + best % width


@entry_point
def top_k(x: Any, k: int, /, *, axis: int = -1, mode: str = "largest") -> TopK:
    """The `k` largest elements along `axis` and their positions, the largest first; or the "smallest" likewise.

    Of equal elements, the earlier comes first. A NaN is larger than any number.
    """
    x, k = tensor(x, "top_k"), operator.index(k)
    axis = convert.as_axis(axis, x.ndim, "top_k", x)
    if mode not in ("largest", "smallest"):
        raise ValueError(f"top_k: mode must be 'largest' or 'smallest', not {mode!r}.")
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"top_k: cannot take {k} elements along axis {axis} of {describe(x)}.")
    rows, length, is_largest = xp.moveaxis(x, axis, -1), x.shape[axis], mode == "largest"
    if k == 1 and is_largest:
        positions = rows.argmax(-1, keepdims=True)
    elif type(length) is int and 0 < _BLOCKED_RATIO * k < length and x.dtype.kind != "c" and x.itemsize > 1:
        positions = _top_by_blocks(rows, k, is_largest)
    else:
        positions = _top_by_sorting(rows, k, is_largest)
    positions = array(xp.moveaxis(positions, -1, axis))
    return TopK(indexing.take_along_axis(x, positions, axis), positions)


def _define_partition(original: Any, whole: Any) -> Any:
    """A sorted array is partitioned around every position."""

    @implements(original)
    def function(a: Any, /, kth: Any, axis: Any = -1, kind: str = "introselect", order: Any = None) -> Any:
        name = original.__name__
        x = whole(a, axis, order=order)
        extent, ranks = x.shape[-1 if axis is None or x.ndim == 1 else axis], integers(kth, name)
        if x.size and not ranks._read().varying and any(not -extent <= k < extent for k in known(ranks, name).flat):
            raise ValueError(f"{name}: kth, {kth}, is out of bounds for an axis of {extent} elements.")
        return x

    return function


_partition = _define_partition(np.partition, xp.sort)
_define_partition(np.argpartition, xp.argsort)


@implements(np.ndarray.partition)
def _partition_in_place(x: Tensor, /, *args: Any, **kwargs: Any) -> None:
    x[...] = _partition(x, *args, **kwargs)


@implements(np.lexsort)
def _lexsort(keys: Any, axis: int = -1) -> Any:
    keys = [tensor(key, "lexsort") for key in keys]
    if not keys:
        raise TypeError("lexsort: needs at least one key.")
    if any(key.shape != keys[0].shape for key in keys):
        raise ValueError(f"lexsort: all keys need to be the same shape, unlike {listing(keys)}.")
    if keys[0].ndim == 0:
        return result(xp.zeros((), INT64))
    order = keys[0].argsort(axis)
    for key in keys[1:]:
        order = xp.take_along_axis(order, xp.take_along_axis(key, order, axis).argsort(axis), axis)
    return order


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions = [tensor(condition, "select") for condition in condlist]
    choices = [operand(choice, "select") for choice in (*choicelist, default)]
    if not conditions or len(conditions) != len(choices) - 1:
        raise ValueError(f"select: needs a choice for each condition, not {len(choices) - 1} for {len(conditions)}.")
    if any(condition.dtype is not BOOL for condition in conditions):
        raise TypeError(f"select: the conditions must be boolean arrays, not {listing(conditions)}.")
    chosen = xp.asarray(choices[-1], convert.result_dtype(choices, "select"))
    for condition, choice in zip(reversed(conditions), reversed(choices[:-1]), strict=True):
        chosen = xp.where(condition, choice, chosen)
    return array(chosen)


@implements(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    """Each function sees every element, and not only its own, so it must be elementwise."""
    x = tensor(x, "piecewise")
    is_list = isinstance(condlist, (list, tuple)) and (x.ndim == 0 or np.ndim(condlist[0]) > 0)
    if not is_list:
        condlist = tensor(condlist, "piecewise")
        condlist = list(condlist) if condlist.ndim > x.ndim else [condlist]
    conditions = [tensor(condition, "piecewise").astype(BOOL) for condition in condlist]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~functools.reduce(operator.or_, conditions))
    if len(funclist) != len(conditions):
        raise ValueError(f"piecewise: {len(conditions)} conditions need as many functions, or one more.")
    pieces = xp.zeros_like(x)
    for condition, function in zip(conditions, funclist, strict=True):
        own = xp.where(condition, x, xp.ones_like(x))  # The others must not give the gradient a NaN.
        values = function(own, *args, **kwargs) if callable(function) else function
        xp.copyto(pieces, values, "unsafe", where=condition)
    return pieces


@implements(np.choose)
def _choose(a: Any, /, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    options = [operand(choice, "choose") for choice in choices]
    dtype, count = convert.result_dtype(options, "choose"), len(options)
    index = bounded(indexing.wrapped("choose", integers(a, "choose"), count, mode), count)
    index, *options = xp.broadcast_arrays(index, *[xp.asarray(option, dtype) for option in options])
    return result(xp.take_along_axis(xp.stack(options), index[None], 0)[0, ...], out, "choose")


@implements(np.ndarray.choose)
def _choose_method(x: Tensor, *choices: Any, **options: Any) -> Any:
    return _choose(x, choices[0] if len(choices) == 1 else choices, **options)


def _within(index: Any, extent: int) -> Any:
    """`index` itself, read from a table of positions so that one out of range raises."""
    return xp.arange(extent).take(bounded(index, extent))


def _element_strides(shape: tuple[int, ...], order: str) -> list[int]:
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}.")
    return [math.prod(shape[axis + 1 :] if order == "C" else shape[:axis]) for axis in range(len(shape))]


@implements(np.unravel_index)
def _unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    shape = convert.as_shape(shape, "unravel_index")
    flat = _within(integers(indices, "unravel_index"), math.prod(shape))
    return tuple(flat // stride % extent for stride, extent in zip(_element_strides(shape, order), shape, strict=True))


@implements(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    name = "ravel_multi_index"
    shape, coordinates = convert.as_shape(dims, name), [integers(index, name) for index in multi_index]
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if not len(coordinates) == len(modes) == len(shape):
        raise ValueError(f"{name}: needs an index and a mode for each of the axes of {shape}.")
    parts = zip(coordinates, shape, modes, _element_strides(shape, order), strict=True)
    return sum(_within(indexing.wrapped(name, index, n, how), n) * stride for index, n, how, stride in parts)
