"""Boolean masks. How many elements one selects is known for a lazy tensor, but not while tracing."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thor._array import memory
from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import BOOL
from thor._errors import describe, entry_point
from thor._graph import node as nodes
from thor._graph.node import Node, Shape

ADVICE = (
    "A shape cannot depend on data inside jit. Keep every element instead, as in np.where(mask, x, 0), "
    "x[...] = np.where(mask, new, x) or x.sum(where=mask); or do this on lazy tensors, outside jit."
)


def require_values(purpose: str, *tensors: Tensor) -> None:
    """Raises if a trace cannot know `tensors`, which decide a shape."""
    for tensor in tensors:
        if tensor._read().varying:
            memory.contents_of(tensor, purpose, ADVICE)


def positions(x: Tensor, purpose: str) -> tuple[Tensor, ...]:
    """The coordinates of the true elements. Of a GPU's array, only their number comes to the host."""
    require_values(purpose, x)
    if not x._read().gpu:
        return tuple(convert.copy_of(part, purpose) for part in memory.value_of(x, purpose).nonzero())
    mask = x.astype(BOOL).reshape(-1)
    flat = (~mask).argsort()[: int(mask.sum())]
    strides = [math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]
    return tuple(flat // stride % extent for stride, extent in zip(strides, x.shape, strict=True))


@implements(np.nonzero)
def nonzero(x: Any, /) -> tuple[Tensor, ...]:
    """For each axis, the positions of the elements that are not zero. Inside `jit`, `x` must be a constant."""
    x = convert.as_tensor(x, "nonzero")
    if x.ndim == 0:
        raise ValueError(f"nonzero: {describe(x)} has no axes. Use np.atleast_1d.")
    return positions(x, "nonzero (or where with one argument)")


def _shape_of(value: Any) -> Shape:
    return convert.as_tensor(value, "assignment").shape if convert.holds_symbolic(value) else np.shape(value)


def _in_place(name: str) -> Callable[[Candidates, Any], Candidates]:
    def update(self: Candidates, other: Any) -> Candidates:
        if not self.is_uniform(other):
            require_values("Updating x[mask] with a value for each selected element", self.mask)
        if len(_shape_of(other)) > self._trailing:
            other = Tensor(self._unfolded(convert.as_tensor(other, "assignment")._read()))
        getattr(self.values, name)(other)
        return self

    return entry_point(update)


class Candidates:
    """`view[mask]` as it would be if the mask were true everywhere. It stands for that in `x[mask] += 1`."""

    def __init__(self, view: Tensor, mask: Tensor, first: int, position: int) -> None:
        """The mask applies from the axis `first` of `view`. The elements run along the axis `position`."""
        self.view, self.mask, self._position = view, mask, position
        self._masked = range(first, first + mask.ndim)
        others = [axis for axis in range(view.ndim) if axis not in self._masked]
        self._axes = [*others[:position], *self._masked, *others[position:]]
        self._trailing = len(others) - position

    def uniform_shape(self) -> Shape:
        """That of a value that every selected element takes."""
        extents = [self.view.shape[axis] for axis in self._axes]
        return (*extents[: self._position], 1, *extents[self._position + self.mask.ndim :])

    def is_uniform(self, value: Any) -> bool:
        shape = _shape_of(value)
        return len(shape) <= self._trailing or shape[-self._trailing - 1] == 1

    def _unfolded(self, uniform: Node) -> Node:
        """With an axis for each of the mask's, in the place of the one that runs over the selected elements."""
        run = len(uniform.shape) - self._trailing - 1
        return nodes.reshape(uniform, (*uniform.shape[:run], *[1] * self.mask.ndim, *uniform.shape[run + 1 :]))

    @functools.cached_property
    def values(self) -> Tensor:
        """A copy that keeps the mask's axes apart. The other elements are ones, which give no gradient a NaN."""
        view = self.view._read()
        harmless = nodes.elementwise("where", self._chosen(), view, nodes.constant_like(1, view))
        return Tensor(harmless).transpose(self._axes).copy()

    def _chosen(self) -> Node:
        return nodes.spread(self.mask._read(), self.view.shape, self._masked)

    def merged(self, values: Node) -> Node:
        """The contents of the view, with `values` where the mask is true."""
        shape = self.view.shape
        if len(values.shape) != len(shape):
            values = self._unfolded(values)
        return nodes.elementwise("where", self._chosen(), nodes.spread(values, shape, self._axes), self.view._read())

    __iadd__, __isub__, __imul__ = _in_place("__iadd__"), _in_place("__isub__"), _in_place("__imul__")
    __itruediv__, __ifloordiv__ = _in_place("__itruediv__"), _in_place("__ifloordiv__")
    __imod__, __ipow__ = _in_place("__imod__"), _in_place("__ipow__")
    __iand__, __ior__, __ixor__ = _in_place("__iand__"), _in_place("__ior__"), _in_place("__ixor__")
    __ilshift__, __irshift__ = _in_place("__ilshift__"), _in_place("__irshift__")
