"""Grids of points, and NumPy's index tricks, such as `mgrid` and `r_`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import BOOL, FLOAT64, INT64
from thor._errors import describe, unsupported
from thor._ops import views
from thor._ops.composite import along, known, operand, tensor, xp


def _spread(vectors: list[Any]) -> list[Any]:
    """Each along its own axis."""
    return [views.at_least(along(x, axis, len(vectors)), len(vectors)) for axis, x in enumerate(vectors)]


@implements(np.ix_)
def _ix(*args: Any) -> tuple[Any, ...]:
    vectors = [tensor(x, "ix_") for x in args]
    for x in vectors:
        if x.ndim != 1:
            raise ValueError(f"ix_: each index must have one axis, unlike {describe(x)}.")
    return tuple(_spread([x.nonzero()[0] if x.dtype is BOOL else x if x.size else x.astype(INT64) for x in vectors]))


@implements(np.indices)
def _indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    shape = convert.as_shape(dimensions, "indices")
    grids = _spread([xp.arange(extent, dtype=dtype) for extent in shape])
    if sparse:
        return tuple(grids)
    return xp.stack(xp.broadcast_arrays(*grids)).copy() if grids else xp.zeros(0, dtype)


@implements(np.fromfunction)
def _fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*[grid.copy() for grid in xp.broadcast_arrays(*_indices(shape, dtype, True))], **kwargs)


def _of_numbers(key: slice, name: str) -> slice:
    def number(bound: Any) -> Any:
        if type(bound) not in convert.SYMBOLIC:
            return bound
        return known(bound, name)[()] if type(bound) is Tensor else float(bound)

    return slice(number(key.start), number(key.stop), number(key.step))


@implements(np.ogrid)
def _ogrid(key: Any) -> Any:
    if isinstance(key, slice):
        return convert.copy_of(np.asarray(np.ogrid[_of_numbers(key, "ogrid")]), "ogrid")
    return tuple(convert.copy_of(x, "ogrid") for x in np.ogrid[tuple(_of_numbers(part, "ogrid") for part in key)])


@implements(np.mgrid)
def _mgrid(key: Any) -> Any:
    """Stores only a vector for each axis."""
    return _ogrid(key) if isinstance(key, slice) else xp.stack(xp.broadcast_arrays(*_ogrid(key))).copy()


def _joined(name: str, axis: int, rank: int, first_axis: int, key: Any) -> Any:
    """Each item is given at least `rank` axes, of which its own begin at `first_axis` (or end there, if negative)."""
    items = list(key) if isinstance(key, tuple) else [key]
    if items and isinstance(items[0], str):
        directive = items.pop(0)
        if directive in ("r", "c"):
            raise unsupported(f"{name} with a matrix as its result", advice="Use reshape.")
        given = [int(number) for number in directive.split(",")]
        axis, rank, first_axis = *given, *(axis, rank, first_axis)[len(given) :]
    operands = [operand(np.r_[_of_numbers(x, name)] if isinstance(x, slice) else x, name) for x in items]
    dtype = convert.result_dtype(operands, name)
    pieces = []
    for item in operands:
        x = xp.asarray(item, dtype)
        added = max(rank - x.ndim, 0)
        before = min(first_axis if first_axis >= 0 else first_axis + added + 1, added)
        pieces.append(x.reshape((1,) * before + x.shape + (1,) * (added - before)))
    return xp.concatenate(pieces, axis)


implements(np.r_)(functools.partial(_joined, "r_", 0, 1, -1))
implements(np.c_)(functools.partial(_joined, "c_", -1, 2, 0))


@implements(np.logspace)
def _logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: int = 0
) -> Any:
    start, stop, _ = xp.broadcast_arrays(start, stop, base) if np.ndim(base) else (start, stop, base)
    values = xp.moveaxis(xp.power(base, xp.linspace(start, stop, num, endpoint)), 0, axis)
    return values if dtype is None else values.astype(dtype)


@implements(np.geomspace)
def _geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0) -> Any:
    start, stop = xp.broadcast_arrays(start, stop)
    working = np.result_type(start.dtype, stop.dtype, FLOAT64 if dtype is None else dtype, 1.0)
    sign = xp.sign(start.astype(working))
    values = sign * _logspace(xp.log10(start / sign), xp.log10(stop / sign), num, endpoint)
    values[:1] = start
    if endpoint and num > 1:
        values[-1] = stop
    return xp.moveaxis(values, 0, axis).astype(working if dtype is None else dtype)
