"""Writing with `x[key] = value`, `fill` and `copyto`."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from thor._array import memory
from thor._array import operands as convert
from thor._array.context import context
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import BOOL, INT64, Array, DType
from thor._errors import describe, unsupported
from thor._graph import node as nodes
from thor._graph.node import INDEXED, Node, Shape
from thor._graph.node import elementwise as op
from thor._ops.indexing import Selection, gather, select

_NAME = "assignment"


def fitted(value: Any, dtype: DType, shape: Shape, operation: str = _NAME) -> Node:
    """`value` as NumPy would store it in an array of `dtype` and `shape`."""
    if isinstance(value, (list, tuple)) and not convert.holds_symbolic(value):
        value = np.array(value, dtype=dtype)
    operand = convert.as_operand(value, operation)
    if type(operand) is not Tensor:
        return convert.as_node(operand, dtype, shape, operation)
    extra = max(operand.ndim - len(shape), 0)
    if math.prod(operand.shape[:extra]) != 1 or convert.broadcast_shapes([operand.shape[extra:], shape]) != shape:
        raise ValueError(f"{operation}: could not broadcast {describe(operand)} into shape {shape}.")
    return nodes.broadcast(nodes.reshape(nodes.cast(operand._read(), dtype), operand.shape[extra:]), shape)


@implements(operator.setitem)
def _setitem(x: Tensor, key: Any, value: Any) -> None:
    if x._is_scalar:
        raise TypeError(f"{_NAME}: a {x.dtype} scalar does not support item assignment.")
    selection = select(x, key)
    view = selection.view
    if selection.is_element and (table := _as_small_table(x, key, value)) is not None:
        table[key] = value
        x._write(convert.copy_of(table, _NAME)._read(), _NAME)
    elif selection.arrays:
        view._write(_scattered(selection, value), _NAME)
    elif not (type(value) is Tensor and view._writeable and view._is_same_view(value)):  # How `x[i] += y` ends.
        view._write(fitted(value, x.dtype, view.shape), _NAME)


def _as_small_table(x: Tensor, key: Any, value: Any) -> Array | None:
    """A copy of a constant that a trace fills in element by element, which should not cost a graph node each."""
    if context.trace is None or x.size > memory.CHEAP_ELEMENTS or convert.holds_symbolic((key, value)):
        return None
    known = memory.value_if_cheap(x)
    return None if known is None else known.copy()


def _scattered(selection: Selection, value: Any) -> Node:
    """The new contents of `selection.view`."""
    arrays = [array for _, array in selection.arrays]
    if all(array.ndim == 0 for array in arrays):
        return _at_one_position(selection, value)
    if len(arrays) == 1 and arrays[0].dtype is BOOL:
        # The value's extent along the axis that runs over the selected elements.
        from_end = selection.view.ndim - arrays[0].ndim + 1 - selection.position
        if np.ndim(value) < from_end or np.shape(value)[-from_end] == 1:
            return _under_mask(selection, value)
    if any(array._read().varying for array in arrays):
        raise unsupported(
            "assignment through a traced index array, or of several values through a traced mask",
            [selection.view, *arrays],
            "Write x[...] = np.where(mask, values, x).",
        )
    return _at_known_positions(selection, value)


def _under_mask(selection: Selection, value: Any) -> Node:
    view, position = selection.view, selection.position
    ((first, mask),) = selection.arrays
    masked = range(first, first + mask.ndim)
    axes = [axis for axis in range(view.ndim) if axis not in masked]
    extents = [view.shape[axis] for axis in axes]
    values = nodes.reshape(fitted(value, view.dtype, (*extents[:position], 1, *extents[position:])), tuple(extents))
    return op(
        "where", nodes.spread(mask._read(), view.shape, masked), nodes.spread(values, view.shape, axes), view._read()
    )


def _at_one_position(selection: Selection, value: Any) -> Node:
    view, indices = selection.view, selection.indices()
    chosen = nodes.constant(True, BOOL, view.shape)
    for axis, index in indices.items():
        positions = nodes.iota(view.shape[axis])
        checked = nodes.broadcast(gather(_NAME, Tensor(positions), {0: index}, 0)._read(), positions.shape)
        chosen = op("bitwise_and", chosen, nodes.spread(op("equal", positions, checked), view.shape, [axis]))
    axes = [axis for axis in range(view.ndim) if axis not in indices]
    values = fitted(value, view.dtype, tuple(view.shape[axis] for axis in axes))
    return op("where", chosen, nodes.spread(values, view.shape, axes), view._read())


def _at_known_positions(selection: Selection, value: Any) -> Node:
    """Each element gathers the last value that is assigned to it."""
    view, position, indices = selection.view, selection.position, selection.indices()
    shape = gather(_NAME, view, indices, position).shape  # This checks the bounds.
    values = fitted(value, view.dtype, shape)
    if 0 in shape:
        return view._read()
    others = [axis for axis in range(view.ndim) if axis not in indices]
    common = shape[position : position + len(shape) - len(others)]
    count = math.prod(common)
    writers = np.full([view.shape[axis] for axis in indices], -1, INT64)
    writers[tuple(memory.value_of(index, _NAME) for index in indices.values())] = np.arange(count).reshape(common)
    writer = nodes.spread(convert.copy_of(writers, _NAME)._read(), view.shape, list(indices))
    values = nodes.reshape(values, (*shape[:position], count, *shape[position + len(common) :]))
    written = nodes.gather(values, [writer], [*others[:position], INDEXED, *others[position:]])
    return op("where", op("less", writer, nodes.constant_like(0, writer)), view._read(), written)


@implements(np.ndarray.fill)
def _fill(x: Tensor, value: Any) -> None:
    x._write(nodes.broadcast(fitted(value, x.dtype, (), "fill"), x.shape), "fill")


@implements(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    old, source = convert.as_tensor(dst, "copyto"), convert.as_operand(src, "copyto")
    dtype = source.dtype if type(source) is Tensor else convert.result_dtype([old, source], "copyto")
    if not np.can_cast(dtype, old.dtype, casting):
        raise TypeError(f"copyto: cannot cast {describe(source)} to {describe(old)} with casting rule '{casting}'.")
    node = fitted(source, old.dtype, old.shape, "copyto")
    if where is not True:
        node = op("where", fitted(where, BOOL, old.shape, "copyto"), node, old._read())
    convert.store(dst, node, "copyto")
