"""How a rule is entered in the table, and what it is given.

A rule takes a `Call` and then every argument of the operation's schema, by position. Tensors are `Value`s, though
PyTorch also passes numbers in their place. Tracing has checked the arguments and worked out the results' dtypes and
shapes, so a rule may return a wider dtype, leave axes of extent one in or out, or give something to broadcast. Results
that it leaves out are zeros.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import torch

from thor import _dtypes
from thor._dtypes import UINT64, DType
from thor._graph.node import Node, Shape
from thor._torch.aten.value import Value, apply, iota
from thor._torch.metadata import TensorType

Rule: TypeAlias = Callable[..., Any]
#: Given the arguments by name, as they are in the FX graph, says whether the rule can handle them.
Condition: TypeAlias = Callable[[dict[str, Any]], bool]
_Rule = TypeVar("_Rule", bound=Rule)


class RandomBits:
    """Hashes of a seed and a count, which goes on from each random operation of a part to the next."""

    def __init__(self, seed: Node | None) -> None:
        self._seed, self._count = seed, 0

    def draw(self, shape: Shape) -> Value:
        """Independent uint64s."""
        assert self._seed is not None
        size = math.prod(shape)
        counters = (iota(size).reshape(shape) + self._count).to(UINT64)
        self._count += size
        return apply("threefry", Value(self._seed), counters)


class Call(NamedTuple):
    results: Sequence[TensorType | None]
    source: TensorType | None  #: The first argument's layout, for a rule that `reads_memory`.
    random: RandomBits
    is_dynamic: bool  #: Whether other calls will have other sizes.

    @property
    def result(self) -> TensorType:
        return next(result for result in self.results if result is not None)

    @property
    def shape(self) -> Shape:
        return self.result.shape

    @property
    def dtype(self) -> DType:
        return self.result.dtype

    @property
    def wide(self) -> DType:
        """The dtype in which PyTorch computes the result."""
        return _dtypes.widened(self.dtype)


class Entry(NamedTuple):
    rule: Rule
    accepts: Condition
    is_view: bool
    is_random: bool
    reads_memory: bool


TABLE: dict[Any, Entry] = {}


def overloads(names: str) -> Iterator[Any]:
    """The operations named in `names`, such as "add.Tensor mm prims.iota", that this version of PyTorch has."""
    for name in names.split():
        space = torch.ops.prims if name.startswith("prims.") else torch.ops.aten
        packet, _, overload = name.removeprefix("prims.").partition(".")
        if (found := getattr(getattr(space, packet, None), overload or "default", None)) is not None:
            yield found


def translates(
    names: str,
    *,
    when: Condition = lambda arguments: True,
    is_view: bool = False,
    is_random: bool = False,
    reads_memory: bool = False,
) -> Callable[[_Rule], _Rule]:
    def enter(rule: _Rule) -> _Rule:
        for operation in overloads(names):
            assert operation not in TABLE, operation
            TABLE[operation] = Entry(rule, when, is_view, is_random, reads_memory)
        return rule

    return enter


def arguments_of(node: torch.fx.Node) -> dict[str, Any]:
    """Every argument of its schema, in order."""
    given, parameters = node.args, node.target._schema.arguments
    return {
        parameter.name: given[k] if k < len(given) else node.kwargs.get(parameter.name, parameter.default_value)
        for k, parameter in enumerate(parameters)
    }


def traced(argument: Any) -> Any:
    """For a condition: the fake tensor behind an argument."""
    return argument.meta["val"] if isinstance(argument, torch.fx.Node) else argument
