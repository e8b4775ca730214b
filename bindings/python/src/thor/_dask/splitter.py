"""Splitting a graph over the chunks of its inputs.

Going forwards, each node learns how it is split. One whose blocks need just one block of each operand stays in the
graph, and fuses with its readers. Any other becomes an input, whose Dask array `crossings` says how to make.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from thor._dask import crossings, layers
from thor._dask.layers import Chunks, DaskArray, Labels
from thor._dask.links import COSTLY, Links, links_of
from thor._dask.splits import Split, Splits, cannot_split, chunks_of, common, grid_of, split_into
from thor._dask.stage import Stage
from thor._dask.unrolling import unrolled
from thor._dtypes import Array
from thor._graph import calls
from thor._graph import node as nodes
from thor._graph.marks import MARKS
from thor._graph.node import Node


@dataclasses.dataclass(eq=False)
class Chunked:
    """The attributes of an input whose blocks come from other tasks."""

    array: DaskArray | None = None  #: A reduction has none until its pass is laid out.
    by_value = False


class _Reduction(NamedTuple):
    node: Node
    kind: str
    labels: Labels
    operand_labels: list[Labels]
    result: Chunked


class Splitter:
    def __init__(self, device: str, fast_math: bool, contents: Callable[[nodes.Source], Array]) -> None:
        """`contents` gives the array of an input that is not Dask's."""
        self.device, self.fast_math, self._contents = device, fast_math, contents
        self.splits: dict[Node, Splits] = {}
        self.formulas: set[Node] = set()
        self._resolved: dict[Node, Node] = {}
        self._unrolled: dict[Node, list[Node]] = {}
        #: How many reductions across chunks must finish, one after another, before a node can be computed.
        self._passes: dict[Node, int] = {}
        #: Those of one pass and one grid share their tasks, so that a chunk is read once.
        self._reductions: dict[tuple[int, tuple[Chunks, ...]], list[_Reduction]] = collections.defaultdict(list)
        self._arrays: dict[tuple[Node, tuple[Chunks, ...]], DaskArray] = {}

    def bind(self, node: Node, array: DaskArray, name: str) -> Node:
        """Says that the input `node` is a Dask array."""
        if 0 not in node.shape:
            splits = [split_into(chunks, frozenset({(name, axis)})) for axis, chunks in enumerate(array.chunks)]
            self._resolved[node] = self._input(node, Chunked(array), tuple(splits), 0)
        return self.resolve(node)

    def resolve(self, root: Node) -> Node:
        """An equal node, all of whose graph is split."""
        pending, found = [root], set()
        while pending:
            node = pending.pop()
            if node not in self._resolved and node not in found:
                found.add(node)
                pending += _operands_of(node)
        for node in sorted(found, key=lambda node: node.serial):
            self._resolved[node] = self._resolve(node, tuple(self._resolved[x] for x in _operands_of(node)))
        return self._resolved[root]

    def arrays(self, wanted: Sequence[tuple[Node, Splits]]) -> list[DaskArray]:
        """Resolved nodes as Dask arrays, each split at least along the axes that it is."""
        groups = collections.defaultdict(list)
        for node, splits in wanted:
            if node.op != "input" and (node, chunks_of(node.shape, splits)) not in self._arrays:
                grid, labels = grid_of(splits)
                groups[self._passes[node], grid].append((node, labels))
        for (_, grid), blocks in groups.items():
            stage = Stage(grid, self)
            tasks = stage.finish([stage.block(*block) for block in blocks])
            for number, (node, labels) in enumerate(blocks):
                chunks = stage.chunks(node.shape, labels)
                self._arrays[node, chunks] = layers.collect(tasks, number, labels, chunks, node.dtype)
        return [self.input(node, chunks_of(node.shape, splits)) for node, splits in wanted]

    def array(self, node: Node) -> DaskArray:
        return self.arrays([(node, self.splits[node])])[0]

    def input(self, node: Node, chunks: tuple[Chunks, ...]) -> DaskArray:
        """A resolved node, computed in its own chunks and then given these."""
        if (node, chunks) not in self._arrays:
            source = node.attributes
            if node.op != "input":
                array = self.array(node).rechunk(chunks)
            elif isinstance(source, Chunked):
                array = self._laid_out(source).rechunk(chunks)
            else:
                array = layers.from_numpy(self._contents(source), chunks)
            self._arrays[node, chunks] = array
        return self._arrays[node, chunks]

    def holding(self, array: DaskArray, made_from: Sequence[Node]) -> Node:
        """An input for what Dask has made of the arrays of some nodes."""
        splits = [self.splits[node] for node in made_from]
        model = Node("input", (), None, tuple(map(int, array.shape)), made_from[0].dtype)
        passes = max(self._passes[node] for node in made_from)
        return self._input(model, Chunked(array), crossings.trace_origins(array.chunks, splits), passes)

    def reduce_across(self, node: Node, kind: str) -> Node:
        """A tree that combines, by `kind`, the results of `node` on each block of its resolved operands."""
        links = links_of(node)
        linked = self._linked(node, links)
        own = tuple(linked.get(axis) for axis in range(len(node.shape)))
        order = list(dict.fromkeys(link for axes in links.operands for link in axes if link is not None))
        grid, labels = grid_of([linked[link] for link in order])
        label_of: dict[Any, int | None] = dict(zip(order, labels, strict=True))
        operand_labels = [tuple(map(label_of.get, axes)) for axes in links.operands]
        reduction = _Reduction(node, kind, tuple(map(label_of.get, range(len(own)))), operand_labels, Chunked())
        passes = max(self._passes[operand] for operand in node.operands)
        self._reductions[passes, grid].append(reduction)
        return self._input(node, reduction.result, own, passes + 1)

    def _laid_out(self, source: Chunked) -> DaskArray:
        """Waits until an array is needed, so that as many reductions as possible have joined each pass."""
        while source.array is None:
            key = min(self._reductions)
            reductions, stage = self._reductions.pop(key), Stage(key[1], self)
            tasks = stage.finish([stage.blockwise(x.node, x.labels, x.operand_labels) for x in reductions])
            for number, (node, kind, labels, _, result) in enumerate(reductions):
                result.array = layers.collect(tasks, number, labels, stage.chunks(node.shape, labels), node.dtype, kind)
        return source.array

    def _resolve(self, original: Node, operands: tuple[Node, ...]) -> Node:
        if _is_transparent(original):
            return operands[0]
        if original.op == "result" and operands and operands[0] in self._unrolled:
            return self.resolve(self._unrolled[operands[0]][original.attributes])
        if _is_empty(original):
            return self.resolve(nodes.constant(0, original.dtype, original.shape))
        shape = operands[0].shape if original.op in calls.CALLS and operands else original.shape
        node = Node(original.op, operands, original.attributes, shape, original.dtype)
        linked = self._linked(node, links_of(node))
        if any(split for link, split in linked.items() if link is None or link < 0):
            if (results := unrolled(node)) is not None:
                self._unrolled[node] = results
                return node
            crossed = crossings.cross(self, node)
            if crossed is None:
                raise cannot_split(crossings.describe(node), [linked.get(None)])
            return self.resolve(crossed)
        is_cheap = node.attributes.by_value if node.op == "input" else node.op not in COSTLY
        if is_cheap and self.formulas.issuperset(operands):
            self.formulas.add(node)
        passes = max((self._passes[operand] for operand in operands), default=0)
        return self._register(node, tuple(linked.get(axis) for axis in range(len(shape))), passes)

    def _linked(self, node: Node, links: Links) -> dict[int | None, Split | None]:
        """The split of each link, from those of the operands' axes that have it."""
        found = collections.defaultdict(list)
        for operand, axes in zip(node.operands, links.operands, strict=True):
            for link, split in zip(axes, self.splits[operand], strict=True):
                found[link].append(split)
        return {link: common(splits) for link, splits in found.items()}

    def _input(self, model: Node, source: Chunked, splits: Splits, passes: int) -> Node:
        return self._register(Node("input", (), source, model.shape, model.dtype), splits, passes)

    def _register(self, node: Node, splits: Splits, passes: int) -> Node:
        self._resolved[node], self.splits[node], self._passes[node] = node, splits, passes
        return node


def _is_transparent(node: Node) -> bool:
    return node.op in MARKS or node.op == "on_gpu"


def _is_empty(node: Node) -> bool:
    """Whether an empty constant can take its place."""
    return 0 in node.shape and node.op not in ("constant", "complex", *calls.CALLS)


def _operands_of(node: Node) -> tuple[Node, ...]:
    """Those that its value depends on."""
    if _is_transparent(node):
        return node.operands[:1]
    return () if _is_empty(node) else node.operands
