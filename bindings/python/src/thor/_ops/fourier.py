"""Discrete Fourier transforms. Padding, cropping and shifts are expressions; NumPy transforms, on the host."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import COMPLEX64, COMPLEX128, FLOAT32, is_complex
from thor._errors import describe, entry_point
from thor._graph import node as nodes
from thor._ops import host_steps, views
from thor._ops.creation import arange
from thor._ops.elementwise import conj, where
from thor._ops.joining import roll

#: The scaling under which the opposite direction is a transform's adjoint.
OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}

for _kind in ("fftn", "ifftn", "rfftn", "irfftn"):
    host_steps.define(f"fft.{_kind}", getattr(np.fft, _kind))


def _resized(x: Tensor, axis: int, length: int) -> Tensor:
    """Cropped, or padded with zeros."""
    if length <= x.shape[axis]:
        return views.sliced(x, axis, slice(length))
    zeros = nodes.constant(0, x.dtype, nodes.with_extent(x.shape, axis, length - x.shape[axis]))
    return Tensor(nodes.concat([x._read(), zeros], axis))


def _checked_norm(name: str, norm: str | None) -> str:
    if norm is not None and norm not in OPPOSITE_NORM:
        raise ValueError(f"{name}: norm must be 'backward', 'ortho' or 'forward', not {norm!r}.")
    return norm or "backward"


def _lengths(name: str, kind: str, x: Tensor, s: Any, axes: Sequence[int]) -> list[int]:
    """Of the signal, along each of `axes`."""
    given = [None] * len(axes) if s is None else list(s)
    if len(given) != len(axes):
        raise ValueError(f"{name}: the shape {s} and the axes {tuple(axes)} have different lengths.")
    may_keep = name.endswith(("n", "2"))  # In several dimensions, -1 stands for the axis's own length.
    pairs = zip(given, axes, strict=True)
    lengths = [x.shape[axis] if n is None or (may_keep and n == -1) else operator.index(n) for n, axis in pairs]
    if kind == "irfftn" and given[-1] is None:
        lengths[-1] = 2 * (lengths[-1] - 1)
    if any(length < 1 for length in lengths):
        raise ValueError(f"{name}: invalid number of FFT data points, {tuple(lengths)}, for {describe(x)}.")
    return lengths


def transform(name: str, kind: str, x: Any, s: Any, axes: Any, norm: str | None, out: Any = None) -> Tensor:
    """`kind` is the one of NumPy's four n-dimensional functions that computes `name`."""
    x, norm = convert.as_tensor(x, name), _checked_norm(name, norm)
    axes = convert.as_axes(range(-len(s), 0) if axes is None and s is not None else axes, x.ndim, name, x)
    if kind == "rfftn" and is_complex(x.dtype):
        raise TypeError(f"{name}: takes real numbers, not {describe(x)}. Use fft, or take the real part.")
    if not axes:
        if "r" in kind:
            raise IndexError(f"{name}: needs an axis to transform, and has none of {describe(x)}.")
        return x  # type: ignore[no-any-return]
    lengths = _lengths(name, kind, x, s, axes)
    halved = [*lengths[:-1], lengths[-1] // 2 + 1]
    for axis, length in zip(axes, halved if kind == "irfftn" else lengths, strict=True):
        x = _resized(x, axis, length)
    extents = dict(enumerate(x.shape)) | dict(zip(axes, halved if kind == "rfftn" else lengths, strict=True))

    spectrum = COMPLEX64 if _dtypes.widened(_dtypes.part_of(x.dtype)) is FLOAT32 else COMPLEX128
    real = _dtypes.part_of(spectrum)
    operand = nodes.cast(x._read(), spectrum if is_complex(x.dtype) else real)
    result = (tuple(extents.values()), real if kind == "irfftn" else spectrum)
    from_end = [axis - x.ndim for axis in axes]  # So that `vmap` may add axes in front.
    (node,) = host_steps.run(f"fft.{kind}", [operand], [result], s=lengths, axes=from_end, norm=norm)
    keeps_dtype = kind == "irfftn" and len(axes) == 1 and x.dtype.name == "float16"  # As NumPy does.
    return convert.result(nodes.cast(node, x.dtype) if keeps_dtype else node, None, out, name)


@implements(np.fft.fft)
def fft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward", out: Any = None) -> Tensor:
    """The discrete Fourier transform along `axis`, which is first cropped or padded with zeros to `n`."""
    return transform("fft", "fftn", x, [n], [axis], norm, out)


@implements(np.fft.ifft)
def ifft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward", out: Any = None) -> Tensor:
    """The inverse of `fft`."""
    return transform("ifft", "ifftn", x, [n], [axis], norm, out)


@implements(np.fft.rfft)
def rfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward", out: Any = None) -> Tensor:
    """The `n // 2 + 1` terms of a real signal's `fft` whose frequencies are not negative."""
    return transform("rfft", "rfftn", x, [n], [axis], norm, out)


@implements(np.fft.irfft)
def irfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward", out: Any = None) -> Tensor:
    """The inverse of `rfft`. `n` is the length of the result, and by default even."""
    return transform("irfft", "irfftn", x, [n], [axis], norm, out)


@implements(np.fft.hfft)
def hfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward", out: Any = None) -> Tensor:
    """The real spectrum, of length `n`, of the signal with Hermitian symmetry whose first half is `x`."""
    return transform("hfft", "irfftn", conj(x), [n], [axis], OPPOSITE_NORM[_checked_norm("hfft", norm)], out)


@implements(np.fft.ihfft)
def ihfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward", out: Any = None) -> Tensor:
    """The inverse of `hfft`."""
    return conj(transform("ihfft", "rfftn", x, [n], [axis], OPPOSITE_NORM[_checked_norm("ihfft", norm)]), out=out)


@implements(np.fft.fftn)
def fftn(x: Any, /, s: Any = None, axes: Any = None, norm: str | None = "backward", out: Any = None) -> Tensor:
    """`fft` along each of `axes`, by default all, with the lengths `s`."""
    return transform("fftn", "fftn", x, s, axes, norm, out)


@implements(np.fft.ifftn)
def ifftn(x: Any, /, s: Any = None, axes: Any = None, norm: str | None = "backward", out: Any = None) -> Tensor:
    """The inverse of `fftn`."""
    return transform("ifftn", "ifftn", x, s, axes, norm, out)


@implements(np.fft.rfftn)
def rfftn(x: Any, /, s: Any = None, axes: Any = None, norm: str | None = "backward", out: Any = None) -> Tensor:
    """`rfft` along the last of `axes`, and `fft` along the others."""
    return transform("rfftn", "rfftn", x, s, axes, norm, out)


@implements(np.fft.irfftn)
def irfftn(x: Any, /, s: Any = None, axes: Any = None, norm: str | None = "backward", out: Any = None) -> Tensor:
    """The inverse of `rfftn`. `s` is the shape of the result along `axes`."""
    return transform("irfftn", "irfftn", x, s, axes, norm, out)


def _define_planar(name: str) -> None:
    @implements(getattr(np.fft, name))
    def function(x: Any, /, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None) -> Tensor:
        return transform(name, name.replace("2", "n"), x, s, axes, norm, out)


for _name in ("fft2", "ifft2", "rfft2", "irfft2"):
    _define_planar(_name)


def _frequencies(name: str, counts: Any, n: int, d: Any, dtype: Any) -> Tensor:
    if n < 1:
        raise ValueError(f"{name}: the length must be positive, not {n}.")
    dtype = _dtypes.require(dtype, name)
    if dtype.kind in "biuc":
        raise TypeError(f"{name}: dtype must be a real floating-point one, not {dtype}.")
    return (counts * (1.0 / (n * d))).astype(dtype)  # type: ignore[no-any-return]


@entry_point
def fftfreq(n: int, /, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The frequency of each term of an `fft` of `n` samples that are `d` apart."""
    counts = arange(operator.index(n), device=device)
    return _frequencies("fftfreq", where(counts < (n + 1) // 2, counts, counts - n), n, d, dtype)


@entry_point
def rfftfreq(n: int, /, d: Any = 1.0, *, dtype: Any = None, device: Any = None) -> Tensor:
    """The frequency of each term of an `rfft` of `n` samples that are `d` apart."""
    return _frequencies("rfftfreq", arange(operator.index(n) // 2 + 1, device=device), n, d, dtype)


def _shifted(name: str, x: Any, axes: Any, direction: int) -> Tensor:
    x = convert.as_tensor(x, name)
    axes = range(x.ndim) if axes is None else [convert.as_axis(k, x.ndim, name, x) for k in convert.as_integers(axes)]
    return roll(x, [direction * (x.shape[axis] // 2) for axis in axes], axis=tuple(axes)) if axes else x.copy()


@implements(np.fft.fftshift)
def fftshift(x: Any, /, axes: Any = None) -> Tensor:
    """Moves the zero frequency to the middle of each of `axes`, by default all."""
    return _shifted("fftshift", x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, /, axes: Any = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", x, axes, -1)
