"""What the workers run. Each task is pure, and holds none of the user's code."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from thor import _dtypes, _thor
from thor._array.operands import check_array_type
from thor._dask import workers
from thor._dtypes import Array, DType
from thor._errors import describe
from thor._export.vocabulary import Leaf, decode_nodes
from thor._graph import strides as layout
from thor._graph.lowering import Lowered, Output
from thor._graph.node import Node, Shape, Source, reachable, read


class _Scalar(Source):
    __slots__ = ()
    by_value = True


def extent_name(label: int) -> str:
    return f"n{label}"


@dataclasses.dataclass(frozen=True)
class BlockProgram:
    """Computes one block of each of several arrays, wherever the block lies and whatever its size."""

    #: In JSON, nodes as a stored program has them, and the numbers of the results. A leaf is a `block`, one of
    #: `scalars`, or the `start` of this block along an axis of the grid.
    text: str
    scalars: tuple[Array, ...]
    device: str
    fast_math: bool
    block_count: int

    def __call__(self, region: Sequence[slice], *blocks: Any) -> list[Any]:
        workers.adapt_to_worker()
        for block in blocks:
            check_array_type(block, "jit")
        leaves = {
            "block": [np.asarray(block) for block in blocks],
            "scalar": list(self.scalars),
            "start": [np.array(span.start, np.int64) for span in region],
        }
        extents = tuple(int(span.stop - span.start) for span in region)
        layouts = tuple((x.shape, x.strides, x.dtype, x.flags.aligned) for x in leaves["block"])
        slot = _slot((self.text, self.device, self.fast_math, extents, layouts))
        if not slot:
            slot.append(self._load(extents, leaves))
        program, inputs = slot[0]
        with workers.sharing_cores(self.block_count):
            results = program.run([leaves[kind][number] for kind, number in inputs])
        return [result if result.ndim else result[()] for result in results]

    def _load(self, extents: Shape, leaves: dict[str, list[Array]]) -> tuple[_thor.Program, list[tuple[str, int]]]:
        places: dict[Source, tuple[str, int]] = {}

        def leaf(kind: str, shape: Shape, dtype: DType, number: int) -> Node:
            array = leaves[kind][number]
            if array.shape != shape or _dtypes.find(array.dtype) is not dtype:
                raise ValueError(
                    f"jit: a Dask array declares a chunk to be {dtype} {shape}, but it is {describe(array)}. "
                    "Give the function that made the array, such as map_blocks, the right dtype= and chunks=."
                )
            source = Source(array) if kind == "block" else _Scalar(array)
            places[source] = kind, number
            return read(source, dtype)

        entries, numbers = json.loads(self.text)
        sizes = {extent_name(label): extent for label, extent in enumerate(extents)}
        made = decode_nodes(entries, sizes, {kind: Leaf(("number",), functools.partial(leaf, kind)) for kind in leaves})
        outputs = [Output(made[k], layout.dense(made[k].shape, made[k].dtype.itemsize)) for k in numbers]
        lowered = Lowered(reachable(made[k] for k in numbers), outputs, (), on_host=self.device == "cpu")
        program = lowered.load(self.device, self.fast_math, stays=[False] * len(outputs))
        return program, [places[source] for source in lowered.sources]


@functools.lru_cache(maxsize=256)
def _slot(key: Hashable) -> list[Any]:
    """Where a loaded program is kept. Making one takes the blocks, which must not be kept with it."""
    return []


def combine(ufunc: np.ufunc, partials: list[Array]) -> Array:
    """Pairwise, so that sums stay accurate."""
    if len(partials) == 1:
        return partials[0]
    half = len(partials) // 2
    with np.errstate(all="ignore"):
        return ufunc(combine(ufunc, partials[:half]), combine(ufunc, partials[half:]))  # type: ignore[no-any-return]


def last_along(block: Array, axis: int) -> Array:
    return np.take(block, [-1], axis)
