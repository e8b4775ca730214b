"""The little of the CUDA driver that the check needs apart from Thor."""

from __future__ import annotations

import ctypes
from typing import Any

_COMPUTE_CAPABILITY = (75, 76)


def call(symbol: str, *arguments: Any) -> None:
    if result := getattr(ctypes.CDLL("libcuda.so.1"), symbol)(*arguments):
        raise OSError(f"{symbol} failed with CUDA error {result}")


def architecture() -> int:
    """Of the first GPU: 90 for sm_90."""
    major, minor = ctypes.c_int(), ctypes.c_int()
    call("cuInit", 0)
    for part, attribute in zip((major, minor), _COMPUTE_CAPABILITY, strict=True):
        call("cuDeviceGetAttribute", ctypes.byref(part), attribute, 0)
    return 10 * major.value + minor.value


def allocate(size: int) -> ctypes.c_void_p:
    """It leaves the first GPU's context current."""
    context, address = ctypes.c_void_p(), ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
    return address
