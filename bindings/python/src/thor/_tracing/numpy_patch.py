"""NumPy's creation functions, which dispatch on no argument, made to return tensors to code that is being traced.

NumPy's namespace is never changed. While some thread traces, the module has another class, which answers that
thread's `np.zeros` with a replacement and everyone else with NumPy's own.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from thor import _dtypes, _nest
from thor._array import operands as convert
from thor._array.context import context
from thor._array.dispatch import IMPLEMENTATIONS
from thor._array.stand_in import resolve
from thor._array.tensor import Tensor
from thor._errors import entry_point, is_internal
from thor._ops.constants import on_constants
from thor._tracing import swaps
from thor._tracing.bytecode import attribute_loads
from thor._tracing.user_code import is_user_code

if TYPE_CHECKING:
    from thor._tracing.trace import Trace

#: With the position of each one's `dtype` parameter.
_FORMULAS = dict(zeros=1, ones=1, empty=1, full=2, arange=3, linspace=5, eye=3, identity=1, tri=3)  # noqa: C408
_CONVERSIONS = dict.fromkeys(("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray"), 1)
#: These dispatch on a tensor, but would make a scratch array of NumPy's from a list or a constant.
_COPIES = {"zeros_like": 1, "ones_like": 1, "empty_like": 1, "full_like": 2}
#: NumPy computes these, and the result becomes a constant.
_TABLES = dict.fromkeys(("indices", "fromiter", "fromfunction", "logspace", "geomspace"))
#: These are replaced only where they are called at once, since `np.float32` is also a dtype.
_SCALAR_TYPES = ("bool_", *(dtype.name for dtype in _dtypes.NATIVE))
_REDUCTIONS = ("sum", "prod", "mean", "var", "std", "min", "max", "any", "all", "argmin", "argmax")


def _has_supported_dtype(args: tuple[Any, ...], kwargs: dict[str, Any], position: int) -> bool:
    dtype = args[position] if len(args) > position else kwargs.get("dtype")
    return dtype is None or _dtypes.find(dtype) is not None


def _replace(name: str, dtype_position: int | None, for_library: bool) -> Callable[..., Any]:
    """A library gets a tensor only for a traced array. It may hand its other arrays to C, or keep them."""
    numpy_function = getattr(np, name)

    @functools.wraps(numpy_function)
    def function(*args: Any, **kwargs: Any) -> Any:
        leaves = [resolve(leaf) for leaf in _nest.leaves((args, kwargs)) if type(leaf) in convert.SYMBOLIC]
        is_varying = any(type(leaf) is Tensor and leaf._read().varying for leaf in leaves)
        if context.trace is None or (for_library and not is_varying):
            return numpy_function(*args, **kwargs)
        kwargs.pop("like", None)
        is_formula = name in _FORMULAS and not any(isinstance(x, (complex, str)) for x in args[:dtype_position])
        if dtype_position is not None and (
            is_varying or ((leaves or is_formula) and _has_supported_dtype(args, kwargs, dtype_position))
        ):
            return IMPLEMENTATIONS[numpy_function](*args, **kwargs)
        return on_constants(f"numpy.{name}", numpy_function, *args, **kwargs)

    return entry_point(function)


def _replace_call(name: str) -> Callable[..., Any]:
    """For a scalar type, or a function that does not dispatch on the tensors in a list."""
    original = getattr(np, name)

    def function(*args: Any, **kwargs: Any) -> Any:
        if not convert.holds_symbolic(args):
            return original(*args, **kwargs)
        if not isinstance(original, type):
            return IMPLEMENTATIONS[original](*args, **kwargs)
        x = IMPLEMENTATIONS[np.asarray](*args, dtype=original, **kwargs)
        return x if x.ndim else x[()]

    return entry_point(function)


_POSITIONS: dict[str, int | None] = {**_FORMULAS, **_CONVERSIONS, **_COPIES, **_TABLES}
_FOR_USERS = {name: _replace(name, position, for_library=False) for name, position in _POSITIONS.items()}
_FOR_LIBRARIES = {name: _replace(name, position, for_library=True) for name, position in _POSITIONS.items()}
_FOR_CALLS = {name: _replace_call(name) for name in (*_SCALAR_TYPES, *_REDUCTIONS, "take")}
_BY_IDENTITY = {id(getattr(np, name)): function for name, function in _FOR_USERS.items()}


class _TracedNumPy(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        if (name in _POSITIONS or name in _FOR_CALLS) and context.trace is not None:
            found = _replacement_in(sys._getframe(1), name, context.trace)
            if found is not None:
                return found
        return ModuleType.__getattribute__(self, name)


def _replacement_in(frame: FrameType, name: str, trace: Trace) -> Callable[..., Any] | None:
    code = frame.f_code
    if is_internal(code) or code.co_name == "<module>":  # A module that is being imported keeps what it makes.
        return None
    load = attribute_loads(code).get(frame.f_lasti)
    if load is None or load.name != name:
        return None  # Compiled code is asking. It has no frame, and takes what `np.empty` gives for an ndarray.
    if name in _FOR_CALLS:
        # Python 3.10 loads a function that it calls with keywords as it does any other value.
        is_called = load.is_called or (sys.version_info < (3, 11) and name not in _SCALAR_TYPES)
        return _FOR_CALLS[name] if is_called else None
    is_kept = bool(trace.memoized) and any(caller.f_code in trace.memoized for caller in _stack(frame))
    return (_FOR_USERS if is_user_code(code, trace.function) and not is_kept else _FOR_LIBRARIES)[name]


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def replacement(value: Any) -> Any:
    """What a trace calls for `value`, which may have come from `from numpy import zeros`."""
    return _BY_IDENTITY.get(id(value), value)


@contextlib.contextmanager
def installed() -> Iterator[None]:
    with swaps.Swaps() as swapped:
        swapped.attribute(np, "__class__", _TracedNumPy)
        yield
