"""`reduce`, `accumulate`, `reduceat`, `outer` and `at`, for every ufunc."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import memory
from thor._array import operands as convert
from thor._array.dispatch import find, implements
from thor._array.tensor import Tensor
from thor._dtypes import BOOL, INT64, DType, is_integer
from thor._errors import describe, unsupported
from thor._graph import node as nodes
from thor._ops import indexing
from thor._ops.assignment import fitted
from thor._ops.composite import bounded, integers, is_traced, operand, part, result, tensor, xp
from thor._ops.scattering import combined

_REDUCTIONS = {np.add: "sum", np.multiply: "prod", np.maximum: "max", np.minimum: "min"}
_ON_BOOLS = {np.logical_or: "max", np.bitwise_or: "max", np.logical_and: "min", np.bitwise_and: "min"}
#: Their operands may be regrouped and swapped.
_REORDERABLE = frozenset(
    {*_REDUCTIONS, *_ON_BOOLS, np.logical_xor, np.bitwise_xor, np.fmax, np.fmin}
    | {np.hypot, np.logaddexp, np.logaddexp2, np.gcd, np.lcm}
)


def _kind(ufunc: Any, dtype: DType) -> str | None:
    """The graph's own reduction for `ufunc`."""
    if dtype.kind == "c" and ufunc is not np.add:
        return None
    return _REDUCTIONS.get(ufunc) or (_ON_BOOLS.get(ufunc) if dtype is BOOL else None)


def _prepare(ufunc: Any, method: str, array: Any, dtype: Any, out: Any) -> tuple[str, Any, Any]:
    """The method's name, the ufunc's function, and `array` in the dtype in which NumPy would reduce it."""
    name = f"{ufunc.__name__}.{method}"
    x = tensor(array, name)
    with np.errstate(all="ignore"):
        model = ufunc.reduce(np.ones(1, x.dtype), dtype=dtype, out=out and np.zeros((), out[0].dtype))
    return name, find(ufunc), x.astype(_dtypes.require(model.dtype if dtype is None else dtype, name), copy=False)


def _paired(function: Any, x: Any) -> Any:
    """Reduces the first axis, by combining its halves until one element is left."""
    while len(x) > 1:
        half = len(x) // 2
        x = xp.concatenate([function(x[:half], x[half : 2 * half]), x[2 * half :]])
    return x[0, ...]


@implements(np.ufunc.reduce)
def _reduce(
    ufunc: Any,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    name, function, x = _prepare(ufunc, "reduce", array, dtype, out)
    options = {"axis": axis, "out": out and out[0], "keepdims": keepdims, "initial": initial, "where": where}
    kind = _kind(ufunc, x.dtype)
    if kind in ("sum", "prod"):
        return getattr(xp, kind)(x, dtype=x.dtype, **options)
    if initial is None and ufunc.identity is not None:
        initial = options["initial"] = ufunc.reduce(np.zeros(0, x.dtype), dtype=x.dtype)
    if kind is not None:
        return getattr(xp, kind)(x, **options)

    axes = convert.as_axes(None if x.ndim == 0 and axis in (0, -1) else axis, x.ndim, name, x)
    if len(axes) > 1 and ufunc not in _REORDERABLE:
        raise ValueError(f"{name}: is not reorderable, so at most one axis may be specified.")
    if where is not True:
        if ufunc.identity is None:
            raise unsupported(f"{name} with where", [x], "Replace the elements to leave out, with np.where.")
        x = xp.where(where, x, ufunc.reduce(np.zeros(0, x.dtype), dtype=x.dtype))
    kept = [extent for k, extent in enumerate(x.shape) if k not in axes]
    rows = xp.moveaxis(x, axes, range(len(axes))).reshape(np.prod([x.shape[k] for k in axes], dtype=int), *kept)
    terms = (
        [_paired(function, rows)] if len(rows) and ufunc in _REORDERABLE else [rows[k, ...] for k in range(len(rows))]
    )
    if initial is not None:
        terms.insert(0, xp.full(kept, initial, x.dtype))
    if not terms:
        raise ValueError(f"{name}: cannot reduce the zero-size axes {axes} of {describe(x)}: it has no identity.")
    total = functools.reduce(function, terms)
    return result(xp.expand_dims(total, axes) if keepdims else total, out, name)


@implements(np.ufunc.accumulate)
def _accumulate(ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    name, function, x = _prepare(ufunc, "accumulate", array, dtype, out)
    if x.ndim == 0:
        raise TypeError(f"{name}: cannot accumulate on a scalar.")
    axes = convert.as_axes(axis, x.ndim, name, x)
    if len(axes) != 1:
        raise ValueError(f"{name}: does not allow multiple axes.")
    (axis,), kind = axes, _kind(ufunc, x.dtype)
    if kind in ("sum", "prod"):
        x = getattr(xp, f"cum{kind}")(x, axis, x.dtype)
    elif kind is not None:
        wide = INT64 if x.dtype is BOOL else _dtypes.widened(x.dtype)
        x = Tensor(nodes.cast(nodes.scan(nodes.cast(x._read(), wide), kind, axis), x.dtype), x._order())
    elif ufunc in _REORDERABLE:
        for distance in (1 << level for level in range(max(x.shape[axis] - 1, 0).bit_length())):
            later = function(part(x, axis, None, -distance), part(x, axis, distance, None))
            x = xp.concatenate([part(x, axis, None, distance), later], axis)
    elif x.shape[axis]:
        steps = (part(x, axis, k, k + 1) for k in range(x.shape[axis]))
        x = xp.concatenate(list(itertools.accumulate(steps, function)), axis)
    return result(x, out, name)


@implements(np.ufunc.reduceat)
def _reduceat(ufunc: Any, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Any:
    """Each range is a few blocks of a tree of partial results, so the cost is linear wherever the ranges lie."""
    name, function, x = _prepare(ufunc, "reduceat", array, dtype, out)
    if ufunc not in _REORDERABLE:
        raise unsupported(name, [x])
    starts = integers(indices, name)
    if starts.ndim != 1 or x.ndim == 0:
        raise ValueError(f"{name}: needs an array with axes and a vector of indices, not {describe(starts)}.")
    blocks = xp.moveaxis(x.astype(_dtypes.widened(x.dtype)), axis, -1)
    length = blocks.shape[-1]
    total = blocks.take(bounded(starts, length), -1)
    low, high = starts + 1, xp.append(starts, length)[1:]
    while blocks.shape[-1] > 0:
        for is_odd, position in ((low & 1, low), (high & 1, high - 1)):
            block = blocks.take(position, -1, mode="clip")
            total = xp.where((is_odd == 1) & (low < high), function(total, block), total)
        blocks, low, high = function(blocks[..., :-1:2], blocks[..., 1::2]), (low + 1) >> 1, high >> 1
    return result(xp.moveaxis(total, -1, axis).astype(x.dtype, order="C"), out, name)


@implements(np.ufunc.outer)
def _outer(ufunc: Any, a: Any, b: Any, /, **options: Any) -> Any:
    a, b = (tensor(x, f"{ufunc.__name__}.outer") for x in (a, b))
    return getattr(xp, ufunc.__name__)(a.reshape(a.shape + (1,) * b.ndim), b, **options)


@implements(np.ufunc.at)
def _at(ufunc: Any, a: Any, key: Any, /, *values: Any) -> None:
    name = f"{ufunc.__name__}.at"
    if len(values) != ufunc.nin - 1:
        raise ValueError(f"{name}: takes {ufunc.nin - 1} operands after the indices, not {len(values)}.")
    function: Any = find(ufunc)
    x, operands = tensor(a, name), [operand(value, name) for value in values]
    selection = indexing.select(x, key)
    view = selection.view
    candidates = selection.candidates() if selection.arrays else None
    if not selection.arrays:
        function(view, *operands, out=view, casting="unsafe")
    elif candidates is not None and all(np.ndim(value) == 0 for value in operands):
        function(candidates.values, *operands, out=candidates.values, casting="unsafe")
        view._write(candidates.merged(candidates.values._read()), name)
    else:
        places = indexing.locate(name, view, selection.indices(), selection.position)
        dtype = function(xp.zeros((), x.dtype), *operands).dtype
        kind = _kind(np.add if ufunc is np.subtract else ufunc, x.dtype)
        wraps = kind in ("sum", "prod") and is_integer(dtype) and is_integer(x.dtype)
        if kind is not None and (wraps or np.can_cast(dtype, x.dtype, "same_kind")):
            amounts = Tensor(fitted(operands[0], x.dtype, places.shape, name))
            view._write(combined(name, view, places, -amounts if ufunc is np.subtract else amounts, kind), name)
        elif 0 not in places.shape:
            _in_rounds(name, function, view, places, operands)
    if type(a) is np.ndarray:
        convert.store(a, x._read(), name)


def _in_rounds(name: str, function: Any, x: Any, places: indexing.Places, operands: list[Any]) -> None:
    """Applies any function: each round takes every element's next value. That needs the indices themselves."""
    indices = [Tensor(node) for node in places.indices]
    if any(map(is_traced, indices)):
        advice = "Traced indices work with add, subtract, multiply, maximum and minimum, in the array's kind of dtype."
        raise unsupported(f"{name} with traced indices", [x], advice)
    given, grid = iter(indices), np.indices(places.shape)
    coordinates = [memory.value_of(next(given), name) if axis == nodes.INDEXED else grid[axis] for axis in places.axes]
    targets = np.arange(x.size).reshape(x.shape)[tuple(coordinates)].ravel()
    operands = [xp.broadcast_to(value, places.shape).reshape(-1) if np.ndim(value) else value for value in operands]
    flat, pending = x.flatten(), np.arange(targets.size)
    while pending.size:
        elements, firsts = np.unique(targets[pending], return_index=True)
        flat[elements] = function(flat[elements], *[v[pending[firsts]] if np.ndim(v) else v for v in operands])
        pending = np.delete(pending, firsts)
    x[...] = flat.reshape(x.shape)
