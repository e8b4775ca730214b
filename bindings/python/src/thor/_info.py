"""What was built, what was found and what has run."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

import numpy as np

from thor import _backends, _build, _host, _thor


def stats() -> dict[str, int]:
    """This process's counts of `traces`, `compilations`, `disk_hits` and `launches`."""
    return _thor.stats()


def devices() -> list[_thor.Device]:
    """The CPU, then each GPU. Each has a `name`, a `description` and a `target`."""
    return _thor.devices()


def build_info() -> dict[str, Any]:
    """What this Thor was built from, and the backends, libraries and devices that it finds. Missing things are `None`.

    It starts the NVIDIA driver, if there is one, but loads no backend.
    """
    cpu, *gpus = devices()
    driver, nvrtc = _driver_path(), _path_or_none("nvrtc")
    return {
        "version": _thor.version,
        "commit": _build.commit,
        "source_hash": _build.source_hash,
        "compiler": f"GCC {_thor.compiler}" if _thor.compiler[0].isdigit() else _thor.compiler,  # Clang names itself.
        "profile": _build.profile,
        "python": sys.version.split()[0],
        "numpy": np.__version__,
        "cpu_level": cpu.target,
        "backends": _backends.report(),
        "libraries": {"llvmlite": _path_or_none("llvmlite"), "driver": driver, "nvrtc": nvrtc, **_backends.libraries()},
        "cuda_versions": {"driver": driver and _driver_version(driver), "nvrtc": nvrtc and _nvrtc_version(nvrtc)},
        "devices": {cpu.name: _describe(cpu)}
        | {gpu.name: _describe(gpu) | {"backend": _backends.serving(gpu.target)} for gpu in gpus},
    }


def _describe(device: _thor.Device) -> dict[str, str | None]:
    return {"description": device.description, "target": device.target}


def _path_or_none(library: str) -> str | None:
    try:
        return _host.locate_library(library)
    except ImportError:
        return None


def _driver_path() -> str | None:
    """Only the dynamic loader knows which file the driver's name leads to."""
    try:
        function = ctypes.CDLL("libcuda.so.1").cuDriverGetVersion
    except (OSError, AttributeError):
        return None
    file_and_symbol = (ctypes.c_char_p * 4)()  # A `Dl_info`, whose first member is the file's name.
    ctypes.CDLL(None).dladdr(function, file_and_symbol)
    return os.path.realpath(os.fsdecode(file_and_symbol[0] or b""))


def _driver_version(path: str) -> str | None:
    version = ctypes.c_int()
    failed = ctypes.CDLL(path).cuDriverGetVersion(ctypes.byref(version))
    return None if failed else f"{version.value // 1000}.{version.value % 1000 // 10}"


def _nvrtc_version(path: str) -> str | None:
    major, minor = ctypes.c_int(), ctypes.c_int()
    try:
        failed = ctypes.CDLL(path).nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    except (OSError, AttributeError):
        return None
    return None if failed else f"{major.value}.{minor.value}"
