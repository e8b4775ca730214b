"""Tracing one call, from its Python arguments to a graph."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from thor import _dtypes, _exchange, _foreign, _nest, _thor
from thor._array.memory import escaped_error
from thor._array.stand_in import original
from thor._array.tensor import Tensor
from thor._errors import describe
from thor._graph import marks
from thor._graph.lowering import Lowered
from thor._graph.node import common_gpu, reachable
from thor._spec import Spec
from thor._tracing.argument import Argument
from thor._tracing.captures import Captures
from thor._tracing.results import Results
from thor._tracing.trace import Trace, is_array, is_numpy_number

_MACHINE_INTEGERS = range(-(2**63), 2**63)


@dataclasses.dataclass(eq=False, repr=False)
class Call:
    function: Callable[..., Any]
    args: list[Any]
    kwargs: dict[str, Any]
    #: The positions and names of the arguments in which floats and NumPy scalars are static too.
    static: Collection[int | str]
    allows_specs: bool


@dataclasses.dataclass(eq=False, repr=False)
class _Static:
    """Holds the place of a static argument, in which captured arrays are about to be replaced."""

    number: int


class Recording:
    """A context, which on exit lets go of the caller's arrays."""

    is_trace = True  #: Whether it runs the user's code, and so counts in `stats`.

    def __init__(self, call: Call) -> None:
        _nest.check_size([*call.args, *call.kwargs.values()], "jit: an argument")
        self.trace = Trace(call.function)
        self.types: list[type] = []
        self._call = call
        self._statics: list[Any] = []

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *exception: object) -> None:
        for argument in self.trace.arguments:
            argument.retire()

    def run(self, device: str | None) -> None:
        call, trace = self._call, self.trace
        args = [self._symbolic(value, position in call.static) for position, value in enumerate(call.args)]
        kwargs = {}
        for name, value in call.kwargs.items():
            self._statics.append(name)
            kwargs[name] = self._symbolic(value, name in call.static)
        self._was_passed_dask = bool(trace.dask_inputs)
        passed = [argument for argument in trace.arguments if not argument.by_value]
        passed_gpu = common_gpu(argument.node.gpu for argument in passed)

        if self.is_trace:
            _thor.count_trace()
        with Captures(trace, call.function, self._statics) as self.captures, trace.active():
            statics = self.captures.statics
            args, kwargs = _nest.map_leaves(lambda x: statics[x.number] if type(x) is _Static else x, (args, kwargs))
            returned = self.invoke(args, kwargs)
            # Results are like the arrays that were passed; with none, like those captured.
            models = passed or ([] if device == "cpu" else trace.arguments)
            model = next((argument for argument in models if argument.node.gpu), None)
            origins = [argument.origin for argument in passed]
            converter = _foreign.gpu_converter(model.origin) if model else _foreign.host_converter(origins)
            self.results = Results(returned, trace.arguments, converter)
        self.written = [argument for argument in trace.arguments if argument.is_written]
        self._passed, self._gives_torch = passed, converter is not None and converter.is_torch
        used = [output.node for output in self.results.outputs]
        used += [node for argument in self.written for node in (argument.node, argument.tensor._node)]
        self._used = used
        self._inputs_gpu = common_gpu([passed_gpu, *(node.gpu for node in used)])
        self._usual_gpu = model.node.gpu if model else None

    def invoke(self, args: Any, kwargs: Any) -> Any:
        with marks.differentiations(
            any(_exchange.needs_gradient(argument.origin) for argument in self.trace.arguments)
        ):
            return self.captures.function(*args, **kwargs)

    @property
    def is_for_dask(self) -> bool:
        """Whether a Dask array was passed, or the contents of a captured one are used."""
        inputs = {source.node for source in self.trace.dask_inputs.values()}
        return self._was_passed_dask or (bool(inputs) and not inputs.isdisjoint(reachable(self._used)))

    @property
    def needs_gradient(self) -> bool:
        """Whether the results are PyTorch's, and may have to join its graph."""
        wanting = [argument for argument in self.trace.arguments if _exchange.needs_gradient(argument.origin)]
        if self._gives_torch or set(wanting).isdisjoint(self._passed):
            return self._gives_torch and bool(wanting)
        raise TypeError(
            "jit: a PyTorch tensor requires a gradient, but the results would be like an argument of another library. "
            "Pass a PyTorch tensor first, or use .detach()."
        )

    @property
    def stays(self) -> list[bool]:
        """For each output, whether it remains on the GPU."""
        return [self._usual_gpu is not None and is_array for is_array in self.results.is_array]

    def choose_device(self, requested: str | None) -> str:
        if requested is None:
            return self._inputs_gpu or self._usual_gpu or "cpu"
        name = _thor.find_device(requested).name
        if self._inputs_gpu not in (None, name):
            raise ValueError(
                f"jit: the function has device='{requested}', but was given an array on {self._inputs_gpu}. "
                "Move the array, or leave out `device` to run where the arrays are."
            )
        return name

    def lower(self, on_host: bool) -> Lowered:
        outputs = self.results.outputs
        overwrites = [(argument.node, argument.tensor._node) for argument in self.written]
        nodes = reachable(itertools.chain((output.node for output in outputs), *overwrites))
        own = set(self.trace.arguments)
        for node in nodes:
            if isinstance(node.attributes, Argument) and node.attributes.varying and node.attributes not in own:
                raise escaped_error(node)
        return Lowered(nodes, outputs, overwrites, on_host)

    def _symbolic(self, value: Any, is_static: bool) -> Any:
        """Numbers operands and static values in the order that the native module does."""
        value = original(value)
        self.types.append(type(value))
        if isinstance(value, dict):
            entries = {}
            for key in value:
                self._symbolic(key, True)
                entries[key] = self._symbolic(value[key], is_static)
            return _nest.constructor(value)(entries)
        if isinstance(value, (tuple, list)):
            return _nest.constructor(value)([self._symbolic(item, is_static) for item in value])
        if value is None or type(value) is bool or (type(value) is int and value in _MACHINE_INTEGERS):
            return value
        if type(value) is float:
            return value if is_static else self.trace.add_float(value)
        if isinstance(value, np.number):
            _dtypes.require(value.dtype, "jit", ())
        if is_numpy_number(value):
            return value if is_static else self.trace.add_scalar(value)
        if is_array(value) or type(value) is Spec or _foreign.is_dask_array(value):
            return self._array(value, is_static)
        if hasattr(type(value), "__array__") and not isinstance(value, (str, bytes)):
            raise TypeError(f"jit: cannot take a {type(value).__name__} as an argument. Convert it with np.asarray.")
        if "__cuda_array_interface__" in getattr(value, "__dict__", ()):  # Arrays are known by their type.
            raise TypeError(f"jit: cannot take a {type(value).__name__}. Wrap it with thor.asarray(x, copy=False).")
        self._statics.append(value)
        return _Static(len(self._statics) - 1)

    def _array(self, value: Any, is_static: bool) -> Tensor:
        if is_static:
            raise TypeError(f"jit: an array, {describe(value)}, cannot be static. Take it out of static_argnames.")
        if _foreign.is_dask_array(value):
            return self.trace.add_dask_array(value)
        if type(value) is not Spec:
            return self.trace.add_array(value)
        if not self._call.allows_specs:
            raise TypeError(f"jit: {value} has no contents to compute with. Pass an array, or call .plan() with it.")
        return self.trace.add_spec(value)
