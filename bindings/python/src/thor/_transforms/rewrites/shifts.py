"""Finds what is subtracted only to keep `exp` in range, as a softmax's maximum is, and takes it out of the gradient.

Suppose that such a value grows by some `d`. Each node that reads it is then either moved by a multiple of `d`, or
scaled by `exp` of one, or it stays as it is. If every output stays, the gradient through the value is exactly zero.
Computing that zero would cost a search for the maximum and two more reductions.
"""

from __future__ import annotations

import collections
import heapq
import math
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from thor._graph import marks
from thor._graph.node import INDEXED, Node
from thor._graph.replay import between, rebuilt
from thor._transforms import engine
from thor._transforms.terms import literal


class _Change(NamedTuple):
    is_scaling: bool
    multiple: Fraction
    #: The run-time scalars that `d` has been multiplied or divided by, as by a temperature.
    factors: tuple[Hashable, ...]
    #: The axes along which `d` varies.
    axes: tuple[int, ...]


class _Unknown(Exception):
    """The node changes in some other way."""


#: For each operand; `None` if it stays.
_Changes: TypeAlias = "Sequence[_Change | None]"


def without_cancelled_shifts(outputs: Sequence[Node], inputs: Sequence[Node]) -> list[Node]:
    path = engine.differentiable(outputs, inputs)
    if not any(node.op == "exp" for node in path):
        return list(outputs)
    readers: dict[Node, list[Node]] = collections.defaultdict(list)
    for node in path:
        for operand in node.operands:
            readers[operand].append(node)
    subtracted = {(_source(node.operands[1]), node.shape) for node in path if node.op == "subtract"}
    shifts = {node for node, shape in subtracted if math.prod(node.shape) != math.prod(shape)}.intersection(path)
    results = set(outputs)
    cancelled = {node for node in shifts if _cancels(node, readers, results)}

    copies: dict[Node, Node] = {}
    for node in sorted({*cancelled, *between(cancelled, outputs)}, key=lambda node: node.serial):
        copy = rebuilt(node, [copies.get(operand, operand) for operand in node.operands])
        copies[node] = marks.stop_gradient(copy) if node in cancelled else copy
    return [copies.get(node, node) for node in outputs]


def _source(node: Node, beneath: Sequence[str] = ("view", "astype", "on_gpu")) -> Node:
    while node.op in beneath:
        node = node.operands[0]
    return node


def _cancels(shift: Node, readers: dict[Node, list[Node]], outputs: set[Node]) -> bool:
    changes = {
        shift: _Change(False, Fraction(1), (), tuple(axis for axis, extent in enumerate(shift.shape) if extent != 1))
    }
    pending, seen = [(shift.serial, shift)], {shift}
    while pending:
        _, node = heapq.heappop(pending)
        if node is not shift:
            try:
                changes[node] = _RULES.get(node.op, _unknown)(node, [changes.get(x) for x in node.operands])
            except _Unknown:
                return False
        if changes[node].multiple == 0:
            del changes[node]
        elif node in outputs:
            return False
        else:
            for reader in set(readers[node]) - seen:
                seen.add(reader)
                heapq.heappush(pending, (reader.serial, reader))
    return True


def _unknown(node: Node, changes: _Changes) -> _Change:
    raise _Unknown


def _require(condition: bool) -> None:
    if not condition:
        raise _Unknown


def _any(changes: _Changes) -> _Change:
    return next(change for change in changes if change is not None)


def _combined(changes: _Changes, is_scaling: bool, sign: int) -> _Change:
    """The first multiple, plus or minus the second."""
    model = _any(changes)._replace(is_scaling=is_scaling, multiple=Fraction(0))
    _require(all(change is None or change._replace(multiple=Fraction(0)) == model for change in changes))
    first, second = (Fraction(0) if change is None else change.multiple for change in changes)
    return model._replace(multiple=first + sign * second)


def _sum(node: Node, changes: _Changes) -> _Change:
    if _any(changes).is_scaling and changes[0] == changes[1]:
        return _any(changes)
    return _combined(changes, False, 1 if node.op == "add" else -1)


def _product(node: Node, changes: _Changes) -> _Change:
    change = _any(changes)
    if change.is_scaling:
        return _combined(changes, True, 1 if node.op == "multiply" else -1)
    _require(changes[1] is None or (changes[0] is None and node.op == "multiply"))
    scalar = _source(node.operands[changes.index(None)], ("view",))
    known = literal(scalar)
    if known is None:
        _require(math.prod(scalar.shape) == 1)
        return change._replace(factors=(*change.factors, node.op, scalar))
    _require(math.isfinite(known) and known != 0)
    return change._replace(multiple=change.multiple * Fraction(known) ** (1 if node.op == "multiply" else -1))


def _exp_or_log(node: Node, changes: _Changes) -> _Change:
    _require(_any(changes).is_scaling == (node.op == "log"))
    return _any(changes)._replace(is_scaling=node.op == "exp")


def _negative(node: Node, changes: _Changes) -> _Change:
    change = _any(changes)
    return change if change.is_scaling else change._replace(multiple=-change.multiple)


def _where(node: Node, changes: _Changes) -> _Change:
    change = _any(changes)
    unmoved = (0,) if change.is_scaling else (math.inf, -math.inf)
    _require(all(own == change or literal(x) in unmoved for x, own in zip(node.operands[1:], changes[1:], strict=True)))
    return change


def _moved(node: Node, changes: _Changes, new_axes: Sequence[int | None]) -> _Change:
    """`new_axes` says where each axis of the operand that changes goes, if it is kept whole."""
    change = _any(changes)
    source = node.operands[changes.index(change)]
    axes = tuple(
        new for axis in change.axes if (new := new_axes[axis]) is not None and node.shape[new] == source.shape[axis]
    )
    _require(len(axes) == len(change.axes))
    return change._replace(axes=axes)


def _view(node: Node, changes: _Changes) -> _Change:
    return _moved(node, changes, [axis if (offset, step) == (0, 1) else None for offset, axis, step in node.attributes])


def _reduce(node: Node, changes: _Changes) -> _Change:
    kind, axes = node.attributes
    _require(kind in ("max", "min") or (kind == "sum" and _any(changes).is_scaling))
    kept = iter(range(len(node.shape)))
    return _moved(node, changes, [None if axis in axes else next(kept) for axis in range(len(node.operands[0].shape))])


def _contract(node: Node, changes: _Changes) -> _Change:
    _require(None in changes and _any(changes).is_scaling)
    return _moved(node, changes, [axis if axis >= 0 else None for axis in node.attributes[changes[0] is None]])


def _gather(node: Node, changes: _Changes) -> _Change:
    indices = iter(node.operands[1:])
    return _moved(
        node, changes, [_counted_axis(next(indices)) if axis == INDEXED else axis for axis in node.attributes]
    )


def _counted_axis(index: Node) -> int | None:
    """The axis along which `index` counts 0, 1, 2 and so on, as the rows do in `x[np.arange(n), labels]`."""
    steps = []
    while index.op == "view":
        steps.append(index.attributes)
        index = index.operands[0]
    axis = 0
    for coordinates in reversed(steps):
        offset, axis, step = coordinates[axis]
        if (offset, step) != (0, 1):
            return None
    return axis if index.op == "iota" else None


_RULES: dict[str, Callable[[Node, _Changes], _Change]] = {
    **dict.fromkeys(("astype", "on_gpu"), lambda node, changes: _any(changes)),
    **dict.fromkeys(("add", "subtract"), _sum),
    **dict.fromkeys(("multiply", "divide"), _product),
    **dict.fromkeys(("exp", "log"), _exp_or_log),
    "negative": _negative,
    "where": _where,
    "view": _view,
    "reduce": _reduce,
    "contract": _contract,
    "gather": _gather,
}
