"""Dask's graphs: a task for each block of a grid, and the arrays that are made from what those tasks give."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.blockwise import blockwise
from dask.highlevelgraph import HighLevelGraph
from dask.layers import ArraySliceDep

from thor._dask import tasks
from thor._dtypes import Array, DType

DaskArray: TypeAlias = Any
#: The extents of the blocks along one axis.
Chunks: TypeAlias = tuple[int, ...]
#: For each axis of an array, the axis of a grid along which it is split, or `None`.
Labels: TypeAlias = "tuple[int | None, ...]"

_FAN_IN = 8
_UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


class GridTasks(NamedTuple):
    """Each task gives a list, with a block of each of its program's results."""

    name: str
    graph: HighLevelGraph
    counts: tuple[int, ...]  #: Of the blocks along each axis of the keys.


def map_grid(
    program: tasks.BlockProgram, grid: Sequence[Chunks], inputs: Sequence[tuple[DaskArray, Labels]]
) -> GridTasks:
    """A blockwise layer, which Dask fuses with the tasks that read or make the inputs.

    Axes that are not split get labels too, each with one block, since Dask would otherwise pass lists of blocks.
    """
    chunks = (*grid, *[(1,)] * max([1, *(array.ndim for array, _ in inputs)]))
    everything = tuple(range(len(chunks)))
    arguments: list[Any] = [ArraySliceDep(chunks), everything]
    for array, labels in inputs:
        arguments += [array.name, tuple(len(grid) + axis if x is None else x for axis, x in enumerate(labels))]
    name = f"thor-{tokenize(program, chunks, arguments[2:])}"
    arrays = [array for array, _ in inputs]
    layer = blockwise(program, name, everything, *arguments, numblocks={x.name: x.numblocks for x in arrays})
    return GridTasks(name, HighLevelGraph.from_collections(name, layer, arrays), tuple(map(len, chunks)))


def collect(
    grid: GridTasks, number: int, labels: Labels, chunks: tuple[Chunks, ...], dtype: DType, kind: str | None = None
) -> DaskArray:
    """Result `number` as an array. Blocks along the grid's other axes are partial results, which `kind` combines.

    The trees depend on the chunks alone, so no schedule changes a bit of the answer.
    """
    name = f"thor_{kind or 'result'}-{tokenize(grid.name, number, labels, kind)}"
    layer: dict[Any, Any] = {}
    for index in np.ndindex(*map(len, chunks)):
        fixed = dict(zip(labels, index, strict=True))
        ranges = [[fixed[label]] if label in fixed else range(count) for label, count in enumerate(grid.counts)]
        level: list[Any] = [(operator.getitem, (grid.name, *place), number) for place in itertools.product(*ranges)]
        while kind is not None and len(level) > 1:
            keys = [(f"partial_{name}", len(layer) + position) for position in range(len(level))]
            layer.update(zip(keys, level, strict=True))
            level = [(tasks.combine, _UFUNCS[kind], keys[at : at + _FAN_IN]) for at in range(0, len(keys), _FAN_IN)]
        (layer[(name, *index)],) = level
    graph = HighLevelGraph({**grid.graph.layers, name: layer}, {**grid.graph.dependencies, name: {grid.name}})
    return _array(graph, name, chunks, dtype)


def carry(scanned: DaskArray, kind: str, axis: int) -> DaskArray:
    """Completes a scan whose blocks were scanned one by one. Only the last row of each passes down the chain."""
    name = f"thor_scan-{tokenize(scanned.name, kind, axis)}"
    layer: dict[Any, Any] = {}
    for index in np.ndindex(*scanned.numblocks):
        block = (scanned.name, *index)
        before = [(f"carry_{name}", *index[:axis], index[axis] - 1, *index[axis + 1 :])] if index[axis] else []
        layer[(f"carry_{name}", *index)] = (tasks.combine, _UFUNCS[kind], [*before, (tasks.last_along, block, axis)])
        layer[(name, *index)] = (tasks.combine, _UFUNCS[kind], [*before, block])
    return _array(HighLevelGraph.from_collections(name, layer, [scanned]), name, scanned.chunks, scanned.dtype)


def from_numpy(array: Array, chunks: tuple[Chunks, ...]) -> DaskArray:
    """Its chunks are views of `array`, which `da.from_array` would copy."""
    name = f"thor_input-{tokenize(array, chunks)}"
    regions = ArraySliceDep(chunks)
    layer = {(name, *index): array[(*regions[index], ...)] for index in np.ndindex(*map(len, chunks))}
    return _array(HighLevelGraph.from_collections(name, layer), name, chunks, array.dtype)


def _array(graph: HighLevelGraph, name: str, chunks: tuple[Chunks, ...], dtype: DType) -> DaskArray:
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))
