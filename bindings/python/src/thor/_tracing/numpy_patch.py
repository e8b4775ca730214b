"""NumPy's creation functions, which dispatch on no argument, made to return tensors to code that is being traced.

NumPy's namespace is never changed. While some thread traces, the module has another class, which answers that
thread's `np.zeros` with a replacement and everyone else with NumPy's own.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib import stride_tricks

from thor import _dtypes, _nest
from thor._array import dispatch
from thor._array import operands as convert
from thor._array.context import context
from thor._array.dispatch import IMPLEMENTATIONS
from thor._array.stand_in import resolve
from thor._array.tensor import Tensor
from thor._bytecode.uses import attribute_loads
from thor._errors import entry_point, is_internal
from thor._ops.constants import are_constants, on_constants
from thor._tracing import swaps
from thor._tracing.user_code import is_user_code

if TYPE_CHECKING:
    from thor._tracing.trace import Trace

#: With the position of each one's `dtype` parameter.
_FORMULAS = dict(zeros=1, ones=1, empty=1, full=2, arange=3, linspace=5, eye=3, identity=1, tri=3)  # noqa: C408
_FORMULAS.update(indices=1, fromfunction=2)
_CONVERSIONS = dict.fromkeys(("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray"), 1)
#: These dispatch on a tensor, but would make a scratch array of NumPy's from a list or a constant.
_COPIES = {"zeros_like": 1, "ones_like": 1, "empty_like": 1, "full_like": 2}
#: NumPy computes these from constants, and the result becomes a constant.
_TABLES = dict.fromkeys(("logspace", "geomspace"))
#: These are replaced only where they are called at once, since `np.float32` is also a dtype.
_SCALAR_TYPES = ("bool_", *(dtype.name for dtype in _dtypes.NATIVE))
_FUNCTION_TYPES = frozenset({FunctionType, BuiltinFunctionType, np.ufunc, type(np.sum)})
_LITERALS = (int, float, complex, str, range, type, type(None), np.generic, np.dtype)
#: Those of `scipy.special` that are not ufuncs, and so convert their arguments to ndarrays.
SCIPY_FUNCTIONS = ("softmax", "log_softmax", "logsumexp")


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
        if is_varying or (
            dtype_position is not None and (leaves or is_formula) and _has_supported_dtype(args, kwargs, dtype_position)
        ):
            return IMPLEMENTATIONS[numpy_function](*args, **kwargs)
        return on_constants(f"numpy.{name}", numpy_function, *args, **kwargs)

    return entry_point(function)


def _replace_scalar_type(original: type) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if not convert.holds_symbolic(args):
            return original(*args, **kwargs)
        x = IMPLEMENTATIONS[np.asarray](*args, dtype=original, **kwargs)
        return x if x.ndim else x[()]

    return entry_point(function)


def _runs_itself(value: Any) -> bool:
    """Whether it is another library's array, which NumPy must ask."""
    return type(value) not in (*convert.SYMBOLIC, np.ndarray) and hasattr(type(value), "__array_function__")


@functools.cache
def _replace_call(original: Any, for_library: bool) -> Callable[..., Any]:
    """For any other function. NumPy would miss the tensors in a list, and make an array of its own from literals."""
    name = f"numpy.{original.__name__}"

    def function(*args: Any, **kwargs: Any) -> Any:
        leaves = list(_nest.leaves((args, kwargs)))
        if any(type(leaf) in convert.SYMBOLIC for leaf in leaves):
            if not any(map(_runs_itself, leaves)) and dispatch.find(original):
                args, kwargs = _nest.map_leaves(resolve, (args, kwargs))
                return IMPLEMENTATIONS[np.ndarray.__array_function__](None, original, (), args, kwargs)
        elif not for_library and all(isinstance(leaf, _LITERALS) for leaf in leaves):
            return on_constants(name, original, *args, **kwargs)
        return original(*args, **kwargs)

    return entry_point(function)


def _replace_method(ufunc: Any, name: str) -> SimpleNamespace:
    """Stands for the ufunc in `np.maximum.reduce([a, b, c])`, where NumPy would miss the tensors."""

    def method(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], (list, tuple)) and convert.holds_symbolic(args[0]):
            args = (convert.as_tensor(args[0], f"{ufunc.__name__}.{name}"), *args[1:])
        return getattr(ufunc, name)(*args, **kwargs)

    return SimpleNamespace(**{name: entry_point(method)})


class _IndexTrick:
    """Stands for an object such as `np.r_` or `np.mgrid`."""

    def __init__(self, original: Any) -> None:
        self._original = original

    @entry_point
    def __getitem__(self, key: Any) -> Any:
        return self._original[key] if context.trace is None else IMPLEMENTATIONS[self._original](key)


class _ArrayClass(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return not value._is_scalar if type(value) is Tensor else isinstance(value, np.ndarray)


#: What `isinstance(x, np.ndarray)` asks.
_ARRAY = _ArrayClass("ndarray", (), {})


@entry_point
def _new_array(*args: Any, **kwargs: Any) -> Any:
    """A call of `np.ndarray`, which without a buffer is `np.empty`."""
    is_plain = len(args) <= 2 and kwargs.keys() <= {"shape", "dtype", "order"}
    return (_FOR_USERS["empty"] if is_plain else np.ndarray)(*args, **kwargs)


@entry_point
def _fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = list(itertools.islice(iter, None if count < 0 else count))
    if convert.holds_symbolic(items) and len(items) >= count:
        return IMPLEMENTATIONS[np.array](items, dtype)
    return on_constants("numpy.fromiter", np.fromiter, items, dtype, count)


_CALL_VECTORIZED = np.vectorize.__call__


@entry_point
def _call_vectorized(vectorized: Any, *args: Any, **kwargs: Any) -> Any:
    if context.trace is None or vectorized.pyfunc is vars(np)["_NoValue"]:
        return _CALL_VECTORIZED(vectorized, *args, **kwargs)
    if are_constants((args, kwargs)):
        call = functools.partial(_CALL_VECTORIZED, vectorized)
        is_symbolic = convert.holds_symbolic((args, kwargs))
        return on_constants("numpy.vectorize", call, *args, **kwargs) if is_symbolic else call(*args, **kwargs)
    return IMPLEMENTATIONS[np.vectorize](vectorized, *args, **kwargs)


_POSITIONS: dict[str, int | None] = {**_FORMULAS, **_CONVERSIONS, **_COPIES, **_TABLES}
_FOR_USERS: dict[str, Any] = {name: _replace(name, place, for_library=False) for name, place in _POSITIONS.items()}
_FOR_USERS.update((name, _IndexTrick(getattr(np, name))) for name in ("r_", "c_", "mgrid", "ogrid"))
_FOR_USERS["fromiter"] = _fromiter
_FOR_LIBRARIES = {name: _replace(name, place, for_library=True) for name, place in _POSITIONS.items()}
_FOR_SCALAR_TYPES = {name: _replace_scalar_type(getattr(np, name)) for name in _SCALAR_TYPES}
_NAMES = frozenset({*_FOR_USERS, *_FOR_SCALAR_TYPES, "ndarray"})
_BY_IDENTITY = {id(getattr(np, name)): function for name, function in _FOR_USERS.items()}
_BY_IDENTITY[id(stride_tricks.as_strided)] = _replace_call(stride_tricks.as_strided, True)


class _TracedNumPy(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value = ModuleType.__getattribute__(self, name)
        if (name in _NAMES or type(value) in _FUNCTION_TYPES) and context.trace is not None:
            return _replacement_in(sys._getframe(1), name, value, context.trace) or value
        return value


def _replacement_in(frame: FrameType, name: str, value: Any, trace: Trace) -> Any:
    code = frame.f_code
    if is_internal(code) or code.co_name == "<module>":  # A module that is being imported keeps what it makes.
        return None
    load = attribute_loads(code).get(frame.f_lasti)
    if load is None or load.name != name:
        return None  # Compiled code is asking. It has no frame, and takes what `np.empty` gives for an ndarray.
    if name in _FOR_SCALAR_TYPES:
        return _FOR_SCALAR_TYPES[name] if load.is_called else None
    is_kept = bool(trace.memoized) and any(caller.f_code in trace.memoized for caller in _stack(frame))
    for_library = is_kept or not is_user_code(code, trace.function)
    if name == "ndarray":
        return None if for_library else _new_array if load.is_called else _ARRAY if load.is_class_info else None
    if name in _FOR_USERS:
        return (_FOR_LIBRARIES if for_library else _FOR_USERS).get(name)
    if type(value) is np.ufunc and load.following in ("reduce", "accumulate") and not for_library:
        return _replace_method(value, load.following)
    return _replace_call(value, for_library) if load.is_called else None


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_scipys(function: FunctionType) -> bool:
    return (function.__module__ or "").startswith("scipy.special")


def replacement(value: Any) -> Any:
    """What a trace calls for `value`, which may have come from `from numpy import zeros`."""
    if type(value) is FunctionType and value.__name__ in SCIPY_FUNCTIONS and _is_scipys(value):
        return entry_point(IMPLEMENTATIONS[f"scipy.special.{value.__name__}"])
    return _BY_IDENTITY.get(id(value), value)


@contextlib.contextmanager
def installed() -> Iterator[None]:
    with swaps.Swaps() as swapped:
        for module in (np, np.linalg, stride_tricks):
            swapped.attribute(module, "__class__", _TracedNumPy)
        swapped.attribute(np.vectorize, "__call__", _call_vectorized)
        yield
