"""NVRTC through ctypes, with a cache keyed by content."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import tempfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

#: A cubin from CUDA 12 loads on more drivers, so that comes first.
_WHEELS = {
    "nvidia-cuda-nvrtc-cu12": "nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
    "nvidia-cuda-nvrtc": "nvidia/cu13/lib/libnvrtc.so.13",
}
_OPTIONS = (
    "--std=c++17",
    "--fmad=false",
    "--minimal",
    "--ptxas-options=--warn-on-spills",
    "--ptxas-options=--warn-on-local-memory-usage",
    "--ptxas-options=--warning-as-error",
)


class Binary(NamedTuple):
    cubin: bytes
    ptx: bytes


@functools.cache
def _locate() -> tuple[str, str]:
    """The library's path, and what identifies its release."""
    for wheel, library in _WHEELS.items():
        try:
            found = metadata.distribution(wheel)
        except metadata.PackageNotFoundError:
            continue
        return str(found.locate_file(library)), found.version
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
    for path in sorted(toolkit.glob("lib64/libnvrtc.so.*")):
        return str(path.resolve()), path.resolve().name
    raise SystemExit(
        "The GPU backends are compiled with NVRTC, which was not found. Run "
        "`pip install 'nvidia-cuda-nvrtc-cu12==12.9.*'`, or build none with -DTHOR_SM_ARCHS=''."
    )


@functools.cache
def _load() -> tuple[ctypes.CDLL, tuple[int, int]]:
    path = Path(_locate()[0])
    library = ctypes.CDLL(str(path))
    major, minor = ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    # NVRTC opens this by name, which fails in a folder that is on no search path.
    ctypes.CDLL(str(path.with_name(f"libnvrtc-builtins.so.{major.value}.{minor.value}")))
    return library, (major.value, minor.value)


def _compile(source: str, name: str, options: list[str]) -> Binary:
    library, version = _load()
    if version >= (12, 9):
        options = [*options, "--no-cache"]  # Its own cache would start the driver.
    program = ctypes.c_void_p()

    def read(part: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(library, f"nvrtcGet{part}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(library, f"nvrtcGet{part}")(program, buffer)
        return buffer.raw

    words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    try:
        if library.nvrtcCompileProgram(program, len(options), words) != 0:
            raise SystemExit(f"NVRTC refused {name}:\n{read('ProgramLog')[:-1].decode()}")
        return Binary(read("CUBIN"), read("PTX").rstrip(b"\0"))
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))


def compile_kernel(source: str, name: str, sm: int, cache: Path) -> Binary:
    """Fails if the kernel spills registers or uses local memory. `name` is for that message."""
    options = [*_OPTIONS, f"-arch=sm_{sm}"]
    entry = cache / hashlib.sha256(repr((_locate()[1], options, source)).encode()).hexdigest()
    if not entry.exists():
        binary = _compile(source, f"{name} for sm_{sm}", options)
        with tempfile.NamedTemporaryFile(dir=cache, delete=False) as draft:
            draft.write(binary.ptx + b"\0" + binary.cubin)
        os.replace(draft.name, entry)
    ptx, _, cubin = entry.read_bytes().partition(b"\0")
    return Binary(cubin, ptx)
