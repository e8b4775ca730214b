"""NumPy's rules for where elements lie. Strides are in bytes, as NumPy's are."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TypeAlias

from thor._graph.extent import typical
from thor._graph.node import Shape

Strides: TypeAlias = tuple[int, ...]
#: Axes, from the outermost in memory to the innermost.
Order: TypeAlias = Sequence[int]


def dense(shape: Shape, itemsize: int, order: Order | None = None) -> Strides:
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return tuple(strides)


def is_dense(shape: Shape, strides: Strides, itemsize: int, order: Order | None = None) -> bool:
    expected = dense(shape, itemsize, order)
    return 0 in shape or all(n == 1 or a == b for n, a, b in zip(shape, strides, expected, strict=True))


def column_major(rank: int) -> Order:
    return range(rank - 1, -1, -1)


def copy_order(shape: Shape, strides: Strides, itemsize: int, order: str = "K") -> Order:
    """The layout of `array.copy(order)`."""
    rank = len(shape)
    if order == "C" or (order != "F" and is_dense(shape, strides, itemsize)):
        return range(rank)
    if order == "F" or is_dense(shape, strides, itemsize, column_major(rank)):
        return column_major(rank)
    return range(rank) if order == "A" else sorted(range(rank), key=lambda axis: -abs(typical(strides[axis])))


def common_order(rank: int, operands: Sequence[tuple[Shape, Strides]]) -> Order:
    """The layout of a ufunc's result: the operands' own where they agree, and row-major where they do not."""
    return list(_common_order(rank, tuple(operands)))


@functools.lru_cache(maxsize=1024)  # A loop asks the same again and again.
def _common_order(rank: int, operands: tuple[tuple[Shape, Strides], ...]) -> Order:
    table = [
        [0] * (rank - len(shape)) + [abs(typical(step)) * (n != 1) for n, step in zip(shape, strides, strict=True)]
        for shape, strides in operands
    ]
    inner_first: list[int] = []
    for axis in reversed(range(rank)):
        place = len(inner_first)
        for position in reversed(range(place)):
            other = inner_first[position]
            votes = [row[axis] < row[other] for row in table if row[axis] and row[other]]
            if not all(votes):
                break
            if votes:
                place = position
        inner_first.insert(place, axis)
    return inner_first[::-1]


def reshaped(shape: Shape, strides: Strides, new_shape: Shape, itemsize: int) -> Strides | None:
    """The strides of a row-major reshape that needs no copy, if there is one."""
    if is_dense(shape, strides, itemsize):
        return dense(new_shape, itemsize)
    old = [(extent, stride) for extent, stride in zip(shape, strides, strict=True) if extent != 1]
    result = []
    run, step = 1, itemsize  # Evenly spaced elements that no new axis has taken yet.
    for extent in reversed(new_shape):
        while run % extent:
            old_extent, old_stride = old.pop()
            if run == 1:
                step = old_stride
            elif old_stride != step * run:
                return None
            run *= old_extent
        result.append(step)
        run, step = run // extent, step * extent
    return tuple(reversed(result))
