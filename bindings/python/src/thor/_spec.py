"""An array's shape and dtype, without the array."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

from thor import _dtypes, _nest
from thor._dtypes import DType
from thor._errors import entry_point
from thor._graph import extent


class Spec:
    __slots__ = ("dtype", "shape")

    def __init__(self, shape: tuple[Any, ...], dtype: DType) -> None:
        self.shape = shape  #: Of ints, and the names of dimensions.
        self.dtype = dtype

    def outline(self) -> Any:
        """What a trace has in place of the array."""
        return Spec(tuple(extent.named(size) if type(size) is str else size for size in self.shape), self.dtype)

    def __repr__(self) -> str:
        return f"thor.spec({self.shape}, {self.dtype.name!r})"


@entry_point
def spec(shape: Any, dtype: Any) -> Spec:
    """Stands for a row-major array in `plan` and `export`, which then need no memory.

    For `export`, a string in `shape` names a dimension that is any size from 1 up.
    """
    is_sequence = isinstance(shape, Iterable) and not isinstance(shape, str) and getattr(shape, "ndim", 1) != 0
    entries = shape if is_sequence else [shape]
    sizes: tuple[Any, ...] = tuple(str(x) if isinstance(x, str) else operator.index(x) for x in entries)
    for size in sizes:
        if isinstance(size, str) and not size.isidentifier():
            raise ValueError(f"spec: {size!r} cannot name a dimension. Use one word, such as 'batch'.")
        if isinstance(size, int) and size < 0:
            raise ValueError(f"spec: negative dimensions are not allowed, but the shape is {sizes}.")
    return Spec(sizes, _dtypes.require(dtype, "spec", sizes))


def require_sizes(arguments: Any) -> None:
    for leaf in _nest.leaves(arguments):
        if type(leaf) is Spec and str in map(type, leaf.shape):
            raise TypeError(f"plan: {leaf} names a dimension, but a plan is for one size. Give it a number.")
