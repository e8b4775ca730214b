"""An array's shape and dtype, without the array."""

from __future__ import annotations

from typing import Any

from thor import _dtypes
from thor._array.operands import as_shape
from thor._dtypes import DType
from thor._errors import entry_point
from thor._graph.node import Shape


class Spec:
    __slots__ = ("dtype", "shape")

    def __init__(self, shape: Shape, dtype: DType) -> None:
        self.shape = shape
        self.dtype = dtype

    def __repr__(self) -> str:
        return f"thor.spec({self.shape}, {self.dtype.name!r})"


@entry_point
def spec(shape: Any, dtype: Any) -> Spec:
    """Stands for a row-major array in `plan`, so that planning needs no memory."""
    extents = as_shape(shape, "spec")
    return Spec(extents, _dtypes.require(dtype, "spec", extents))
