"""Which block of each operand a block of a node's result needs."""

from __future__ import annotations

import itertools
import json
import operator
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeAlias

from thor._errors import unsupported
from thor._graph.node import ELEMENTWISE, INDEXED, Node, Shape

#: For each axis of an operand: the result axis that is split with it, `~k` if it is the `k`th axis that is reduced, or
#: `WHOLE` if a block needs all of it.
Axes: TypeAlias = "tuple[int | None, ...]"
WHOLE = None

#: Those that cost too much to repeat in the tasks for several blocks.
COSTLY = frozenset({"reduce", "contract", "scan", "sort", "scatter", "convolve", "attention", "log_sum_exp", "result"})


class Links(NamedTuple):
    operands: list[Axes]
    rigid: Collection[int] = ()  #: The result axes that come only whole.


def links_of(node: Node) -> Links:
    if node.op not in _RULES:
        raise unsupported(f"{node.op} on Dask's arrays", advice="Compute the arrays first.")
    operands, rigid = _RULES[node.op](node)
    return Links([tuple(WHOLE if link in rigid else link for link in axes) for axes in operands], rigid)


def batch_axes(call: Node) -> list[int]:
    """Those that a call's operands and results all have in the same place, and along which nothing mixes."""
    if call.op != "host":
        return []
    family, options = call.attributes.name.partition(".")[0], json.loads(call.attributes.options)
    if family not in ("fft", "linalg"):
        return []
    first = call.operands[0].shape
    rank = len(first) - options["pairs_in"][0]
    axes = [axis for axis in range(rank) if axis - rank not in options.get("axes", (-2, -1))]
    shapes = [*(operand.shape for operand in call.operands), *(shape for shape, _ in call.attributes.results)]
    return [axis for axis in axes if all(shape[axis : axis + 1] == (first[axis],) for shape in shapes)]


def _same(node: Node) -> Axes:
    return tuple(range(len(node.shape)))


def _only(node: Node, axes: Collection[int]) -> Axes:
    return tuple(axis if axis in axes else WHOLE for axis in range(len(node.shape)))


def _rest_rigid(node: Node, operands: list[Axes]) -> Links:
    return Links(operands, set(range(len(node.shape))).difference(*operands))


def _elementwise(node: Node) -> Links:
    return Links([_same(node)] * len(node.operands))


def _along(node: Node, *axes: int) -> Links:
    return Links([_same(node)] * len(node.operands), axes)


def _affine(node: Node, maps: Sequence[tuple[int, dict[int, int]]]) -> Links:
    """Each of `maps` is an offset, and the step of each result axis that runs along one axis of the operand."""
    axes: list[int | None] = []
    rigid: set[int] = set()
    for extent, (offset, steps) in zip(node.operands[0].shape, maps, strict=True):
        is_plain = offset == 0 and [(node.shape[axis], step) for axis, step in steps.items()] == [(extent, 1)]
        axes.append(next(iter(steps)) if is_plain else WHOLE)
        rigid.update(() if is_plain else steps)
    return Links([tuple(axes)], rigid)


def index_maps(view: Node) -> list[tuple[int, dict[int, int]]]:
    """For each axis of the operand of either kind of view: an offset, and the steps of the axes that run along it."""
    if view.op == "view":
        return [(offset, {axis: step} if step and axis >= 0 else {}) for offset, axis, step in view.attributes]
    return [(offset, {axis: step for axis, step in enumerate(steps) if step}) for offset, steps in view.attributes]


def _reshape(node: Node) -> Links:
    def spans(shape: Shape) -> list[tuple[int, int]]:
        return list(itertools.pairwise(itertools.accumulate(shape, operator.mul, initial=1)))

    kept = {span: axis for axis, span in enumerate(spans(node.shape)) if node.shape[axis] > 1}
    return _rest_rigid(node, [tuple(map(kept.get, spans(node.operands[0].shape)))])


def _update(node: Node) -> Links:
    starts, values = node.attributes[0], node.operands[1]
    return _along(node, *(axis for axis, start in enumerate(starts) if start or values.shape[axis] != node.shape[axis]))


def _gather(node: Node) -> Links:
    source, *indices = node.operands
    axes = tuple(WHOLE if axis == INDEXED else axis for axis in node.attributes)
    partial = [axis for axis, n in zip(axes, source.shape, strict=True) if axis is not WHOLE and node.shape[axis] != n]
    return Links([axes, *[_same(node)] * len(indices)], partial)


def _scatter(node: Node) -> Links:
    (value_axes, combine), values = node.attributes, node.operands[1]
    kept = {own: axis for axis, own in enumerate(value_axes) if own != INDEXED}
    axes = tuple(kept.get(own, ~own if combine else WHOLE) for own in range(len(values.shape)))
    rigid = [axis for axis, own in enumerate(value_axes) if own == INDEXED or values.shape[own] != node.shape[axis]]
    return Links([_same(node), *[axes] * (len(node.operands) - 1)], rigid)


def _reduce(node: Node) -> Links:
    kept = itertools.count()
    return Links([tuple(~axis if axis in node.attributes[1] else next(kept) for axis in range(_rank(node)))])


def _attention(node: Node) -> Links:
    """Keys come whole. So do the features of a logsumexp, which has just one."""

    def linked(axes: Sequence[int], shape: Shape) -> Axes:
        return tuple(
            axis if axis >= 0 and node.shape[axis] == n else WHOLE for axis, n in zip(axes, shape, strict=True)
        )

    return _rest_rigid(node, [linked(axes, x.shape) for axes, x in zip(node.attributes, node.operands, strict=False)])


def _call(node: Node) -> Links:
    """Here a call has the shape of its first operand."""
    axes = batch_axes(node)
    return _rest_rigid(node, [_only(operand, axes) for operand in node.operands])


def _result(node: Node) -> Links:
    (call,) = node.operands
    return _rest_rigid(node, [_only(call, batch_axes(call))])


def _rank(node: Node) -> int:
    return len(node.operands[0].shape)


_RULES: dict[str, Callable[[Node], Links]] = {
    **dict.fromkeys((*ELEMENTWISE, "complex", "part", "transient"), _elementwise),
    **dict.fromkeys(("input", "constant", "iota"), lambda node: Links([])),
    **dict.fromkeys(("view", "affine_view"), lambda node: _affine(node, index_maps(node))),
    "reshape": _reshape,
    "concat": lambda node: _along(node, node.attributes),
    "update": _update,
    "gather": _gather,
    "scatter": _scatter,
    "reduce": _reduce,
    "scan": lambda node: _along(node, node.attributes[1]),
    "sort": lambda node: _along(node, node.attributes[0]),
    "contract": lambda node: Links(list(node.attributes)),
    **dict.fromkeys(("attention", "log_sum_exp"), _attention),
    "convolve": lambda node: _rest_rigid(node, [_only(node.operands[0], [0]), _only(node.operands[1], [])]),
    **dict.fromkeys(("branch", "loop", "host"), _call),
    "result": _result,
}
