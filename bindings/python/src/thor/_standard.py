"""What Thor says of itself as an array API namespace."""

from __future__ import annotations

from typing import Any

import numpy as np

from thor import _dtypes, _thor
from thor._array.context import context
from thor._dtypes import COMPLEX128, FLOAT64, INT64, DType
from thor._limits import MOST_AXES

#: The revisions of the standard whose programs run on Thor. It implements the last.
VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def check_version(version: str | None) -> None:
    if version is not None and version not in VERSIONS:
        raise ValueError(f"__array_namespace__: Thor has versions {', '.join(VERSIONS)} of the API, not {version!r}.")


def _check_device(device: Any) -> None:
    if device is not None:
        _thor.find_device(str(device))


class NamespaceInfo:
    """The array API standard's inspection functions. Every device has the same dtypes."""

    def capabilities(self) -> dict[str, Any]:
        """Shapes can depend on data for lazy tensors, but not inside `jit`."""
        is_lazy = context.trace is None
        return {"boolean indexing": is_lazy, "data-dependent shapes": is_lazy, "max dimensions": MOST_AXES}

    def default_device(self) -> _thor.Device:
        """The CPU."""
        return _thor.find_device("cpu")

    def devices(self) -> tuple[_thor.Device, ...]:
        """The CPU, then each GPU."""
        return tuple(_thor.devices())

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        """Those that NumPy gives Python's numbers, and indices."""
        _check_device(device)
        return {"real floating": FLOAT64, "complex floating": COMPLEX128, "integral": INT64, "indexing": INT64}

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes, by name; with `kind`, those for which `isdtype` is true. It has no 16-bit floats."""
        _check_device(device)
        standard = [dtype for dtype in _dtypes.NATIVE if _dtypes.widened(dtype) is dtype]
        return {dtype.name: dtype for dtype in standard if kind is None or np.isdtype(dtype, kind)}
