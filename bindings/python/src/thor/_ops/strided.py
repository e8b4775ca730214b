"""Other ways to look at an array's memory: as windows, or as one long row."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.steps import Windows
from thor._array.tensor import Tensor
from thor._errors import describe, entry_point, unsupported
from thor._ops import views
from thor._ops.composite import tensor
from thor._ops.scattering import cycled


@implements(stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Any:
    name = "sliding_window_view"
    x, window = tensor(x, name), convert.as_shape(window_shape, name)
    if writeable:
        raise unsupported(f"{name} with writeable=True", [x], "Write through slices of the array itself.")
    axes = range(x.ndim) if axis is None else [convert.as_axis(k, x.ndim, name, x) for k in convert.as_integers(axis)]
    if len(axes) != len(window):
        raise ValueError(f"{name}: needs one extent for each of the axes {list(axes)}, not {window}.")
    shape, steps = list(x.shape), [{k: 1} for k in range(x.ndim)]
    for position, (k, extent) in enumerate(zip(axes, window, strict=True), x.ndim):
        if extent > shape[k]:
            raise ValueError(f"{name}: the window {window} is larger than {describe(x)}.")
        shape[k] -= extent - 1
        steps[k][position] = 1
    return x._windows((*shape, *window), Windows([0] * x.ndim, steps))


@implements(stride_tricks.as_strided)
def _as_strided(x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True) -> Any:
    """The view is read-only, and must stay inside the array that `x` is, or is a view of."""
    x = tensor(x, "as_strided")
    shape = x.shape if shape is None else convert.as_shape(shape, "as_strided")
    strides = x.strides if strides is None else convert.as_integers(strides)
    if len(shape) != len(strides):
        raise ValueError(f"as_strided: the shape {shape} and the strides {strides} differ in length.")
    root = x._root
    ordered = views.permuted(root, sorted(range(root.ndim), key=lambda axis: -root.strides[axis]))
    if x._picks or x._is_of_parts or not ordered.flags.c_contiguous or any(stride % x.itemsize for stride in strides):
        raise unsupported("as_strided of an array with gaps, or between elements", [x], "Use sliding_window_view.")
    start, steps = x._offset // x.itemsize, [stride // x.itemsize for stride in strides]
    reaches = [step * (extent - 1) for step, extent in zip(steps, shape, strict=True)]
    lowest, highest = (start + sum(limit(reach, 0) for reach in reaches) for limit in (min, max))
    if 0 not in shape and (lowest < 0 or highest >= root.size):
        raise ValueError(f"as_strided: the shape {shape} with strides {strides} reaches outside {describe(root)}.")
    return ordered.reshape(-1)._windows(shape, Windows([start], [dict(enumerate(steps))]))


def _compared(compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return entry_point(lambda flat, other: compare(flat.copy(), other.copy() if type(other) is type(flat) else other))


@implements(np.flatiter)
class _Flat:
    """`x.flat`."""

    def __init__(self, base: Tensor) -> None:
        self.base = base
        self.index = 0

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self.index == len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    @property
    def coords(self) -> tuple[int, ...]:
        """Of the next element, for `np.ndenumerate`."""
        shape = self.base.shape
        return tuple(map(int, np.unravel_index(self.index, shape))) if self.index < len(self) else shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.copy().__array__(dtype, copy)

    def copy(self) -> Any:
        return self.base.flatten()

    __eq__, __ne__ = _compared(operator.eq), _compared(operator.ne)
    __lt__, __le__ = _compared(operator.lt), _compared(operator.le)
    __gt__, __ge__ = _compared(operator.gt), _compared(operator.ge)

    @entry_point
    def __getitem__(self, key: Any) -> Any:
        return self.copy()[key]

    @entry_point
    def __setitem__(self, key: Any, values: Any) -> None:
        flat = self.copy()
        if isinstance(key, slice) and tensor(values, "flat").size > 1:
            values = cycled(values, flat, flat[key].size, "flat")
        flat[key] = values
        self.base[...] = flat.reshape(self.base.shape)
