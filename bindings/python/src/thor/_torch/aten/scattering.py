"""Writing and accumulating at computed positions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from thor._dtypes import BOOL, INT64
from thor._graph import combining
from thor._graph import node as nodes
from thor._torch.aten.indexing import Selection, corner, has_no_mask, not_negative, taken
from thor._torch.aten.pointwise import clamp
from thor._torch.aten.table import Call, traced, translates
from thor._torch.aten.value import Operand, Value, as_value, full, iota, where
from thor.nn._windows import padded

_COMBINES = {
    "sum": "sum",
    "add": "sum",
    "mean": "sum",
    "prod": "prod",
    "multiply": "prod",
    "amax": "max",
    "amin": "min",
}
_SUM, _MEAN, _MAX = range(3)  # The modes of an embedding bag.


def _combined(selection: Selection, base: Value, values: Operand, combine: str | None) -> Value:
    if combine is None:
        return selection.write(base, values, None)
    return selection.write(base.widened(), as_value(values, base.dtype), combining.kind_for(combine, base.dtype))


def scattered_along(base: Value, axis: int, index: Value, values: Operand, combine: str | None) -> Value:
    """`index` may be shorter than `base` along the other axes, and than `values` along any."""
    if not index.size:
        return base
    base, index = base.at_least_vector(), index.at_least_vector()
    if isinstance(values, Value) and values.rank:
        values = corner(values, index.shape)
    changed = _combined(Selection.along(axis, index), corner(base, index.shape, base.axis(axis)), values, combine)
    return Value(nodes.update(base.to(changed.dtype).node, changed.node, (0,) * base.rank, (1,) * base.rank))


@translates("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def _scatter(call: Call, base: Value, axis: int, index: Value, values: Operand, reduce: str | None = None) -> Value:
    index = not_negative(index, base.at_least_vector().shape[axis])
    return scattered_along(base, axis, index, values, reduce and _COMBINES[reduce])


translates("scatter_add")(functools.partial(_scatter, reduce="sum"))


@translates("scatter_reduce.two")
def _scatter_reduce(
    call: Call, base: Value, axis: int, index: Value, values: Value, reduce: str, includes_base: bool
) -> Value:
    start = (
        base if includes_base else _scatter(call, base, axis, index, combining.identity(_COMBINES[reduce], base.dtype))
    )
    result = _scatter(call, start, axis, index, values, reduce)
    if reduce != "mean":
        return result
    counts = _scatter(call, full(includes_base, INT64, base.shape), axis, index, 1, "sum")
    counts = clamp(counts, 1, None).to(result.dtype)
    return result / counts if result.is_float else result // counts


@translates("index_reduce")
def _index_reduce(call: Call, base: Value, axis: int, index: Value, values: Value, *options: Any) -> Value:
    values = values.at_least_vector()
    index = index.at_least_vector().spread(values.shape, [values.axis(axis)])
    return _scatter_reduce(call, base, axis, index, values, *options)


def _is_one_mask(arguments: dict[str, Any]) -> bool:
    """Whether one value goes wherever a single mask holds."""
    count = sum(index is not None for index in arguments["indices"])
    return count == 1 and all(type(extent) is int and extent == 1 for extent in traced(arguments["values"]).shape)


@translates("index_put _unsafe_index_put", when=lambda arguments: has_no_mask(arguments) or _is_one_mask(arguments))
def _index_put(call: Call, base: Value, indices: Sequence[Value | None], values: Value, accumulates: bool) -> Value:
    first, mask = next((axis, index) for axis, index in enumerate(indices) if index is not None)
    if mask.dtype.kind in "bu":
        mask = mask.to(BOOL).spread(base.shape, range(first, first + mask.rank))
        base = base.to(INT64 if base.dtype is BOOL else call.wide)
        value = values.reshape(()).to(call.dtype).to(base.dtype)
        return where(mask, base + value if accumulates else value, base)
    selection = Selection.of(base.shape, indices)
    values = values.reshape(values.shape[max(values.rank - len(selection.shape), 0) :])
    return _combined(selection, base, values, "sum" if accumulates else None)


def _into_rows(base: Value, index: Value, values: Operand, combine: str = "sum") -> Value:
    return _combined(Selection.of(base.shape, [index]), base, values, combine)


@translates("embedding_dense_backward")
def _embedding_backward(
    call: Call, gradient: Value, index: Value, rows: int, padding: int, scales_by_frequency: bool
) -> Value:
    gradient = gradient.to(call.wide)
    if scales_by_frequency:
        gradient = gradient / taken(_into_rows(full(0, call.wide, [rows]), index, 1), 0, index).unsqueeze(-1)
    if padding >= 0:
        gradient = where(index.equals(padding).unsqueeze(-1), 0, gradient)
    return _into_rows(full(0, call.wide, call.shape), index, gradient)


@translates("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(call: Call, table: Value, index: Value, offsets: Value, *options: Any) -> list[Value]:
    """The result, each index's bag, each bag's size, and the row that each maximum came from."""
    _, mode, _, factors, _, padding = options
    count, index = call.shape[0], index.to(INT64)
    starts = _into_rows(full(0, INT64, [index.size + 1]), offsets.slice(0, 0, count), 1)
    bags = Value(nodes.scan(starts.node, "sum", 0)).slice(0, 0, index.size) - 1
    is_real = index.differs(padding)
    sizes = _into_rows(full(0, INT64, [count]), bags, is_real)
    rows, is_real = taken(table, 0, not_negative(index, table.shape[0])).widened(), is_real.unsqueeze(1)
    is_filled, winners = sizes.unsqueeze(1) > 0, full(0, INT64)
    if mode == _MAX:
        result = _into_rows(full(-math.inf, call.wide, call.shape), bags, where(is_real, rows, -math.inf), "max")
        places = where(is_real & rows.equals(taken(result, 0, bags)), iota(index.size).unsqueeze(1), index.size - 1)
        first = _into_rows(full(index.size - 1, INT64, call.shape), bags, places, "min")
        result, winners = (
            where(is_filled, result, 0),
            where(is_filled, taken(index, 0, first), 0) if index.size else winners,
        )
    else:
        rows = rows if factors is None else rows * factors.to(rows.dtype).unsqueeze(1)
        result = _into_rows(full(0, call.wide, call.shape), bags, where(is_real, rows, 0))
        result = result / clamp(sizes, 1, None).to(result.dtype).unsqueeze(1) if mode == _MEAN else result
    assert call.results[2] is not None  # It may have an entry for the last offset too.
    return [result, bags, Value(padded(sizes.node, [(0, call.results[2].shape[0] - count)], 0)), winners]
