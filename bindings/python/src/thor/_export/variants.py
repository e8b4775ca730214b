"""The search for every kernel that some size of a program's named dimensions selects.

A kernel changes with thresholds on sizes and with their remainders, and a contraction's with an estimate of cycles that
depends on both. Nothing lists the outcomes, so the planner is asked: at every small size, along a ladder of large ones,
between neighbours that differ, where sizes coincide, around each find, and at random until that has long found nothing.
"""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeAlias

Point: TypeAlias = tuple[int, ...]
#: The sources that the dimensions select at these sizes, or `None` if the program cannot run there.
Probe: TypeAlias = Callable[[Point], "frozenset[str] | None"]

_DENSE = 64
_LARGEST_BITS = 42
#: The other dimensions' sizes while one is swept.
_BASES = (1, 67, 1024)
_GRANULES = (1, 1, 1, 2, 3, 4, 6, 8, 12, 16, 32, 48, 64, 128, 256, 1024)
#: For each dimension, how many random sizes in a row must find nothing.
_PATIENCE = 200
#: How often a random size is that of another dimension, or a landmark's.
_COINCIDENCE = 0.3
#: Tries for one random point that has not been seen, and at which the program runs.
_DRAWS = 20


def find_sources(count: int, probe: Probe, landmarks: Collection[int] = ()) -> set[str]:
    """`count` is the number of dimensions. A size that equals one of `landmarks` may share a loop or a constant."""
    if count == 0:
        return set(probe(()) or ())
    search = _Search(probe)
    special = sorted({size for mark in landmarks if mark > 1 for size in (mark - 1, mark + 1, *_divisors(mark))})
    limits = [0] * count
    for axis, base in itertools.product(range(count), _BASES):
        limits[axis] = max(limits[axis], search.sweep((base,) * count, axis))
        for size in special:
            search.visit(_moved((base,) * count, axis, size))
    generator, quiet = random.Random(0), 0
    while search.finds or quiet < _PATIENCE * count:
        if search.finds:
            quiet = 0
            for point in _neighbours(search.finds.pop()):
                search.visit(point)
        else:
            quiet += 1
            draws = (_random_point(generator, limits, special) for _ in range(_DRAWS))
            next(filter(search.is_fresh_and_runs, draws), None)
    return set(search.sources)


class _Search:
    def __init__(self, probe: Probe) -> None:
        self.sources: dict[str, int] = {}  #: With a number for each.
        self.finds: list[Point] = []  #: Points that gave a new source, and whose neighbours are yet to be seen.
        self._probe = probe
        self._outcomes: dict[Point, frozenset[int] | None] = {}
        self._bisected: set[tuple[Point, int, int]] = set()

    def visit(self, point: Point) -> frozenset[int] | None:
        if point not in self._outcomes:
            sources = self._probe(point)
            if sources and not sources <= self.sources.keys():
                self.finds.append(point)
            numbers = [self.sources.setdefault(source, len(self.sources)) for source in sorted(sources or ())]
            self._outcomes[point] = None if sources is None else frozenset(numbers)
        return self._outcomes[point]

    def is_fresh_and_runs(self, point: Point) -> bool:
        return point not in self._outcomes and self.visit(point) is not None

    def sweep(self, base: Point, axis: int) -> int:
        """Returns the power of two beyond which this dimension cannot run."""
        for size in range(1, _DENSE + 1):
            self.visit(_moved(base, axis, size))
        limit = 0
        for bits in range(_DENSE.bit_length() - 1, _LARGEST_BITS):
            for remainder in (0, 1):
                self._bisect(base, axis, 2**bits + remainder, 2 ** (bits + 1) + remainder)
            if self.visit(_moved(base, axis, 2**bits)) is not None:
                limit = bits + 1
        return limit

    def _bisect(self, base: Point, axis: int, low: int, high: int) -> None:
        """Finds where each kernel of `low` is dropped: two thresholds that are close have another between them."""
        pending = [low]
        while pending:
            start = pending.pop()
            first, last = (self.visit(_moved(base, axis, size)) for size in (start, high))
            for kernel in sorted(first - last if first and last else ()):
                if (base, axis, kernel) not in self._bisected:
                    self._bisected.add((base, axis, kernel))
                    pending.append(self._end_of(kernel, base, axis, start, high))

    def _end_of(self, kernel: int, base: Point, axis: int, low: int, high: int) -> int:
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if kernel in (self.visit(_moved(base, axis, middle)) or ()) else (low, middle)
        return high


def _moved(point: Point, axis: int, size: int) -> Point:
    return (*point[:axis], size, *point[axis + 1 :])


def _neighbours(point: Point) -> Iterator[Point]:
    for axis, size in enumerate(point):
        rounded = (math.ceil(size / granule) * granule for granule in set(_GRANULES))
        for other in {size - 1, size + 1, size // 2, size * 2, *rounded, *range(1, 6), *point} - {0}:
            yield _moved(point, axis, other)


def _divisors(number: int) -> list[int]:
    """The sizes that give `number` when a small factor multiplies them."""
    return [number // factor for factor in range(1, _DENSE + 1) if number % factor == 0]


def _random_point(generator: random.Random, limits: Sequence[int], special: Sequence[int]) -> Point:
    point = [_random_size(generator, limit) for limit in limits]
    for axis in range(len(point)):
        if generator.random() < _COINCIDENCE:
            point[axis] = generator.choice(special if special and generator.random() < 0.5 else point)
    return tuple(point)


def _random_size(generator: random.Random, limit: int) -> int:
    """Every order of magnitude occurs, the small ones most, since they have most thresholds."""
    size = 2 ** (max(limit, _DENSE.bit_length()) * generator.random() ** 2)
    granule = generator.choice([granule for granule in _GRANULES if granule <= size])
    return int(size) // granule * granule
