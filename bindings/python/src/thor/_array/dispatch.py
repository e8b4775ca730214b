"""The table from NumPy's functions to Thor's. Tensors reach every operation through it."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

from thor._errors import Function, entry_point

#: Modules of `thor._ops` that `import thor` leaves out. A miss in the table imports them in turn until it is a hit.
LATE_FAMILIES = [
    "scattering",
    "ufunc_methods",
    "searching",
    "padding",
    "strided",
    "bits",
    "arranging",
    "grids",
    "mapping",
    "representation",
    "nan_reductions",
    "quantiles",
    "statistics",
    "calculus",
    "polynomials",
    "sets",
    "decompositions",
    "matrices",
    "norms",
    "fourier",
    "special",
]


class _Table(dict[Any, Callable[..., Any]]):
    def __missing__(self, key: Any) -> Callable[..., Any]:
        for family in LATE_FAMILIES:
            importlib.import_module(f"thor._ops.{family}")
            if key in self:
                return self[key]
        raise KeyError(key)


#: Keyed by a NumPy function, ufunc or method, by an `operator` function, or by the dotted name of a function in a
#: module that Thor does not import.
IMPLEMENTATIONS = _Table()


def implements(*originals: Any) -> Callable[[Function], Function]:
    """Makes a function public, and the meaning of each of `originals` on tensors."""

    def register(function: Function) -> Function:
        for original in originals:
            IMPLEMENTATIONS[original] = function
        return entry_point(function)

    return register


def find(function: Any) -> Callable[..., Any] | None:
    """What `function` means on tensors, if anything."""
    if function not in IMPLEMENTATIONS:
        name = getattr(function, "__name__", "")
        if getattr(sys.modules.get("scipy.special"), name, None) is function:
            function = f"scipy.special.{name}"
    try:
        return IMPLEMENTATIONS[function]
    except KeyError:
        return None
