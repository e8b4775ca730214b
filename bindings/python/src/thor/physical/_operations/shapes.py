"""Operations that move elements and compute nothing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from thor._graph import node as nodes
from thor._graph.node import Shape
from thor._limits import MOST_AXES
from thor.physical._arguments import axes, integer, natural, naturals, optional
from thor.physical._operations.table import Slope, operation
from thor.physical._operations.values import Value, as_indices, float_type

COPY_DIM = 0
INFER_DIM = 2**64 - 1


def _shape(name: str, value: Any) -> Shape:
    shape = naturals(name, value)
    if not shape:
        raise ValueError(f"{name} cannot be empty. A scalar has the shape [1].")
    if len(shape) > MOST_AXES:
        raise ValueError(f"{name} may have at most {MOST_AXES} axes, not {len(shape)}.")
    if shape.count(INFER_DIM) > 1:
        raise ValueError(f"{name} may have only one INFER_DIM.")
    return shape


def _sizes(name: str, value: Any) -> Shape:
    shape = _shape(name, value)
    if not 0 < math.prod(shape) < 2**63:
        raise ValueError(f"{name} must hold sizes of at least 1 that a tensor could have, not {list(shape)}.")
    return shape


def check_axes(x: Value, chosen: tuple[int, ...]) -> None:
    if any(axis >= len(x.shape) for axis in chosen):
        raise RuntimeError(f"axis {max(chosen)} is out of range for {x}.")


def reshaped(x: Value, shape: Shape) -> Value:
    return x.holding(nodes.reshape(x.node, shape or (1,)))


@operation("reshape", {"shape": _shape}, slope=Slope.constant)
def _reshape(x: Value, *, shape: Shape) -> Value:
    check_axes(x, tuple(axis for axis, size in enumerate(shape) if size == COPY_DIM))
    sizes = [x.shape[axis] if size == COPY_DIM else size for axis, size in enumerate(shape)]
    rest = math.prod(x.shape) // math.prod(size for size in sizes if size != INFER_DIM)
    result = tuple(rest if size == INFER_DIM else size for size in sizes)
    if math.prod(result) != math.prod(x.shape):
        wanted = ", ".join("INFER_DIM" if size == INFER_DIM else str(size) for size in sizes)
        raise RuntimeError(f"the elements of {x} do not fill the shape [{wanted}].")
    return reshaped(x, result)


@operation("unsqueeze", {"axis": axes}, slope=Slope.constant)
def _unsqueeze(x: Value, *, axis: tuple[int, ...]) -> Value:
    rank, sizes = len(x.shape) + len(set(axis)), iter(x.shape)
    if any(position >= rank for position in axis):
        raise RuntimeError(f"axis {max(axis)} is out of range for a result of rank {rank}.")
    return reshaped(x, tuple(1 if position in axis else next(sizes) for position in range(rank)))


@operation("squeeze", {"axis": optional(axes)}, slope=Slope.constant)
def squeezed(x: Value, *, axis: tuple[int, ...] | None) -> Value:
    dropped = tuple(k for k, size in enumerate(x.shape) if size == 1) if axis is None else axis
    check_axes(x, dropped)
    if any(x.shape[k] != 1 for k in dropped):
        raise RuntimeError(f"can squeeze only singleton axes, of size 1, but not all of {list(dropped)} of {x} are.")
    return reshaped(x, tuple(size for k, size in enumerate(x.shape) if k not in dropped))


@operation("broadcast_to", {"shape": _sizes}, slope=Slope.constant)
def _broadcast_to(x: Value, *, shape: Shape) -> Value:
    return x.holding(np.broadcast_to(x.data, shape))


@operation("transpose", slope=Slope.constant)
def _transpose(x: Value) -> Value:
    if len(x.shape) < 2:
        raise RuntimeError(f"needs rank >= 2, not {x}.")
    return x.holding(x.data.mT)


@operation("strided_view", {"shape": _sizes, "strides": naturals, "element_offset": natural}, slope=Slope.constant)
def _strided_view(x: Value, *, shape: Shape, strides: Shape, element_offset: int) -> Value:
    if len(strides) != len(shape):
        raise RuntimeError(f"needs a stride for each axis of {list(shape)}, not {list(strides)}.")
    steps = {axis: stride for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)) if size > 1}
    last = element_offset + sum((shape[axis] - 1) * stride for axis, stride in steps.items())
    if last >= math.prod(x.shape):
        raise RuntimeError(f"the view reaches element {last}, which is past the end of {x}.")
    return x.holding(nodes.affine_view(nodes.flatten(x.node), shape, [element_offset], [steps]))


@operation("take_along_axis", {"axis": integer}, slope=Slope.constant, selectors=1)
def _take_along_axis(indices: Value, x: Value, *, axis: int) -> Value:
    along = len(x.shape) - 1 if axis == -1 else natural("axis", axis)
    check_axes(x, (along,))
    if len(indices.shape) != len(x.shape) or nodes.with_extent(indices.shape, along, x.shape[along]) != x.shape:
        raise RuntimeError(f"the indices, {indices}, must have the shape of {x} on every axis but {along}.")
    return x.holding(np.take_along_axis(x.data, as_indices(indices), along))


@operation("embedding_lookup", {"padding_index": optional(natural)}, slope=Slope.constant, selectors=1, is_staged=True)
def _embedding_lookup(indices: Value, weights: Value, *, padding_index: int | None) -> Value:
    if len(weights.shape) != 2:
        raise RuntimeError(f"the weights must be [vocabulary, width], not {weights}.")
    dtype, rows = float_type(weights), as_indices(indices)
    if padding_index is None:
        return Value(weights.data[rows], dtype)
    is_padding = indices.data == padding_index  # It need not be a row.
    return Value(np.where(is_padding[..., None], 0, weights.data[np.where(is_padding, 0, rows)]), dtype)
