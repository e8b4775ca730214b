"""A call of a jitted function as one operator in the graph of `torch.compile`.

Dynamo runs `call` on tensors that have no contents. The function is traced for the shapes of its results, and the
operator calls it when the graph runs. What an operator cannot do raises `NotImplementedError`, at which Dynamo breaks
the graph and leaves the call to Python.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

import thor
from thor import _exchange, _nest, _thor
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import is_float
from thor._errors import USER_ERRORS
from thor._export import schema
from thor._jit import Tracer, tracer_of
from thor._spec import Spec
from thor._tracing.recording import Call, Recording

_PLAIN = (int, float, bool, str, type(None))


@dataclasses.dataclass
class _Operator:
    """A function from tensors to a list of tensors."""

    function: _thor.Jitted
    #: The shape, with the names of `inputs`, and the dtype of each result.
    results: list[tuple[Any, Any]]
    inputs: list[Spec]


#: Compiled graphs name these, and may live as long as the process.
_functions: dict[int, _thor.Jitted] = {}
_operators: dict[str, _Operator] = {}


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def remember(function: _thor.Jitted) -> None:
    """Dynamo runs this while it traces. `call` can then take a number, which a graph can hold."""
    _functions[id(function)] = function


@torch._dynamo.nonstrict_trace  # type: ignore[untyped-decorator]
def call(number: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    function = _functions[number]
    leaves, structure = pytree.tree_flatten((args, kwargs))
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    others = list(map(_without_tensor, leaves))
    if not tensors or not all(leaf is _Slot or type(leaf) in _PLAIN for leaf in others):
        raise NotImplementedError("thor.jit: the call has no tensors, or arguments that are not plain values.")
    flat = _Flat(function, pytree.tree_unflatten(others, structure))
    return _filled(flat.run(tensors), flat.result)


class _Slot:
    """Holds the place of a tensor."""


def _without_tensor(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return _Slot
    symbols = ((torch.SymInt, int), (torch.SymFloat, float), (torch.SymBool, bool))
    return next((plain(leaf) for symbolic, plain in symbols if isinstance(leaf, symbolic)), leaf)


def _filled(values: Sequence[Any], template: Any) -> Any:
    return _nest.refilled(template, values, lambda leaf: leaf is _Slot)


class _Flat:
    """A function of nests, as one from tensors to a list of them."""

    _thor_parts = ("_function",)  #: Where jit looks for what a call captures.

    def __init__(self, function: _thor.Jitted, template: Any) -> None:
        self._function, self._template = function, template
        self.result: Any = None  #: The nest that it last returned, with slots.

    def __call__(self, *tensors: Any) -> list[Tensor]:
        args, kwargs = _filled(tensors, self._template)
        returned = self._function(*args, **kwargs)
        if not all(type(leaf) in (Tensor, *_PLAIN) for leaf in _nest.leaves(returned)):
            raise NotImplementedError("thor.jit: the function returns something other than arrays and plain values.")
        self.result = _nest.map_leaves(lambda leaf: _Slot if type(leaf) is Tensor else leaf, returned)
        return [convert.as_tensor(leaf, "jit").copy() for leaf in _nest.leaves(returned) if type(leaf) is Tensor]

    def run(self, tensors: Sequence[Any]) -> Any:
        return _run(_register(tracer_of(self._function).like(self, ()), tensors), list(tensors))


class _Outline(Recording):
    def invoke(self, args: Any, kwargs: Any) -> None:
        returned = self.captures.function(*args, **kwargs)
        self.result_types = [(schema.encode_shape(x.shape), getattr(torch, x.dtype.name)) for x in returned]


def _register(tracer: Tracer, tensors: Sequence[Any]) -> str:
    """Names the operator for these tensors. Their dynamic sizes stay so, unless the function needs their values."""
    try:
        operator = _outline(tracer, [_spec(tensor, _name_of) for tensor in tensors])
    except USER_ERRORS:
        try:
            operator = _outline(tracer, [_spec(tensor, int) for tensor in tensors])
        except USER_ERRORS as error:  # The call in Python then reports it at the user's line, or needs no outline.
            raise NotImplementedError(str(error)) from None
    # PyTorch's caches on disk know a graph by its text, which must therefore decide the results' types.
    name = f"{len(_operators)}: {operator.inputs} -> {operator.results}"
    _operators[name] = operator
    return name


def _name_of(size: Any) -> int | str:
    return size if type(size) is int else f"({size})"


def _spec(tensor: Any, entry: Callable[[Any], int | str]) -> Spec:
    dtype = thor.spec((), str(tensor.dtype).removeprefix("torch.")).dtype
    return Spec(tuple(map(entry, tensor.shape)), dtype)


def _outline(tracer: Tracer, specs: list[Spec]) -> _Operator:
    outline = _Outline(Call(tracer.function, specs, {}, (), allows_specs=True))
    with _disable_current_modes(), outline:
        outline.run(None)
        if outline.written or outline.trace.is_random:
            raise NotImplementedError("thor.jit: the function writes in place, or draws from a random generator.")
        if any(_exchange.needs_gradient(argument.origin) for argument in outline.trace.arguments):
            raise NotImplementedError("thor.jit: the function captures a tensor that requires a gradient.")
    return _Operator(tracer.wrap(), outline.result_types, specs)


@torch.library.custom_op("thor::call", mutates_args=())  # type: ignore[untyped-decorator]
def _run(name: str, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    with torch.no_grad():
        return _operators[name].function(*tensors)  # type: ignore[no-any-return]


@_run.register_fake  # type: ignore[untyped-decorator]
def _results(name: str, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    operator = _operators[name]
    entries = itertools.chain(
        *(zip(x.shape, y.shape, strict=True) for x, y in zip(operator.inputs, tensors, strict=True))
    )
    sizes = {entry: size for entry, size in entries if type(entry) is str}
    device = next((tensor.device for tensor in tensors if tensor.is_cuda), tensors[0].device)
    return [torch.empty(schema.shape(shape, sizes), dtype=dtype, device=device) for shape, dtype in operator.results]


class _Pullback:
    """From the inputs and then the cotangents of the results that are floats, to the gradients that are wanted."""

    _thor_parts = ("_function",)

    def __init__(self, function: _thor.Jitted, wanted: Sequence[bool]) -> None:
        self._function, self._wanted = function, wanted

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        inputs, cotangents = tensors[: len(self._wanted)], tensors[len(self._wanted) :]
        template = [_Slot if wants else x for x, wants in zip(inputs, self._wanted, strict=True)]

        def floats(*chosen: Tensor) -> list[Tensor]:
            return [x for x in self._function(*_filled(chosen, template)) if is_float(x.dtype)]

        _, pull_back = thor.vjp(floats, *itertools.compress(inputs, self._wanted))
        # Thor's complex cotangents are the conjugates of PyTorch's.
        return [x.conj().copy() for x in pull_back([x.conj() for x in cotangents])]


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.operator, tensors = inputs
    ctx.wanted = [tensor.requires_grad for tensor in tensors]
    ctx.is_float = [x.is_floating_point() or x.is_complex() for x in output]
    ctx.save_for_backward(*tensors)


def _backward(context: Any, cotangents: Any) -> Any:
    function = _operators[context.operator].function
    tensors = [*context.saved_tensors, *itertools.compress(cotangents, context.is_float)]
    tracer = tracer_of(function).like(_Pullback(function, context.wanted), ())
    gradients = iter(_run(_register(tracer, tensors), tensors))
    return None, [next(gradients) if wants else None for wants in context.wanted]


_run.register_autograd(_backward, setup_context=_save)
