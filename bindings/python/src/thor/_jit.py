"""`thor.jit`. The native module runs warm calls by itself, and comes here for everything else."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from thor import _foreign, _host, _thor
from thor._errors import entry_point
from thor._graph import transfer
from thor._graph.lowering import Lowered
from thor._graph.node import Memory, Source
from thor._spec import require_sizes
from thor._tracing.recording import Call, Recording
from thor._tracing.results import Recipe

if TYPE_CHECKING:
    from thor._inspect.retracing import Watch

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

#: Most functions are traced no more often, and pay nothing for finding out why others are.
_UNWATCHED_TRACES = 4


@dataclasses.dataclass(eq=False, repr=False)
class Traced:
    """What the native module keeps of a trace. Operands are numbered: arguments, captures, constants, outputs."""

    program: _thor.Program | None
    sources: list[int]  #: The operand for each input of the program.
    constants: list[Memory]
    result: Recipe
    written: list[int]
    pinned: list[int]
    guards: list[Any]
    captured: list[Any]
    types: list[type]
    reusable: bool


class BoundJitted(functools.partial[Any]):
    """A jitted method of one instance. Neither making nor calling one runs any Python."""

    def plan(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.func.plan(*self.args, *args, **kwargs)  # type: ignore[attr-defined]

    @property
    def __name__(self) -> str:
        return self.func.__name__


class Tracer:
    """The Python side of one jitted function."""

    recording = Recording

    def __init__(
        self,
        function: Callable[..., Any],
        device: str | None = None,
        fast_math: bool = False,
        static_argnames: Iterable[str] = (),
    ) -> None:
        if not callable(function):
            raise TypeError(f"jit: needs a function, not a {type(function).__name__}. Options are keyword arguments.")
        self.function = function
        self.device = device
        self.fast_math = fast_math
        self.static_names = [static_argnames] if isinstance(static_argnames, str) else list(static_argnames)
        self.static_positions = _positions_of(self.static_names, function)
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._lock, self._lock_owner = threading.RLock(), os.getpid()
        self._has_warned = False
        self._traces = 0
        self._watch: Watch | None = None

    def like(self, function: Callable[..., Any], static_argnames: Iterable[str]) -> Tracer:
        """One for another function, with this one's options."""
        return type(self)(function, self.device, self.fast_math, static_argnames)

    def wrap(self) -> _thor.Jitted:
        jitted = _thor.Jitted(self)
        functools.update_wrapper(jitted, self.function, updated=("__dict__",) * inspect.isfunction(self.function))
        jitted.plan = self.plan
        return jitted

    @entry_point
    def plan(self, /, *args: Any, target: str | None = None, **kwargs: Any) -> _thor.Plan:
        """The kernels that a call with these arrays or specs would run on `target`. It needs no such device.

        The default is the architecture of the GPU that the arrays are on, or else `"cpu"`.
        """
        from thor._inspect.arguments import input_names

        call = self._call(list(args), kwargs, allows_specs=True)
        with self.recording(call) as recording:
            require_sizes((args, kwargs))
            recording.run(self.device)
            target = _thor.find_device(recording.choose_device(None)).target if target is None else target
            lowered = recording.lower(on_host=not target.startswith("sm_"))
            names = input_names(call, recording)
        plan = _thor.make_plan(lowered.graph, target, self.fast_math)
        plan._title, plan._input_names = self._name, [names.get(source, "constant") for source in lowered.sources]
        return plan

    def lower(self, args: list[Any], kwargs: dict[str, Any]) -> Lowered:
        with self.recording(self._call(args, kwargs, allows_specs=True)) as recording:
            recording.run(self.device)
            return recording.lower(on_host=True)

    def load(self, lowered: Lowered, device: str, stays: list[bool]) -> _thor.Program:
        return lowered.load(device, self.fast_math, stays)

    def constant(self, source: Source, device: str) -> Memory:
        return transfer.as_constant(source, device)

    def _call(self, args: list[Any], kwargs: dict[str, Any], allows_specs: bool) -> Call:
        return Call(self.function, args, kwargs, {*self.static_positions, *self.static_names}, allows_specs)

    def _compile(self, recording: Recording) -> Traced:
        trace, device = recording.trace, recording.choose_device(self.device)
        if recording.needs_gradient:
            from thor._torch_calls import gradients

            gradients.attach(recording.results, trace.arguments, self)
        lowered = recording.lower(on_host=device == "cpu")
        operands = {argument: argument.operand for argument in trace.arguments}
        constants = [source for source in lowered.sources if source not in operands]
        numbers = operands | {source: number for number, source in enumerate(constants, trace.operand_count)}
        recording.results.number_outputs_from(trace.operand_count + len(constants))
        computes = recording.results.outputs or recording.written
        return Traced(
            program=self.load(lowered, device, recording.stays) if computes else None,
            sources=[numbers[source] for source in lowered.sources],
            constants=[self.constant(source, device) for source in constants],
            result=recording.results.recipe,
            written=[argument.operand for argument in recording.written],
            pinned=[argument.operand for argument in trace.arguments if argument.is_pinned],
            guards=recording.captures.guards,
            captured=recording.captures.arrays,
            types=recording.types,
            reusable=not trace.is_random,
        )

    def _split(self, recording: Recording) -> Traced:
        """Nothing runs now: the results are Dask's graphs, which are right for this call only."""
        from thor._dask.call import lazy_results

        results = lazy_results(recording, recording.choose_device(self.device), self.fast_math)
        return Traced(None, [], [], Recipe(_thor.ResultKind.constant, results), [], [], [], [], [], reusable=False)

    # The native module calls the rest.

    @property
    def specialize(self) -> Callable[[list[Any], dict[str, Any]], Traced]:
        return _foreign.outside_dynamo(self._specialize)

    @entry_point
    def _specialize(self, args: list[Any], kwargs: dict[str, Any]) -> Traced:
        if "distributed" in sys.modules:
            from thor._dask.workers import adapt_to_worker

            adapt_to_worker()
        call = self._call(args, kwargs, allows_specs=False)
        with self.recording(call) as recording:
            with _thor.Activity(f"trace {self._name}"):
                recording.run(self.device)
            if recording.is_for_dask:
                return self._split(recording)
            traced = self._compile(recording)
            complaint = None if self._has_warned else self._complaint(call, recording)
        if complaint:
            self._has_warned, self._watch = True, None
            _host.warn(f"jit: {self._name} {complaint}")
        return traced

    def _complaint(self, call: Call, recording: Recording) -> str | None:
        """Why the function is traced too often, if it is."""
        if recording.trace.is_random:
            return (
                "draws from a random generator, so it is traced again on every call. "
                "Draw the numbers outside and pass them in."
            )
        self._traces += recording.is_trace
        if self._traces <= _UNWATCHED_TRACES:
            return None
        from thor._inspect.retracing import Watch

        self._watch = self._watch or Watch()
        cause = self._watch.diagnose(call, recording)
        return cause and f"has been traced {self._traces} times, because {cause}"

    def inline(self, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """A call from a function that is being traced becomes part of that trace."""
        return self.function(*args, **kwargs)

    def lock(self) -> threading.RLock:
        if self._lock_owner != os.getpid():  # The thread that held it may not have survived a fork.
            self._lock, self._lock_owner = threading.RLock(), os.getpid()
        return self._lock

    bind = BoundJitted

    def describe(self, jitted: _thor.Jitted) -> str:
        return f"<jitted function {self._name}>"

    def reduce(self, jitted: _thor.Jitted) -> Any:
        from thor import _pickling

        options = {"device": self.device, "fast_math": self.fast_math, "static_argnames": self.static_names}
        return _pickling.reduce(jitted, self.function, functools.partial(jit, **options))


def tracer_of(jitted: Any) -> Tracer:
    return jitted.plan.__self__  # type: ignore[no-any-return]


def _call_method(jitted: _thor.Jitted, /, *args: Any, **kwargs: Any) -> Any:
    if _is_in_dynamo():
        from thor._torch_calls import compiled

        compiled.remember(jitted)
        return compiled.call(id(jitted), args, kwargs)
    return jitted(*args, **kwargs)


def _get_method(jitted: _thor.Jitted, instance: Any, owner: Any = None) -> Any:
    if instance is None:
        return jitted
    return functools.partial(jitted, instance) if _is_in_dynamo() else BoundJitted(jitted, instance)


def _is_in_dynamo() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


# torch.compile cannot see into the type's slots, so it gets these to trace. Python itself never calls them.
_thor.set_special_method("__call__", _call_method)
_thor.set_special_method("__get__", _get_method)


def _positions_of(names: list[str], function: Callable[..., Any]) -> list[int]:
    if not names:
        return []
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for name in names:
        if name not in parameters and not takes_any:
            raise ValueError(f"jit: static_argnames has {name!r}, but the parameters are {', '.join(parameters)}.")
    positional = [name for name, parameter in parameters.items() if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    return [positional.index(name) for name in names if name in positional]


@overload
def jit(
    fn: Callable[Parameters, Result],
    *,
    device: Any = None,
    fast_math: bool = False,
    static_argnames: Iterable[str] = (),
) -> _thor.Jitted[Parameters, Result]: ...


@overload
def jit(
    *, device: Any = None, fast_math: bool = False, static_argnames: Iterable[str] = ()
) -> Callable[[Callable[Parameters, Result]], _thor.Jitted[Parameters, Result]]: ...


@entry_point
def jit(
    fn: Callable[..., Any] | None = None,
    *,
    device: Any = None,
    fast_math: bool = False,
    static_argnames: Iterable[str] = (),
) -> Any:
    """Compiles a NumPy function into fused kernels, once for each signature that it is called with.

    Args:
        fn: The function. Without one, this returns a decorator.
        device: Where to run: `"cpu"`, `"cuda"` or `"cuda:N"`. By default, where the inputs are.
        fast_math: Allows rewrites that change the rounding of elementwise arithmetic.
        static_argnames: Parameters whose floats and NumPy scalars are constants of the trace.

    The result's `plan(*args, target="cpu")` shows the kernels without running them.
    """
    if fn is None:
        return functools.partial(jit, device=device, fast_math=fast_math, static_argnames=static_argnames)
    return Tracer(fn, None if device is None else str(device), bool(fast_math), static_argnames).wrap()
