"""A Dask array that a traced function was given or has captured."""

from __future__ import annotations

import math
from typing import Any, NoReturn

from thor import _dtypes
from thor._array.operands import check_array_type
from thor._array.tensor import Tensor
from thor._errors import TracingError, describe
from thor._graph import node as nodes
from thor._graph.node import Source
from thor._spec import Spec


class DaskInput(Source):
    """It has no memory, so it is no operand of a call."""

    abstract = varying = True

    def __init__(self, origin: Any) -> None:
        check_array_type(origin._meta, "jit")
        if unknown := [axis for axis, extent in enumerate(origin.shape) if math.isnan(extent)]:
            raise ValueError(
                f"jit: the chunk sizes along axis {unknown[0]} of a Dask array, {describe(origin)}, are unknown. "
                "Call its compute_chunk_sizes() first."
            )
        shape = tuple(map(int, origin.shape))
        dtype = _dtypes.require(origin.dtype, "jit", shape)
        super().__init__(Spec(shape, dtype).outline())
        self.origin = origin
        self.node = nodes.read(self, dtype)
        self.tensor = Tensor(self.node)
        self.tensor._on_write = self._refuse_write

    def read(self) -> NoReturn:
        raise TracingError(f"The contents of a Dask array, {describe(self.node)}, are needed. Compute it first.")

    def _refuse_write(self, *_: Any) -> NoReturn:
        raise TypeError(
            f"jit: cannot write to a Dask array, {describe(self.node)}. "
            "Write to x.copy(), or use `x = x + y` for `x += y`, and return the result."
        )
