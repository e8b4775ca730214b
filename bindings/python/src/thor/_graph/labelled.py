"""Sums of products over labelled axes: what `matmul`, `einsum` and their kin all come down to."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple, TypeAlias

from thor import _dtypes
from thor._dtypes import BOOL, FLOAT32, DType
from thor._graph import node as nodes
from thor._graph.node import FIXED, Node, Shape

Labels: TypeAlias = Sequence[Hashable]
#: At each step, the positions of the factors that leave the list. Their product joins it at the end.
Path: TypeAlias = Sequence[Sequence[int]]


class Factor(NamedTuple):
    node: Node
    labels: Labels


def sum_of_products(
    factors: Sequence[Factor], labels: Labels, shape: Shape, dtype: DType, path: Path | None = None
) -> Node:
    """Multiplies `factors` in `dtype`, and sums over each label that is not among the result's `labels`.

    Axes of extent one broadcast, and a label that one factor repeats takes its diagonal.
    """
    pending = [_simplified(Factor(nodes.cast(node, dtype), own)) for node, own in factors]
    if any(0 in factor.node.shape for factor in pending):
        return nodes.constant(0, dtype, shape)
    working = _dtypes.unpacked(dtype) if _is_one_step(pending, labels) else _dtypes.widened(dtype)  # To round once.
    pending = [Factor(nodes.cast(node, working), own) for node, own in pending]

    for positions in path or [range(len(pending))]:
        group = [pending[position] for position in positions]
        pending = [factor for position, factor in enumerate(pending) if position not in positions]
        product = group.pop(0)
        while group:
            other = group.pop(0)
            product = _contracted(product, other, [*labels, *(x for rest in pending + group for x in rest.labels)])
        pending.append(product)
    (product,) = pending
    node, own = _summed(product, labels)
    return nodes.spread(nodes.cast(node, dtype), shape, [labels.index(label) for label in own])


def _simplified(factor: Factor) -> Factor:
    """The same values, with no axis of extent one and no label twice."""
    axes = list(zip(factor.labels, factor.node.shape, strict=True))
    extents = {label: extent for label, extent in axes if extent != 1}
    labels = list(extents)
    coordinates = tuple((0, FIXED, 0) if extent == 1 else (0, labels.index(label), 1) for label, extent in axes)
    return Factor(nodes.view(factor.node, tuple(extents.values()), coordinates), labels)


def _is_one_step(factors: Sequence[Factor], labels: Labels) -> bool:
    return len(factors) == 2 and (set(factors[0].labels) ^ set(factors[1].labels)) <= set(labels)


def _summed(factor: Factor, kept: Collection[Hashable]) -> Factor:
    axes = tuple(axis for axis, label in enumerate(factor.labels) if label not in kept)
    node = nodes.reduce(factor.node, "max" if factor.node.dtype is BOOL else "sum", axes)
    return Factor(node, [label for label in factor.labels if label in kept])


def _contracted(left: Factor, right: Factor, needed: Labels) -> Factor:
    """The product, summed over each label that is not `needed`. It has the others in that order."""
    left, right = _summed(left, [*needed, *right.labels]), _summed(right, [*needed, *left.labels])
    extents = dict(zip([*left.labels, *right.labels], left.node.shape + right.node.shape, strict=True))
    kept = [label for label in dict.fromkeys(needed) if label in extents]
    summed = [label for label in extents if label not in kept]
    shape = tuple(extents[label] for label in kept)
    numbers = {label: kept.index(label) if label in kept else ~summed.index(label) for label in extents}
    left_axes, right_axes = (tuple(numbers[label] for label in factor.labels) for factor in (left, right))

    dtype = left.node.dtype
    if not summed:
        operands = nodes.spread(left.node, shape, left_axes), nodes.spread(right.node, shape, right_axes)
        return Factor(nodes.elementwise("bitwise_and" if dtype is BOOL else "multiply", *operands), kept)
    working = FLOAT32 if dtype is BOOL else dtype  # A float's count of true pairs never wraps round to zero.
    product = nodes.contract(
        nodes.cast(left.node, working), nodes.cast(right.node, working), left_axes, right_axes, shape
    )
    return Factor(nodes.cast(product, dtype), kept)
