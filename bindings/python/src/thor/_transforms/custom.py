"""`stop_gradient` and `custom_vjp`.

While something is being differentiated, a call of a `custom_vjp` function traces both of its rules at once. The
backward rule becomes a `Body` on a node, so it survives whatever is done to the graph afterwards.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._errors import entry_point
from thor._graph import calls, marks
from thor._graph import node as nodes
from thor._graph.node import Node
from thor._graph.replay import between, replay
from thor._transforms import batches, engine, nests
from thor._transforms.cotangents import Part
from thor._transforms.nests import Flat
from thor._transforms.registry import batch_rule, forward_rule, reverse_rule
from thor._transforms.terms import added, literal, or_zeros


@entry_point
def stop_gradient(x: Any) -> Any:
    """`x`, an array or a nest of them, as a constant to every differentiation."""
    nests.refuse_objects(x, "stop_gradient")
    return _held_constant(x)


def _held_constant(x: Any) -> Any:
    flat = Flat(x, "stop_gradient", lambda leaf: type(leaf) is Tensor)
    return nests.fill(flat.template, map(marks.stop_gradient, flat.nodes))


class Custom(NamedTuple):
    """The operands of a `custom_call` are the function's values, its arguments, and what the backward rule reads."""

    values: int
    arguments: int
    backward: calls.Body  #: From a cotangent for each value, and what it reads, to one for each argument.


def _call(values: Sequence[Node], arguments: Sequence[Node], saved: Sequence[Node], backward: calls.Body) -> list[Node]:
    attributes = Custom(len(values), len(arguments), backward)
    return marks.with_rule("custom_call", [*values, *arguments, *saved], attributes, len(values))


class custom_vjp:
    """A decorator for a function whose reverse-mode derivative is given with `defvjp`.

    The arguments at `nondiff_argnums` have no derivative, and may be anything.
    """

    __module__ = "thor"
    _thor_parts = ("__wrapped__", "_forward", "_backward")  #: Where jit looks for what a call captures.
    __wrapped__: Callable[..., Any]

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        if not callable(fun):
            raise TypeError(f"custom_vjp: needs a function, not a {type(fun).__name__}.")
        functools.update_wrapper(self, fun, updated=())
        self._static = sorted(convert.as_integers(nondiff_argnums))
        self._forward: Callable[..., Any] | None = None
        self._backward: Callable[..., Any] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Gives the rules.

        `fwd(*args)` returns `(result, residuals)`. `bwd(*nondiff_args, residuals, cotangent)` returns a tuple with a
        cotangent, or `None`, for each of the other arguments.
        """
        self._forward, self._backward = fwd, bwd

    @entry_point
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not marks.is_differentiating():
            return self.__wrapped__(*args, **kwargs)
        with marks.differentiations(-1):  # This ends the recursion of a rule that calls its own function.
            return self._call_with_rules(self._by_position(args, kwargs))

    def _by_position(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any]:
        if not kwargs and not inspect.isfunction(inspect.unwrap(self.__wrapped__)):
            return args
        bound = inspect.signature(self.__wrapped__).bind(*args, **kwargs)
        bound.apply_defaults()
        if names := [name for name in kwargs if name in bound.kwargs]:
            raise TypeError(f"custom_vjp: its rules take arguments by position, but {names[0]} is keyword-only.")
        return bound.args

    def _call_with_rules(self, args: Sequence[Any]) -> Any:
        if self._forward is None or self._backward is None:
            raise TypeError("custom_vjp: the function has no rules to be differentiated with. Call its defvjp first.")
        static = {position: _held_constant(args[position]) for position in self._static}
        dynamic = tuple(x for position, x in enumerate(args) if position not in static)
        primals = Flat(dynamic, "custom_vjp", lambda leaf: type(leaf) is Tensor and leaf._read().varying)
        variables = list(map(marks.variable, primals.nodes))
        marked = iter(nests.fill(primals.template, variables))
        returned = self._forward(*(static[k] if k in static else next(marked) for k in range(len(args))))
        if not (isinstance(returned, (tuple, list)) and len(returned) == 2):
            raise TypeError(f"custom_vjp: fwd must return (result, residuals), not {nests.outline(returned)}.")
        nests.refuse_objects(returned[0], "custom_vjp")
        output = Flat(returned[0], "custom_vjp")

        start = next(nodes.serials)
        cotangents = [calls.parameter(node.shape, node.dtype) for node in output.nodes]
        cotangent = nests.fill_derivatives(output.template, cotangents, are_cotangents=True)
        given = self._backward(*static.values(), returned[1], cotangent)
        if not (isinstance(given, (tuple, list)) and len(given) == len(dynamic)):
            raise TypeError(
                f"custom_vjp: bwd must return a tuple of {len(dynamic)}, with a cotangent for each argument, "
                f"not {nests.outline(given)}."
            )
        found = nests.read_derivatives(primals.template, given, "custom_vjp", are_cotangents=True)
        gradients = list(map(or_zeros, found, variables))
        needed = calls._captured(gradients, cotangents, start)
        saved = replay(needed, dict(zip(variables, primals.nodes, strict=True)))
        # What the function closes over is still differentiated through its values.
        values = replay(output.nodes, dict(zip(variables, map(marks.stop_gradient, primals.nodes), strict=True)))
        return nests.fill(
            output.template, _call(values, primals.nodes, saved, calls.Body([*cotangents, *needed], gradients))
        )


@reverse_rule("custom_call")
def _reverse(node: Node, cotangents: dict[int, Node], wanted: Sequence[bool]) -> list[Part]:
    values, arguments, backward = node.attributes
    own = [cotangents.get(position) for position in range(values)]
    return [*own, *backward.apply([*map(or_zeros, own, node.operands), *node.operands[values + arguments :]])]


@forward_rule("custom_call")
def _forward(node: Node, tangents: Sequence[Node | None]) -> list[Node | None]:
    """The backward rule is a linear map, and forward mode is its transpose."""
    values, arguments, backward = node.attributes
    given = tangents[values : values + arguments]
    cotangents = [calls.parameter(x.shape, x.dtype) for x in node.operands[:values]]
    gradients = backward.apply([*cotangents, *node.operands[values + arguments :]])
    pushed = engine.pull_back(gradients, given, cotangents)
    linear = {*cotangents, *engine.differentiable(gradients, cotangents)}
    if between(cotangents, filter(None, pushed)) or any(x not in linear and literal(x) != 0 for x in gradients):
        raise TypeError(
            "jvp: the bwd of a custom_vjp function is not linear in its cotangent, so it has no forward mode. Use vjp."
        )
    return [added(pair) for pair in zip(pushed, tangents, strict=False)]


@batch_rule("custom_call")
def _batch(node: Node, operands: Sequence[Node], size: int) -> list[Node]:
    values, arguments, backward = node.attributes
    stacked, saved = batches.all_stacked(node, operands, size), operands[values + arguments :]
    parameters = [calls.parameter(x.shape, x.dtype) for x in (*stacked[:values], *saved)]
    gradients = engine.batch(backward.results, dict(zip(backward.parameters, parameters, strict=True)), size)
    gradients = [batches.stacked(new, old, size) for new, old in zip(gradients, backward.results, strict=True)]
    return _call(stacked[:values], stacked[values : values + arguments], saved, calls.Body(parameters, gradients))
