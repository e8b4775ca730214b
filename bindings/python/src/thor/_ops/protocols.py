"""NumPy's calls into Thor, and what becomes of the functions that Thor lacks."""

from __future__ import annotations

import functools
import inspect
import itertools
from typing import Any

import numpy as np

from thor._array import dispatch
from thor._array.dispatch import IMPLEMENTATIONS, implements
from thor._array.tensor import Tensor
from thor._errors import UnsupportedError, unsupported
from thor._ops.constants import are_constants, on_constants

#: The default of such options as `keepdims`, which wrappers of NumPy's functions pass on.
_NOT_GIVEN = vars(np)["_NoValue"]


@functools.lru_cache(maxsize=1024)
def _operand_names(function: Any) -> tuple[str, ...]:
    """Those of the first parameter, and of the others that have no default."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Written in C.
        return ("a",)
    return tuple(
        x.name for k, x in enumerate(parameters) if k == 0 or (x.default is x.empty and x.kind < x.VAR_POSITIONAL)
    )


def _call(original: Any, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Thor's functions take their operands by position, since the array API has other names for them than NumPy."""
    kwargs = {key: value for key, value in kwargs.items() if value is not _NOT_GIVEN}
    names = _operand_names(original)[len(args) :] if kwargs else ()
    named = list(itertools.takewhile(kwargs.__contains__, names))
    return function(*args, *map(kwargs.get, named), **{key: kwargs[key] for key in kwargs if key not in named})


def _run(name: str, original: Any, function: Any, args: Any, kwargs: Any) -> Any:
    """Whether Thor lacks the whole function or only what these arguments ask for, NumPy may compute a constant."""
    if function is not None:
        try:
            return _call(original, function, args, kwargs)
        except UnsupportedError:
            if not are_constants((args, kwargs)):
                raise
    return on_constants(name, original, *args, **kwargs)


@implements(np.ndarray.__array_ufunc__)
def _array_ufunc(_: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    function = dispatch.find(ufunc)
    if method == "__call__":
        return function(*inputs, **options) if function else on_constants(ufunc.__name__, ufunc, *inputs, **options)
    function = function and functools.partial(IMPLEMENTATIONS[getattr(np.ufunc, method)], ufunc)
    return _run(f"{ufunc.__name__}.{method}", getattr(ufunc, method), function, inputs, options)


@implements(np.ndarray.__array_function__)
def _array_function(_: Any, original: Any, types: Any, args: Any, kwargs: Any) -> Any:
    name = f"{getattr(original, '__module__', 'numpy')}.{original.__name__}"
    return _run(name, original, dispatch.find(original), args, kwargs)


@implements(getattr)
def _missing_attribute(x: Tensor, name: str) -> Any:
    """An attribute that NumPy's arrays have and tensors lack."""
    attribute = getattr(np.ndarray, name)
    if not callable(attribute):
        raise AttributeError(str(unsupported(f"ndarray.{name}", [x])))
    return functools.partial(on_constants, f"ndarray.{name}", attribute, x)
