"""NumPy's creation functions, which dispatch on no argument, made to return tensors to a thread that is tracing.

They are replaced only while some thread traces, and to every other thread the replacements are NumPy's own.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from thor import _dtypes, _nest
from thor._array import operands as convert
from thor._array.context import context
from thor._array.dispatch import IMPLEMENTATIONS
from thor._array.stand_in import resolve
from thor._array.tensor import Tensor
from thor._errors import entry_point, is_internal
from thor._ops.protocols import on_constants
from thor._tracing import swaps
from thor._tracing.user_code import is_user_code

#: With the position of each one's `dtype` parameter.
_FORMULAS = {"zeros": 1, "ones": 1, "empty": 1, "full": 2, "arange": 3, "linspace": 5, "eye": 3, "identity": 1}
_CONVERSIONS = dict.fromkeys(("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray"), 1)
#: These dispatch on a tensor, but would make a scratch array of NumPy's from a list or a constant.
_COPIES = {"zeros_like": 1, "ones_like": 1, "empty_like": 1, "full_like": 2}
#: NumPy computes these, and the result becomes a constant.
_TABLES = ("tri", "indices", "fromiter", "fromfunction", "logspace", "geomspace")


def _is_traced_caller(frame: FrameType) -> bool:
    """Libraries keep getting NumPy's arrays, which they may hand to C or keep; so does a module being imported."""
    assert context.trace is not None
    return frame.f_code.co_name != "<module>" and is_user_code(frame.f_code, context.trace.function)


def _caller() -> FrameType | None:
    """The frame that called a replacement, or `None` if Thor did so for itself."""
    frame = sys._getframe(3)  # Past this function, the replacement and its entry point.
    if frame.f_code.co_filename == resolve.__code__.co_filename:  # A stand-in forwarded the call.
        while is_internal(frame.f_code) and frame.f_back is not None:
            frame = frame.f_back
    return None if is_internal(frame.f_code) else frame


def _is_supported(args: tuple[Any, ...], kwargs: dict[str, Any], dtype_position: int) -> bool:
    dtype = args[dtype_position] if len(args) > dtype_position else kwargs.get("dtype")
    return dtype is None or _dtypes.find(dtype) is not None


def _replace(name: str, dtype_position: int | None) -> Callable[..., Any]:
    numpy_function = getattr(np, name)

    @functools.wraps(numpy_function)
    def function(*args: Any, **kwargs: Any) -> Any:
        caller = None if context.trace is None else _caller()
        if caller is None:
            return numpy_function(*args, **kwargs)
        leaves = [resolve(leaf) for leaf in _nest.leaves((args, kwargs)) if type(leaf) in convert.SYMBOLIC]
        is_varying = any(type(leaf) is Tensor and leaf._read().varying for leaf in leaves)
        if not is_varying and not _is_traced_caller(caller):
            return numpy_function(*args, **kwargs)
        kwargs.pop("like", None)
        is_formula = name in _FORMULAS and not any(isinstance(value, (complex, str)) for value in args[:2])
        if dtype_position is None or not (
            is_varying or ((leaves or is_formula) and _is_supported(args, kwargs, dtype_position))
        ):
            return on_constants(f"numpy.{name}", numpy_function, *args, **kwargs)
        return IMPLEMENTATIONS[numpy_function](*args, **kwargs)

    return entry_point(function)


_POSITIONS: dict[str, int | None] = {**_FORMULAS, **_CONVERSIONS, **_COPIES, **dict.fromkeys(_TABLES)}
_REPLACEMENTS = {name: _replace(name, position) for name, position in _POSITIONS.items()}
_BY_IDENTITY = {id(getattr(np, name)): function for name, function in _REPLACEMENTS.items()}


def replacement(value: Any) -> Any:
    """What a trace calls for `value`, which may have come from `from numpy import zeros`."""
    return _BY_IDENTITY.get(id(value), value)


@contextlib.contextmanager
def installed() -> Iterator[None]:
    with swaps.Swaps() as swapped:
        for name, function in _REPLACEMENTS.items():
            swapped.item(vars(np), name, function)
        yield
