"""The NumPy scalar type of each `thor.DataType` that a tensor can have."""

from __future__ import annotations

import typing as _typing

import numpy as _np

from thor.physical import _arguments, _data_types

dtype: _typing.TypeAlias = type[_np.generic] | _np.dtype[_typing.Any]

fp16, fp32, fp64 = _np.float16, _np.float32, _np.float64
int8, int16, int32, int64 = _np.int8, _np.int16, _np.int32, _np.int64
uint8, uint16, uint32, uint64 = _np.uint8, _np.uint16, _np.uint32, _np.uint64
bool_ = _np.bool_
_EXTENDED = ("bf16", "fp8_e4m3", "fp8_e5m2")


def __getattr__(name: str) -> type[_np.generic]:
    if name not in _EXTENDED:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return from_thor(_data_types.DataType[name])  # Only this imports ml_dtypes, which is slow.


def __dir__() -> list[str]:
    return [*globals(), *_EXTENDED]


def from_thor(dtype: _data_types.DataType) -> type[_np.generic]:
    """The NumPy scalar type for a `thor.DataType`."""
    if _arguments.instance(_data_types.DataType)("dtype", dtype) is _data_types.DataType.tf32:
        raise TypeError("NumPy has no counterpart of tf32, which is only a compute_dtype.")
    return _typing.cast(type[_np.generic], _data_types.storage_of(dtype).type)


def to_thor(dtype: dtype) -> _data_types.DataType:
    """The `thor.DataType` for a NumPy dtype or scalar type."""
    if not (isinstance(dtype, _np.dtype) or (isinstance(dtype, type) and issubclass(dtype, _np.generic))):
        raise _arguments.wrong_type("dtype", dtype, "a NumPy dtype or scalar type")
    name = _np.dtype(dtype).name
    if name not in _data_types.BY_NUMPY_NAME:
        raise TypeError(f"thor.DataType has no counterpart of {name}.")
    return _data_types.BY_NUMPY_NAME[name]
