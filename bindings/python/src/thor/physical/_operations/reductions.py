"""Reductions and softmax."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thor._graph.node import Shape
from thor.physical._arguments import axes, flag, one_of, optional
from thor.physical._data_types import DataType
from thor.physical._operations.elementwise import TRANSCENDENTAL, magnitude
from thor.physical._operations.shapes import check_axes, reshaped, squeezed
from thor.physical._operations.table import Slope, operation
from thor.physical._operations.values import Value, differentiated_as, float_type, positions


def _as_rows(x: Any, reduced: Shape) -> Any:
    """With the reduced axes merged into a last one."""
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    return x.transpose(*kept, *reduced).reshape(*[x.shape[axis] for axis in kept], -1)


def _extreme(name: str, x: Any, reduced: Shape) -> Any:
    """Its gradient goes to the first winner alone."""
    rows = _as_rows(x, reduced)
    is_winner = positions(rows.shape, -1) == getattr(rows, f"arg{name}")(-1, keepdims=True)
    return differentiated_as(getattr(x, name)(reduced), np.where(is_winner, rows, 0).sum(-1))


def _squeeze(name: str, value: Any) -> bool | Shape:
    if isinstance(value, bool):
        return value
    chosen = axes(name, value)
    if list(chosen) != sorted(set(chosen)):
        raise RuntimeError(f"{name} must list axes in ascending order, not {list(chosen)}.")
    return chosen


def _define(name: str, formula: Callable[[Any, Shape], Any], slope: Slope, per_value: int = 1, extra: int = -1) -> None:
    def count(result: Value, x: Value, **_: Any) -> int:
        return per_value * math.prod(x.shape) + extra * math.prod(result.shape)

    @operation(name, {"axis": optional(axes), "squeeze": _squeeze}, slope=slope, flops=count, is_staged=True)
    def build(x: Value, *, axis: Shape | None, squeeze: bool | Shape) -> Value:
        float_type(x)
        reduced = tuple(sorted(set(axis or range(len(x.shape)))))
        check_axes(x, reduced)
        total = Value(formula(x.data, reduced), DataType.uint32 if name.startswith("arg") else DataType.fp32)
        kept = reshaped(total, tuple(1 if k in reduced else size for k, size in enumerate(x.shape)))
        return squeezed(kept, axis=None if squeeze is True else squeeze or ())


_define("reduce_sum", lambda x, reduced: x.sum(reduced), Slope.constant)
_define("reduce_mean", lambda x, reduced: x.mean(reduced), Slope.constant, extra=0)
_define("reduce_prod", lambda x, reduced: x.prod(reduced), Slope.result)
_define("reduce_min", lambda x, reduced: _extreme("min", x, reduced), Slope.result)
_define("reduce_max", lambda x, reduced: _extreme("max", x, reduced), Slope.result)
_define("reduce_norm1", lambda x, reduced: magnitude(x).sum(reduced), Slope.operands, per_value=2)
_define("reduce_norm2", lambda x, reduced: np.sqrt((x * x).sum(reduced)), Slope.result, per_value=2, extra=0)
_define("argmin", lambda x, reduced: _as_rows(x, reduced).argmin(-1).astype(np.uint32), Slope.undefined)
_define("argmax", lambda x, reduced: _as_rows(x, reduced).argmax(-1).astype(np.uint32), Slope.undefined)


@operation(
    "softmax",
    {"mode": one_of("channel", "instance"), "logarithm": flag},
    slope=Slope.result,
    flops=TRANSCENDENTAL + 4,
    is_staged=True,
)
def _softmax(x: Value, *, mode: str, logarithm: bool) -> Value:
    dtype, rank = float_type(x), len(x.shape)
    across = tuple(range(1, min(rank, 2) if mode == "channel" else rank))
    shifted = x.data - x.data.max(across, keepdims=True)
    weights = np.exp(shifted)
    total = weights.sum(across, keepdims=True)
    return Value(shifted - np.log(total) if logarithm else weights / total, dtype)
