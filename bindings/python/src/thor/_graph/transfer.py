"""Copies of the memory behind tensors: within a device, and from one to another."""

from __future__ import annotations

from typing import Any, TypeVar, cast

import numpy as np

from thor import _dtypes, _thor
from thor._dtypes import Array
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph.evaluation import evaluate
from thor._graph.lowering import Output
from thor._graph.node import Memory, Source
from thor._graph.strides import Order
from thor._thor import GpuArray

SomeMemory = TypeVar("SomeMemory", bound=Memory)


def copy(array: SomeMemory, order: Order | None = None) -> SomeMemory:
    """A gapless copy on the same device; by default, with its axes in the order that they have."""
    order = _own_order(array) if order is None else order
    return cast(SomeMemory, _copy_on_gpu(array, order) if isinstance(array, GpuArray) else _copy_on_host(array, order))


def _copy_on_host(array: Any, order: Order) -> Any:
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return array.transpose(order).astype(native, order="C").transpose(np.argsort(order))


def _copy_on_gpu(array: GpuArray, order: Order) -> Memory:
    strides = layout.dense(array.shape, array.itemsize, order)
    if _is_arranged(array, order):
        return _thor.make_view(array.copy_to(_thor.find_device(array.device)), 0, array.shape, strides, True, False)
    return evaluate([Output(_reading(array), strides)])[0]


def arranged(array: SomeMemory, order: Order | None = None) -> SomeMemory:
    """Like `copy`, but `array` itself if that has the layout already."""
    return array if _is_arranged(array, _own_order(array) if order is None else order) else copy(array, order)


def to_host(array: Memory) -> Array:
    """It waits for the value, and shares memory only with an array that is on the host already."""
    return array if isinstance(array, np.ndarray) else arranged(array).download()


def to_gpu(array: Memory, name: str, order: Order, pinned: _thor.PinnedMemory | None = None) -> GpuArray:
    """Queues a copy. If `array` lies in `pinned`, the GPU reads it from there."""
    device = _thor.find_device(name)
    if isinstance(array, GpuArray):
        return arranged(array, order).copy_to(device)
    if pinned is not None and _is_arranged(array, order):
        return _thor.upload_pinned(array, _native_dtype(array), device, pinned)
    return _thor.upload(arranged(array, order), _native_dtype(array), device)


def as_constant(source: Source, name: str) -> Memory:
    """What a program on the device `name` keeps of an array that is the same in every run."""
    array = source.array
    if name == "cpu" or source.by_value or isinstance(array, GpuArray):
        return array
    return _thor.upload_constant(arranged(to_host(source.read())), _native_dtype(array), _thor.find_device(name))


def assign(target: Memory, values: Memory) -> None:
    """The two have one shape and dtype."""
    if isinstance(target, np.ndarray):
        target[...] = to_host(values)
    else:
        evaluate([], overwrites=[(_reading(target), _reading(values))])


def _reading(array: Memory) -> nodes.Node:
    return nodes.read(Source(array), _dtypes.require(array.dtype, "copy"))


def _native_dtype(array: Array) -> _thor.DType:
    return _dtypes.NATIVE[_dtypes.require(array.dtype, "copy")]


def _own_order(array: Memory) -> Order:
    return layout.copy_order(array.shape, array.strides, array.itemsize)


def _is_arranged(array: Memory, order: Order) -> bool:
    return array.dtype.isnative and layout.is_dense(array.shape, array.strides, array.itemsize, order)
