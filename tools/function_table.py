"""Writes docs/functions.md, the list of supported functions, from Thor's own dispatch table."""

from __future__ import annotations

import collections
import dataclasses
import importlib
import inspect
from pathlib import Path
from typing import Any

import numpy as np

import thor
from thor._array.dispatch import IMPLEMENTATIONS, LATE_FAMILIES

DOCUMENT = Path(__file__).parents[1] / "docs" / "functions.md"
NUMPY_NAMESPACES = {"np": np, "np.linalg": np.linalg, "np.fft": np.fft, "np.lib.stride_tricks": np.lib.stride_tricks}
#: Only some of the versions of NumPy that Thor supports have these, and the table must not depend on which is here.
VERSIONED = {"np.trapz", "np.in1d"}

#: The rows, in order, each with the modules whose functions it lists.
FAMILIES = {
    "Elementwise": ("ufunc", "elementwise", "representation", "parts"),
    "Special functions": ("special",),
    "Methods of ufuncs": ("ufunc_methods",),
    "Creation": ("creation", "grids"),
    "Conversion": ("conversion",),
    "Views": ("views", "strided", "bits"),
    "Joining and arranging": ("joining", "padding", "arranging"),
    "Applying a function": ("mapping",),
    "Indexing and assignment": ("indexing", "assignment", "scattering"),
    "Sorting and searching": ("sorting", "searching"),
    "[Shapes that depend on data](usage.md#shapes-that-depend-on-data)": ("masks", "sets"),
    "Reductions and scans": ("reductions", "nan_reductions"),
    "Statistics": ("statistics", "quantiles"),
    "Sampled functions and polynomials": ("calculus", "polynomials"),
    "[Products](contractions.md)": ("products", "einsum"),
    "Linear algebra": ("decompositions", "matrices", "norms"),
    "Fourier transforms": ("fourier",),
    "Shapes and dtypes": ("inspection",),
    "Methods and attributes of arrays": ("tensor",),
}

HEADING = """\
# Supported functions

`tools/function_table.py` writes this page from Thor's dispatch table. `tests/python/test_function_table.py` compares
every entry with NumPy or SciPy. [usage.md](usage.md#where-thor-differs) says where they differ.

The functions in `thor` take any array. Those of NumPy and SciPy run in Thor when they are given a traced or lazy one.
Operators and indexing are as in NumPy.

| Family | In `thor` | In NumPy and SciPy |
|---|---|---|
"""


@dataclasses.dataclass
class Entry:
    """One implementation, with every name that leads to it."""

    module: str
    names: list[str] = dataclasses.field(default_factory=list)


def _numpy_names() -> dict[int, list[str]]:
    names = collections.defaultdict(list)
    for prefix, module in {**NUMPY_NAMESPACES, "ufunc": np.ufunc}.items():
        for name, value in vars(module).items():
            if not name.startswith("_") and value is not np.flatiter and f"{prefix}.{name}" not in VERSIONED:
                names[id(value)].append(f"{prefix}.{name}")
    return names


def _thor_functions() -> dict[str, Any]:
    modules = {"thor": thor, "thor.linalg": thor.linalg, "thor.fft": thor.fft}
    found = {f"{prefix}.{name}": getattr(module, name) for prefix, module in modules.items() for name in module.__all__}
    return {
        name: value
        for name, value in found.items()
        if inspect.isfunction(value) and value.__module__.startswith("thor._ops.")
    }


def entries() -> list[Entry]:
    for family in LATE_FAMILIES:
        importlib.import_module(f"thor._ops.{family}")
    found: dict[int, Entry] = {}

    def add(function: Any, names: list[str]) -> None:
        function = inspect.unwrap(function)
        module = "special" if names[0].startswith("scipy") else getattr(function, "func", function).__module__
        found.setdefault(id(function), Entry(module)).names += names

    thor_functions, numpy_names = _thor_functions(), _numpy_names()
    for key, function in IMPLEMENTATIONS.items():
        if names := [key] if isinstance(key, str) and key.startswith("scipy.") else numpy_names.get(id(key)):
            add(function, names)
    for name, function in thor_functions.items():
        add(function, [name])
    members = [name for name in dir(thor.Tensor) if not name.startswith("_") and hasattr(np.ndarray, name)]
    return [*found.values(), *(Entry("tensor", [f"ndarray.{name}"]) for name in members)]


def _family(entry: Entry) -> str:
    parts = entry.module.split(".")
    for part in parts:
        for title, modules in FAMILIES.items():
            if part in modules:
                return title
    raise LookupError(f"Add the module {entry.module}, which defines {entry.names[0]}, to FAMILIES in {__file__}.")


def document() -> str:
    names = collections.defaultdict(list)
    for entry in entries():
        names[_family(entry)] += entry.names
    rows = []
    for title in filter(names.__contains__, FAMILIES):
        own = [name.removeprefix("thor.") for name in names[title] if name.startswith("thor.")]
        others = [name.removeprefix("np.") for name in names[title] if not name.startswith("thor.")]
        cells = [", ".join(f"`{name}`" for name in sorted(column, key=str.lower)) for column in (own, others)]
        rows.append(f"| {' | '.join([title, *cells])} |\n")
    return HEADING + "".join(rows)


if __name__ == "__main__":
    DOCUMENT.write_text(document())
