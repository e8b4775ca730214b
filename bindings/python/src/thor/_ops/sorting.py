"""Sorting. Every sort is stable, and a NaN is greater than any number."""

from __future__ import annotations

from typing import Any

import numpy as np

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._errors import describe, entry_point
from thor._graph import node as nodes
from thor._graph import strides as layout


def _sorted(name: str, x: Any, axis: Any, descending: Any = False, positions: bool = False) -> Tensor:
    x = convert.as_tensor(x, name)
    if axis is None or (positions and x.ndim == 0):
        x, axis = Tensor(nodes.flatten(x._read())), -1 if axis is None else axis
    node = nodes.sort(x._read(), convert.as_axis(axis, x.ndim, name, x), bool(descending), positions)
    # NumPy sorts a copy, which keeps the layout, and makes positions row-major.
    return convert.result(node, None if positions else layout.copy_order(x.shape, x.strides, x.dtype.itemsize))


@entry_point
def sort(x: Any, /, *, axis: int | None = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """A sorted copy. NaNs come last, or first if `descending`. Equal elements keep their order whatever `stable` is."""
    return _sorted("sort", x, axis, descending)


@entry_point
def argsort(x: Any, /, *, axis: int | None = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """The int64 positions along `axis` that `sort` takes its elements from."""
    return _sorted("argsort", x, axis, descending, positions=True)


def _check_options(name: str, x: Any, kind: str | None, order: Any, stable: bool | None) -> None:
    if order is not None:
        raise ValueError(f"{name}: cannot specify order for {describe(x)}, which has no fields.")
    if kind is not None and stable is not None:
        raise ValueError(f"{name}: kind and stable can't be provided at the same time. Use only one of them.")
    if kind is not None and str(kind)[:1].lower() not in ("q", "m", "h", "s"):  # NumPy reads only the first letter.
        raise ValueError(f"{name}: kind must be 'quicksort', 'mergesort', 'heapsort' or 'stable', not {kind!r}.")


@implements(np.sort)
def _sort(x: Any, /, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: bool | None = None) -> Tensor:
    _check_options("sort", x, kind, order, stable)
    return _sorted("sort", x, axis)


@implements(np.argsort)
def _argsort(x: Any, /, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: bool | None = None) -> Tensor:
    _check_options("argsort", x, kind, order, stable)
    return _sorted("argsort", x, axis, positions=True)


@implements(np.ndarray.sort)
def _sort_in_place(x: Tensor, /, axis: Any = -1, *options: Any, **named: Any) -> None:
    x._write(_sort(x, convert.as_axis(axis, x.ndim, "sort", x), *options, **named)._read(), "sort")
