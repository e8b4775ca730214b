"""How an axis is split into blocks, and which argument made it so."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from thor._dask.layers import Chunks, Labels
from thor._graph.node import Shape


class Split(NamedTuple):
    chunks: Chunks  #: Two or more, none of them empty.
    #: For errors: each is the description of a Dask argument, and one of its axes.
    origins: frozenset[tuple[str, int]]


#: For each axis of a node; `None` where it is whole.
Splits: TypeAlias = "tuple[Split | None, ...]"


def split_into(chunks: Iterable[int], origins: frozenset[tuple[str, int]]) -> Split | None:
    extents = tuple(int(extent) for extent in chunks if extent)
    return Split(extents, origins) if len(extents) > 1 else None


def origins_of(splits: Iterable[Split | None]) -> frozenset[tuple[str, int]]:
    return frozenset(origin for split in splits if split for origin in split.origins)


def common(splits: Sequence[Split | None]) -> Split | None:
    """That whose largest block is smallest. Cutting wherever any of them does would make slivers."""
    candidates = [split.chunks for split in splits if split]
    return split_into(min(candidates, key=lambda chunks: (max(chunks), len(chunks)), default=()), origins_of(splits))


def chunks_of(shape: Shape, splits: Splits) -> tuple[Chunks, ...]:
    return tuple(split.chunks if split else (extent,) for extent, split in zip(shape, splits, strict=True))


def grid_of(splits: Sequence[Split | None]) -> tuple[tuple[Chunks, ...], Labels]:
    """A grid with an axis for each of `splits` that is one, and the label of each."""
    axes = [axis for axis, split in enumerate(splits) if split]
    labels = tuple(axes.index(axis) if split else None for axis, split in enumerate(splits))
    return tuple(split.chunks for split in splits if split), labels


def cannot_split(what: str, splits: Sequence[Split | None]) -> ValueError:
    origins = sorted(origins_of(splits))
    axes = " and ".join(f"axis {axis} of {name}" for name, axis in origins)
    return ValueError(
        f"jit: {what} cannot be split over the chunks along {axes}. "
        f"Rechunk to one chunk along it first, as in .rechunk({{{origins[0][1]}: -1}})."
    )
