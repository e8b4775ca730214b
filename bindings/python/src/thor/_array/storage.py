"""NumPy's mutable arrays and views, over immutable nodes.

A root holds the node for its current contents. A view holds its parent and the step that leads from it; reading
applies the steps, and writing undoes them, which gives the root a new node.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeVar

from thor._array import steps
from thor._array.context import context
from thor._array.steps import Pick, Step, Windows
from thor._dtypes import DType
from thor._errors import TracingError, unsupported
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph.node import FIXED, Coordinates, Memory, Node, Shape
from thor._graph.strides import Order, Strides

Self = TypeVar("Self", bound="Storage")


def order_letter(order: str | None, default: str) -> str:
    """NumPy takes either case."""
    letter = default if order is None else str(order).upper()
    if letter not in ("K", "A", "C", "F"):
        raise ValueError(f"order must be one of 'C', 'F', 'A' or 'K', not {order!r}.")
    return letter


class Storage:
    __slots__ = (
        "__weakref__",
        "_base",
        "_is_scalar",
        "_memory",
        "_node",
        "_offset",
        "_on_write",
        "_parent",
        "_picks",
        "_seen",
        "_serial",
        "_step",
        "_strides",
        "_writeable",
    )

    _parent: Storage
    _step: Step
    _seen: Node  #: The root's node when `_node` was derived from it.

    def __init__(self, node: Node, order: Order | None = None, is_scalar: bool = False) -> None:
        self._node = node
        self._serial = next(nodes.serials)
        self._base: Storage | None = None
        #: What NumPy's would be; `None` is row-major.
        self._strides = None if order is None else layout.dense(node.shape, node.dtype.itemsize, order)
        self._offset = 0
        #: The traced part of the offset: positions, each with its stride.
        self._picks: tuple[tuple[Node, int], ...] = ()
        #: Whether NumPy would have an immutable scalar here, and not a 0-d array.
        self._is_scalar = is_scalar
        self._writeable = not is_scalar
        #: An array with these strides that is this root's alone, and once held its contents.
        self._memory: Memory | None = None
        #: Told of each write to a root, with the node that it replaced.
        self._on_write: Callable[[Storage, Node], None] | None = None

    @property
    def shape(self) -> Shape:
        """The extent of each axis."""
        return self._node.shape

    @shape.setter
    def shape(self, shape: Shape) -> None:
        raise unsupported("Assigning to .shape", [self], f"Write x = x.reshape({shape}).")

    @property
    def dtype(self) -> DType:
        """The NumPy dtype of its elements."""
        return self._node.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._node.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._node.shape)

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._node.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all its elements."""
        return self.size * self.itemsize

    @property
    def strides(self) -> Strides:
        """The bytes from one element to the next along each axis, as NumPy's array would have them."""
        return layout.dense(self.shape, self.itemsize) if self._strides is None else self._strides

    @property
    def _root(self) -> Storage:
        return self if self._base is None else self._base

    @property
    def _is_of_parts(self) -> bool:
        """Whether it is a real view of a complex array."""
        return self.dtype is not self._root.dtype

    def _order(self, order: str | None = "K") -> Order | None:
        """The layout of a copy; `None` is row-major."""
        order = order_letter(order, "K")
        if self._strides is None and order != "F":
            return None
        return layout.copy_order(self.shape, self.strides, self.itemsize, order)

    def _read(self) -> Node:
        """The current contents."""
        if self._base is None:
            return self._node
        current = self._base._node
        stale: list[Storage] = []
        view: Storage = self
        while view._base is not None and view._seen is not current:
            stale.append(view)
            view = view._parent
        for view in reversed(stale):
            view._node, view._seen = steps.take(view._parent._node, view.shape, view._step), current
        return self._node

    def _write(self, contents: Node, operation: str) -> None:
        """Replaces every element. `contents` has this shape and dtype."""
        if not self._writeable:
            raise ValueError(f"{operation}: the destination, {self.dtype} {self.shape}, is read-only. Copy it first.")
        if self._root._serial < context.body_start:
            raise TracingError(
                f"{operation}: the body of a cond or a loop cannot change an array from outside it, {self.dtype} "
                f"{self._root.shape}. Pass it as an operand or in the carry, and return it."
            )
        if 0 in self.shape:
            return
        view: Storage = self
        while view._base is not None:
            contents, view = steps.undo(view._parent._read(), view._step, view._read(), contents), view._parent
        previous, view._node = view._node, nodes.beside(contents, view._node)
        if view._on_write is not None:
            view._on_write(view, previous)

    def _view(self: Self, shape: Shape, coordinates: Coordinates) -> Self:
        offset, strides = self._offset, [0] * len(shape)
        for stride, (start, axis, step) in zip(self.strides, coordinates, strict=True):
            offset += start * stride
            if axis != FIXED:
                strides[axis] += step * stride
        return self._derive(shape, coordinates, tuple(strides), offset)

    def _reshaped(self: Self, shape: Shape) -> Self | None:
        """A view with the same elements in row-major order, or `None` where NumPy would copy."""
        strides = layout.reshaped(self.shape, self.strides, shape, self.itemsize)
        if strides is None:
            return None
        return self._derive(shape, nodes.regrouping(self.shape, shape), strides, self._offset)

    def _picked(self: Self, pick: Pick) -> Self:
        shape, strides = ((*values[: pick.axis], *values[pick.axis + 1 :]) for values in (self.shape, self.strides))
        view = self._derive(shape, pick, strides, self._offset)
        view._picks += ((pick.position, self.strides[pick.axis]),)
        return view

    def _windows(self: Self, shape: Shape, windows: Windows) -> Self:
        offset = self._offset + sum(start * own for start, own in zip(windows.offsets, self.strides, strict=True))
        pairs = list(zip(windows.steps, self.strides, strict=True))
        strides = tuple(sum(along.get(axis, 0) * own for along, own in pairs) for axis in range(len(shape)))
        view = self._derive(shape, windows, strides, offset)
        view._writeable = False
        return view

    def _derive(self: Self, shape: Shape, step: Step, strides: Strides, offset: int) -> Self:
        parent: Storage = type(self)(self._node) if self._is_scalar else self
        writeable = parent._writeable
        if parent._base is not None and step is None and parent._step is None:
            parent = parent._parent
        elif parent._base is not None and type(step) is tuple and type(parent._step) is tuple:
            step, parent = steps.compose(parent._step, step), parent._parent  # type: ignore[arg-type]
        view = type(self)(steps.take(parent._read(), shape, step))
        view._base, view._parent, view._step, view._seen = parent._root, parent, step, parent._root._node
        view._strides, view._offset, view._picks, view._writeable = strides, offset, self._picks, writeable
        return view

    def _is_same_view(self, other: Storage) -> bool:
        return self._root is other._root and self._location() == other._location()

    def _location(self) -> object:
        return self.dtype, self._offset, self._picks, self.shape, self.strides
