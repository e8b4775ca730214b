"""Tracing a function once, into the manifest of a file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from thor import _dtypes, _foreign, _nest, _thor
from thor._array import operands as convert
from thor._array.stand_in import resolve
from thor._array.tensor import Tensor
from thor._array.weak_float import WeakFloat
from thor._errors import TracingError, describe
from thor._export import nests
from thor._export.container import Data
from thor._export.schema import Json
from thor._export.vocabulary import NodeList
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph import transfer
from thor._graph.extent import Extent, formula
from thor._graph.node import Node, SizeSource
from thor._jit import Tracer
from thor._spec import Spec
from thor._tracing.argument import Argument
from thor._tracing.recording import Call, Recording
from thor._tracing.trace import is_array, is_numpy_number


def capture(tracer: Tracer, name: str, args: Sequence[Any], data: Data) -> dict[str, Json]:
    """All of a manifest but its example and its code."""
    _nest.check_size(args, "export: an argument")
    specs = list(_nest.map_leaves(_as_spec, tuple(args)))
    recording = _Capture(Call(tracer.function, specs, {}, tracer.static_positions, allows_specs=True))
    with recording:
        recording.run(None)
        if recording.trace.is_random:
            raise TracingError(
                f"export: {name} draws from a random generator, which a file cannot do. "
                "Pass the numbers in, or use thor.random."
            )
        return {"thor": _thor.version, "name": name, "fast_math": tracer.fast_math, **recording.encode(data)}


def _as_spec(value: Any) -> Any:
    if not is_array(value):
        return value
    array = value if type(value) is Tensor else _foreign.borrow_argument(value)
    return Spec(array.shape, _dtypes.require(array.dtype, "export", array.shape))


class _Capture(Recording):
    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._outputs: list[Tensor] = []
        self._inputs: list[Argument] = []

    def invoke(self, args: Any, kwargs: Any) -> None:
        """The result is kept here, so there is none for a call to build."""
        returned = self.captures.function(*args, **kwargs)
        _nest.check_size([returned], "export: the result")
        self._returned = _nest.map_leaves(self._as_result, returned)

    def _as_result(self, value: Any) -> Any:
        value = resolve(value)
        if type(value) is WeakFloat and value._node.op == "constant":
            return value._value
        is_computed = type(value) is WeakFloat or is_array(value) or is_numpy_number(value)
        return convert.as_tensor(value, "export") if is_computed else value

    def encode(self, data: Data) -> dict[str, Json]:
        passed = iter(self.trace.arguments)
        arguments = [
            nests.encode(value, lambda leaf, k=position: self._encode_argument(leaf, k, passed))  # type: ignore[misc]
            for position, value in enumerate(self._call.args)
        ]
        for argument in self.written:
            if argument not in self._inputs:
                raise TracingError(
                    f"export: the function writes to an array that it captures, {describe(argument.node)}, which would "
                    "be a constant of the file. Pass it as an argument."
                )
        result = nests.encode(self._returned, self._encode_result)
        values, written = [tensor._read() for tensor in self._outputs], [x.tensor._read() for x in self.written]
        graph = NodeList()
        for node in nodes.reachable([*values, *written]):
            graph.add(node, self._encode_input(node, data) if node.op == "input" else None)
        return {
            "arguments": arguments,
            "nodes": graph.entries,
            "outputs": [
                {"node": graph.numbers[node], "order": _order_of(tensor), "scalar": tensor._is_scalar}
                for node, tensor in zip(values, self._outputs, strict=True)
            ],
            "writes": [
                {"input": self._inputs.index(argument), "node": graph.numbers[node]}
                for argument, node in zip(self.written, written, strict=True)
            ],
            "result": result,
        }

    def _encode_argument(self, value: Any, position: int, passed: Any) -> Json | None:
        if position in self._call.static or not (type(value) in (Spec, float) or is_numpy_number(value)):
            return None
        argument = next(passed)
        if argument.is_pinned:
            return None
        self._inputs.append(argument)
        if type(value) is float:
            return {"number": None}
        return {"array": {"shape": list(value.shape), "dtype": value.dtype.name}}

    def _encode_result(self, value: Any) -> Json | None:
        if type(value) is Extent:
            return {"size": formula(value)}
        if type(value) is not Tensor:
            return None
        for number, argument in enumerate(self._inputs):
            if argument.tensor is value:
                return {"input": number}
        if not any(tensor is value for tensor in self._outputs):
            self._outputs.append(value)
        return {"output": next(number for number, tensor in enumerate(self._outputs) if tensor is value)}

    def _encode_input(self, node: Node, data: Data) -> Json:
        source = node.attributes
        if source in self._inputs:
            return {"op": "input", "number": self._inputs.index(source)}
        if type(source) is SizeSource:
            return {"op": "size", "value": formula(source.size)}
        array = transfer.to_host(source.array if source in self.trace.arguments else source.read())
        order = list(layout.copy_order(array.shape, array.strides, array.itemsize))
        elements = np.asarray(array.transpose(order), node.dtype)
        return {"op": "array", "order": order, "data": data.add(elements.tobytes())}


def _order_of(tensor: Tensor) -> list[int]:
    """As `jit` lays out a result."""
    return list((None if 0 in tensor.strides else tensor._order()) or range(tensor.ndim))
