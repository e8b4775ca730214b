"""Arrays made from a formula. They cost no memory unless they are returned."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import memory
from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import BOOL, FLOAT64, INT64, is_float
from thor._errors import describe
from thor._graph import node as nodes
from thor._graph.extent import Extent, as_size, maximum
from thor._graph.node import Node, constant_like
from thor._graph.node import elementwise as op
from thor._ops import views
from thor._ops.assignment import fitted
from thor._ops.placement import placed


def _filled(name: str, shape: Any, value: Any, dtype: Any, order: str, device: Any) -> Tensor:
    shape = convert.as_shape(shape, name)
    node = fitted(value, _dtypes.require(dtype, name, shape), shape, name)
    return placed(Tensor(node, Tensor(node)._order(order)), device)


def _filled_like(name: str, x: Any, value: Any, dtype: Any, order: str, shape: Any, device: Any) -> Tensor:
    x = convert.as_tensor(x, name)
    node = _filled(
        name, x.shape if shape is None else shape, value, x.dtype if dtype is None else dtype, "C", None
    )._node
    return placed(
        Tensor(node, (x if len(node.shape) == x.ndim else Tensor(node))._order(order)), device or x._read().gpu
    )


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Tensor:
    """An array with `fill_value` everywhere."""
    dtype = convert.as_tensor(fill_value, "full").dtype if dtype is None else dtype
    return _filled("full", shape, fill_value, dtype, order, device)


@implements(np.zeros)
def zeros(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Tensor:
    """An array of zeros; float64 by default."""
    return _filled("zeros", shape, 0, dtype, order, device)


@implements(np.ones)
def ones(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Tensor:
    """An array of ones; float64 by default."""
    return _filled("ones", shape, 1, dtype, order, device)


@implements(np.empty)
def empty(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Tensor:
    """An array whose contents are unspecified; float64 by default."""
    return _filled("empty", shape, 0, dtype, order, device)


@implements(np.full_like)
def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tensor:
    """`full`, with the shape, dtype and layout of `x`."""
    return _filled_like("full_like", x, fill_value, dtype, order, shape, device)


@implements(np.zeros_like)
def zeros_like(
    x: Any, /, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> Tensor:
    """`zeros`, with the shape, dtype and layout of `x`."""
    return _filled_like("zeros_like", x, 0, dtype, order, shape, device)


@implements(np.ones_like)
def ones_like(
    x: Any, /, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> Tensor:
    """`ones`, with the shape, dtype and layout of `x`."""
    return _filled_like("ones_like", x, 1, dtype, order, shape, device)


@implements(np.empty_like)
def empty_like(
    x: Any, /, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> Tensor:
    """`empty`, with the shape, dtype and layout of `x`."""
    return _filled_like("empty_like", x, 0, dtype, order, shape, device)


def _known(value: Any, purpose: str) -> Any:
    """A number that decides a shape."""
    if type(value) not in convert.SYMBOLIC:
        return value
    return memory.value_of(convert.as_tensor(value, purpose), purpose, "Pass a Python number.")[()]


@implements(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None) -> Tensor:
    """`start, start + step, ...`, up to but without `stop`. One argument is the `stop`."""
    if stop is None:
        start, stop = None, start
    if stop is None:
        raise TypeError("arange: needs a stop.")
    if Extent in (type(start), type(stop)):
        return _range_of_extents(0 if start is None else start, stop, 1 if step is None else step, dtype)
    start, stop, step = (
        _known(x, "arange") for x in (0 if start is None else start, stop, 1 if step is None else step)
    )
    if dtype is None:
        dtype = np.result_type(INT64, *[np.asarray(x).dtype for x in (start, stop, step)])
    dtype = _dtypes.require(dtype, "arange")
    span = (stop - start) / step
    if not math.isfinite(span):
        raise ValueError(f"arange: cannot compute the length from {start} to {stop} in steps of {step}.")
    length = max(math.ceil(span), 0)
    if length <= 2 or dtype is BOOL or _dtypes.widened(dtype) is not dtype:
        return placed(convert.copy_of(np.arange(start, stop, step, dtype=dtype), "arange"), device)
    # NumPy stores the first two elements, and continues with their difference in the result's dtype.
    ends = np.array([start, start + step], dtype=dtype)
    node = nodes.cast(nodes.iota(length), dtype)
    if ends.tobytes() != np.array([0, 1], dtype).tobytes():
        first, second, delta = (nodes.constant_from(x, dtype, (length,)) for x in (ends[:1], ends[1:], np.diff(ends)))
        node = op("add", first, op("multiply", node, delta))
        if is_float(dtype) and (ends[0] + np.diff(ends)[0] * np.array([0, 1], dtype)).tobytes() != ends.tobytes():
            node = _replacing(_replacing(node, 0, first), 1, second)
    return placed(Tensor(node), device)


def _range_of_extents(start: Any, stop: Any, step: Any, dtype: Any) -> Tensor:
    """With a bound that depends on a named dimension."""
    start, stop, step = as_size(start), as_size(stop), operator.index(step)
    positions = Tensor(nodes.iota(maximum(-((start - stop) // step), 0)))
    values: Tensor = positions if (start, step) == (0, 1) else positions * step + start
    return values if dtype is None else values.astype(dtype)


def _replacing(node: Node, position: int, value: Node) -> Node:
    """The 1-d `node`, but with the element of `value` at `position`."""
    positions = nodes.iota(node.shape[0])
    return op("where", op("equal", positions, constant_like(position, positions)), value, node)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`."""
    num = operator.index(num)
    if num < 0:
        raise ValueError(f"linspace: the number of samples, {num}, must be non-negative.")
    ends = [convert.as_operand(x, "linspace") for x in (start, stop)]
    working = convert.result_dtype([*ends, 0.0], "linspace")
    shape = convert.common_shape(ends, "linspace")
    first, last = (Tensor(convert.as_node(x, working, shape, "linspace")) for x in ends)
    positions = views.reshape(Tensor(nodes.iota(num)), (num, *[1] * len(shape)))
    intervals, counts = num - 1 if endpoint else num, positions.astype(working)
    step = (last - first) / intervals if intervals > 0 else math.nan
    values: Any = counts * (step if intervals > 0 else last - first) + first
    if endpoint and num > 1:
        values = np.where(positions == num - 1, last, values)
    if dtype is not None:
        values = (np.floor(values) if _dtypes.is_integer(_dtypes.require(dtype, "linspace")) else values).astype(dtype)
    values = placed(views.moveaxis(values, 0, axis) if axis else values, device)
    return (values, step) if retstep else values


def _diagonals(rows: int, columns: int) -> Tensor:
    """Each element's column less its row."""
    return Tensor(nodes.iota(columns)) - Tensor(nodes.iota(rows))[:, None]


@implements(np.eye)
def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None, order: str = "C", *, device: Any = None) -> Tensor:
    """An `N` by `M` matrix with ones on its `k`th diagonal."""
    rows, columns = convert.as_shape((N, N if M is None else M), "eye")
    return placed((_diagonals(rows, columns) == k).astype(FLOAT64 if dtype is None else dtype, order), device)


implements(np.identity)(lambda n, dtype=None: eye(n, dtype=dtype))


@implements(np.tri)
def _tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Tensor:
    rows, columns = (max(extent, 0) for extent in convert.as_integers((N, N if M is None else M)))
    return (_diagonals(rows, columns) <= k).astype(FLOAT64 if dtype is None else dtype)


def _triangle(name: str, x: Any, k: int, lower: bool) -> Tensor:
    x = convert.as_tensor(x, name)
    if x.ndim == 0:
        raise TypeError(f"{name}: {describe(x)} has no axes.")
    diagonals = _diagonals(x.shape[-2:][0], x.shape[-1])
    return np.where(diagonals <= k if lower else diagonals >= k, x, zeros((), x.dtype))  # type: ignore[return-value]


@implements(np.tril)
def tril(x: Any, /, k: int = 0) -> Tensor:
    """`x` with zeros above its `k`th diagonal."""
    return _triangle("tril", x, k, lower=True)


@implements(np.triu)
def triu(x: Any, /, k: int = 0) -> Tensor:
    """`x` with zeros below its `k`th diagonal."""
    return _triangle("triu", x, k, lower=False)


@implements(np.meshgrid)
def meshgrid(*arrays: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Tensor, ...]:
    """Coordinate grids from coordinate vectors."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}.")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    ones = (1,) * len(arrays)
    grids = tuple(views.reshape(x, nodes.with_extent(ones, axis, -1)) for x, axis in zip(arrays, axes, strict=True))
    grids = grids if sparse else views.broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids
