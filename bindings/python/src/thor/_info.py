"""What was built, what was found and what has run."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from thor import _host, _thor


def stats() -> dict[str, int]:
    """This process's counts of `traces`, `compilations`, `disk_hits` and `launches`."""
    return _thor.stats()


def devices() -> list[_thor.Device]:
    """The CPU, then each GPU. Each has a `name`, a `description` and a `target`."""
    return _thor.devices()


def build_info() -> dict[str, Any]:
    """The versions in use, the paths of the kernel compilers (`None` if missing), and the devices."""
    return {
        "version": _thor.version,
        "compiler": _thor.compiler,
        "python": sys.version.split()[0],
        "numpy": np.__version__,
        "libraries": {name: _path_or_none(name) for name in ("llvmlite", "nvrtc")},
        "devices": {device.name: {"description": device.description, "target": device.target} for device in devices()},
    }


def _path_or_none(library: str) -> str | None:
    try:
        return _host.locate_library(library)
    except ImportError:
        return None
