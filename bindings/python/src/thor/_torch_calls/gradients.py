"""A fused backward for a call on tensors that require gradients.

The forward program is the usual one, with more outputs: the values that are dear to compute again. Its result then
passes through an autograd function, whose backward is a second jitted program.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from thor import _exchange, _foreign
from thor._array.tensor import Tensor
from thor._dtypes import is_complex, is_float
from thor._errors import describe, unsupported
from thor._graph import attention, calls
from thor._graph import node as nodes
from thor._graph.node import Node
from thor._graph.replay import replay
from thor._jit import Tracer
from thor._thor import ResultKind as Kind
from thor._tracing.argument import Argument
from thor._tracing.results import Recipe, Results
from thor._transforms import engine
from thor._transforms.terms import added, or_zeros

#: The forward program keeps these values. The backward one computes the rest again, inside its kernels.
_DEAR = frozenset({"attention", "contract", "convolve", "log_sum_exp", "reduce", "result", "scan", "scatter", "sort"})


def attach(results: Results, arguments: Sequence[Argument], tracer: Tracer) -> None:
    """Changes `results` so that each call joins PyTorch's graph, if they depend on a tensor that requires it."""
    wanting = [argument for argument in arguments if _exchange.needs_gradient(argument.origin)]
    _refuse_writes(arguments, wanting)
    leaves = list(_leaves(results.recipe))
    values = [part for leaf in leaves for part in nodes.parts(leaf.value)]  # type: ignore[arg-type]
    count = len(results.outputs)
    values = engine.prepare([*(output.node for output in results.outputs), *values], _variables(wanting, values))
    results.outputs = [output._replace(node=node) for output, node in zip(results.outputs, values, strict=False)]
    parts = iter(values[count:])
    variables = _variables(wanting, values)
    active = {*variables, *engine.differentiable(values, variables)}
    by_leaf = {id(leaf): [next(parts) for _ in nodes.parts(leaf.value)] for leaf in leaves}  # type: ignore[arg-type]
    leaves = [leaf for leaf in leaves if not active.isdisjoint(by_leaf[id(leaf)])]
    if not leaves:
        return

    start = next(nodes.serials)
    cotangents = [calls.parameter(*calls.type_of(leaf.value)) for leaf in leaves]  # type: ignore[arg-type]
    seeds = [part for cotangent in cotangents for part in nodes.parts(cotangent)]
    found = engine.pull_back([part for leaf in leaves for part in by_leaf[id(leaf)]], seeds, variables)
    gradients = {x: _gradient(x.node, dict(zip(variables, found, strict=True))) for x in wanting}
    reached = {argument: node for argument, node in gradients.items() if node is not None}
    backward = _Backward(list(reached.values()), cotangents, start, tracer)

    def recipe_of(node: Node) -> Recipe:
        """Only PyTorch would notice a write to what is saved, so any other argument is copied."""
        source = node.attributes
        if node.op == "input" and _exchange.is_torch_type(type(source.origin)) and not source.is_written:
            return Recipe(Kind.operand, operand=source.operand)
        return results.add(Tensor(node))

    groups = (leaves, map(recipe_of, backward.saved), (Recipe(Kind.operand, operand=x.operand) for x in reached))
    rest: list[Recipe] = []
    build = _builder(results.recipe, leaves, rest)
    children = [Recipe(Kind.tuple, children=list(group)) for group in (*groups, rest)]
    results.recipe = Recipe(Kind.apply, functools.partial(_finish, backward, build), children=children)


def _refuse_writes(arguments: Sequence[Argument], wanting: Sequence[Argument]) -> None:
    for argument in arguments:
        if not argument.is_written:
            continue
        contents = nodes.parts(argument.tensor._read())
        variables = _variables(wanting, contents)
        if argument in wanting or engine.differentiable(contents, variables) or set(contents) & set(variables):
            raise unsupported(
                f"jit: a write in place to {describe(argument.node)} that PyTorch would have to differentiate",
                advice="Return the new value, or store thor.stop_gradient of it, or call under torch.no_grad().",
            )


def _variables(arguments: Sequence[Argument], values: Sequence[Node]) -> list[Node]:
    """The real nodes through which `values` read `arguments`."""
    inputs = [argument.node for argument in arguments]
    parts = [node for node in nodes.reachable(values) if node.op == "part" and node.operands[0] in inputs]
    return [*(node for node in inputs if not is_complex(node.dtype)), *parts]


def _gradient(node: Node, found: dict[Node, Node | None]) -> Node | None:
    """As in PyTorch, that of a complex value has the derivatives by its two parts as its own."""
    if not is_complex(node.dtype):
        return found[node]
    own = [part for part in found if part.operands == (node,)]
    sums = [added([found[part] for part in own if part.attributes == which]) for which in (0, 1)]
    return nodes.pair(*map(or_zeros, sums, nodes.parts(node))) if any(sums) else None


def _leaves(recipe: Recipe) -> Iterator[Recipe]:
    """Those for arrays of floats, other than the arguments themselves."""
    if recipe.value is None:
        yield from itertools.chain(*map(_leaves, recipe.children))
    elif is_float(recipe.value.dtype) and recipe.kind is not Kind.operand:
        yield recipe


def _builder(recipe: Recipe, leaves: list[Recipe], rest: list[Recipe]) -> Callable[[Sequence[Any]], Any]:
    """What follows `recipe`, given the values of `leaves` and then of `rest`, to which this adds."""
    for position, leaf in enumerate(leaves):
        if leaf is recipe:
            return lambda values: values[position]
    if not any(leaf is own for leaf in _leaves(recipe) for own in leaves):
        position = len(leaves) + len(rest)
        rest.append(recipe)
        return lambda values: values[position]
    children = [_builder(child, leaves, rest) for child in recipe.children]
    function = recipe.object
    combine: Callable[[list[Any]], Any] = {
        Kind.tuple: tuple,
        Kind.list: list,
        Kind.dict: lambda parts: dict(zip(parts[::2], parts[1::2], strict=True)),
        Kind.apply: lambda parts: function(*parts),
    }[recipe.kind]  # type: ignore[assignment]
    return lambda values: combine([child(values) for child in children])


class _Backward:
    """The gradients, from the values in `saved` and the cotangents."""

    def __init__(self, gradients: list[Node], cotangents: list[Node], start: int, tracer: Tracer) -> None:
        def is_argument(node: Node) -> bool:
            return isinstance(node.attributes, Argument)

        everything = nodes.reachable(gradients)
        scores = attention.scores_behind(everything)

        def is_kept(node: Node) -> bool:
            # The rules of attention make this node, but it comes out of the forward kernel.
            made = max(x.serial for x in node.operands) if node.op == "log_sum_exp" else node.serial
            return is_argument(node) or (made < start and node.varying and node.op in _DEAR and node not in scores)

        kept = list(filter(is_kept, calls._reachable_until(gradients, is_kept)))
        arguments = list(filter(is_argument, everything))
        self.saved = list(dict.fromkeys([*arguments, *kept]))

        def program(read: list[Node]) -> Callable[[Any, Any], Any]:
            positions = list(map(self.saved.index, read))
            jitted = tracer.like(_Gradients(gradients, [*read, *cotangents]), ()).wrap()
            return lambda saved, given: jitted(*(saved[position] for position in positions), *given)

        self._quick = program(kept)
        self._from_arguments = program(arguments)

    def __call__(self, saved: Sequence[Any], cotangents: Sequence[Any]) -> Any:
        # With create_graph this is differentiated in turn, and PyTorch does not know what the kept values came from.
        return (self._from_arguments if torch.is_grad_enabled() else self._quick)(saved, cotangents)


class _Gradients:
    def __init__(self, gradients: list[Node], inputs: list[Node]) -> None:
        self._gradients, self._inputs = gradients, inputs

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        given = dict(zip(self._inputs, (tensor._read() for tensor in tensors), strict=True))
        return list(map(Tensor, replay(self._gradients, given)))


class ThorFunction(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, call: tuple[_Backward, Any, Any], *inputs: Any) -> Any:
        context.program, outputs, saved = call
        context.save_for_backward(*saved)
        return outputs

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> Any:
        return None, *context.program(context.saved_tensors, cotangents)


def _finish(*parts: Any) -> Any:
    return _foreign.outside_dynamo(_record)(*parts)


def _record(backward: _Backward, build: Callable[[Any], Any], outputs: Any, saved: Any, inputs: Any, rest: Any) -> Any:
    return build(ThorFunction.apply((backward, outputs, saved), *inputs) + rest)
