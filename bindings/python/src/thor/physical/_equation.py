"""Compiled equations, and their stamped plans."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from thor import _host
from thor._dtypes import FLOAT32
from thor._graph.node import Shape
from thor.physical import _gradients
from thor.physical._arguments import by_name, each, flag, instance, natural, naturals, number, optional, text
from thor.physical._builder import differ_by_unit_axes
from thor.physical._data_types import DataType, storage_of
from thor.physical._devices import CPU, DeviceType, Placement, gpu_count
from thor.physical._operations.values import Value
from thor.physical._program import Bindings, DeviceScalar, Graph, Program, check_overlaps
from thor.physical._streams import Stream
from thor.physical._tensor import PhysicalTensor, require_stream
from thor.physical._terms import DEVICE_SCALAR, HOST_SCALAR, TENSOR, Term, walk
from thor.physical._unsupported import lacks

Tensors = Mapping[str, PhysicalTensor]

SOLE_OUTPUT = "output"
_EMPTY: Mapping[str, Any] = MappingProxyType({})
_CACHED_PROGRAMS = 64
_tensor = instance(PhysicalTensor)


class TensorScalarBinding:
    """Where a `tensor_runtime_scalar` is read: `(buffer, source_dtype, byte_offset)`, the last two in any order."""

    __slots__ = ("buffer", "byte_offset", "source_dtype")

    def __init__(
        self,
        buffer: PhysicalTensor | None = None,
        *rest: DataType | int,
        source_dtype: DataType = DataType.fp32,
        byte_offset: int = 0,
    ) -> None:
        dtypes, offsets = [x for x in rest if isinstance(x, DataType)], [x for x in rest if not isinstance(x, DataType)]
        if len(dtypes) > 1 or len(offsets) > 1:
            raise TypeError("TensorScalarBinding: takes a buffer, a source_dtype and a byte_offset.")
        self.buffer = optional(_tensor)("buffer", buffer)
        self.source_dtype = instance(DataType)("source_dtype", dtypes[0] if dtypes else source_dtype)
        self.byte_offset = natural("byte_offset", offsets[0] if offsets else byte_offset)


def _device_scalar(name: str, binding: Any) -> DeviceScalar:
    if instance(TensorScalarBinding)(name, binding).buffer is None:
        raise RuntimeError(f"{name} has no buffer.")
    buffer, offset = _tensor("buffer", binding.buffer), natural("byte_offset", binding.byte_offset)
    dtype = instance(DataType)("source_dtype", binding.source_dtype)
    if offset + storage_of(dtype).itemsize > buffer.get_size_in_bytes():
        raise RuntimeError(
            f"Tensor runtime scalar binding exceeds backing buffer size: {name} is at byte {offset} of {buffer}."
        )
    return DeviceScalar(buffer, offset, dtype)


def _check_names(given: Mapping[str, Any], expected: Sequence[str], missing: str | None, unexpected: str) -> None:
    if missing and (names := [name for name in expected if name not in given]):
        raise RuntimeError(f"{missing}: {', '.join(names)}")
    if names := [name for name in given if name not in expected]:
        raise RuntimeError(f"{unexpected}: {', '.join(names)}. It has: {', '.join(expected) or 'none'}.")


@lacks("_debug_stage_kinds")
class Equation:
    """A stamped plan, which holds its tensors. `FusedEquation.stamp` makes one."""

    def __init__(
        self, program: Program, bindings: Bindings, outputs: Tensors, stream: Stream, is_backward: bool
    ) -> None:
        self._program, self._outputs, self._stream, self._is_backward = program, outputs, stream, is_backward
        self._scalars = bindings.host_scalars
        self._arguments = program.arguments([*bindings.all_tensors(), *outputs.values()])

    def run(self, runtime_scalars: Mapping[str, float] = _EMPTY) -> None:
        """Queues the work on its stream. It reads what the inputs then hold, and overwrites the outputs."""
        arguments: list[Any] = self._arguments
        if self._scalars or runtime_scalars is not _EMPTY:
            values = by_name("runtime_scalars", runtime_scalars, number)
            _check_names(values, self._scalars, None, "Unexpected runtime scalar override")
            missing = (
                "Missing value for runtime scalar"
                if values
                else "StampedEquation::runOn requires runtime scalar values"
            )
            _check_names(values, self._scalars, missing, "")
            with np.errstate(over="ignore"):
                arguments = [np.array(values[x], FLOAT32) if type(x) is str else x for x in arguments]
        with self._stream._current():
            self._program.native.run(arguments)

    def output(self, name: str | None = None) -> PhysicalTensor:
        """The tensor that receives an output; by default, the only one."""
        if name is None and len(self._outputs) > 1:
            raise RuntimeError(f"The plan has multiple outputs, {', '.join(self._outputs)}. Use output(name).")
        if name is not None and text("name", name) not in self._outputs:
            raise RuntimeError(f"Unknown output name {name!r}. The plan has: {', '.join(self._outputs)}.")
        return self._outputs[name or next(iter(self._outputs))]

    def outputs(self) -> dict[str, PhysicalTensor]:
        """Every output's tensor."""
        return dict(self._outputs)

    def output_names(self) -> list[str]:
        """The outputs' names, in order."""
        return list(self._outputs)

    def stage_flop_counts(self) -> list[int]:
        """The floating-point operations of each operation, or for gradients of each kernel."""
        return self._program.kernel_flops() if self._is_backward else list(self._program.term_flops) or [0]

    def flop_count(self) -> int:
        """The floating-point operations of one run."""
        return sum(self.stage_flop_counts())


@lacks("get_parameter_fan_overrides", "_debug_stage_kinds", "_debug_fused_kernel_launches")
class FusedEquation:
    """Expressions that can be stamped for any shapes and dtypes. `Expression.compile` makes one."""

    def __init__(self, outputs: Mapping[str, Term], inputs: Mapping[str, str], device_num: int) -> None:
        self._outputs, self._inputs, self._device_num = outputs, inputs, device_num
        self._staged = [term.op for term in walk(outputs.values()) if term.operation.is_staged]
        self._programs: dict[Hashable, Program] = {}
        # These are for a backward equation.
        self._forward: FusedEquation | None = None
        self._accumulates = self._reads_forward = False

    def output_names(self) -> list[str]:
        """The outputs' names, in order."""
        return list(self._outputs)

    def output_shapes(
        self, inputs: Tensors | PhysicalTensor | None = None, *, input: PhysicalTensor | None = None
    ) -> dict[str, list[int]]:
        """The dimensions that each output has for these inputs."""
        tensors = self._tensors(inputs if input is None else input)
        graph = Graph(list(self._outputs.values()), Bindings(tensors, {}, self._names(HOST_SCALAR, DEVICE_SCALAR)))
        return {name: list(result.shape) for name, result in zip(self._outputs, graph.results, strict=True)}

    def output_shape(
        self, inputs: Tensors | PhysicalTensor | None = None, *, input: PhysicalTensor | None = None
    ) -> list[int]:
        """The dimensions that the only output has for these inputs."""
        name = self._sole_output("output_shape", "output_shapes")
        return self.output_shapes(inputs, input=input)[name]

    def stamp(
        self,
        inputs: Tensors,
        stream: Stream,
        *,
        tensor_scalar_inputs: Mapping[str, TensorScalarBinding] = _EMPTY,
        preallocated_outputs: Tensors = _EMPTY,
        requested_output_shapes: Mapping[str, Sequence[int]] = _EMPTY,
        preallocated_output: PhysicalTensor | None = None,
        requested_output_shape: Sequence[int] = (),
    ) -> Equation:
        """Binds tensors, compiles for them, and allocates the outputs that are not given. It computes nothing."""
        given = by_name("preallocated_outputs", preallocated_outputs, _tensor)
        shapes = by_name("requested_output_shapes", requested_output_shapes, naturals)
        if preallocated_output is not None:
            given[self._sole_output("preallocated_output", "preallocated_outputs")] = _tensor(
                "preallocated_output", preallocated_output
            )
        if shape := naturals("requested_output_shape", requested_output_shape):
            shapes[self._sole_output("requested_output_shape", "requested_output_shapes")] = shape
        _check_names({**given, **shapes}, self.output_names(), None, "Unexpected output sent to fused equation")
        if self._accumulates:
            _check_names(given, self.output_names(), "Accumulating needs a preallocated gradient output tensor for", "")
        bindings = self._bind(inputs, tensor_scalar_inputs)
        placement = self._placement(bindings, given)
        require_stream(stream, placement)
        check_overlaps(bindings.all_tensors(), list(given.values()))

        key = (bindings.signature([given.get(name) for name in self._outputs]), *shapes.items())
        if program := self._programs.get(key):
            outputs = [
                given.get(name) or PhysicalTensor(placement, descriptor)
                for name, descriptor in zip(self._outputs, program.outputs, strict=True)
            ]
        else:
            graph = Graph(list(self._outputs.values()), bindings)
            outputs = [
                _output_tensor(name, result, placement, given.get(name), shapes.get(name))
                for name, result in zip(self._outputs, graph.results, strict=True)
            ]
            if len(self._programs) >= _CACHED_PROGRAMS:
                self._programs.clear()
            program = self._programs[key] = Program(graph, outputs, self._accumulates)
        return Equation(
            program, bindings, dict(zip(self._outputs, outputs, strict=True)), stream, self._forward is not None
        )

    def run(self, *arguments: Any, **keywords: Any) -> None:
        """`run(inputs, [scalar_inputs,] outputs, stream)` queues an elementwise equation, into the caller's tensors.

        `inputs` and `outputs` are dicts, or bare tensors, which as keywords are `input` and `output`.
        """
        named = {{"input": "inputs", "output": "outputs"}.get(name, name): value for name, value in keywords.items()}
        order = ["inputs", *["scalar_inputs"] * (len(arguments) + len(keywords) > 3), "outputs", "stream"]
        if sorted(named) != sorted(order[len(arguments) :]) or len(arguments) + len(keywords) != len(order):
            raise TypeError("run: takes inputs, scalar_inputs if there are any, output or outputs, and stream.")
        named |= dict(zip(order, arguments, strict=False))
        if self._staged and self._forward is None:
            raise RuntimeError(
                f"run: staged expressions, here {self._staged[0]}, must be stamped. Use stamp(...).run()."
            )
        outputs = named["outputs"]
        if isinstance(outputs, PhysicalTensor):
            outputs = {self._sole_output("A bare output", "a dict"): outputs}
        _check_names(
            by_name("outputs", outputs, _tensor), self.output_names(), "Missing output tensor", "Unexpected output"
        )
        scalars = by_name("scalar_inputs", named.get("scalar_inputs", {}), number)
        if left_out := [name for name in self._names(HOST_SCALAR) if name not in scalars]:
            _host.warn(f"run: no value was given for {', '.join(left_out)}, so 0.0 is used. Pass scalar_inputs.")
        plan = self.stamp(named["inputs"], named["stream"], preallocated_outputs=outputs)
        plan.run(dict.fromkeys(left_out, 0.0) | scalars)

    def compile_backward(
        self,
        wrt_names: Sequence[str] = (),
        error_input_name: str | Mapping[str, str] | None = None,
        accumulate_grad_outputs: bool = False,
        *,
        feature_output_name_to_error_input_name: Mapping[str, str] | None = None,
    ) -> FusedEquation:
        """An equation whose outputs are `<name>_grad` for each of `wrt_names`, or by default each tensor input.

        It takes this one's inputs and an upstream gradient, whose name is the second argument. Several outputs need a
        dict from their names to those of their upstream gradients. With no name, the upstream gradient is all ones.
        """
        names = list(each(text)("wrt_names", wrt_names)) or self._names(TENSOR)
        for name in names:
            if name not in self._inputs:
                raise RuntimeError(f"compile_backward: unknown input {name!r}. It has: {', '.join(self._inputs)}.")
            if self._inputs[name] != TENSOR:
                raise RuntimeError(
                    f"compileBackward only supports gradients with respect to tensor inputs, not {name!r}."
                )
        if len(set(names)) != len(names) or not names:
            raise RuntimeError(f"compile_backward: needs at least one tensor input, and no duplicate, but has {names}.")
        by_output = feature_output_name_to_error_input_name
        upstreams = self._upstreams(error_input_name if by_output is None else by_output)
        inputs = dict(self._inputs)
        for upstream in upstreams.values():
            if upstream in inputs:
                raise RuntimeError(
                    f"The upstream input {upstream!r} collides with an existing forward input or another."
                )
            inputs |= {} if upstream is None else {upstream: TENSOR}

        outputs = [self._outputs[name] for name in upstreams]
        gradients = _gradients.gradient_terms(outputs, list(upstreams.values()), names)
        backward = FusedEquation(
            {f"{name}_grad": term for name, term in zip(names, gradients, strict=True)}, inputs, self._device_num
        )
        backward._forward, backward._accumulates = self, flag("accumulate_grad_outputs", accumulate_grad_outputs)
        backward._reads_forward = _gradients.reads_computed_values(outputs, names)
        return backward

    def requires_forward_execution_for_backward(self) -> bool:
        """Whether it is a gradient that needs values of the forward equation. It computes those again itself."""
        return self._reads_forward

    def stamp_forward_backward_pair(
        self,
        inputs: Tensors,
        stream: Stream,
        *,
        tensor_scalar_inputs: Mapping[str, TensorScalarBinding] = _EMPTY,
        preallocated_backward_outputs: Tensors = _EMPTY,
        requested_backward_output_shapes: Mapping[str, Sequence[int]] = _EMPTY,
    ) -> tuple[Equation, Equation]:
        """The plans of the forward equation and of this backward one."""
        if self._forward is None:
            raise RuntimeError("stamp_forward_backward_pair needs an equation from compile_backward.")
        backward = self.stamp(
            inputs,
            stream,
            tensor_scalar_inputs=tensor_scalar_inputs,
            preallocated_outputs=preallocated_backward_outputs,
            requested_output_shapes=requested_backward_output_shapes,
        )
        own = {name: inputs[name] for name in self._forward._names(TENSOR)}
        return self._forward.stamp(own, stream, tensor_scalar_inputs=tensor_scalar_inputs), backward

    def _names(self, *kinds: str) -> list[str]:
        return [name for name, kind in self._inputs.items() if kind in kinds]

    def _sole_output(self, subject: str, instead: str) -> str:
        if len(self._outputs) > 1:
            raise RuntimeError(f"{subject} is ambiguous, since the equation has multiple final outputs. Use {instead}.")
        return next(iter(self._outputs))

    def _upstreams(self, given: Any) -> Mapping[str, str | None]:
        if not isinstance(given, Mapping):
            if len(self._outputs) > 1:
                raise RuntimeError(
                    "An equation with several outputs requires an explicit upstream input name for each."
                )
            return dict.fromkeys(self._outputs, optional(text)("error_input_name", given))
        if not given:
            raise RuntimeError("compile_backward requires an explicit upstream input name for at least one output.")
        upstreams = by_name("feature_output_name_to_error_input_name", given, text)
        _check_names(upstreams, self.output_names(), None, "compile_backward: unknown output")
        return upstreams

    def _tensors(self, inputs: Any) -> Tensors:
        expected = self._names(TENSOR)
        if isinstance(inputs, PhysicalTensor):
            if len(expected) != 1:
                raise RuntimeError(
                    f"A bare tensor needs an equation with a single tensor input, not {expected}. Use a dict."
                )
            return {expected[0]: inputs}
        tensors = by_name("inputs", inputs, _tensor)
        _check_names(
            tensors, expected, "Missing required fused equation input", "Unexpected input sent to fused equation"
        )
        return {name: tensors[name] for name in expected}

    def _bind(self, inputs: Any, tensor_scalar_inputs: Any) -> Bindings:
        tensors, expected = self._tensors(inputs), self._names(DEVICE_SCALAR)
        scalars = by_name("tensor_scalar_inputs", tensor_scalar_inputs, instance(TensorScalarBinding))
        missing = "Missing required fused equation tensor runtime scalar input"
        _check_names(scalars, expected, missing, "Unexpected tensor runtime scalar input sent to fused equation")
        return Bindings(
            tensors, {name: _device_scalar(name, scalars[name]) for name in expected}, self._names(HOST_SCALAR)
        )

    def _placement(self, bindings: Bindings, outputs: Tensors) -> Placement:
        """That of all its tensors: the CPU, or the GPU that it was compiled for."""
        gpu = Placement(DeviceType.gpu, self._device_num)
        tensors = [*bindings.all_tensors(), *outputs.values()]
        on_cpu = tensors[0].get_placement() == CPU if tensors else not gpu_count()
        placement = CPU if on_cpu else gpu
        for name, scalar in bindings.device_scalars.items():
            if scalar.buffer.get_placement() != placement:
                raise RuntimeError(
                    f"Tensor runtime scalar buffer must be on {placement}, but {name} is {scalar.buffer}."
                )
        for name, tensor in (*bindings.tensors.items(), *outputs.items()):
            if tensor.get_placement() != placement:
                raise RuntimeError(
                    f"An equation's tensors must have one placement, the CPU or the device it was compiled for, {gpu}. "
                    f"{name} is on {tensor.get_placement()}, not on {placement}."
                )
        for tensor in outputs.values():
            tensor._require_writeable()
        return placement


def _output_tensor(
    name: str, result: Value, placement: Placement, given: PhysicalTensor | None, requested: Shape | None
) -> PhysicalTensor:
    for shape in filter(None, (requested, None if given is None else tuple(given.dimensions))):
        if not differ_by_unit_axes(shape, result.shape):
            raise RuntimeError(f"Output tensor dimensions are incompatible: {name} is {result}, not {list(shape)}.")
    if given is not None and given.dtype is not result.dtype:
        raise RuntimeError(
            f"Output tensor dtype (data type) is incompatible: {name} is {result}, not {given.dtype.name}."
        )
    return given or PhysicalTensor(placement, PhysicalTensor.Descriptor(result.dtype, requested or result.shape))
