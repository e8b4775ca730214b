"""Cuts a graph of ATen operations into parts that Thor fuses, and operations that PyTorch runs between them.

The result is another FX graph, which calls the parts. Views and symbolic numbers belong to neither side: each side
works out those that it reads. So only whole, dense tensors cross, and results alias each other as in eager mode.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection
from typing import Any

import sympy
import torch
from torch.fx import Node

from thor._torch import report
from thor._torch.aten import TABLE
from thor._torch.aten.table import arguments_of
from thor._torch.growth import split_by_symbols
from thor._torch.metadata import (
    SYMBOLIC,
    Expression,
    TensorType,
    as_number,
    is_supported,
    symbols_in,
    symbols_of,
    tensors_in,
)
from thor._torch.options import Options
from thor._torch.part import Part, is_write

aten = torch.ops.aten
_ASSERTIONS = aten._assert_async.default, aten._assert_async.msg


def partition(module: torch.fx.GraphModule, weights: Collection[int], options: Options) -> Callable[[list[Any]], Any]:
    """A function of the list of the graph's inputs, which it empties. `weights` are positions in that list."""
    forward = torch.fx.GraphModule(module, _Partitioner(module.graph, weights, options).run()).forward

    def run(arguments: list[Any]) -> Any:
        return forward(arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


class _Partitioner:
    def __init__(self, source: torch.fx.Graph, weights: Collection[int], options: Options) -> None:
        self._source, self._options = source, options
        self._graph = torch.fx.Graph()
        self._inputs = source.find_nodes(op="placeholder")
        self._weights = {self._inputs[k] for k in weights if _is_constant_on_host(self._inputs[k])}
        self._positions = {node: position for position, node in enumerate(source.nodes)}
        #: The node of the new graph that has the value of each node of the source, and of each symbol, so far.
        self._values: dict[Node, Any] = {}
        self._symbols: dict[sympy.Symbol, Node] = {}
        self._views: set[Node] = set()
        self._fused: set[Node] = set()
        #: The operations of the part that is being collected.
        self._pending: set[Node] = set()
        self._device: torch.device | None = None
        self._assertions: list[Node] = []  #: They wait for that part to end.

    def run(self) -> torch.fx.Graph:
        arguments = self._graph.placeholder("arguments")
        for position, node in enumerate(self._inputs):
            self._values[node] = self._graph.call_function(operator.getitem, (arguments, position))
        self._graph.call_method("clear", (arguments,))
        for node in sorted(self._inputs, key=lambda node: isinstance(node.meta.get("val"), torch.Tensor)):
            self._bind_symbols(node)

        for node in self._source.nodes:
            if node.op == "output":
                self._finish_part()
                self._graph.output(torch.fx.map_arg(node.args[0], self._value))
            elif node.op == "placeholder" or node in self._fused or self._is_known(node) or _is_redundant(node):
                continue
            elif node.target in _ASSERTIONS:
                self._assertions.append(node)
            elif self._is_view(node):
                self._views.add(node)
            elif (device := self._device_for(node)) is not None:
                self._fuse(node, device)
            else:
                self._leave_to_pytorch(node)
        return self._graph

    def _is_known(self, node: Node) -> bool:
        """Whether it is a number that follows from the symbols that have values, or a result that is absent."""
        traced = node.meta.get("val")
        if isinstance(traced, SYMBOLIC):
            return symbols_in([as_number(traced)]) <= self._symbols.keys()
        return node.target is operator.getitem and node.args[0] in self._fused and not tensors_in(traced)

    def _is_view(self, node: Node) -> bool:
        if node.target is operator.getitem:
            return node.args[0] in self._views or self._is_view(node.args[0])
        return node.target in TABLE and TABLE[node.target].is_view and self._device_for(node) is not None

    def _device_for(self, node: Node) -> torch.device | None:
        """Where Thor runs it, or `None` if Thor cannot."""
        entry = TABLE.get(node.target)
        results = tensors_in(node.meta.get("val"))
        if entry is None or not results or (entry.is_random and self._options.fallback_random):
            return None
        if any("val" not in operand.meta for operand in node.all_input_nodes) or node.kwargs.get("pin_memory"):
            return None
        device, operands = results[0].device, tensors_in([operand.meta["val"] for operand in node.all_input_nodes])
        if device.type not in ("cpu", "cuda") or not all(map(is_supported, [*operands, *results])):
            return None
        if any(x.device != device and (x.ndim > 0 or x.is_cuda) for x in operands):  # Host scalars go anywhere.
            return None
        return device if symbols_of(node) <= self._symbols.keys() and entry.accepts(arguments_of(node)) else None

    def _fuse(self, node: Node, device: torch.device) -> None:
        if device != self._device:
            self._finish_part()
        self._device = device
        joined = {node}
        for pick in (user for user in node.users if user.target is operator.getitem):
            pick.meta["val"] = node.meta["val"][pick.args[1]]  # Tracing leaves it out where it is no tensor.
            if tensors_in(pick.meta["val"]):
                joined.add(pick)
        self._pending |= joined
        self._fused |= joined

    def _base(self, node: Node) -> Node:
        while node in self._views:
            node = node.args[0]
        return node

    def _leave_to_pytorch(self, node: Node) -> None:
        """Runs it before the part that is being collected, if it can, so that the part may go on growing."""
        reads_part = any(self._base(x) in self._pending and not self._is_known(x) for x in node.all_input_nodes)
        if reads_part or self._assertions or _mutates(node) or any(map(is_write, self._pending)):
            self._finish_part()
        if _computes(node) and getattr(node.target, "namespace", None) != "thor":  # That is a jitted function.
            self._graph.call_function(report.record, (_name_of(node.target),))
        self._values[node] = self._graph.node_copy(node, self._value)
        self._bind_symbols(node)

    def _bind_symbols(self, node: Node) -> None:
        """Takes the value of each new symbol from `node`, an input or an operation whose sizes depend on data."""

        def bind(number: Any, find: Callable[..., Any] | None, *arguments: int) -> None:
            if isinstance(number, SYMBOLIC) and number.node.expr.is_Symbol and number.node.expr not in self._symbols:
                value = self._values[node]
                self._symbols[number.node.expr] = (
                    self._graph.call_function(find, (value, *arguments)) if find else value
                )

        traced = node.meta.get("val")
        bind(traced, None)
        if isinstance(traced, torch.Tensor) and is_supported(traced):
            for axis in range(traced.ndim):
                bind(traced.size(axis), aten.sym_size.int, axis)
                bind(traced.stride(axis), aten.sym_stride.int, axis)
            bind(traced.storage_offset(), aten.sym_storage_offset.default)

    def _value(self, node: Node) -> Any:
        """What stands for `node` in the new graph."""
        if node not in self._values:
            if node in self._views:
                self._values[node] = self._graph.node_copy(node, self._value)
            elif type(number := as_number(node.meta["val"])) is Expression:
                symbols = tuple(self._symbols[symbol] for symbol in number.symbols)
                self._values[node] = self._graph.call_function(number.evaluate, symbols)
            else:
                assert not isinstance(number, torch.Tensor), f"{node} was not computed"
                self._values[node] = number
        return self._values[node]

    def _is_read_outside(self, node: Node) -> bool:
        return any(
            self._is_read_outside(user) if user in self._views or self._is_view(user) else not self._is_known(user)
            for user in node.users
            if user not in self._pending and not _is_redundant(user)
        )

    def _finish_part(self) -> None:
        ordered = sorted(
            (x for x in self._pending if x.target is not operator.getitem), key=self._positions.__getitem__
        )
        # A write is done in place only in the part that computes the new value.
        for run in [ordered] if any(map(is_write, ordered)) else split_by_symbols(ordered):
            picks = (user for node in run for user in node.users if user.target is operator.getitem)
            self._pending = {*run, *self._fused.intersection(picks)}
            self._call_part()
        for node in self._assertions:
            self._graph.node_copy(node, self._value)
        self._pending, self._assertions = set(), []

    def _call_part(self) -> None:
        assert self._device is not None
        operations, read = self._collect()
        outputs = [x for x in operations if x in self._pending and not is_write(x) and self._is_read_outside(x)]
        weights = [node for node in read if node in self._weights and self._device.type == "cpu"]
        inputs = [node for node in read if node not in weights]

        part = Part(operations, weights, inputs, outputs, self._device, self._options)
        sizes = tuple(self._symbols[symbol] for symbol in part.symbols)
        results = self._graph.call_function(part.run, (sizes, *torch.fx.map_arg((weights, inputs), self._value)))
        for position, node in enumerate(outputs):
            self._values[node] = self._graph.call_function(operator.getitem, (results, position))
        self._values.update({node: self._value(node.args[0]) for node in operations if is_write(node)})

    def _collect(self) -> tuple[list[Node], list[Node]]:
        """The pending operations with the views that they read, and the tensors that all of those start from."""
        operations, read = set(self._pending), set()
        unvisited = list(operations)
        while unvisited:
            for operand in unvisited.pop().all_input_nodes:
                if operand in self._views and operand not in operations:
                    operations.add(operand)
                    unvisited.append(operand)
                elif operand not in operations and isinstance(operand.meta["val"], torch.Tensor):
                    read.add(operand)
        return sorted(operations, key=self._positions.__getitem__), sorted(read, key=self._positions.__getitem__)


def _is_constant_on_host(node: Node) -> bool:
    """Whether a parameter or buffer has one layout, and the graph never writes it.

    Nothing is folded on a GPU, where noticing a write through `.data` would mean waiting for the stream.
    """
    traced = node.meta.get("val")
    if not isinstance(traced, torch.Tensor) or traced.device.type != "cpu" or not is_supported(traced):
        return False
    is_written = any(_mutates(user) and user.args[0] is node for user in node.users)
    return not is_written and not TensorType.of(traced).symbols


def _is_redundant(node: Node) -> bool:
    """Tracing has made this check already."""
    return node.target is aten._assert_tensor_metadata.default


def _mutates(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _computes(node: Node) -> bool:
    """Whether it does more than view a tensor, pick out a result, or work with numbers."""
    if not isinstance(node.target, torch._ops.OperatorBase) or getattr(node.target, "is_view", False):
        return False
    return any(tensors_in(x.meta.get("val")) for x in (node, *node.all_input_nodes))


def _name_of(target: Any) -> str:
    return str(target) if isinstance(target, torch._ops.OpOverload) else f"higher_order.{target.name()}"
