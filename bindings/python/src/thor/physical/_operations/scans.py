"""Scans along the last axis, and over segments."""

from __future__ import annotations

import enum
import math
from typing import Any

import numpy as np

from thor._array.tensor import Tensor
from thor._dtypes import INT64
from thor._graph import node as nodes
from thor.physical._arguments import flag, integer, member_of
from thor.physical._data_types import FLOATS, DataType
from thor.physical._operations.table import Slope, operation
from thor.physical._operations.values import Value, as_indices, differentiated_as, positions

_NO_INDEX = 2**32 - 1


class ScanOp(enum.Enum):
    """What a scan accumulates."""

    sum = 0
    min = 1
    max = 2
    product = 3
    arg_min = 4
    arg_max = 5


def _identity(x: Value, op: str) -> float:
    if op in ("min", "max") and x.dtype not in FLOATS:
        return int(np.iinfo(x.data.dtype).max if op == "min" else np.iinfo(x.data.dtype).min)
    return {"sum": 0, "product": 1, "min": math.inf, "max": -math.inf}.get(op, _NO_INDEX)


def _delayed(x: Any, distance: int, fill: float) -> Any:
    front = nodes.constant(fill, x.dtype, (*x.shape[:-1], distance))
    return Tensor(nodes.concat([front, x[..., : x.shape[-1] - distance]._read()], x.ndim - 1))


def _beats(op: str, later: Any, earlier: Any) -> Any:
    """The first wins a tie, and the first NaN beats any number."""
    return ~(later >= earlier if op.endswith("min") else later <= earlier) & ~np.isnan(earlier)


def _accumulate(x: Any, kind: str) -> Any:
    return Tensor(nodes.scan(x._read(), kind, x.ndim - 1))


def _result(x: Value, op: str, data: Any) -> Value:
    return Value(data.astype(np.uint32), DataType.uint32) if op.startswith("arg") else x.holding(data)


def _require_numbers(x: Value) -> None:
    if x.dtype is DataType.bool:
        raise RuntimeError(f"takes numbers, not {x}. Convert it with cast, or use prefix_count.")


_ATTRIBUTES = {"op": member_of(ScanOp), "inclusive": flag}


@operation("scan", {**_ATTRIBUTES, "axis": integer}, slope=Slope.result, flops=1, is_staged=True)
def _scan(x: Value, *, op: str, inclusive: bool, axis: int) -> Value:
    _require_numbers(x)
    if axis not in (-1, len(x.shape) - 1):
        raise RuntimeError(f"runs only along the last axis, not along axis {axis} of {x}.")
    data = _accumulate(x.data, "prod" if op == "product" else op.removeprefix("arg_"))
    if op not in ("sum", "product"):
        is_record = _beats(op, x.data, _delayed(data, 1, 0))
        place = positions(x.shape, -1)
        winner = _accumulate(np.where(is_record, place, 0), "max")
        flat = Tensor(nodes.reshape(nodes.iota(x.data.size), x.shape)) - place + winner
        data = flat if op.startswith("arg") else differentiated_as(data, np.take_along_axis(x.data, winner, -1))
    return _result(x, op, data if inclusive else _delayed(data, 1, _identity(x, op)))


@operation("segmented_scan", _ATTRIBUTES, slope=Slope.result, selectors=1, flops=1, is_staged=True)
def _segmented_scan(offsets: Value, x: Value, *, op: str, inclusive: bool) -> Value:
    """Each step doubles the distance that is covered, so that no segment's errors or infinities reach another."""
    _require_numbers(x)
    if len(offsets.shape) != 1 or offsets.shape[0] < 2:
        raise RuntimeError(f"the offsets must have the shape [segments + 1], not {offsets}.")
    count = x.data.size
    edges = np.minimum(as_indices(offsets), count)._read()
    marked = nodes.scatter(nodes.constant(0, INT64, (count + 1,)), edges, [edges], [nodes.INDEXED], "max")
    winner = positions((count,), 0)
    depth = winner - _accumulate(Tensor(marked), "max")[:count]
    data = x.data.reshape(count)
    for distance in (1 << k for k in range((count - 1).bit_length())):
        earlier, is_joined = _delayed(data, distance, 0), depth >= distance
        if op in ("sum", "product"):
            data = np.where(is_joined, earlier + data if op == "sum" else earlier * data, data)
        else:
            loses = is_joined & ~_beats(op, data, earlier)
            data, winner = np.where(loses, earlier, data), np.where(loses, _delayed(winner, distance, 0), winner)
    data = winner if op.startswith("arg") else data
    if not inclusive:
        data = np.where(depth > 0, _delayed(data, 1, 0), _identity(x, op))
    return _result(x, op, data.reshape(x.shape))
