"""An array's bytes as another dtype, and its bits one by one."""

from __future__ import annotations

from typing import Any

import numpy as np

from thor import _dtypes
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import BOOL, DType
from thor._errors import describe, unsupported
from thor._graph import node as nodes
from thor._ops.composite import integers, tensor, xp


def _unsigned(size: int) -> DType:
    return _dtypes.require(f"u{size}", "view")


def _bits(x: Any) -> Any:
    """Unsigned integers with the bytes of `x`, which has axes."""
    if x.dtype.kind == "c":
        x = xp.stack([x.real, x.imag], -1).reshape(*x.shape[:-1], 2 * x.shape[-1])
    convert_node = nodes.cast if x.dtype is BOOL else nodes.bitcast
    return Tensor(convert_node(x._read(), _unsigned(x.itemsize)))


def _regrouped(bits: Any, size: int) -> Any:
    """The same bytes in integers of `size`, lowest first."""
    *outer, length = bits.shape
    if size < bits.itemsize:
        parts = bits[..., None] >> xp.arange(0, 8 * bits.itemsize, 8 * size, bits.dtype)
        return parts.astype(_unsigned(size)).reshape(*outer, length * bits.itemsize // size)
    if size > bits.itemsize:
        parts = bits.astype(_unsigned(size)).reshape(*outer, length * bits.itemsize // size, size // bits.itemsize)
        return (parts << xp.arange(0, 8 * size, 8 * bits.itemsize, parts.dtype)).sum(-1, parts.dtype)
    return bits


@implements(np.ndarray.view)
def _view(x: Any, dtype: Any = None, type: Any = None) -> Any:
    """With another dtype it is a read-only copy."""
    if dtype is np.ndarray:
        dtype = None
    if type not in (None, np.ndarray):
        raise unsupported(f"view as a {type.__name__}", [x])
    dtype = x.dtype if dtype is None else _dtypes.require(dtype, "view")
    if dtype is x.dtype:
        return x if x._is_scalar else x[...]
    if dtype.itemsize != x.itemsize and (x.ndim == 0 or x.shape[-1] * x.itemsize % dtype.itemsize):
        raise ValueError(f"view: the last axis of {describe(x)} is not a whole number of {dtype} elements.")
    real = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
    bits = _regrouped(_bits(xp.atleast_1d(x)), real.itemsize)
    values: Any = Tensor((nodes.cast if dtype is BOOL else nodes.bitcast)(bits._read(), _dtypes.require(real, "view")))
    if dtype.kind == "c":
        pairs, values = values, xp.empty_like(values[..., ::2], dtype)
        values.real, values.imag = pairs[..., ::2], pairs[..., 1::2]
    copy = Tensor(values._read() if x.ndim else values[0, ...]._read(), is_scalar=x._is_scalar)
    copy._writeable = False
    return copy


def _bit_places(bitorder: str) -> Any:
    if bitorder not in ("big", "little"):
        raise ValueError(f"bitorder must be 'big' or 'little', not {bitorder!r}.")
    return xp.arange(8, dtype=np.uint8)[:: -1 if bitorder == "big" else 1]


@implements(np.packbits)
def _packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Any:
    bits = integers(a, "packbits") != 0
    bits = bits.reshape(-1) if axis is None or not bits.ndim else xp.moveaxis(bits, axis, -1)
    count = -(-bits.shape[-1] // 8)
    octets = xp.pad(bits, {-1: (0, 8 * count - bits.shape[-1])}).reshape(*bits.shape[:-1], count, 8)
    return xp.moveaxis((octets << _bit_places(bitorder)).sum(-1, np.uint8), -1, axis or 0).copy()


@implements(np.unpackbits)
def _unpackbits(a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Any:
    x = tensor(a, "unpackbits")
    if x.dtype != np.uint8:
        raise TypeError(f"unpackbits: needs uint8, not {describe(x)}.")
    x = x.reshape(-1) if axis is None or not x.ndim else xp.moveaxis(x, axis, -1)
    bits = ((x[..., None] >> _bit_places(bitorder)) & 1).reshape(*x.shape[:-1], 8 * x.shape[-1])
    bits = xp.pad(bits, {-1: (0, max((count or 0) - bits.shape[-1], 0))})[..., :count]
    return xp.moveaxis(bits, -1, axis or 0).copy()
