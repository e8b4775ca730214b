"""From ATen operations to nodes."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import torch

from thor._graph import node as nodes
from thor._torch.aten import TABLE
from thor._torch.aten.table import Call, RandomBits, arguments_of
from thor._torch.aten.value import Value, full
from thor._torch.metadata import Expression, Sizes, TensorType, as_number, resolve, symbols_of


class Operation:
    """All that translating one node of an FX graph needs, with none of the fake tensors that tracing left on it."""

    def __init__(self, node: torch.fx.Node) -> None:
        self.node = node
        self.symbols = symbols_of(node)
        self.entry = None if node.target is operator.getitem else TABLE[node.target]
        self._arguments = self._digest(arguments_of(node).values() if self.entry else node.args)
        traced = node.meta["val"]
        self._has_several = isinstance(traced, (list, tuple))
        self._results = [self._type_of(x) for x in (traced if self._has_several else [traced])]
        self._source = self._type_of(node.args[0].meta["val"]) if self.entry and self.entry.reads_memory else None
        self._is_dynamic = bool(self.symbols)

    def _type_of(self, traced: Any) -> TensorType | None:
        return TensorType.of(traced) if isinstance(traced, torch.Tensor) else None

    def _digest(self, arguments: Iterable[Any]) -> list[Any]:
        """Replaces the nodes that stand for numbers, or for `None`, by those."""
        digested = []
        for argument in arguments:
            if isinstance(argument, torch.fx.Node) and not isinstance(
                argument.meta["val"], (torch.Tensor, list, tuple)
            ):
                argument = as_number(argument.meta["val"])
            digested.append(self._digest(argument) if isinstance(argument, (list, tuple)) else argument)
        return digested

    def translate(self, values: dict[torch.fx.Node, Any], sizes: Sizes, random: RandomBits) -> Any:
        """Its value, or a list of them, given those of its operands."""
        arguments = _substituted(self._arguments, values, sizes)
        if self.entry is None:
            return operator.getitem(*arguments)
        types = [x and x.resolved(sizes) for x in self._results] if self._is_dynamic else self._results
        if all(x is None or 0 in x.shape for x in types):
            results = []
        else:
            call = Call(types, self._source and self._source.resolved(sizes), random, self._is_dynamic)
            results = self.entry.rule(call, *arguments)
            results = list(results) if self._has_several else [results]
        results += [None] * (len(types) - len(results))
        conformed = [x and _conformed(result, x) for result, x in zip(results, types, strict=False)]
        return conformed if self._has_several else conformed[0]


def _substituted(argument: Any, values: dict[torch.fx.Node, Any], sizes: Sizes) -> Any:
    kind = type(argument)
    if kind is list:
        return [_substituted(item, values, sizes) for item in argument]
    return values[argument] if kind is torch.fx.Node else resolve(argument, sizes) if kind is Expression else argument


def _conformed(result: Value | float | None, wanted: TensorType) -> Value:
    """Gives a rule's result the dtype and shape that tracing found."""
    if not isinstance(result, Value) or 0 in wanted.shape:
        return full(0 if result is None or isinstance(result, Value) else result, wanted.dtype, wanted.shape)
    result = result.to(wanted.dtype)
    if result.shape == wanted.shape:
        return result
    is_regrouped = nodes.regrouping(result.shape, wanted.shape) is not None
    return result.reshape(wanted.shape) if is_regrouped else result.broadcast(wanted.shape)
