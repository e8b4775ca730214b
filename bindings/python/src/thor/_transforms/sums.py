"""Sums of cotangents along a broadcast, arranged so that they need not wait for each other.

In the gradient of a norm or a softmax, each sum is scaled by the results of earlier ones. With those factors outside,
the sums share one pass over the data.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from thor._dtypes import is_float
from thor._graph import node as nodes
from thor._graph.labelled import Factor, sum_of_products
from thor._graph.node import FIXED, INDEXED, Node
from thor._transforms.terms import literal, multiplied, summed, widened

#: How many operations deep a formula is followed.
_DEPTH = 8
_MOST_SEARCHED = 48


class _Product(NamedTuple):
    varying: tuple[Node, ...] = ()
    #: What is the same along the summed axes, each with the operation that applies it.
    fixed: tuple[tuple[str, Node], ...] = ()
    is_negative: bool = False

    def times(self, other: _Product) -> _Product:
        return _Product(self.varying + other.varying, self.fixed + other.fixed, self.is_negative != other.is_negative)


_MINUS_ONE = _Product(is_negative=True)


def factored_sum(node: Node, axes: Sequence[int]) -> Node:
    is_rounded = node.op == "astype" and is_float(node.operands[0].dtype)
    products = _expanded(node.operands[0] if is_rounded else node, axes, _DEPTH) if axes else []
    if not _gain_from_expanding(products, axes) or not all(product.varying for product in products):
        return summed(node, axes)
    total = functools.reduce(functools.partial(nodes.elementwise, "add"), (_sum(each, axes) for each in products))
    return nodes.cast(total, node.dtype)


def _expanded(node: Node, axes: Sequence[int], depth: int) -> list[_Product]:
    """Products that add up to `node`."""
    whole = [_Product(varying=(node,))]
    if _is_fixed(node, axes):
        return [_Product(fixed=(("multiply", node),))]
    if depth == 0 or node.op not in ("negative", "add", "subtract", "multiply", "divide"):
        return whole
    first, *others = (_expanded(operand, axes, depth - 1) for operand in node.operands)
    if node.op == "negative":
        return [product.times(_MINUS_ONE) for product in first]
    if node.op in ("add", "subtract"):
        products = first + [product.times(_MINUS_ONE) if node.op == "subtract" else product for product in others[0]]
        return products if _gain_from_expanding(products, axes) and all(each.varying for each in products) else whole
    if node.op == "divide":
        divisor = _Product(fixed=(("divide", node.operands[1]),))
        return [product.times(divisor) for product in first] if _is_fixed(node.operands[1], axes) else whole
    # A sum is multiplied out only by what is fixed.
    sides = [first, others[0]]
    if all(side[0].varying for side in sides):
        sides = [side if len(side) == 1 else [_Product((x,))] for side, x in zip(sides, node.operands, strict=True)]
    return [left.times(right) for left in sides[0] for right in sides[1]]


def _is_fixed(node: Node, axes: Sequence[int]) -> bool:
    if node.op == "astype":
        return _is_fixed(node.operands[0], axes)
    return node.op == "constant" or (node.op == "view" and all(axis not in axes for _, axis, _ in node.attributes))


def _gain_from_expanding(products: Sequence[_Product], axes: Sequence[int]) -> bool:
    """Otherwise the sum had better read what is computed anyway."""
    return any(
        _is_scattered(product, axes) or any(_follows_reduction(node) for _, node in product.fixed)
        for product in products
    )


def _follows_reduction(node: Node) -> bool:
    return any(source.op == "reduce" for source in nodes.reachable([node], _MOST_SEARCHED))


def _is_scattered(product: _Product, axes: Sequence[int]) -> bool:
    """Whether it only moves some values along `axes`, among zeros, as the gradient of picking labels does."""
    if len(product.varying) != 1 or (node := product.varying[0]).op != "scatter":
        return False
    value_axes, combine = node.attributes
    kept = [along for axis, along in enumerate(value_axes) if axis not in axes]
    is_plain = len(set(kept) - {INDEXED}) == len(kept) and value_axes.count(INDEXED) == len(axes)
    return is_plain and combine == "sum" and literal(node.operands[0]) == 0


def _sum(product: _Product, axes: Sequence[int]) -> Node:
    model = widened(product.varying[0])
    kept = [axis for axis in range(len(model.shape)) if axis not in axes]
    shape = tuple(model.shape[axis] for axis in kept)
    if _is_scattered(product, axes):
        values, value_axes = product.varying[0].operands[1], product.varying[0].attributes[0]
        labels = [value_axes[axis] for axis in kept]
        total = sum_of_products([Factor(values, range(len(values.shape)))], labels, shape, model.dtype)
    else:
        in_order = sorted(product.varying, key=lambda node: node.serial)  # So that equal sums are seen to be.
        total = summed(functools.reduce(multiplied, map(widened, in_order)), axes)
    first = tuple((0, kept.index(axis), 1) if axis in kept else (0, FIXED, 0) for axis in range(len(model.shape)))
    for op, node in product.fixed:
        total = nodes.elementwise(op, total, nodes.cast(nodes.view(node, shape, first), total.dtype))
    return nodes.elementwise("negative", total) if product.is_negative else total
