"""Reductions, scans, sorts and distances."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from thor._dtypes import BOOL, FLOAT64, INT64
from thor._graph import node as nodes
from thor._torch.aten.indexing import taken_along
from thor._torch.aten.pointwise import power
from thor._torch.aten.table import Call, Rule, translates
from thor._torch.aten.value import Value, apply, full, iota

Axes = int | Sequence[int] | None


def _summand(call: Call, x: Value) -> Value:
    return x.to(call.dtype).to(INT64 if call.dtype is BOOL else call.wide)


translates("sum")(lambda call, x, *_: _summand(call, x).sum(None))
translates("sum.dim_IntList prims.sum")(lambda call, x, axes, *_: _summand(call, x).sum(axes))
translates("mean")(lambda call, x, *_: _summand(call, x).mean(None))
translates("mean.dim")(lambda call, x, axes, *_: _summand(call, x).mean(axes))
translates("prod")(lambda call, x, *_: _summand(call, x).reduce("prod", None))
translates("prod.dim_int prims.prod")(lambda call, x, axes, *_: _summand(call, x).reduce("prod", axes))


def _position(x: Value, kind: str, axis: int | None) -> Value:
    if axis is None or not x.rank:
        x, axis = x.flatten(), 0
    return x.reduce(f"arg{kind}", axis)


def _enter_extreme(kind: str, on_bools: str) -> None:
    translates(f"{kind} a{kind} prims.a{kind}")(lambda call, x, axes=None, *_: x.reduce(kind, axes))
    translates(f"arg{kind}")(lambda call, x, axis, _: _position(x, kind, axis))
    translates(f"{kind}.dim")(lambda call, x, axis, _: (x.reduce(kind, axis), _position(x, kind, axis)))

    @translates(f"{on_bools} {on_bools}.dim {on_bools}.dims")
    def truth(call: Call, x: Value, axes: Axes = None, *_: Any) -> Value:
        return x.to(BOOL) if axes == [] else x.to(BOOL).reduce(kind, axes)


_enter_extreme("max", "any")
_enter_extreme("min", "all")


def moments(x: Value, axes: Axes, correction: float = 0) -> tuple[Value, Value]:
    """The variance and the mean."""
    mean = x.mean(axes)
    deviations = x - mean
    return (deviations * deviations).sum(axes) / max(x.count(axes) - correction, 0), mean


@translates("var_mean.correction")
def _variance_and_mean(call: Call, x: Value, axes: Axes, correction: float | None, *_: Any) -> tuple[Value, Value]:
    return moments(x.to(call.wide), axes, 1 if correction is None else correction)


translates("var.correction prims.var")(lambda *arguments: _variance_and_mean(*arguments)[0])


def _norm(x: Value, order: float, axes: Axes) -> Value:
    if order == 0:
        return x.differs(0).to(x.dtype).sum(axes)
    if math.isinf(order):
        return abs(x).reduce("max" if order > 0 else "min", axes)
    return power(power(x if order == 2 else abs(x), order).sum(axes), 1 / order)


@translates("linalg_vector_norm")
def vector_norm(call: Call, x: Value, order: float, axes: Axes, *_: Any) -> Value:
    return _norm(x.to(call.wide), order, axes)


@translates("_cdist_forward")
def _distances(call: Call, x: Value, y: Value, order: float, *_: Any) -> Value:
    return _norm(x.to(call.wide).unsqueeze(-2) - y.to(call.wide).unsqueeze(-3), order, -1)


@translates("_pdist_forward")
def _distances_of_pairs(call: Call, x: Value, order: float) -> Value:
    """Counted from the end, the rows of the upper triangle have 1, 2, 3, ... pairs."""
    count, from_end = x.shape[0], (call.shape[0] - 1) - iota(call.shape[0])
    rows = ((apply("sqrt", (8 * from_end + 1).to(FLOAT64)) - 1) / 2).to(INT64)
    first, second = count - 2 - rows, count - 1 - (from_end - rows * (rows + 1) // 2)
    ends = [
        taken_along(x.to(call.wide), 0, index.unsqueeze(1).broadcast((index.size, x.shape[1])))
        for index in (first, second)
    ]
    return _norm(ends[0] - ends[1], order, 1)


def _scan(kind: str) -> Rule:
    def rule(call: Call, x: Value, axis: int, *_: Any) -> Value:
        return Value(nodes.scan(_summand(call, x).at_least_vector().node, kind, x.axis(axis)))

    return rule


translates("cumsum")(_scan("sum"))
translates("cumprod")(_scan("prod"))


@translates("sort")
def _sort(call: Call, x: Value, axis: int, descending: bool) -> list[Value]:
    if not x.rank:
        return [x, full(0, INT64)]
    return [Value(nodes.sort(x.node, x.axis(axis), descending, positions)) for positions in (False, True)]


translates("sort.stable")(lambda call, x, stable, axis, descending: _sort(call, x, axis, descending))


@translates("topk")
def _top(call: Call, x: Value, count: int, axis: int, largest: bool, _: Any) -> list[Value]:
    x = x.at_least_vector()
    places = _sort(call, x, axis, largest)[1].slice(axis, 0, count)
    return [taken_along(x, axis, places), places]
