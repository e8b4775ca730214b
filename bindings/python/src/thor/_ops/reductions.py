"""Reductions and scans."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import BOOL, FLOAT64, INT64, UINT64, DType, is_float
from thor._errors import describe
from thor._graph import combining
from thor._graph import node as nodes
from thor._graph.extent import maximum
from thor._graph.node import Node, constant_like
from thor._graph.node import elementwise as op
from thor._ops.assignment import fitted


class _Reduction:
    """The arguments that every reduction takes."""

    def __init__(self, name: str, x: Any, axis: Any, keepdims: Any, out: Any = None, where: Any = True) -> None:
        self.name, self.keepdims, self.out = name, keepdims, out
        self.x = x = convert.as_tensor(x, name)
        self.node: Node = x._read()
        if x.ndim == 0 and type(axis) is int and axis in (0, -1) and name not in ("mean", "var", "std"):
            axis = None  # NumPy allows this.
        self.axes = tuple(sorted(convert.as_axes(axis, x.ndim, name, x)))
        self.kept = [axis for axis in range(x.ndim) if axis not in self.axes]
        self.length = math.prod(x.shape[axis] for axis in self.axes)
        self.mask: Node | None = None
        if where is not True:
            mask = convert.as_tensor(where, name)
            if convert.broadcast_shapes([x.shape, mask.shape]) != x.shape:
                raise ValueError(f"{name}: where, {describe(mask)}, cannot be broadcast to {describe(x)}.")
            self.mask = convert.as_node(mask, BOOL, x.shape, name)

    def reduce(self, node: Node, kind: str, ignored: Node) -> Node:
        """Masked elements count as the 0-d `ignored`."""
        if self.mask is not None:
            node = op("where", self.mask, node, nodes.broadcast(ignored, node.shape))
        return nodes.reduce(node, kind, self.axes)

    def total(self, node: Node) -> Node:
        return self.reduce(node, "sum", nodes.constant(0, node.dtype))

    def average(self, node: Node, correction: float = 0) -> Node:
        total = self.total(node)
        if self.mask is None and float(correction).is_integer():
            return op("divide", total, constant_like(maximum(self.length - int(correction), 0), total))
        if self.mask is None:
            count = constant_like(self.length, total)
        else:
            count = nodes.cast(nodes.reduce(nodes.cast(self.mask, INT64), "sum", self.axes), total.dtype)
        count = op("maximum", op("subtract", count, constant_like(correction, count)), constant_like(0, count))
        return op("divide", total, count)

    def require_elements(self) -> None:
        if self.length == 0:
            raise ValueError(
                f"{self.name}: cannot reduce the zero-size axes {self.axes} of {describe(self.x)}: it has no identity."
            )

    def finish(self, node: Node, row_major: bool = False) -> Tensor:
        order = None if row_major else convert.common_order([self.x], self.x.ndim)
        if self.keepdims:
            shape = tuple(1 if axis in self.axes else extent for axis, extent in enumerate(self.x.shape))
            node = nodes.spread(node, shape, self.kept)
        elif order is not None:
            order = [self.kept.index(axis) for axis in order if axis in self.kept]
        return convert.result(node, order, self.out, self.name)


def _total_dtype(name: str, x: Tensor, dtype: Any, out: Any) -> DType:
    if dtype is not None:
        return _dtypes.require(dtype, name)
    if out is not None:
        return _dtypes.require(np.result_type(x.dtype, out.dtype), name)
    return x.dtype if is_float(x.dtype) else UINT64 if x.dtype.kind == "u" else INT64


def _accumulate(kind: str, task: _Reduction, dtype: Any, initial: Any) -> Tensor:
    dtype = _total_dtype(task.name, task.x, dtype, task.out)
    wide = _dtypes.widened(dtype)
    identity = nodes.constant(combining.identity(kind, wide), wide)
    kind = combining.kind_for(kind, dtype)
    node = task.reduce(nodes.cast(nodes.cast(task.node, dtype), wide), kind, identity)
    if initial is not None:
        node = op(combining.COMBINERS[kind], _initial(task, initial, wide, node.shape), node)
    return task.finish(nodes.cast(node, dtype))


def _initial(task: _Reduction, initial: Any, dtype: DType, shape: nodes.Shape) -> Node:
    operand = convert.as_operand(initial, task.name)
    if getattr(operand, "shape", ()) != ():
        raise ValueError(f"{task.name}: initial must be a scalar, not {describe(operand)}.")
    return convert.as_node(operand, dtype, shape, task.name)


def _extreme(kind: str, task: _Reduction, initial: Any) -> Tensor:
    if initial is None:
        if task.mask is not None:
            raise ValueError(f"{kind}: has no identity, so to use a where mask one has to specify 'initial'.")
        task.require_elements()
        return task.finish(nodes.reduce(task.node, kind, task.axes))
    start = _initial(task, initial, task.x.dtype, ())
    node = nodes.broadcast(start, tuple(task.x.shape[axis] for axis in task.kept))
    return task.finish(
        op(combining.COMBINERS[kind], node, task.reduce(task.node, kind, start)) if task.length else node
    )


def _position(kind: str, x: Any, axis: Any, out: Any, keepdims: bool) -> Tensor:
    if isinstance(axis, (tuple, list)):
        raise TypeError(f"{kind}: axis must be one integer or None, not {axis}.")
    task = _Reduction(kind, x, axis, keepdims, out)
    task.require_elements()
    node, axes = (task.node, task.axes) if len(task.axes) == 1 else (nodes.flatten(task.node), (0,))
    return task.finish(nodes.reduce(node, kind, axes), row_major=True)


def _mean_dtypes(task: _Reduction, dtype: Any) -> tuple[DType, DType]:
    """That of the result, and that to compute in."""
    if dtype is None:
        dtype = task.x.dtype if is_float(task.x.dtype) else FLOAT64
    dtype = _dtypes.require(dtype, task.name)
    return dtype, _dtypes.widened(dtype) if is_float(dtype) else FLOAT64


def _variance(task: _Reduction, dtype: Any, ddof: float, correction: float | None, mean: Any) -> tuple[Node, DType]:
    """Takes two passes, since the mean of squares less the squared mean loses every digit."""
    if correction is not None and ddof != 0:
        raise ValueError(f"{task.name}: ddof and correction can't be provided simultaneously.")
    dtype, wide = _mean_dtypes(task, dtype)
    node = nodes.cast(task.node, wide)
    if mean is None:
        centre = nodes.spread(task.average(node), node.shape, task.kept)
    else:
        centre = fitted(mean, wide, node.shape, task.name)
    centred = op("subtract", node, centre)
    squares = functools.reduce(functools.partial(op, "add"), [op("multiply", x, x) for x in nodes.parts(centred)])
    return task.average(squares, float(ddof if correction is None else correction)), _dtypes.part_of(dtype)


@implements(np.sum)
def sum(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The sum over `axis`. Small integers are summed as 64-bit ones."""
    return _accumulate("sum", _Reduction("sum", x, axis, keepdims, out, where), dtype, initial)


@implements(np.prod)
def prod(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """The product over `axis`. Small integers are multiplied as 64-bit ones."""
    return _accumulate("prod", _Reduction("prod", x, axis, keepdims, out, where), dtype, initial)


@implements(np.max, np.amax)
def max(
    x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Tensor:
    """The largest element over `axis`, or NaN if there is one."""
    return _extreme("max", _Reduction("max", x, axis, keepdims, out, where), initial)


@implements(np.min, np.amin)
def min(
    x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Tensor:
    """The smallest element over `axis`, or NaN if there is one."""
    return _extreme("min", _Reduction("min", x, axis, keepdims, out, where), initial)


@implements(np.any)
def any(x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Tensor:
    """Whether any element over `axis` is true."""
    return _accumulate("sum", _Reduction("any", x, axis, keepdims, out, where), BOOL, None)


@implements(np.all)
def all(x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Tensor:
    """Whether every element over `axis` is true."""
    return _accumulate("prod", _Reduction("all", x, axis, keepdims, out, where), BOOL, None)


@implements(np.argmax)
def argmax(x: Any, /, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first largest element."""
    return _position("argmax", x, axis, out, keepdims)


@implements(np.argmin)
def argmin(x: Any, /, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first NaN, or else of the first smallest element."""
    return _position("argmin", x, axis, out, keepdims)


@implements(np.mean)
def mean(
    x: Any, /, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Tensor:
    """The arithmetic mean over `axis`."""
    task = _Reduction("mean", x, axis, keepdims, out, where)
    dtype, wide = _mean_dtypes(task, dtype)
    node = task.node if is_float(dtype) else nodes.cast(task.node, dtype)
    return task.finish(nodes.cast(task.average(nodes.cast(node, wide)), dtype))


@implements(np.var)
def var(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Tensor:
    """The variance over `axis`. `correction` and `ddof` are two names for what the divisor lacks.

    `mean` is the mean, if it is known already, with the axes kept.
    """
    task = _Reduction("var", x, axis, keepdims, out, where)
    return task.finish(nodes.cast(*_variance(task, dtype, ddof, correction, mean)))


@implements(np.std)
def std(
    x: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`."""
    task = _Reduction("std", x, axis, keepdims, out, where)
    variance, dtype = _variance(task, dtype, ddof, correction, mean)
    return task.finish(nodes.cast(op("sqrt", variance), dtype))


@implements(np.count_nonzero)
def count_nonzero(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    """How many elements over `axis` are true."""
    task = _Reduction("count_nonzero", x, axis, keepdims)
    return task.finish(task.total(nodes.cast(nodes.cast(task.node, BOOL), INT64)))


@implements(np.ptp)
def _ptp(x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return np.subtract(max(x, axis, keepdims=keepdims), min(x, axis, keepdims=keepdims), out=out)


def _scan(name: str, kind: str, x: Any, axis: Any, dtype: Any, out: Any, include_initial: bool = False) -> Tensor:
    x = convert.as_tensor(x, name)
    if axis is None and x.ndim > 1 and name.startswith("cumulative"):
        raise ValueError(f"{name}: needs an axis for {describe(x)}, which has more than one.")
    if axis is None or x.ndim == 0:
        x = Tensor(nodes.flatten(x._read()))
    axis = convert.as_axis(axis or 0, x.ndim, name, x)
    dtype = _total_dtype(name, x, dtype, out)
    node = nodes.cast(nodes.cast(x._read(), dtype), INT64 if dtype is BOOL else _dtypes.widened(dtype))
    node = nodes.cast(nodes.scan(node, kind, axis), dtype)
    if include_initial:
        node = nodes.concat([nodes.constant(kind == "prod", dtype, nodes.with_extent(x.shape, axis, 1)), node], axis)
    return convert.result(node, convert.common_order([x], x.ndim), out, name)


@implements(getattr(np, "cumulative_sum", None))
def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Tensor:
    """Running sums along `axis`."""
    return _scan("cumulative_sum", "sum", x, axis, dtype, out, include_initial)


@implements(getattr(np, "cumulative_prod", None))
def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Tensor:
    """Running products along `axis`."""
    return _scan("cumulative_prod", "prod", x, axis, dtype, out, include_initial)


@implements(np.cumsum)
def _cumsum(x: Any, /, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    return _scan("cumsum", "sum", x, axis, dtype, out)


@implements(np.cumprod)
def _cumprod(x: Any, /, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    return _scan("cumprod", "prod", x, axis, dtype, out)
