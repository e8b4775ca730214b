"""Thor's dtypes are NumPy's own, and three from ml_dtypes, which is imported only when one is asked for."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from thor import _thor

DType: TypeAlias = "np.dtype[Any]"
Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"

BOOL: DType = np.dtype("bool")
INT64: DType = np.dtype("int64")
UINT64: DType = np.dtype("uint64")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
COMPLEX64: DType = np.dtype("complex64")
COMPLEX128: DType = np.dtype("complex128")

#: The floats that ml_dtypes defines.
EXTENDED = ("bfloat16", "float8_e4m3fn", "float8_e5m2")

_NAMES = _thor.DType.__members__
NATIVE: dict[DType, _thor.DType] = {np.dtype(name): code for name, code in _NAMES.items() if name not in EXTENDED}
_CANONICAL = {dtype: dtype for dtype in NATIVE}


def extended(name: str) -> DType:
    import ml_dtypes

    dtype: DType = np.dtype(getattr(ml_dtypes, name))
    NATIVE[dtype] = _NAMES[name]
    return _CANONICAL.setdefault(dtype, dtype)


def from_native(code: _thor.DType) -> DType:
    return extended(code.name) if code.name in EXTENDED else np.dtype(code.name)


def find(like: Any) -> DType | None:
    """The one object, in this machine's byte order, that stands for a dtype; `None` if Thor lacks it."""
    if isinstance(like, str) and like in EXTENDED:
        return extended(like)
    dtype = np.dtype(like)
    found = _CANONICAL.get(dtype)
    if found is None and dtype.name in _NAMES:
        return from_native(_NAMES[dtype.name])
    return found


def require(like: Any, operation: str, shape: tuple[int, ...] | None = None) -> DType:
    dtype = find(like)
    if dtype is None:
        where = "" if shape is None else f" (in an array of shape {shape})"
        raise TypeError(
            f"{operation}: Thor does not support the dtype {np.dtype(like)}{where}. It has {', '.join(_NAMES)}."
        )
    return dtype


def is_float(dtype: DType) -> bool:
    """Whether it is floating-point: real or complex."""
    return dtype.kind not in "biu"  # bfloat16's kind is "V".


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def part_of(dtype: DType) -> DType:
    """The dtype of an element's real part."""
    return FLOAT32 if dtype is COMPLEX64 else FLOAT64 if dtype is COMPLEX128 else dtype


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def widened(dtype: DType) -> DType:
    """The dtype in which sums of `dtype` accumulate."""
    return FLOAT32 if dtype.itemsize < 4 and is_float(dtype) else dtype


def unpacked(dtype: DType) -> DType:
    """The dtype in which a contraction takes operands of `dtype`: float8 is only for storage."""
    return widened(dtype) if dtype.itemsize == 1 else dtype


def integer_range(dtype: DType) -> range:
    bits = 8 * dtype.itemsize
    return range(1 << bits) if dtype.kind == "u" else range(-(1 << bits - 1), 1 << bits - 1)


def to_bits(value: Any, dtype: DType, operation: str) -> int:
    """The bytes of a Python number as an element of `dtype`."""
    if is_float(dtype):
        return _thor.float_bits(NATIVE[dtype], float(value))
    if dtype is BOOL:
        return int(bool(value))
    number = int(value)
    if number not in integer_range(dtype):
        raise OverflowError(f"{operation}: Python integer {number} out of bounds for {dtype}. Cast the array first.")
    return number & ((1 << 8 * dtype.itemsize) - 1)


def from_bits(bits: int, dtype: DType) -> Array:
    return np.frombuffer(bits.to_bytes(dtype.itemsize, "little"), dtype).reshape(())
