"""Applying a function to each vector or element. On traced arrays it is traced once, and not once for each."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thor import _nest
from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._errors import describe, unsupported
from thor._ops.composite import array, is_traced, tensor, xp


def _for_each_row(function: Callable[..., Any], *tables: Any) -> Any:
    from thor._transforms.vmap import vmap

    return vmap(lambda *rows: _nest.map_leaves(xp.asarray, function(*rows)))(*tables)


@implements(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    x = tensor(arr, "apply_along_axis")
    axis = convert.as_axis(axis, x.ndim, "apply_along_axis", x)
    *outer, length = xp.moveaxis(x, axis, -1).shape
    if 0 in outer:
        raise ValueError(f"apply_along_axis: {describe(x)} has no vectors along axis {axis}.")
    vectors = xp.moveaxis(x, axis, -1).reshape(math.prod(outer), length)
    if is_traced(x):
        results = _for_each_row(lambda vector: xp.asarray(func1d(vector, *args, **kwargs)), vectors)
    else:  # The function may read the values.
        each = [xp.copy(func1d(vector, *args, **kwargs)) for vector in vectors]
        results = xp.stack(each, dtype=each[0].dtype, casting="unsafe")
    rank = results.ndim - 1
    results = array(results.reshape((*outer, *results.shape[1:])))
    return xp.moveaxis(results, range(len(outer), results.ndim), range(axis, axis + rank))


@implements(np.apply_over_axes)
def _apply_over_axes(func: Any, a: Any, axes: Any) -> Any:
    x = tensor(a, "apply_over_axes")
    for axis in convert.as_integers(axes):
        axis += x.ndim * (axis < 0)
        reduced = tensor(func(x, axis), "apply_over_axes")
        if reduced.ndim not in (x.ndim, x.ndim - 1):
            raise ValueError(f"apply_over_axes: the function made {describe(reduced)} of {describe(x)}.")
        x = reduced if reduced.ndim == x.ndim else xp.expand_dims(reduced, axis)
    return x


@implements(np.vectorize)
def _vectorized(vectorized: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call of what `np.vectorize` returned."""
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    mapped = {key: tensor(value, "vectorize") for key, value in given.items() if key not in vectorized.excluded}
    if vectorized.signature is not None:
        raise unsupported("vectorize with a signature", list(mapped.values()), "Use thor.vmap.")
    arrays = xp.broadcast_arrays(*mapped.values())

    def call(*elements: Any) -> Any:
        own = {**given, **{key: element[()] for key, element in zip(mapped, elements, strict=True)}}
        return vectorized.pyfunc(*[own.pop(position) for position in range(len(args))], **own)

    found = _for_each_row(call, *[x.reshape(-1) for x in arrays])
    columns = found if isinstance(found, tuple) else (found,)
    dtypes = vectorized.otypes or [column.dtype for column in columns]
    results = tuple(array(x.astype(dtype).reshape(arrays[0].shape)) for x, dtype in zip(columns, dtypes, strict=True))
    return results if isinstance(found, tuple) else results[0]
