"""Functions that return views."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.storage import order_letter
from thor._array.tensor import Tensor
from thor._errors import describe
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph.node import FIXED, Shape


def permuted(x: Tensor, axes: Sequence[int]) -> Tensor:
    if x._is_scalar:
        return x
    return x._view(tuple(x.shape[axis] for axis in axes), tuple((0, axes.index(k), 1) for k in range(x.ndim)))


def sliced(x: Tensor, axis: int, part: slice) -> Tensor:
    return x[(*[slice(None)] * axis, part)]


@implements(np.transpose)
def permute_dims(x: Any, /, axes: Any = None) -> Tensor:
    """A view whose axis `k` is `axes[k]` of `x`. By default the axes are reversed."""
    x = convert.as_tensor(x, "permute_dims")
    if axes is None:
        return permuted(x, range(x.ndim)[::-1])
    if len(convert.as_integers(axes)) != x.ndim:
        raise ValueError(f"permute_dims: axes {axes} don't match {describe(x)}.")
    return permuted(x, convert.as_axes(axes, x.ndim, "permute_dims", x))


@implements(np.ndarray.transpose)
def _transpose_method(x: Tensor, *axes: Any) -> Tensor:
    return permute_dims(x, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes)
def _swapaxes(x: Any, /, axis1: int, axis2: int) -> Tensor:
    x = convert.as_tensor(x, "swapaxes")
    first, second = (convert.as_axis(axis, x.ndim, "swapaxes", x) for axis in (axis1, axis2))
    return permuted(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Tensor:
    """A view with the last two axes swapped."""
    x = convert.as_tensor(x, "matrix_transpose")
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose: {describe(x)} has fewer than two axes.")
    return _swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(x: Any, /, source: Any, destination: Any) -> Tensor:
    """A view with the axes `source` at the positions `destination`."""
    x = convert.as_tensor(x, "moveaxis")
    moved, places = (convert.as_axes(axes, x.ndim, "moveaxis", x) for axes in (source, destination))
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: source {source} and destination {destination} differ in length.")
    others = (axis for axis in range(x.ndim) if axis not in moved)
    return permuted(x, [moved[places.index(k)] if k in places else next(others) for k in range(x.ndim)])


def _complete(shape: Shape, x: Tensor) -> Shape:
    """Works out an extent of -1."""
    known = math.prod(extent for extent in shape if extent >= 0)
    unknown = sum(extent < 0 for extent in shape)
    if unknown > 1:
        raise ValueError(f"reshape: can only specify one unknown dimension, but the shape is {shape}.")
    if (known == 0 or x.size % known) if unknown else known != x.size:
        raise ValueError(f"reshape: cannot reshape {describe(x)}, of size {x.size}, into shape {shape}.")
    return tuple(x.size // known if extent < 0 else extent for extent in shape)


@implements(np.reshape)
def reshape(x: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tensor:
    """The same elements in a new shape: a view where NumPy's would be."""
    x = convert.as_tensor(x, "reshape")
    shape = _complete(convert.as_integers(shape), x)
    order = order_letter(order, "C")
    if order == "K":
        raise ValueError(f"reshape: order must be 'C', 'F' or 'A', not {order!r}.")
    if order == "F" or (order == "A" and x.flags.f_contiguous and not x.flags.c_contiguous):
        return permute_dims(reshape(permute_dims(x), shape[::-1], copy=copy))
    if x._is_scalar and not shape:
        return x  # type: ignore[no-any-return]
    view: Tensor | None = None if copy else x._reshaped(shape)
    if view is None and copy is False:
        raise ValueError(f"reshape: {describe(x)} with strides {x.strides} cannot become {shape} without a copy.")
    return Tensor(nodes.reshape(x._read(), shape)) if view is None else view


@implements(np.ndarray.reshape)
def _reshape_method(x: Tensor, *shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
    return reshape(x, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@implements(np.ravel)
def _ravel(x: Any, /, order: str = "C") -> Tensor:
    x = convert.as_tensor(x, "ravel")
    order = order_letter(order, "C")
    # Unlike a copy's layout, the order of a walk through memory leaves a broadcast axis where it is.
    x = permuted(x, (convert.common_order([x], x.ndim) if order == "K" else x._order(order)) or range(x.ndim))
    return reshape(x, -1, copy=None if layout.is_dense(x.shape, x.strides, x.itemsize) else True)


@implements(np.ndarray.flatten)
def _flatten(x: Tensor, order: str = "C") -> Tensor:
    return Tensor(_ravel(x, order)._read())


@implements(np.expand_dims)
def expand_dims(x: Any, /, axis: Any = 0) -> Tensor:
    """A view with an axis of extent one at each position in `axis`."""
    x = convert.as_tensor(x, "expand_dims")
    rank = x.ndim + len(convert.as_integers(axis))
    added = convert.as_axes(axis, rank, "expand_dims", x)
    extents = iter(x.shape)
    return reshape(x, [1 if k in added else next(extents) for k in range(rank)])


@implements(np.squeeze)
def squeeze(x: Any, /, axis: Any = None) -> Tensor:
    """A view without the axes in `axis`; by default, without any of extent one."""
    x = convert.as_tensor(x, "squeeze")
    if axis is None or (x.ndim == 0 and axis in (0, -1)):
        return reshape(x, [extent for extent in x.shape if extent > 1 or extent < 1])
    dropped = convert.as_axes(axis, x.ndim, "squeeze", x)
    if any(x.shape[k] != 1 for k in dropped):
        raise ValueError(f"squeeze: axis {axis} of {describe(x)} does not have extent one.")
    return reshape(x, [extent for k, extent in enumerate(x.shape) if k not in dropped])


@implements(np.flip)
def flip(x: Any, /, axis: Any = None) -> Tensor:
    """A view that runs backwards along `axis`; by default, along every axis."""
    x = convert.as_tensor(x, "flip")
    flipped = convert.as_axes(axis, x.ndim, "flip", x)
    return x[tuple(slice(None, None, -1 if k in flipped else 1) for k in range(x.ndim))]  # type: ignore[no-any-return]


implements(np.flipud)(lambda x, /: flip(x, 0))
implements(np.fliplr)(lambda x, /: flip(x, 1))


@implements(np.broadcast_to)
def broadcast_to(x: Any, /, shape: Any, subok: bool = False) -> Tensor:
    """A read-only view of `x`, repeated to fill `shape`."""
    x = convert.as_tensor(x, "broadcast_to")
    shape = convert.as_shape(shape, "broadcast_to")
    if convert.broadcast_shapes([x.shape, shape]) != shape:
        raise ValueError(f"broadcast_to: cannot broadcast {describe(x)} to shape {shape}.")
    view: Tensor = x._view(shape, nodes.broadcasting(x.shape, shape))
    view._writeable = False
    return view


@implements(np.broadcast_arrays)
def broadcast_arrays(*arrays: Any, subok: bool = False) -> tuple[Tensor, ...]:
    """Views of `arrays` that all have one shape."""
    tensors = [convert.as_tensor(x, "broadcast_arrays") for x in arrays]
    shape = convert.common_shape(tensors, "broadcast_arrays")
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in tensors)


@implements(getattr(np, "unstack", None))
def unstack(x: Any, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The views at each position along `axis`."""
    return tuple(moveaxis(x, axis, 0))


@implements(np.array_split)
def _array_split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    x = convert.as_tensor(x, "split")
    axis = convert.as_axis(axis, x.ndim, "split", x)
    if np.ndim(indices_or_sections) > 0:
        cuts = list(convert.as_integers(indices_or_sections))
    elif (count := operator.index(indices_or_sections)) > 0:
        size, longer = divmod(x.shape[axis], count)
        cuts = [k * size + min(k, longer) for k in range(1, count)]
    else:
        raise ValueError(f"split: the number of sections must be positive, not {count}.")
    return [sliced(x, axis, slice(start, stop)) for start, stop in zip([None, *cuts], [*cuts, None], strict=True)]


@implements(np.split)
def _split(x: Any, /, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    parts = _array_split(x, indices_or_sections, axis)
    if np.ndim(indices_or_sections) == 0 and parts[0].shape != parts[-1].shape:
        raise ValueError(f"split: axis {axis} of {describe(x)} does not divide into {indices_or_sections} equal parts.")
    return parts


@implements(np.diagonal)
def _diagonal(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    row, column, last = max(-offset, 0), max(offset, 0), x.ndim - 2
    length = max(min(x.shape[-2] - row, x.shape[-1] - column), 0)
    pair = ((row, last, 1), (column, last, 1)) if length else ((0, FIXED, 0),) * 2
    view: Tensor = x._view((*x.shape[:last], length), (*[(0, k, 1) for k in range(last)], *pair))
    view._writeable = False
    return view


def at_least(x: Any, rank: int) -> Tensor:
    x = convert.as_tensor(x, f"atleast_{rank}d")
    return x if x.ndim >= rank else reshape(x, (1,) * (rank - x.ndim) + x.shape)


def _each_at_least(rank: int, arrays: Sequence[Any]) -> Any:
    return at_least(arrays[0], rank) if len(arrays) == 1 else tuple(at_least(x, rank) for x in arrays)


implements(np.atleast_1d)(lambda *arrays: _each_at_least(1, arrays))
implements(np.atleast_2d)(lambda *arrays: _each_at_least(2, arrays))
