"""`grad`, `value_and_grad`, `vjp` and `jvp`."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from thor import _nest, _thor
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import is_complex, is_float
from thor._errors import describe, entry_point
from thor._graph import calls, marks
from thor._graph import node as nodes
from thor._graph.node import Node
from thor._graph.replay import replay
from thor._transforms import engine, nests
from thor._transforms.nests import Flat
from thor._transforms.terms import or_zeros
from thor._transforms.wrapping import jit_like, transformed


class _Run:
    """One call of a function, on new variables. They keep it apart from every other differentiation."""

    def __init__(self, name: str, function: Callable[[Any], Any], primals: Any, has_aux: bool) -> None:
        self.primals = Flat(primals, name, lambda leaf: nests.is_numeric(leaf) and not isinstance(leaf, int))
        self.variables = list(map(marks.variable, self.primals.nodes))
        with marks.differentiations(1):
            returned = function(nests.fill(self.primals.template, self.variables))
        if has_aux and not (isinstance(returned, (tuple, list)) and len(returned) == 2):
            raise TypeError(f"{name}: with has_aux the function must return a pair, not {nests.outline(returned)}.")
        output, aux = returned if has_aux else (returned, None)
        self.output = Flat(output, name)
        nests.refuse_objects(output, name)
        self._aux = Flat(aux, name, lambda leaf: type(leaf) is Tensor)
        self._has_aux = has_aux

    def prepare_for_reverse(self) -> None:
        count = len(self.output.nodes)
        prepared = engine.prepare([*self.output.nodes, *self._aux.nodes], self.variables)
        self.output.nodes, self._aux.nodes = prepared[:count], prepared[count:]

    def finish(self, derived: Sequence[Node]) -> tuple[Any, list[Node], tuple[Any, ...]]:
        """The output, `derived`, and the auxiliary output if there is one, in terms of the primals."""
        marked = [*self.output.nodes, *self._aux.nodes, *derived]
        plain = iter(replay(marked, dict(zip(self.variables, self.primals.nodes, strict=True))))
        output, aux = nests.fill(self.output.template, plain), nests.fill(self._aux.template, plain)
        return output, list(plain), (aux,) * self._has_aux


def _positions(name: str, argnums: Any, count: int) -> list[int]:
    given = [argnums] if isinstance(argnums, int) else argnums
    if any(not -count <= position < count for position in given):
        raise TypeError(
            f"{name}: argnums is {argnums}, but the call has {count} positional argument{'s' * (count != 1)}."
        )
    return [position % count for position in given]


def _gradient(
    function: Callable[..., Any], args: Any, kwargs: Any, name: str, argnums: Any, has_aux: bool, holomorphic: bool
) -> Any:
    positions = _positions(name, argnums, len(args))
    chosen = {position: args[position] for position in positions}
    _nest.check_size(chosen.values(), f"{name}: an argument")
    for leaf in _nest.leaves(chosen):
        if leaf is not None and not nests.is_inexact(leaf):
            raise TypeError(
                f"{name}: can differentiate only with respect to floats, not {describe(leaf)}. "
                "Convert the argument, or leave it out of argnums."
            )
    run = _Run(name, lambda own: function(*(own.get(k, x) for k, x in enumerate(args)), **kwargs), chosen, has_aux)
    slot = run.output.template
    if type(slot) is not nests.Slot or slot.shape or not is_float(slot.dtype):
        raise TypeError(
            f"{name}: the function must return one float scalar, not {nests.outline(slot)}. "
            "Sum it, use has_aux=True for further results, or use vjp."
        )
    dtypes = [slot.dtype, *(leaf.dtype for leaf in _nest.leaves(run.primals.template) if leaf is not None)]
    if holomorphic and not all(map(is_complex, dtypes)):
        raise TypeError(f"{name}: with holomorphic=True, the arguments and the result must be complex.")
    if is_complex(slot.dtype) and not holomorphic:
        raise TypeError(f"{name}: the result is {slot.dtype}. Take its real part, use vjp, or pass holomorphic=True.")
    run.prepare_for_reverse()
    real = run.output.nodes[0]
    gradients = engine.pull_back([real], [nodes.constant_like(1, real)], run.variables)
    value, derived, aux = run.finish(list(map(or_zeros, gradients, run.variables)))
    by_position = nests.fill_derivatives(run.primals.template, derived, are_cotangents=True)
    result = by_position[positions[0]] if isinstance(argnums, int) else tuple(map(by_position.get, positions))
    if name == "grad":
        return (result, *aux) if has_aux else result
    return (value, *aux) if has_aux else value, result


def _gradient_function(name: str, fun: Any, argnums: Any, has_aux: bool, holomorphic: bool) -> _thor.Jitted:
    try:
        argnums = tuple(map(operator.index, argnums)) if isinstance(argnums, Sequence) else operator.index(argnums)
    except TypeError:
        raise TypeError(f"{name}: argnums must be an integer or a sequence of them, not {argnums!r}.") from None
    return transformed(name, _gradient, fun, name, argnums, bool(has_aux), bool(holomorphic))


@entry_point
def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> _thor.Jitted:
    """A function that gives the gradient of `fun`, which returns a scalar.

    Args:
        fun: The function.
        argnums: The position of the argument to differentiate, which may be a nest. A tuple gives a tuple of gradients.
        has_aux: Whether `fun` returns `(scalar, aux)`. The result is then `(gradient, aux)`.
        holomorphic: Promises that `fun` is holomorphic, which allows its result to be complex.
    """
    return _gradient_function("grad", fun, argnums, has_aux, holomorphic)


@entry_point
def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> _thor.Jitted:
    """Like `grad`, but the function gives `(value, gradient)`, or with `has_aux`, `((value, aux), gradient)`."""
    return _gradient_function("value_and_grad", fun, argnums, has_aux, holomorphic)


@dataclasses.dataclass(repr=False, eq=False)
class Pullback:
    """Maps a cotangent of a function's result to a tuple with one for each of its arguments."""

    _backward: Callable[[list[Any], Any], Any]
    _saved: list[Any]

    def __call__(self, cotangent: Any) -> Any:
        return self._backward(self._saved, cotangent)


def _backward(body: calls.Body, output: Any, primals: Any, saved: list[Any], cotangent: Any) -> Any:
    cotangents = nests.read_derivatives(output, cotangent, "vjp", are_cotangents=True)
    arguments = [*map(or_zeros, cotangents, body.parameters), *(convert.as_tensor(x, "vjp")._read() for x in saved)]
    return nests.fill_derivatives(primals, body.apply(arguments), are_cotangents=True)


def _vjp(function: Callable[..., Any], primals: Any, kwargs: Any, has_aux: bool) -> Any:
    run = _Run("vjp", lambda own: function(*own), primals, has_aux)
    run.prepare_for_reverse()
    start = next(nodes.serials)
    cotangents = [calls.parameter(node.shape, node.dtype) for node in run.output.nodes]
    gradients = list(map(or_zeros, engine.pull_back(run.output.nodes, cotangents, run.variables), run.variables))
    needed = calls._captured(gradients, cotangents, start)
    body = calls.Body([*cotangents, *needed], gradients)
    output, saved, aux = run.finish(needed)
    backward = functools.partial(_backward, body, run.output.template, run.primals.template)
    return output, Pullback(jit_like(function, backward), list(map(Tensor, saved))), *aux


@entry_point
def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """`(fun(*primals), pullback)`, with `aux` as a third item if `fun` returns `(result, aux)`.

    `pullback(cotangent)` takes a nest like the result, and gives a tuple with a cotangent for each of `primals`.
    """
    return transformed("vjp", _vjp, fun, bool(has_aux))(*primals)


def _jvp(function: Callable[..., Any], args: Any, kwargs: Any, has_aux: bool) -> Any:
    count = len(args) // 2
    run = _Run("jvp", lambda own: function(*own), args[:count], has_aux)
    tangents = nests.read_derivatives(run.primals.template, args[count:], "jvp", are_cotangents=False)
    pushed = engine.forward(run.output.nodes, run.variables, tangents)
    output, derived, aux = run.finish(list(map(or_zeros, pushed, run.output.nodes)))
    return output, nests.fill_derivatives(run.output.template, derived, are_cotangents=False), *aux


@entry_point
def jvp(fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """`fun(*primals)` and its derivative along `tangents`, with `aux` as a third item if `fun` returns `(result, aux)`.

    `primals` and `tangents` are tuples or lists, with one item for each argument.
    """
    if not all(isinstance(x, (tuple, list)) for x in (primals, tangents)) or len(primals) != len(tangents):
        raise TypeError(
            "jvp: primals and tangents must be tuples or lists with one item for each argument, "
            f"not {nests.outline(primals)} and {nests.outline(tangents)}."
        )
    return transformed("jvp", _jvp, fun, bool(has_aux))(*primals, *tangents)
