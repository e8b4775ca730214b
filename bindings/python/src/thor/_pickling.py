"""How a jitted function pickles: by name where the other process will find it, and otherwise as what it wraps."""

from __future__ import annotations

import functools
import importlib.util
import inspect
import pickle
import sys
from collections.abc import Callable, Iterable
from typing import Any

from thor import _thor
from thor._errors import user_frame


def reduce(jitted: Any, function: Callable[..., Any], jit: Callable[..., Any]) -> Any:
    """`jit` makes another like `jitted` from `function`."""
    # The protocol does not say who asks. cloudpickle sends `__main__` by value, since a worker may have another.
    asker = user_frame()[0].f_globals.get("__name__", "")
    is_by_value = "cloudpickle" in asker
    if _has_name(jitted) and not (is_by_value and _is_sent_by_value(jitted.__module__, sys.modules[asker])):
        return jitted.__qualname__
    if is_by_value or asker == "copy" or not _lacks_name(function) or not importlib.util.find_spec("cloudpickle"):
        return jit, (function,)
    return pickle.loads, (importlib.import_module("cloudpickle").dumps(jitted),)


def _has_name(value: Any) -> bool:
    """Whether its module and name lead to it, as those of a decorated function do."""
    path = getattr(value, "__qualname__", "").split(".")
    module = sys.modules.get(getattr(value, "__module__", ""))
    return functools.reduce(lambda holder, name: getattr(holder, name, None), path, module) is value


def _is_sent_by_value(module: str, cloudpickle: Any) -> bool:
    packages: Iterable[str] = getattr(cloudpickle, "list_registry_pickle_by_value", tuple)()
    return any(f"{module}.".startswith(f"{package}.") for package in ("__main__", *packages))


def _lacks_name(function: Any) -> bool:
    """Whether it is, or wraps, a function that `pickle` cannot find, such as a lambda."""
    while not isinstance(function, _thor.Jitted) and not inspect.ismethod(function) and not _has_name(function):
        inner = function.func if isinstance(function, functools.partial) else getattr(function, "__wrapped__", None)
        if inner is None or inspect.isfunction(function):
            return inspect.isfunction(function)
        function = inner
    return False
