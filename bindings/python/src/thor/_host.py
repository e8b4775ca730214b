"""What Python does for the library: finding its compilers, and warning."""

from __future__ import annotations

import importlib.util
import os
import warnings

from thor._errors import user_frame


def locate_library(name: str) -> str:
    return {"llvmlite": _locate_llvmlite, "nvrtc": _locate_nvrtc}[name]()


def _locate_llvmlite() -> str:
    # Only the shared library is needed, and importing the package would take longer than most compilations.
    package = importlib.util.find_spec("llvmlite")
    for directory in (package and package.submodule_search_locations) or ():
        path = os.path.join(directory, "binding", "libllvmlite.so")
        if os.path.exists(path):
            return path
    raise ImportError("Thor compiles CPU kernels with llvmlite, which was not found. Run `pip install llvmlite`.")


def _locate_nvrtc() -> str:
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
