"""A run of operations that Thor fuses into one program for each set of sizes."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from thor import _dtypes, _thor
from thor._dtypes import UINT64
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph.hoisting import hoist
from thor._graph.lowering import Output
from thor._graph.node import Memory, Node
from thor._graph.packing import pack_weights
from thor._graph.scales import fold_scales
from thor._origins import each_as_origin
from thor._torch import programs, tensors
from thor._torch.aten.table import RandomBits
from thor._torch.aten.value import Value
from thor._torch.metadata import Sizes, TensorType
from thor._torch.options import Options
from thor._torch.programs import Operand, Program
from thor._torch.translation import Operation
from thor._torch.weights import Recipe, WeightCache

#: A part remembers this many sets of sizes. Meeting a forgotten one again costs planning, but no compilation.
_REMEMBERED_SIZES = 256


class _Specialization(NamedTuple):
    program: Program
    #: For each of its inputs, the position among the weights, the other inputs, the seed and the results of `recipes`.
    positions: tuple[int, ...]
    recipes: list[Recipe]
    converters: list[Callable[[Memory], torch.Tensor]]
    needs_stream: bool


class Part:
    def __init__(
        self,
        operations: Sequence[torch.fx.Node],
        weights: Sequence[torch.fx.Node],
        inputs: Sequence[torch.fx.Node],
        outputs: Sequence[torch.fx.Node],
        device: torch.device,
        options: Options,
    ) -> None:
        self._operations = [Operation(node) for node in operations]
        self._inputs = [*weights, *inputs]
        self._outputs = {node: TensorType.of(node.meta["val"]) for node in outputs}
        self._overwritten = list(dict.fromkeys(node.args[0] for node in operations if is_write(node)))
        self._is_random = any(operation.entry and operation.entry.is_random for operation in self._operations)
        self._device, self._options = device, options
        self._weights = WeightCache()
        self._specializations: collections.OrderedDict[Hashable, _Specialization] = collections.OrderedDict()
        self.symbols = sorted(set().union(*(operation.symbols for operation in self._operations)), key=str)

    def run(
        self, sizes: tuple[Any, ...], weights: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]
    ) -> list[torch.Tensor]:
        """`sizes` are the values of `symbols`."""
        if self._is_random:
            inputs = [*inputs, torch.empty((), dtype=torch.int64, device=self._device).random_()]
        known = self._weights.find(weights)
        key = sizes, *tensors.describe(inputs)
        found = self._specializations.pop(key, None)
        if found is None:
            arrays = [*known.arrays, *map(tensors.borrow, inputs)]
            found = self._specialize(dict(zip(self.symbols, sizes, strict=True)), arrays, len(weights))
        self._specializations[key] = found
        if len(self._specializations) > _REMEMBERED_SIZES:
            self._specializations.popitem(last=False)

        # A program takes tensors as they are, and on a GPU runs on PyTorch's current stream.
        operands = [*known.arrays, *inputs, *[known.fold(recipe, weights) for recipe in found.recipes]]
        with tensors.on_current_stream(self._device) if found.needs_stream else contextlib.nullcontext():
            results = found.program.run([operands[position] for position in found.positions])
        return [convert(result) for convert, result in zip(found.converters, results, strict=True)]

    def _specialize(self, sizes: Sizes, arrays: Sequence[Memory], weight_count: int) -> _Specialization:
        _thor.count_trace()
        written = {position for position, node in enumerate(self._inputs) if node in self._overwritten}
        reads = [self._read(array, position, position in written) for position, array in enumerate(arrays)]
        before = dict(zip(self._inputs, reads, strict=False))
        with _thor.Activity("trace torch.compile's graph"):
            after = self._translate(before, sizes, nodes.bitcast(reads[-1], UINT64) if self._is_random else None)
        changed = [node for node in self._overwritten if 0 not in before[node].shape]
        roots = [after[node].node for node in (*self._outputs, *changed)]

        recipes: list[Recipe] = []
        if weight_count and self._options.fold_weights:
            roots, recipes = _fold(roots, set(reads[:weight_count]), len(arrays))

        types = [wanted.resolved(sizes) for wanted in self._outputs.values()]
        outputs = [Output(root, tensors.output_strides(wanted)) for root, wanted in zip(roots, types, strict=False)]
        overwrites = [(before[node], root) for node, root in zip(changed, roots[len(types) :], strict=True)]
        program, positions = programs.load(outputs, overwrites, str(self._device), self._options.fast_math)
        converters = [tensors.output_converter(wanted, self._device) for wanted in types]
        needs_stream = self._device.type != "cpu" and all(isinstance(arrays[k], np.ndarray) for k in positions)
        return _Specialization(program, positions, recipes, converters, needs_stream)

    def _read(self, array: Memory, position: int, is_written: bool) -> Node:
        dtype, on_host = _dtypes.require(array.dtype, "torch.compile"), isinstance(array, np.ndarray)
        if 0 in array.shape:
            return nodes.constant(0, dtype, array.shape)
        if on_host and not is_written:
            # Weights that are mapped from a file start at any byte. Like PyTorch, Thor reads them where they lie.
            array = tensors.model_of(array.shape, array.strides, dtype)
        return nodes.read(Operand(array, position, by_value=on_host and self._device.type != "cpu"), dtype)

    def _translate(self, inputs: dict[torch.fx.Node, Node], sizes: Sizes, seed: Node | None) -> dict[Any, Value]:
        values = {node: Value(read) for node, read in inputs.items()}
        random = RandomBits(seed)
        for operation in each_as_origin(self._operations):
            node = operation.node
            values[node] = operation.translate(values, sizes, random)
            if is_write(node):
                values[node.args[0]] = values[node]
        return values


def is_write(node: torch.fx.Node) -> bool:
    """AOTAutograd leaves one kind of mutation: it ends a graph by copying into the inputs that changed."""
    return node.target is torch.ops.aten.copy_.default


def _fold(roots: list[Node], weights: set[Node], first_position: int) -> tuple[list[Node], list[Recipe]]:
    """Splits off what depends on `weights` alone. The results of the recipes become further inputs."""
    recipes: list[Recipe] = []

    def compute(node: Node) -> Node:
        strides = layout.dense(node.shape, node.dtype.itemsize)
        model = tensors.model_of(node.shape, strides, node.dtype)
        read = nodes.read(Operand(model, first_position + len(recipes)), node.dtype)
        recipes.append(Recipe(*programs.load([Output(node, strides)], [], "cpu", False)))
        return read

    roots = pack_weights(fold_scales(roots, weights), weights)
    return hoist(roots, weights, compute), recipes
