"""The four ways in which reductions, scans and scatters combine values: "sum", "prod", "max" and "min"."""

from __future__ import annotations

import math

from thor import _dtypes
from thor._dtypes import BOOL, DType

#: The elementwise operation that combines two values.
COMBINERS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


def kind_for(kind: str, dtype: DType) -> str:
    """The graph has no arithmetic on bools, whose sum is their maximum and whose product is their minimum."""
    return {"sum": "max", "prod": "min"}.get(kind, kind) if dtype is BOOL else kind


def identity(kind: str, dtype: DType) -> float:
    """The Python number that changes no element of `dtype` that it is combined with."""
    if kind in ("sum", "prod") or dtype is BOOL:
        return kind in ("prod", "min")
    if _dtypes.is_float(dtype):
        return math.inf if kind == "min" else -math.inf
    return _dtypes.integer_range(dtype)[-1 if kind == "min" else 0]
