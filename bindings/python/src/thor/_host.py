"""What Python does for the library: finding its compilers, and warning."""

from __future__ import annotations

import importlib.util
import os
import warnings

from thor import _thor
from thor._errors import user_frame

_CUDA_13 = 13000


def locate_library(name: str) -> str:
    return {"llvmlite": _locate_llvmlite, "nvrtc": _locate_nvrtc}[name]()


def _file_in_package(name: str, file: str) -> str | None:
    package = importlib.util.find_spec(name)
    paths = (os.path.join(directory, file) for directory in (package and package.submodule_search_locations) or ())
    return next(filter(os.path.exists, paths), None)


def _locate_llvmlite() -> str:
    # Only the shared library is needed, and importing the package would take longer than most compilations.
    if path := _file_in_package("llvmlite", "binding/libllvmlite.so"):
        return path
    raise ImportError("Thor compiles CPU kernels with llvmlite, which was not found. Run `pip install llvmlite`.")


def _locate_nvrtc() -> str:
    # With CUDA 12's and 13's both installed pathfinder takes 13, whose code an older driver cannot load.
    if 0 < _thor.driver_version() < _CUDA_13 and (path := _file_in_package("nvidia", "cuda_nvrtc/lib/libnvrtc.so.12")):
        return path
    try:
        from cuda import pathfinder

        return str(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            f"Thor compiles GPU kernels with NVRTC, which was not found ({error}). "
            "Run `pip install cuda-pathfinder nvidia-cuda-nvrtc-cu12`."
        ) from error


def warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=user_frame()[1])
