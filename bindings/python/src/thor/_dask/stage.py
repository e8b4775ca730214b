"""The graph of one task: nodes at their whole shape, restricted to any one block of a grid."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Protocol, TypeAlias

from thor._dask import layers, tasks
from thor._dask.layers import Chunks, DaskArray, Labels
from thor._dask.links import COSTLY, batch_axes, links_of
from thor._dtypes import INT64, Array, DType
from thor._export.vocabulary import NodeList
from thor._graph import extent
from thor._graph.node import INDEXED, Node, Shape

#: Stands for the node's block.
Block: TypeAlias = tuple[Node, Labels]


class Context(Protocol):
    """What a stage needs of the whole graph."""

    device: str
    fast_math: bool
    #: The nodes that are cheap functions of position.
    formulas: set[Node]

    def input(self, node: Node, chunks: tuple[Chunks, ...]) -> DaskArray: ...


class Stage:
    """Extents along the grid are named dimensions and positions are scalars, so all blocks share one program."""

    def __init__(self, grid: Sequence[Chunks], context: Context) -> None:
        self._grid, self._context = grid, context
        self._stored = NodeList()
        self._made: dict[Block, Node] = {}
        self._inputs: list[tuple[DaskArray, Labels]] = []
        self._scalars: list[Array] = []

    def chunks(self, shape: Shape, labels: Labels) -> tuple[Chunks, ...]:
        return tuple((n,) if label is None else self._grid[label] for n, label in zip(shape, labels, strict=True))

    def block(self, node: Node, labels: Labels) -> Node:
        pending = [(node, labels)]
        while pending:
            block = pending.pop()
            if block in self._made:
                continue
            needs = self._needs(*block)
            if missing := [need for need in needs or () if need not in self._made]:
                pending += [block, *missing]
            else:
                self._made[block] = self._make(*block, needs)
        return self._made[node, labels]

    def blockwise(self, node: Node, labels: Labels, operand_labels: Sequence[Labels]) -> Node:
        """The node's operation on just these blocks of its operands, which gives a partial result."""
        return self._apply(node, labels, list(map(self.block, node.operands, operand_labels)))

    def finish(self, results: Sequence[Node]) -> layers.GridTasks:
        text = json.dumps([self._stored.entries, [self._stored.numbers[node] for node in results]])
        context, count = self._context, math.prod(map(len, self._grid))
        program = tasks.BlockProgram(text, tuple(self._scalars), context.device, context.fast_math, count)
        return layers.map_grid(program, self._grid, self._inputs)

    def _needs(self, node: Node, labels: Labels) -> list[Block] | None:
        """What this task makes the block from. `None` if it comes from other tasks."""
        if node.op == "input":
            return None
        links = links_of(node)
        if any(labels[axis] is not None for axis in links.rigid):
            return [(node, (None,) * len(labels))] if node in self._context.formulas else None
        if node.op in COSTLY and len(set(labels) - {None}) < len(self._grid):
            return None
        return [
            (operand, tuple(None if link is None or link < 0 else labels[link] for link in axes))
            for operand, axes in zip(node.operands, links.operands, strict=True)
        ]

    def _make(self, node: Node, labels: Labels, needs: list[Block] | None) -> Node:
        if needs is None:
            return self._read(node, labels)
        if node.op == "iota" and labels[0] is not None:
            return self._positions(labels[0])
        operands = [self._made[need] for need in needs]
        if needs and needs[0][0] is node:
            return self._cut(operands[0], labels)
        return self._apply(node, labels, operands)

    def _apply(self, node: Node, labels: Labels, operands: Sequence[Node]) -> Node:
        attributes = node.attributes
        if node.op == "host":
            split = {axis: labels[axis] for axis in batch_axes(node)}
            results = [(_shape(shape, tuple(map(split.get, range(len(shape))))), x) for shape, x in attributes.results]
            attributes = attributes._replace(results=results)
        return self._add(node.op, operands, attributes, _shape(node.shape, labels), node.dtype)

    def _read(self, node: Node, labels: Labels) -> Node:
        if node.op == "input" and node.attributes.by_value:
            self._scalars.append(node.attributes.array)
            return self._leaf("scalar", len(self._scalars) - 1, (), node.dtype)
        self._inputs.append((self._context.input(node, self.chunks(node.shape, labels)), labels))
        return self._leaf("block", len(self._inputs) - 1, _shape(node.shape, labels), node.dtype)

    def _positions(self, label: int) -> Node:
        shape = _shape((0,), (label,))
        start = self._add("view", [self._leaf("start", label, (), INT64)], (), shape, INT64)
        return self._add("add", [start, self._add("iota", [], None, shape, INT64)], None, shape, INT64)

    def _cut(self, whole: Node, labels: Labels) -> Node:
        """A block of a formula, as a gather, which the compiler fuses with it."""
        shape = _shape(whole.shape, labels)
        indices = [
            self._add("view", [self._positions(label)], ((0, axis, 1),), shape, INT64)
            for axis, label in enumerate(labels)
            if label is not None
        ]
        axes = tuple(axis if label is None else INDEXED for axis, label in enumerate(labels))
        return self._add("gather", [whole, *indices], axes, shape, whole.dtype)

    def _add(self, op: str, operands: Sequence[Node], attributes: object, shape: Shape, dtype: DType) -> Node:
        node = Node(op, tuple(operands), attributes, shape, dtype)
        self._stored.add(node)
        return node

    def _leaf(self, kind: str, number: int, shape: Shape, dtype: DType) -> Node:
        node = Node("input", (), None, shape, dtype)
        self._stored.add(node, leaf={"op": kind, "number": number})
        return node


def _shape(whole: Shape, labels: Labels) -> tuple[extent.Size, ...]:
    pairs = zip(whole, labels, strict=True)
    return tuple(n if label is None else extent.named(tasks.extent_name(label)) for n, label in pairs)
