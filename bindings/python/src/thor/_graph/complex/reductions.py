"""Reductions, scans, sorts and contractions of complex values, made of the real ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from thor._dtypes import INT64
from thor._graph import node as nodes
from thor._graph.node import INDEXED, Node
from thor._graph.node import elementwise as op
from thor._graph.term import Term, is_nan, join, split, where


def _product(node: Node, axis: int) -> Node:
    """Multiplies one half by the other until one element is left along `axis`."""
    if node.shape[axis] == 0:
        return nodes.constant(1, node.dtype, nodes.with_extent(node.shape, axis, 1))
    left_over = []
    while (length := node.shape[axis]) > 1:
        half = length // 2
        if length % 2:
            left_over.append(nodes.sliced(node, axis, length - 1, 1))
        node = op("multiply", nodes.sliced(node, axis, 0, half), nodes.sliced(node, axis, half, half))
    return functools.reduce(functools.partial(op, "multiply"), left_over, node)


def _extreme(node: Node, kind: str, axes: tuple[int, ...]) -> Node:
    """The extreme real part, and the extreme imaginary part beside such a one."""
    x, y = split(node)
    kept = [axis for axis in range(len(node.shape)) if axis not in axes]

    def spread(total: Term) -> Term:
        return Term(nodes.spread(total.node, node.shape, kept))

    plain = kind.removeprefix("arg")
    key = where(is_nan(y), y, x)
    real = Term(nodes.reduce(key.node, plain, axes))
    is_candidate = key.equals(spread(real))
    imaginary = Term(nodes.reduce(where(is_candidate, y, -math.inf if plain == "max" else math.inf).node, plain, axes))
    if kind == plain:
        return join((real, where(is_nan(real), real, imaginary)))
    return nodes.reduce((is_candidate & y.equals(spread(imaginary)) | is_nan(key)).node, "argmax", axes)


def reduce(node: Node, kind: str, axes: tuple[int, ...]) -> Node:
    if kind == "sum":
        return nodes.pair(*(nodes.reduce(part, kind, axes) for part in nodes.parts(node)))
    if kind != "prod":
        return _extreme(node, kind, axes)
    shape = tuple(extent for axis, extent in enumerate(node.shape) if axis not in axes)
    return nodes.reshape(functools.reduce(_product, axes, node), shape)


def scan(node: Node, kind: str, axis: int) -> Node:
    if kind == "sum":
        return nodes.pair(*(nodes.scan(part, kind, axis) for part in nodes.parts(node)))
    combine = {"prod": "multiply", "max": "maximum", "min": "minimum"}[kind]
    length, reach = node.shape[axis], 1
    while reach < length:  # Each element combines the `reach` that end at it.
        earlier, later = (nodes.sliced(node, axis, start, length - reach) for start in (0, reach))
        node = nodes.concat([nodes.sliced(node, axis, 0, reach), op(combine, earlier, later)], axis)
        reach *= 2
    return node


def sort(node: Node, axis: int, descending: bool, positions: bool) -> Node:
    """Stable sorts by each key in turn. As in NumPy, a NaN imaginary part goes last, and a NaN real part after that."""
    x, y = split(node)

    def arranged(values: Node, order: Node) -> Node:
        return nodes.gather(values, [order], [INDEXED if k == axis else k for k in range(len(node.shape))])

    nans = 2 * Term(nodes.cast(is_nan(x).node, INT64)) + Term(nodes.cast(is_nan(y).node, INT64))
    order = nodes.sort(y.node, axis, descending, True)
    for key in (x, nans):
        order = arranged(order, nodes.sort(arranged(key.node, order), axis, descending, True))
    return order if positions else arranged(node, order)


def _is_real(z: Node) -> bool:
    imaginary = nodes.parts(z)[1]
    return imaginary.op == "constant" and imaginary.attributes == 0


def bilinear(product: Callable[[Node, Node], Node], left: Node, right: Node) -> Node:
    """A contraction or convolution as four real ones, or as two if an operand was cast from a real."""
    (a, b), (c, d) = nodes.parts(left), nodes.parts(right)
    if _is_real(left):
        return nodes.pair(product(a, c), product(a, d))
    if _is_real(right):
        return nodes.pair(product(a, c), product(b, c))
    return nodes.pair(op("subtract", product(a, c), product(b, d)), op("add", product(a, d), product(b, c)))
