"""Where the GPU backends and NVIDIA's optional libraries are, and what to tell a user whose backend is unusable."""

from __future__ import annotations

import importlib.util
import os
import sys
from typing import Any

from thor import _host, _thor

_BUNDLED = os.path.join(os.path.dirname(_thor.__file__), "_kernels")

#: Where their wheels put them. A library for CUDA 12 runs on more drivers, so it comes first.
_LIBRARIES = {
    "cudnn": ("nvidia/cudnn/lib/libcudnn.so.9",),
    "cublasLt": ("nvidia/cublas/lib/libcublasLt.so.12", "nvidia/cu13/lib/libcublasLt.so.13"),
}


def locate(sm: int) -> str | None:
    """The library beside Thor's own, or else the one in its kernel wheel, which is never imported."""
    name = f"libthor_sm{sm}.so"
    if os.path.exists(bundled := os.path.join(_BUNDLED, f"sm{sm}", name)):
        return bundled
    package = importlib.util.find_spec(f"thor_cuda_kernels_sm{sm}")
    paths = (os.path.join(folder, name) for folder in (package and package.submodule_search_locations) or ())
    return next(filter(os.path.exists, paths), None)


def serving(target: str) -> str | None:
    """The backend for a target such as `sm_121`, or `None` if this build compiles for it at run time."""
    sm = _thor.backend_serving(int(target.removeprefix("sm_")))
    return None if sm is None else f"sm{sm}"


def report() -> dict[str, dict[str, Any]]:
    """Each backend of this build: its `path`, whether it is `loaded`, and any `problem` seen so far. Loads nothing."""
    backends = {}
    for sm in _thor.backend_architectures:
        problem = _thor.backend_problem(sm)
        backends[f"sm{sm}"] = {
            "path": locate(sm),
            "loaded": problem == "",
            "problem": _explain(sm, problem) if problem else None,
        }
    return backends


def warn_of(sm: int, problem: str) -> None:
    _host.warn(_explain(sm, problem))


def _explain(sm: int, problem: str) -> str:
    from importlib import metadata  # It is slow to import.

    path = locate(sm)
    if path is not None and path.startswith(_BUNDLED):
        wheel, options, source = "thor-cuda", "--force-reinstall", "it is part of thor-cuda"
    else:
        wheel, options = f"thor-cuda-kernels-sm{sm}", "--force-reinstall --no-deps"
        try:
            source = f"{wheel} {metadata.version(wheel)} is installed"
        except metadata.PackageNotFoundError:
            source = f"no version of {wheel} is installed"
    return (
        f"Thor {_thor.version} cannot use its GPU backend for sm_{sm}: {path or 'the library'} {problem}; {source}. "
        "Its kernels are compiled at run time instead, which is slower to start. "
        f"Run `pip install {options} {wheel}=={_thor.version}`."
    )


def locate_library(name: str) -> str | None:
    """The copy that the process has loaded, or else a wheel's. One that merely lies on the system is not used."""
    files = _LIBRARIES[name]
    for file in files:
        if loaded := _thor.loaded_library(os.path.basename(file)):
            return loaded
    installed = (os.path.abspath(os.path.join(folder, file)) for file in files for folder in sys.path)
    return next(filter(os.path.exists, installed), None)


def libraries() -> dict[str, str | None]:
    """The paths of `cudnn` and `cublasLt`. Loads neither."""
    return {name: locate_library(name) for name in _LIBRARIES}
