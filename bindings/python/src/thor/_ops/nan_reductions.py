"""The reductions that leave NaNs out."""

from __future__ import annotations

from typing import Any

import numpy as np

from thor._array.dispatch import implements
from thor._dtypes import is_float
from thor._errors import describe
from thor._graph import combining
from thor._ops.composite import checked, is_traced, result, tensor, xp


def _replaced(x: Any, value: float) -> Any:
    return xp.where(xp.isnan(x), value, x) if is_float(x.dtype) else x


def _define_total(name: str, identity: int) -> None:
    @implements(getattr(np, f"nan{name}"))
    def total(a: Any, /, *args: Any, **options: Any) -> Any:
        return getattr(xp, name)(_replaced(tensor(a, f"nan{name}"), identity), *args, **options)


def _define_moment(name: str) -> None:
    @implements(getattr(np, f"nan{name}"))
    def moment(a: Any, /, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **options: Any) -> Any:
        x = tensor(a, f"nan{name}")
        if not is_float(x.dtype):
            return getattr(xp, name)(x, axis, dtype, out, *args, **options)
        axis = None if x.ndim == 0 and axis in (0, -1) else axis
        # What is left out must not be NaN either, or it would poison the gradient.
        options["where"] = ~xp.isnan(x) & options.get("where", True)
        value = getattr(xp, name)(_replaced(x, 0), axis, dtype, None, *args, **options)
        correction = options.get("correction", args[0] if args else options.get("ddof", 0))
        if name != "mean" and correction:
            value = xp.where(options["where"].sum(axis).reshape(value.shape) > correction, value, np.nan)
        return result(value, out, f"nan{name}")


def _define_extreme(name: str) -> None:
    @implements(getattr(np, f"nan{name}"))
    def value(
        a: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        x = tensor(a, f"nan{name}")
        found = getattr(xp, name)(_replaced(x, combining.identity(name, x.dtype)), axis, None, keepdims, initial, where)
        if initial is None and is_float(x.dtype):
            found = xp.where(xp.isnan(x).all(axis, keepdims=keepdims), np.nan, found)
        return result(found, out, f"nan{name}")

    @implements(getattr(np, f"nanarg{name}"))
    def position(a: Any, /, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
        x = tensor(a, f"nanarg{name}")
        found = getattr(xp, f"arg{name}")(_replaced(x, combining.identity(name, x.dtype)), axis, keepdims=keepdims)
        if is_float(x.dtype):
            is_empty = xp.isnan(x).all(axis, keepdims=keepdims)
            if is_traced(x):
                found = checked(found, ~is_empty)
            elif is_empty.any():
                raise ValueError(f"nanarg{name}: {describe(x)} has a slice that is all NaN.")
        return result(found, out, f"nanarg{name}")


_define_total("sum", 0)
_define_total("cumsum", 0)
_define_total("prod", 1)
_define_total("cumprod", 1)
_define_moment("mean")
_define_moment("var")
_define_moment("std")
_define_extreme("max")
_define_extreme("min")
