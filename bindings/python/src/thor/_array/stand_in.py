"""What takes the place of a captured array while a function is traced."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from thor import _nest, _thor
from thor._array.context import context
from thor._errors import entry_point

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class StandIn:
    """To a thread that is tracing, a traced array. To any other, and for ever after, the array itself."""

    __slots__ = ("_thor_original",)
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, original: Any) -> None:
        object.__setattr__(self, "_thor_original", original)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._thor_original)  # For `isinstance`.

    def __getattr__(self, name: str) -> Any:
        return getattr(resolve(self), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(resolve(self), dtype=dtype, copy=copy)

    @entry_point
    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return _call_resolved(getattr(ufunc, method), inputs, kwargs)

    @entry_point
    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _call_resolved(function, args, kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return resolve(self).__reduce_ex__(protocol)


def resolve(value: Any) -> Any:
    """What `value` means to this thread."""
    if type(value) is not StandIn:
        return value
    trace = context.trace
    return value._thor_original if trace is None else trace.captured(value._thor_original)


def original(value: Any) -> Any:
    return value._thor_original if type(value) is StandIn else value


def _call_resolved(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return function(*_nest.map_leaves(resolve, args), **_nest.map_leaves(resolve, kwargs))


def _forward(name: str, function: Callable[..., Any]) -> None:
    def method(*args: Any, **kwargs: Any) -> Any:
        return function(*map(resolve, args), **kwargs)

    setattr(StandIn, f"__{name}__", entry_point(method))


def _reflect(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: function(other, self)


def _forward_protocols() -> None:
    for name in (*_ARITHMETIC, "and", "or", "xor", "lshift", "rshift"):
        _forward(name, getattr(operator, f"__{name}__"))
        _forward(f"r{name}", _reflect(getattr(operator, f"__{name}__")))
        _forward(f"i{name}", getattr(operator, f"__i{name}__"))
    for name in (*_COMPARISONS, "neg", "pos", "abs", "invert", "index", "getitem", "setitem", "contains"):
        _forward(name, getattr(operator, f"__{name}__"))
    for builtin in (bool, int, float, complex, len, iter, repr, str, format, round, divmod, setattr):
        _forward(builtin.__name__, builtin)
    _forward("rdivmod", _reflect(divmod))
    _forward("copy", lambda array: array.__copy__())
    _forward("call", lambda function, *args, **kwargs: function(*args, **kwargs))


_forward_protocols()
_thor.set_stand_in_type(StandIn)
