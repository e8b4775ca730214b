"""A stored program as a function of tensors. It builds the stored graph anew for the sizes of its arguments."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array.tensor import Tensor
from thor._dtypes import Array, DType
from thor._export import checks, container, nests, schema
from thor._export.schema import FormatError, Json, Sizes
from thor._export.signature import Signature
from thor._export.vocabulary import Leaf, decode_nodes
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph.extent import is_named
from thor._graph.node import Node, Shape, Source

_MEMBERS = ("thor", "name", "fast_math", "arguments", "nodes", "outputs", "writes", "result", "example", "code")


class _BoundSize(Source):
    """An integer that kernels are passed when they run, since a divisor or a shift would be compiled in."""

    __slots__ = ()
    by_value = True


class StoredProgram:
    def __init__(self, manifest: Json, data: Array) -> None:
        schema.fields(manifest, *_MEMBERS)
        self.manifest, self.data = manifest, data
        self.__name__ = self.__qualname__ = schema.printable(manifest["name"])
        self.signature = Signature(self.__name__, manifest["arguments"])
        self.__doc__ = f"The exported program {self.signature}."
        self._constants: dict[Any, Source] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        inputs, sizes = self.signature.bind(args, kwargs)
        try:
            made = self._nodes(inputs, sizes)
        except ZeroDivisionError:
            raise ValueError(f"{self.__name__}: with the sizes {sizes}, the program divides a size by zero.") from None
        outputs = [_output(entry, made) for entry in schema.items(self.manifest["outputs"])]
        for entry in schema.items(self.manifest["writes"]):
            target, node = schema.fields(entry, "input", "node")
            self._write(
                schema.earlier(target, inputs), checks.require_value(schema.earlier(node, made), "a write"), inputs
            )
        leaves = {
            "output": lambda number: schema.earlier(number, outputs),
            "input": lambda number: schema.earlier(number, inputs),
            "size": lambda value: schema.number(value, sizes),
        }
        return nests.decode(self.manifest["result"], leaves)

    def _nodes(self, inputs: list[Tensor], sizes: Sizes) -> list[Node]:
        def given(shape: Shape, dtype: DType, number: Json) -> Node:
            node = schema.earlier(number, inputs)._read()
            if (node.shape, node.dtype) != (shape, dtype):
                raise FormatError(f"input {number} is not {dtype} {shape}")
            return node

        def size(shape: Shape, dtype: DType, stored: Json) -> Node:
            if shape or _dtypes.is_complex(dtype):
                raise FormatError(f"a size is not {dtype} {shape}")
            value = schema.number(stored, sizes)
            if is_named(value) or _dtypes.is_float(dtype):  # The first, within another function that is being exported.
                return nodes.constant(value, dtype)
            return nodes.read(_BoundSize(_dtypes.from_bits(_dtypes.to_bits(value, dtype, self.__name__), dtype)), dtype)

        leaves = {
            "input": Leaf(("number",), given),
            "size": Leaf(("value",), size),
            "array": Leaf(("order", "data"), self._constant),
        }
        return decode_nodes(self.manifest["nodes"], sizes, leaves)

    def _constant(self, shape: Shape, dtype: DType, order: Json, span: Json) -> Node:
        """Every size shares one source for it, and so one copy on a GPU."""
        block = container.block(self.data, span)
        strides = layout.dense(shape, dtype.itemsize, schema.order(order, len(shape)))
        if min(shape, default=0) < 0 or block.size != math.prod(shape) * dtype.itemsize:
            raise FormatError(f"the block {span} does not hold {dtype} {shape}")
        source = Source(np.ndarray(shape, dtype, block, strides=strides))
        return nodes.read(self._constants.setdefault((*span, shape, strides, dtype), source), dtype)

    def _write(self, target: Tensor, contents: Node, inputs: list[Tensor]) -> None:
        if (contents.shape, contents.dtype) != (target.shape, target.dtype):
            raise FormatError(f"{contents.dtype} {contents.shape} cannot be written over an input")
        before = [tensor._read() for tensor in inputs]
        target._write(contents, self.__name__)
        if sum(tensor._read() is not node for tensor, node in zip(inputs, before, strict=True)) > 1:
            raise ValueError(
                f"{self.__name__}: the program writes to an argument that shares memory with another, but it was "
                "exported for separate arrays. Pass a copy."
            )


def _output(entry: Json, made: list[Node]) -> Tensor:
    number, order, is_scalar = schema.fields(entry, "node", "order", "scalar")
    node = checks.require_value(schema.earlier(number, made), "an output")
    return Tensor(node, schema.order(order, len(node.shape)), schema.flag(is_scalar) and not node.shape)
