"""NumPy's calls into Thor, and what becomes of the functions that Thor lacks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from thor import _dtypes, _nest
from thor._array import dispatch, memory
from thor._array import operands as convert
from thor._array.context import context
from thor._array.dispatch import IMPLEMENTATIONS, implements
from thor._array.stand_in import resolve
from thor._array.tensor import Tensor
from thor._array.weak_float import WeakFloat
from thor._dtypes import Array
from thor._errors import unsupported

#: The ufunc methods that are other names for a function.
_UFUNC_METHODS = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.logical_or, "reduce"): np.any,
    (np.logical_and, "reduce"): np.all,
}


@implements(np.ndarray.__array_ufunc__)
def _array_ufunc(_: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    if method == "__call__" and (function := dispatch.find(ufunc)):
        return function(*inputs, **options)
    if (ufunc, method) in _UFUNC_METHODS:
        (out,) = options.pop("out", (None,))
        return IMPLEMENTATIONS[_UFUNC_METHODS[ufunc, method]](*inputs, **{"axis": 0, "out": out, **options})
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    return on_constants(name, getattr(ufunc, method), *inputs, **options)


@implements(np.ndarray.__array_function__)
def _array_function(_: Any, original: Any, types: Any, args: Any, kwargs: Any) -> Any:
    function = dispatch.find(original)
    if function is None:
        return on_constants(f"{original.__module__}.{original.__name__}", original, *args, **kwargs)
    return function(*args, **kwargs)


@implements(getattr)
def _missing_attribute(x: Tensor, name: str) -> Any:
    """An attribute that NumPy's arrays have and tensors lack."""
    attribute = getattr(np.ndarray, name)
    if not callable(attribute):
        raise AttributeError(str(unsupported(f"ndarray.{name}", [x])))
    if hasattr(np, name) and getattr(np, name) in IMPLEMENTATIONS:
        return functools.partial(getattr(np, name), x)
    return functools.partial(on_constants, f"ndarray.{name}", attribute, x)


@implements(np.matmul)
def _matmul(a: Any, b: Any, /, **options: Any) -> Any:
    return on_constants("matmul", np.matmul, a, b, **options)


def on_constants(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Lets NumPy compute, while tracing, a constant from constants. On any other array it is an error."""
    args, kwargs = _nest.map_leaves(resolve, (args, kwargs))
    tensors = [leaf for leaf in _nest.leaves((args, kwargs)) if type(leaf) is Tensor]
    if tensors and (context.trace is None or any(tensor._read().varying for tensor in tensors)):
        raise unsupported(name, tensors)
    copies: dict[int, Array] = {id(tensor): memory.value_of(tensor, name).copy(order="K") for tensor in tensors}

    def to_numpy(leaf: Any) -> Any:
        return leaf.pin() if type(leaf) is WeakFloat else copies.get(id(leaf), leaf)

    result = function(*_nest.map_leaves(to_numpy, args), **_nest.map_leaves(to_numpy, kwargs))

    for tensor in tensors:
        if copies[id(tensor)].tobytes() != memory.value_of(tensor, name).tobytes():  # As by `np.fill_diagonal`.
            tensor._write(convert.copy_of(copies[id(tensor)], name)._read(), name)

    def to_tensor(leaf: Any) -> Any:
        if type(leaf) is not np.ndarray or context.trace is None or _dtypes.find(leaf.dtype) is None:
            return leaf
        for tensor in tensors:
            if leaf is copies[id(tensor)]:
                return tensor
        constant = convert.copy_of(leaf, name)
        # It cannot be the view that NumPy's is, so a write to it must not seem to succeed.
        constant._writeable = not any(np.may_share_memory(leaf, copy) for copy in copies.values())
        return constant

    return _nest.map_leaves(to_tensor, result)
