"""NumPy's calls into Thor, and what becomes of the functions that Thor lacks."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from thor._array import dispatch
from thor._array.dispatch import IMPLEMENTATIONS, implements
from thor._array.tensor import Tensor
from thor._errors import unsupported
from thor._ops.constants import on_constants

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
    if not args and "a" in kwargs:  # NumPy's usual name for the array, which Thor's functions take by position.
        return function(kwargs.pop("a"), **kwargs)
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
