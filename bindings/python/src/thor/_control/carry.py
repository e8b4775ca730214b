"""The value that a loop hands from each trip to the next."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from thor._array.context import context
from thor._array.operands import Operand
from thor._array.tensor import Tensor
from thor._control import values
from thor._errors import describe
from thor._graph import calls
from thor._graph import node as nodes
from thor._graph.node import Node


class Carry:
    """It has the dtypes that the same loop would have in Python.

    There, a number that starts a carry and the index of `fori_loop` are weak, and take the dtype of the arrays that
    they meet. A loop's body needs one dtype for each. So the body is first *rehearsed* on Python's numbers.
    """

    def __init__(self, operation: str, initial: Any, rehearse: Callable[[Any], Any]) -> None:
        """`rehearse` takes a carry and gives the next."""
        self._operation = operation
        self._nest = values.as_operands(initial, operation)
        self._rehearse = rehearse
        self._leaves = values.leaves(self._nest)
        self._rehearsed: list[Operand] | None = None
        while any(map(values.is_weak, self._leaves)) and self._settle_some():
            self._rehearsed = None
        self._first = [values.as_tensor(leaf, operation) for leaf in self._leaves]

    def first(self) -> list[Node]:
        return values.to_nodes(self._first)

    def of(self, reals: Iterable[Node]) -> Any:
        """A carry that holds these nodes. From an iterator, it takes only as many as it needs."""
        return values.with_leaves(self._nest, values.from_nodes(self._first, iter(reals)))

    def next(self, returned: Any) -> list[Node]:
        """The nodes of what the body returned, which must be like the first carry."""
        tensors = []
        for position, (path, leaf) in enumerate(self._matched(returned)):
            first = self._first[position]
            tensor = values.as_tensor(leaf, self._operation, first.dtype)
            if tensor.dtype != first.dtype and self._keeps_dtype_in_python(position):
                tensor = Tensor(nodes.cast(tensor._read(), first.dtype))
            if (tensor.shape, tensor.dtype) != (first.shape, first.dtype):
                raise self._mismatch(path, describe(first), describe(tensor))
            tensors.append(tensor)
        return values.to_nodes(tensors)

    def _matched(self, returned: Any) -> list[tuple[str, Operand]]:
        return values.matched(self._nest, values.as_operands(returned, self._operation), self._mismatch)

    def _mismatch(self, path: str, first: str, returned: str) -> Exception:
        return TypeError(
            f"{self._operation}: carry{path} starts as {first}, but the body makes it {returned}. A carry keeps its "
            "structure, shapes and dtypes: change the first value, or convert what the body returns."
        )

    def _rehearsal(self) -> list[Operand]:
        """The next carry, or nothing if the body does with a number what only an array allows."""
        if self._rehearsed is None:
            stand_ins = [_stand_in(leaf) for leaf in self._leaves]
            outer, context.is_rehearsal = context.is_rehearsal, True
            try:
                with values.in_body():
                    returned = self._rehearse(values.with_leaves(self._nest, stand_ins))
                self._rehearsed = [leaf for _, leaf in self._matched(returned)]
            except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError):
                self._rehearsed = []  # A real fault recurs when the body is traced.
            finally:
                context.is_rehearsal = outer
        return self._rehearsed

    def _settle_some(self) -> bool:
        """Gives numbers the type that one trip gives them. Returns whether any changed."""
        changed = False
        for position, (leaf, after) in enumerate(zip(self._leaves, self._rehearsal(), strict=False)):
            if not values.is_weak(leaf):
                continue
            after = values.as_tensor(after, self._operation) if _outranks(after, leaf) else after
            if type(after) is Tensor:
                self._leaves[position], changed = values.as_tensor(leaf, self._operation, after.dtype), True
        return changed

    def _keeps_dtype_in_python(self, position: int) -> bool:
        dtype, after = self._first[position].dtype, self._rehearsal()[position : position + 1]
        return bool(after) and type(after[0]) is Tensor and after[0].dtype == dtype


def _outranks(after: Operand, number: Operand) -> bool:
    """Whether a number has become one of a wider kind, as an int does that is divided."""
    return values.is_weak(after) and type(values.one_like(after) * values.one_like(number)) is not number.__class__


def _stand_in(leaf: Operand) -> Any:
    return unknown_like(leaf) if type(leaf) is Tensor else values.one_like(leaf)


def unknown_like(model: Tensor, skipped_axes: int = 0) -> Tensor:
    """An array with no value, for a rehearsal."""
    parts = nodes.parts(model._node)
    reals: Iterator[Node] = (calls.parameter(model.shape[skipped_axes:], part.dtype) for part in parts)
    return values.from_nodes([model], reals)[0]
