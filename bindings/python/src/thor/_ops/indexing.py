"""Reading with `x[key]`, `take` and `take_along_axis`."""

from __future__ import annotations

import dataclasses
import operator
from typing import Any

import numpy as np

from thor._array import memory
from thor._array import operands as convert
from thor._array.context import context
from thor._array.dispatch import implements
from thor._array.stand_in import resolve
from thor._array.steps import Pick
from thor._array.tensor import Tensor
from thor._bytecode.uses import augmented_subscripts
from thor._dtypes import BOOL, INT64, is_float, is_integer
from thor._errors import describe, listing, user_frame
from thor._graph import node as nodes
from thor._graph.extent import Extent, positions_of, typical
from thor._graph.node import FIXED, INDEXED, Node, Shape
from thor._ops import masks


@dataclasses.dataclass(eq=False, repr=False)
class Selection:
    """A key, split into the view that its basic parts give and the arrays that then index that view."""

    view: Tensor
    #: Each index array or mask, with the first axis of `view` that it applies to.
    arrays: list[tuple[int, Tensor]]
    #: Where the arrays' broadcast shape goes among the other axes of the result.
    position: int
    is_element: bool

    def indices(self) -> dict[int, Tensor]:
        """An integer array for each indexed axis of `view`."""
        indices: dict[int, Tensor] = {}
        for first, array in self.arrays:
            if array.dtype is BOOL:
                indices.update(enumerate(masks.positions(array, "Indexing with a boolean mask"), first))
            else:
                indices[first] = array
        return indices

    def is_picked(self) -> bool:
        """Whether the arrays are all traced integers, with which NumPy would give a view."""
        return all(array._is_scalar and array.dtype is not BOOL for _, array in self.arrays)

    def picked(self) -> Tensor:
        view = self.view
        for axis, index in reversed(self.arrays):
            view = view._picked(Pick(axis, _as_index("index", index, view, axis)))
        return view

    def candidates(self) -> masks.Candidates | None:
        """Every element that a mask might select, if that mask is the only array."""
        (first, mask), *others = self.arrays
        if others or mask.dtype is not BOOL:
            return None
        return masks.Candidates(self.view, mask, first, self.position)


def _parse(item: Any) -> Any:
    """`None`, `...`, a slice, an int or a tensor."""
    item = resolve(item)
    if item is None or item is Ellipsis or type(item) in (slice, int, Extent):
        return item
    if isinstance(item, (list, tuple)) and not convert.holds_symbolic(item) and np.size(item) == 0:
        item = np.array(item, dtype=INT64)
    if isinstance(item, (Tensor, np.ndarray, list, tuple, range, bool, np.bool_)):
        array = convert.as_tensor(item, "index")
        if is_float(array.dtype):
            raise IndexError(
                f"index: arrays used as indices must be of integer or boolean type, not {describe(array)}."
            )
        is_known_integer = array._is_scalar and is_integer(array.dtype) and not array._read().varying
        return operator.index(array) if is_known_integer else array
    if not hasattr(type(item), "__index__"):
        raise IndexError(
            f"index: only integers, slices, ..., None and integer or boolean arrays can index, not {item!r}."
        )
    return operator.index(item)


def _axes_used(item: Any) -> int:
    if type(item) is Tensor and item.dtype is BOOL:
        return item.ndim
    return 0 if item is None or item is Ellipsis else 1


def select(x: Tensor, key: Any) -> Selection:
    items = [_parse(item) for item in (key if isinstance(key, tuple) else (key,))]
    spare = x.ndim - sum(map(_axes_used, items))
    ellipses = sum(item is Ellipsis for item in items)
    if spare < 0:
        raise IndexError(f"index: too many indices for {describe(x)}: {x.ndim - spare} were given.")
    if ellipses > 1:
        raise IndexError("index: an index can only have a single ellipsis ('...').")

    shape: list[int] = []
    coordinates: list[tuple[int, int, int]] = []
    arrays: list[tuple[int, Tensor]] = []
    advanced: list[tuple[int, int]] = []  # Among arrays, an int counts as one: its place in the key and in the view.

    def keep_axes(count: int) -> None:
        for extent in x.shape[len(coordinates) : len(coordinates) + count]:
            coordinates.append((0, len(shape), 1))
            shape.append(extent)

    for place, item in enumerate(items):
        axis = len(coordinates)
        if item is None:
            shape.append(1)
        elif item is Ellipsis:
            keep_axes(spare)
        elif type(item) is slice:
            start, length, step = positions_of(item, x.shape[axis])
            coordinates.append((start if length else 0, len(shape), 1 if length in (0, 1) else step))
            shape.append(length)
        elif type(item) in (int, Extent):
            _check_bounds("index", item, item, x, axis)
            advanced.append((place, len(shape)))
            coordinates.append((item + x.shape[axis] if item < 0 else item, FIXED, 0))
        else:
            if item.dtype is BOOL and item.shape != x.shape[axis : axis + item.ndim]:
                raise IndexError(f"index: the mask {describe(item)} does not match {describe(x)} at axis {axis}.")
            advanced.append((place, len(shape)))
            is_flag = _axes_used(item) == 0
            arrays.append((len(shape), item[None] if is_flag else item))
            shape.extend([1] * is_flag)
            keep_axes(_axes_used(item))
    keep_axes(x.ndim)

    adjacent = bool(advanced) and advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    view = x._view(tuple(shape), tuple(coordinates))
    return Selection(view, arrays, advanced[0][1] if adjacent else 0, not shape and not ellipses)


def _check_bounds(name: str, lowest: int, highest: int, x: Tensor, axis: int) -> None:
    extent = x.shape[axis]
    if lowest < -extent or highest >= extent:
        index = highest if highest >= extent else lowest
        raise IndexError(f"{name}: index {index} is out of bounds for axis {axis} with size {extent} of {describe(x)}.")


def _as_index(name: str, index: Tensor, x: Tensor, axis: int) -> Node:
    """Checks now what can be; the kernel checks the rest."""
    known = memory.value_if_cheap(index) if index.size else None
    if known is not None:
        _check_bounds(name, int(known.min()), int(known.max()), x, axis)
    elif index.size and x.shape[axis] == 0:
        _check_bounds(name, 0, 0, x, axis)
    return nodes.cast(index._read(), INT64)


def common_index_shape(indices: dict[int, Tensor]) -> Shape:
    shape = convert.broadcast_shapes([index.shape for index in indices.values()])
    if shape is None:
        raise IndexError(f"index: indexing arrays could not be broadcast together: {listing(indices.values())}.")
    return shape


@dataclasses.dataclass(eq=False, repr=False)
class Places:
    """The elements that index arrays select, as a gather or a scatter takes them."""

    shape: Shape
    indices: list[Node]
    axes: list[int]


def locate(name: str, x: Tensor, indices: dict[int, Tensor], position: int) -> Places:
    """The indices' broadcast shape goes at `position` among the axes of `x` that are not indexed."""
    common = common_index_shape(indices)
    others = [axis for axis in range(x.ndim) if axis not in indices]
    places = {axis: k if k < position else k + len(common) for k, axis in enumerate(others)}
    extents = [x.shape[axis] for axis in others]
    shape = (*extents[:position], *common, *extents[position:])
    end = position + len(common)
    operands = [
        nodes.spread(_as_index(name, index, x, axis), shape, range(end - index.ndim, end))
        for axis, index in indices.items()
        if 0 not in common
    ]
    return Places(shape, operands, [places.get(axis, INDEXED) for axis in range(x.ndim)])


def gather(name: str, x: Tensor, indices: dict[int, Tensor], position: int) -> Tensor:
    places = locate(name, x, indices, position)
    if not places.indices:
        return Tensor(nodes.beside(nodes.constant(0, x.dtype, places.shape), x._node))
    # NumPy puts the indexed axes outermost in memory.
    others = [axis for axis in range(x.ndim) if axis not in indices]
    rank = len(places.shape) - len(others)
    outer = (None if others else convert.common_order(list(indices.values()), rank)) or range(rank)
    inner = [places.axes[axis] for axis in sorted(others, key=lambda axis: -abs(typical(x.strides[axis])))]
    node = nodes.gather(x._read(), places.indices, places.axes)
    return convert.result(node, [*(position + axis for axis in outer), *inner])


def _is_being_updated() -> bool:
    frame, _ = user_frame()
    return frame.f_lasti in augmented_subscripts(frame.f_code)


@implements(operator.getitem)
def _getitem(x: Tensor, key: Any) -> Any:
    """An element of a trace's small constant is NumPy's own scalar, which Python can do anything with."""
    selection = select(x, key)
    if selection.arrays:
        if selection.is_picked() and selection.view.ndim > len(selection.arrays):
            return selection.picked()
        candidates = selection.candidates()
        if candidates is not None and candidates.mask._read().varying and _is_being_updated():
            return candidates
        return gather("index", selection.view, selection.indices(), selection.position)
    if not selection.is_element:
        return selection.view
    known = None if context.trace is None else memory.value_if_cheap(selection.view)
    return convert.result(selection.view._read()) if known is None else known[()]


def wrapped(name: str, index: Tensor, extent: int, mode: str) -> Any:
    """`index`, as a `mode` such as that of `np.take` reads it."""
    index = index.astype(INT64, copy=False)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"{name}: mode must be 'raise', 'wrap' or 'clip', not {mode!r}.")
    return index % extent if mode == "wrap" else index.clip(0, extent - 1) if mode == "clip" else index


@implements(np.take)
def take(x: Any, /, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Tensor:
    """The elements at `indices` along `axis`; by default, of the flattened array."""
    x = convert.as_tensor(x, "take")
    is_empty_list = isinstance(indices, (list, tuple)) and not indices
    index = convert.as_tensor(np.array([], INT64) if is_empty_list else indices, "take")
    if is_float(index.dtype):
        raise TypeError(f"take: indices must be integers, not {describe(index)}.")
    if axis is None or x.ndim == 0:
        x = Tensor(nodes.flatten(x._read()))
    axis = convert.as_axis(axis or 0, x.ndim, "take", x)
    index = wrapped("take", index, x.shape[axis], mode)
    return convert.result(gather("take", x, {axis: index}, axis)._read(), None, out, "take")


def locate_along(name: str, x: Tensor, index: Tensor, axis: int) -> Places:
    if not is_integer(index.dtype):
        raise IndexError(f"{name}: indices must be an integer array, not {describe(index)}.")
    if index.ndim != x.ndim:
        raise ValueError(f"{name}: {listing([x, index])} must have the same number of dimensions.")
    shape = convert.broadcast_shapes([nodes.with_extent(x.shape, axis, 1), index.shape])
    if shape is None:
        raise IndexError(f"{name}: {listing([x, index])} could not be broadcast together, apart from axis {axis}.")
    positions = nodes.broadcast(_as_index(name, index, x, axis), shape)
    return Places(shape, [positions], [INDEXED if k == axis else k for k in range(x.ndim)])


@implements(np.take_along_axis)
def take_along_axis(x: Any, /, indices: Any, axis: int | None = -1) -> Tensor:
    """For each position in `indices`, the element of `x` that is there but for its place along `axis`."""
    name = "take_along_axis"
    x, index = convert.as_tensor(x, name), convert.as_tensor(indices, name)
    if axis is None:
        x, axis = Tensor(nodes.flatten(x._read())), 0
    axis = convert.as_axis(axis, x.ndim, name, x)
    places = locate_along(name, x, index, axis)
    source = nodes.broadcast(x._read(), nodes.with_extent(places.shape, axis, x.shape[axis]))
    return Tensor(nodes.gather(source, places.indices, places.axes), convert.common_order([index], index.ndim))
