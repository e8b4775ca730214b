"""From ATen operations to nodes."""

from __future__ import annotations

import functools
import operator
import re
from typing import Any

import torch

from thor import _origins
from thor._graph import node as nodes
from thor._torch.aten import TABLE
from thor._torch.aten.table import Call, RandomBits, arguments_of
from thor._torch.aten.value import Value, full
from thor._torch.metadata import Expression, Sizes, TensorType, as_number, resolve, symbols_of, tensors_in
from thor._tracing.user_code import is_framework_file


class Operation:
    """One node of an FX graph, made quick to translate for any sizes."""

    def __init__(self, node: torch.fx.Node) -> None:
        self.node = node
        self.origin = _origin_in(node.meta.get("stack_trace") or "")
        self.symbols = symbols_of(node)
        self.entry = None if node.target is operator.getitem else TABLE[node.target]
        self._arguments = _digested(list(arguments_of(node).values()) if self.entry else node.args)
        traced = node.meta["val"]
        self._has_several = isinstance(traced, (list, tuple))
        self._results = [_type_of(x) for x in (traced if self._has_several else [traced])]
        self._source = _type_of(node.args[0].meta["val"]) if self.entry and self.entry.reads_memory else None

    def translate(self, values: dict[torch.fx.Node, Any], sizes: Sizes, random: RandomBits) -> Any:
        """Its value, or a list of them, given those of its operands."""
        arguments = _substituted(self._arguments, values, sizes)
        if self.entry is None:
            return operator.getitem(*arguments)
        types = [x and x.resolved(sizes) for x in self._results] if self.symbols else self._results
        results: list[Any] = []
        if any(x is not None and 0 not in x.shape for x in types):
            call = Call(types, self._source and self._source.resolved(sizes), random, bool(self.symbols))
            returned = self.entry.rule(call, *arguments)
            results += returned if self._has_several else [returned]
        results += [None] * (len(types) - len(results))
        conformed = [x and _conformed(result, x) for result, x in zip(results, types, strict=False)]
        return conformed if self._has_several else conformed[0]


@functools.lru_cache(maxsize=1024)
def _origin_in(stack_trace: str) -> int:
    """The innermost line that is not PyTorch's own, or else the innermost of all."""
    frames = re.findall(r'^\s*File "(.*)", line (\d+), in (.*)$', stack_trace, re.MULTILINE)
    lines = [_origins.Line(path, int(number), function) for path, number, function in frames]
    candidates = [line for line in lines if not is_framework_file(line.path)] or lines
    return _origins.number_of(candidates[-1]) if candidates else _origins.UNKNOWN


def _type_of(traced: Any) -> TensorType | None:
    return TensorType.of(traced) if isinstance(traced, torch.Tensor) else None


def _digested(argument: Any) -> Any:
    """Replaces the nodes that stand for numbers, or for `None`, by those."""
    if isinstance(argument, (list, tuple)):
        return [_digested(item) for item in argument]
    is_number = isinstance(argument, torch.fx.Node) and not tensors_in(argument.meta["val"])
    return as_number(argument.meta["val"]) if is_number else argument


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
