"""Operations whose blocks need several blocks of an operand.

Each rule takes a node whose operands are resolved. It gives an equal node, or `None` if the chunks must change.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import dask.array as da

from thor import _dtypes
from thor._dask import layers
from thor._dask.layers import Chunks
from thor._dask.links import WHOLE, index_maps, links_of
from thor._dask.splits import Split, Splits, common, grid_of, origins_of, split_into
from thor._dask.stage import Stage
from thor._dask.unrolling import MOST_TRIPS
from thor._dtypes import INT64
from thor._graph import combining
from thor._graph import node as nodes
from thor._graph.node import FIXED, INDEXED, Node
from thor._graph.node import elementwise as op

if TYPE_CHECKING:
    from thor._dask.splitter import Splitter

#: Each place in a window costs a shifted copy of the array.
_LONGEST_WINDOW = 32
_DESCRIPTIONS = {
    "affine_view": f"a sliding window of more than {_LONGEST_WINDOW} elements",
    "gather": "indexing with an array",
    "scatter": "a write at an array of indices",
    "convolve": "a convolution",
    "branch": "a thor.cond whose sides index with arrays, loop or call NumPy",
    "loop": f"a loop with a condition or with more than {MOST_TRIPS} trips",
    "log_sum_exp": "attention",
    "attention": "attention",
}


def cross(splitter: Splitter, node: Node) -> Node | None:
    return _RULES[node.op](splitter, node) if node.op in _RULES else None


def describe(node: Node) -> str:
    return node.attributes.name if node.op == "host" else _DESCRIPTIONS.get(node.op, f"a {node.op}")


def trace_origins(chunks: Sequence[Chunks], sources: Sequence[Splits]) -> Splits:
    """The splits of an array that Dask made from others. Each is put down to the same axis of those, if it can be."""
    everything = origins_of(itertools.chain(*sources))
    same_rank = [splits for splits in sources if len(splits) == len(chunks)]
    return tuple(
        split_into(own, origins_of(x[axis] for x in same_rank) or everything) for axis, own in enumerate(chunks)
    )


def _reduce(splitter: Splitter, node: Node) -> Node:
    (kind, axes), (x,) = node.attributes, node.operands
    if not kind.startswith("arg"):
        return splitter.reduce_across(node, kind)
    # The first place that holds the extreme, which is a NaN if any element is.
    (axis,) = axes
    kept = [other for other in range(len(x.shape)) if other != axis]
    found = op("equal", x, nodes.spread(nodes.reduce(x, kind.removeprefix("arg"), axes), x.shape, kept))
    if _dtypes.is_float(x.dtype):
        found = op("bitwise_or", found, op("isnan", x))
    positions = nodes.spread(nodes.iota(x.shape[axis]), x.shape, axes)
    return nodes.reduce(op("where", found, positions, nodes.constant(x.shape[axis], INT64, x.shape)), "min", axes)


def _contract(splitter: Splitter, node: Node) -> Node:
    wide = _dtypes.widened(node.dtype)  # So that the result is still rounded once.
    left, right = (splitter.resolve(nodes.cast(operand, wide)) for operand in node.operands)
    partial = Node("contract", (left, right), node.attributes, node.shape, wide)
    return nodes.cast(splitter.reduce_across(partial, "sum"), node.dtype)


def _gather(splitter: Splitter, node: Node) -> Node | None:
    """An index that only counts along an axis, as in `x[np.arange(len(x)), labels]`, need not be one."""
    (source, *indices), axes = node.operands, list(node.attributes)
    indexed = dict(zip((axis for axis, link in enumerate(axes) if link == INDEXED), indices, strict=True))
    for axis, index in list(indexed.items()):
        along = _counted_axis(index) if splitter.splits[source][axis] else None
        if along is not None and along not in axes and node.shape[along] == source.shape[axis]:
            axes[axis] = along
            del indexed[axis]
    if len(indexed) == len(indices):
        return None
    return nodes.gather(source, list(indexed.values()), axes) if indexed else nodes.spread(source, node.shape, axes)


def _counted_axis(index: Node) -> int | None:
    """The axis along which `index` is 0, 1, 2 and so on, if that is all that it is."""
    if index.op != "view":
        return 0 if index.op == "iota" else None
    inner = _counted_axis(index.operands[0])
    return None if inner is None else links_of(index).operands[0][inner]


def _scatter(splitter: Splitter, node: Node) -> Node | None:
    """Each block of values is scattered into an array of its own."""
    (base, values, *indices), kind = node.operands, node.attributes[1]
    for operand, axes in zip(node.operands, links_of(node).operands, strict=True):
        if any(split and link is WHOLE for split, link in zip(splitter.splits[operand], axes, strict=True)):
            return None
    wide = _dtypes.widened(node.dtype)
    empty = splitter.resolve(nodes.constant(combining.identity(kind, wide), wide, node.shape))
    operands = (empty, splitter.resolve(nodes.cast(values, wide)), *indices)
    total = splitter.reduce_across(Node("scatter", operands, node.attributes, node.shape, wide), kind)
    return nodes.cast(op(combining.COMBINERS[kind], nodes.cast(base, wide), total), node.dtype)


def _scan(splitter: Splitter, node: Node) -> Node:
    (x,) = node.operands
    grid, labels = grid_of(splitter.splits[x])
    stage = Stage(grid, splitter)
    tasks = stage.finish([stage.blockwise(node, labels, [labels])])
    scanned = layers.collect(tasks, 0, labels, stage.chunks(node.shape, labels), node.dtype)
    return splitter.holding(layers.carry(scanned, *node.attributes), [x])


def _span(start: int, step: int, count: int) -> slice:
    stop = start + step * (count - 1) + (1 if step > 0 else -1)
    return slice(start, None if stop < 0 else stop, step)


def _view(splitter: Splitter, node: Node) -> Node | None:
    """Dask takes the slices, which leaves a view that only transposes and broadcasts."""
    (x,), maps = node.operands, index_maps(node)
    if windows := [axis for _, steps in maps if len(steps) > 1 for axis in steps]:
        return _unrolled(node, min(windows, key=node.shape.__getitem__))
    spans, coordinates = [], []
    for offset, steps in maps:
        axis, step = next(iter(steps.items()), (FIXED, 1))
        spans.append(_span(offset, step, node.shape[axis] if steps else 1))
        coordinates.append((0, axis, len(steps)))
    return nodes.view(splitter.holding(splitter.array(x)[tuple(spans)], [x]), node.shape, tuple(coordinates))


def _unrolled(view: Node, axis: int) -> Node | None:
    """A sliding window, as a shifted view for each place along its `axis`."""
    if view.shape[axis] > _LONGEST_WINDOW:
        return None
    maps, shape = index_maps(view), nodes.with_extent(view.shape, axis, 1)
    others = [{other: step for other, step in steps.items() if other != axis} for _, steps in maps]
    pieces = [
        nodes.affine_view(view.operands[0], shape, [at + place * steps.get(axis, 0) for at, steps in maps], others)
        for place in range(view.shape[axis])
    ]
    return nodes.concat(pieces, axis)


def _reshape(splitter: Splitter, node: Node) -> Node:
    array = splitter.array(node.operands[0])
    try:
        reshaped = array.reshape(node.shape)
    except NotImplementedError:  # Dask merges axes or divides them, but does not do both at once.
        reshaped = array.reshape(-1).reshape(node.shape)
    return splitter.holding(reshaped, node.operands)


def _concat(splitter: Splitter, node: Node) -> Node:
    axis, splits = node.attributes, [splitter.splits[piece] for piece in node.operands]
    shared = [common(column) for column in zip(*splits, strict=True)]
    wanted = [(*shared[:axis], own[axis], *shared[axis + 1 :]) for own in splits]
    pieces = splitter.arrays(list(zip(node.operands, wanted, strict=True)))
    return splitter.holding(da.concatenate(pieces, axis), node.operands)


def _update(splitter: Splitter, node: Node) -> Node:
    (base, values), (starts, steps) = node.operands, node.attributes
    landing = map(_landing, splitter.splits[values], starts, steps, base.shape)
    splits = tuple(common(pair) for pair in zip(splitter.splits[base], landing, strict=True))
    array = splitter.arrays([(base, splits)])[0].copy()
    array[tuple(map(_span, starts, steps, values.shape))] = splitter.array(values)
    return splitter.holding(array, node.operands)


def _landing(split: Split | None, start: int, step: int, extent: int) -> Split | None:
    """An axis of this extent, cut where the blocks of `split` fall in it."""
    if split is None:
        return None
    cuts = sorted(start + step * position + (step < 0) for position in itertools.accumulate(split.chunks[:-1]))
    return split_into((after - before for before, after in itertools.pairwise([0, *cuts, extent])), split.origins)


_RULES: dict[str, Callable[[Splitter, Node], Node | None]] = {
    "reduce": _reduce,
    "contract": _contract,
    "gather": _gather,
    "scatter": _scatter,
    "scan": _scan,
    "view": _view,
    "affine_view": _view,
    "reshape": _reshape,
    "concat": _concat,
    "update": _update,
}
