"""`DataType`, its promotion, and conversions."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable

from thor import _dtypes
from thor._dtypes import DType
from thor._graph import node as nodes
from thor._graph.node import Node

_LARGEST_E4M3 = 448


class DataType(enum.Enum):
    """The type of a `PhysicalTensor`'s elements. `tf32` is only a matrix product's `compute_dtype`."""

    fp16 = 10
    fp32 = 11
    fp64 = 12
    int8 = 13
    int16 = 14
    int32 = 15
    int64 = 16
    uint8 = 17
    uint16 = 18
    uint32 = 19
    uint64 = 20
    bool = 21
    fp8_e4m3 = 22
    fp8_e5m2 = 23
    bf16 = 24
    tf32 = 25


FP8 = (DataType.fp8_e4m3, DataType.fp8_e5m2)
#: Those that equations compute on.
FLOATS = (DataType.fp32, DataType.fp16, DataType.bf16, *FP8)

_NUMPY_NAMES = {kind: kind.name.replace("fp", "float") for kind in DataType if kind is not DataType.tf32} | {
    DataType.bf16: "bfloat16",
    DataType.fp8_e4m3: "float8_e4m3fn",
    DataType.fp8_e5m2: "float8_e5m2",
}
BY_NUMPY_NAME = {name: kind for kind, name in _NUMPY_NAMES.items()}


@functools.cache
def storage_of(kind: DataType) -> DType:
    if kind not in _NUMPY_NAMES:
        raise RuntimeError(f"No tensor has the dtype {kind.name}: it is only a compute_dtype. Use fp32.")
    return _dtypes.require(_NUMPY_NAMES[kind], "thor.physical")


def promoted(kinds: Iterable[DataType]) -> DataType:
    """The common type of floats; fp32 if there are none."""
    distinct = set(kinds)
    if len(distinct) == 1:
        return distinct.pop()
    wide = distinct.difference(FP8)
    if distinct and not wide:
        return DataType.fp16
    return wide.pop() if len(wide) == 1 else DataType.fp32


def stored(node: Node, kind: DataType) -> Node:
    """`node`, converted to `kind`. fp8_e4m3 has no infinity, so it saturates."""
    if kind is DataType.fp8_e4m3 and node.dtype is not storage_of(kind):
        node = node if node.dtype is _dtypes.FLOAT64 else nodes.cast(node, _dtypes.FLOAT32)
        node = nodes.elementwise("maximum", node, nodes.constant_like(-_LARGEST_E4M3, node))
        node = nodes.elementwise("minimum", node, nodes.constant_like(_LARGEST_E4M3, node))
    return nodes.cast(node, storage_of(kind))
