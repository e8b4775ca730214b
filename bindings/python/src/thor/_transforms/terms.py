"""The small expressions that rules are made of."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from thor import _dtypes
from thor._graph import node as nodes
from thor._graph.node import Node, Shape, constant_like


def literal(node: Node) -> float | None:
    """The value of every element, if the node is a constant on the real axis."""
    if node.op == "complex" and literal(node.operands[1]) == 0:
        return literal(node.operands[0])
    return float(_dtypes.from_bits(node.attributes, node.dtype)) if node.op == "constant" else None


def multiplied(first: Node, second: Node) -> Node:
    if literal(first) == 1:
        return second
    return first if literal(second) == 1 else nodes.elementwise("multiply", first, second)


def added(terms: Iterable[Node | None]) -> Node | None:
    present = [term for term in terms if term is not None]
    return functools.reduce(functools.partial(nodes.elementwise, "add"), present) if present else None


def or_zeros(derivative: Node | None, model: Node) -> Node:
    return constant_like(0, model) if derivative is None else derivative


def conjugated(parts: Sequence[Node]) -> list[Node]:
    """By JAX's convention, the cotangents `a` and `b` of a real and an imaginary part make `a - ib`."""
    return [parts[0], *(nodes.elementwise("negative", part) for part in parts[1:])]


def widened(node: Node) -> Node:
    return nodes.cast(node, _dtypes.widened(node.dtype))


def summed(node: Node, axes: Sequence[int]) -> Node:
    return nodes.cast(nodes.reduce(widened(node), "sum", tuple(axes)), node.dtype) if axes else node


def moved(node: Node, source: int, destination: int) -> Node:
    order = [axis for axis in range(len(node.shape)) if axis != source]
    order.insert(destination, source)
    return nodes.permuted(node, order)


def flipped(node: Node, axis: int) -> Node:
    length = node.shape[axis]
    return nodes.sliced(node, axis, length - 1, length, -1) if length not in (0, 1) else node


def padded(node: Node, axis: int, before: int, after: int, fill: float = 0) -> Node:
    first, last = (nodes.constant(fill, node.dtype, nodes.with_extent(node.shape, axis, n)) for n in (before, after))
    return nodes.concat([first, node, last], axis) if before or after else node


def shifted(node: Node, axis: int, distance: int, fill: float) -> Node:
    """Moves the elements towards the end of `axis`, by no more than its length."""
    return padded(nodes.sliced(node, axis, 0, node.shape[axis] - distance), axis, distance, 0, fill)


def positions(shape: Shape, axis: int) -> Node:
    """Each element's coordinate along `axis`."""
    return nodes.spread(nodes.iota(shape[axis]), shape, [axis])
