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
from thor._dtypes import BOOL, Array, DType
from thor._errors import describe
from thor._graph import node as nodes
from thor._graph.node import Node, Shape
from thor._graph.node import elementwise as op
from thor._ops.indexing import Places, Selection, locate, select
from thor._ops.masks import Candidates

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
    elif not selection.is_picked():
        view._write(_scattered(selection, value), _NAME)
    else:
        view = selection.picked()
        if not (type(value) is Tensor and view._writeable and view._is_same_view(value)):  # How `x[i] += y` ends.
            view._write(fitted(value, x.dtype, view.shape), _NAME)


def _as_small_table(x: Tensor, key: Any, value: Any) -> Array | None:
    """A copy of a constant that a trace fills in element by element, which should not cost a graph node each."""
    if context.trace is None or x.size > memory.CHEAP_ELEMENTS or convert.holds_symbolic((key, value)):
        return None
    known = memory.value_if_cheap(x)
    return None if known is None else known.copy()


def _scattered(selection: Selection, value: Any) -> Node:
    """The new contents of `selection.view`."""
    if type(value) is Candidates:
        return value.merged(value.values._read())
    view, candidates = selection.view, selection.candidates()
    if candidates is not None and candidates.is_uniform(value):
        return candidates.merged(fitted(value, view.dtype, candidates.uniform_shape()))
    return stored(view, locate(_NAME, view, selection.indices(), selection.position), value)


def stored(x: Tensor, places: Places, value: Any, operation: str = _NAME) -> Node:
    """The contents of `x`, with `value` at `places`. Of the values for one element, the last stays."""
    values = fitted(value, x.dtype, places.shape, operation)
    return x._read() if 0 in places.shape else nodes.scatter(x._read(), values, places.indices, places.axes, None)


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
