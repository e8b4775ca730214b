"""An input that each call supplies."""

from __future__ import annotations

from typing import Any

from thor._array.memory import escaped_error, is_writeable
from thor._array.tensor import Tensor
from thor._dtypes import DType
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph.node import Memory, Source


class Argument(Source):
    def __init__(self, operand: int, array: Memory, dtype: DType, **traits: bool) -> None:
        """`traits` are those of a `Source`."""
        super().__init__(array)
        self.varying = True
        vars(self).update(traits)
        self.operand = operand  #: Its place among the operands of a call.
        self.origin: Any = array  #: What the caller passed.
        self.is_pinned = False  #: Whether Python has read it, so that the trace holds for this value only.
        self.is_written = False
        self.node = nodes.read(self, dtype)
        self.tensor = Tensor(self.node, is_scalar=self.by_value)
        if not self.abstract and not self.by_value:
            self.tensor._writeable = is_writeable(array)
            self.tensor._strides = None if array.strides == layout.dense(array.shape, array.itemsize) else array.strides

    def read(self) -> Memory:
        if self.varying:
            raise escaped_error(self.node)
        self.is_pinned = True
        return self.array

    def retire(self) -> None:
        """Lets go of the caller's array, which must not wait for the garbage collector."""
        if not self.by_value:
            del self.array, self.origin
        self.tensor._on_write = None
