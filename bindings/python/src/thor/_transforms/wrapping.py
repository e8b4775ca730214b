"""A transformed function is a jitted one. So it is compiled once, and inside another trace it is inlined."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any

from thor import _thor
from thor._jit import Tracer

#: Takes the function, its arguments, its keyword arguments and then the transformation's options.
Transformation = Callable[..., Any]


class Transformed:
    __wrapped__: Callable[..., Any]  #: Where jit finds what the function captures, and may put a copy of it.

    def __init__(self, transformation: Transformation, function: Callable[..., Any], options: tuple[Any, ...]) -> None:
        functools.update_wrapper(self, getattr(function, "func", function), updated=())
        self.__wrapped__, self._transformation, self._options = function, transformation, options

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._transformation(self.__wrapped__, args, kwargs, *self._options)


def transformed(name: str, transformation: Transformation, function: Any, *options: Any) -> _thor.Jitted:
    if not callable(function):
        raise TypeError(f"{name}: needs a function, not a {type(function).__name__}.")
    plain = inspect.unwrap(function)
    # `grad(f)(x)` in a loop should not trace each time. A closure is not kept, since it may hold large arrays.
    is_kept = inspect.isfunction(plain) and plain.__closure__ is None and not inspect.ismethod(function)
    is_kept = is_kept and _is_hashable((function, options))
    return (_jitted_once if is_kept else _jitted)(transformation, function, *options)


def _is_hashable(value: Any) -> bool:
    return all(map(_is_hashable, value)) if isinstance(value, tuple) else isinstance(value, Hashable)


def jit_like(model: Any, function: Callable[..., Any], has_same_parameters: bool = False) -> _thor.Jitted:
    """`jit(function)`, with the options of `model` if that is jitted."""
    inner = getattr(getattr(getattr(model, "func", model), "plan", None), "__self__", None)
    if not isinstance(inner, Tracer):
        return Tracer(function).wrap()
    static_names = inner.static_names if has_same_parameters and type(model) is _thor.Jitted else ()
    return inner.like(function, static_names).wrap()


def _jitted(transformation: Transformation, function: Callable[..., Any], *options: Any) -> _thor.Jitted:
    return jit_like(function, Transformed(transformation, function, options), has_same_parameters=True)


_jitted_once = functools.lru_cache(maxsize=32)(_jitted)
