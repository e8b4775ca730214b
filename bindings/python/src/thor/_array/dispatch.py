"""The table from NumPy's functions to Thor's. Tensors reach every operation through it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from thor._errors import Function, entry_point

#: Keyed by a NumPy function, ufunc or method, by an `operator` function, or by the dotted name of a function in a
#: module that Thor does not import.
IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}


def implements(*originals: Any) -> Callable[[Function], Function]:
    """Makes a function public, and the meaning of each of `originals` on tensors."""

    def register(function: Function) -> Function:
        for original in originals:
            IMPLEMENTATIONS[original] = function
        return entry_point(function)

    return register


def find(function: Any) -> Callable[..., Any] | None:
    found = IMPLEMENTATIONS.get(function)
    if found is None:
        name = getattr(function, "__name__", "")
        if getattr(sys.modules.get("scipy.special"), name, None) is function:
            return IMPLEMENTATIONS.get(f"scipy.special.{name}")
    return found
