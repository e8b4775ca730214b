"""Norms, and the measures of a matrix that are made of them. Only singular values need a step on the host."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import FLOAT64, is_complex, is_float, part_of, widened
from thor._errors import describe
from thor._ops import decompositions, views


def _widened(name: str, x: Any) -> tuple[Tensor, Any]:
    """`x` in the dtype to compute in, and the dtype of its norm."""
    tensor = convert.as_tensor(x, name)
    dtype = tensor.dtype if is_float(tensor.dtype) else FLOAT64
    return tensor.astype(widened(dtype), copy=False), part_of(dtype)


def _of_vectors(x: Any, ord: Any, axes: tuple[int, ...]) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"norm: {ord!r} is an invalid norm order for vectors.")
    if ord == 2:
        return np.sqrt((x.real**2 + x.imag**2 if is_complex(x.dtype) else x**2).sum(axis=axes))
    sizes = abs(x)
    if ord == math.inf:
        return sizes.max(axis=axes, initial=0)
    if ord == -math.inf:
        return sizes.min(axis=axes)
    if ord == 0:
        return (x != 0).sum(axis=axes, dtype=sizes.dtype)
    return sizes.sum(axis=axes) if ord == 1 else (sizes ** float(ord)).sum(axis=axes) ** (1 / float(ord))


def _of_matrices(x: Tensor, ord: Any) -> Any:
    """Over the last two axes."""
    if ord in ("fro", "f"):
        return _of_vectors(x, 2, (-2, -1))
    if ord == "nuc":
        return decompositions.svdvals(x).sum(axis=-1)
    if ord not in (1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"norm: {ord!r} is an invalid norm order for matrices.")
    gains = decompositions.svdvals(x) if abs(ord) == 2 else abs(x).sum(axis=-2 if abs(ord) == 1 else -1)
    return gains.max(axis=-1, initial=0) if ord > 0 else gains.min(axis=-1)


def _finished(norms: Any, dtype: Any, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    norms = norms.astype(dtype)
    return views.expand_dims(norms, axes) if keepdims else norms


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    """The `ord`-norm over `axis`, by default all. 0 counts the nonzero elements; `inf` and `-inf` give the extremes."""
    x, dtype = _widened("vector_norm", x)
    axes = convert.as_axes(axis, x.ndim, "vector_norm", x)
    return _finished(_of_vectors(x, 2 if ord is None else ord, axes), dtype, axes, keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    """The norm over the last two axes. `ord` is "fro", "nuc", or 1, 2 or `inf` with either sign."""
    return _norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    tensor = convert.as_tensor(x, "norm")
    axes = convert.as_axes(axis, tensor.ndim, "norm", tensor)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(tensor, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm: takes one axis or two, not {len(axes)} of {describe(tensor)}. Use vector_norm.")
    tensor, dtype = _widened("norm", tensor)
    norms = _of_matrices(views.moveaxis(tensor, axes, (-2, -1)), "fro" if ord is None else ord)
    return _finished(norms, dtype, axes, keepdims)


@implements(np.linalg.matrix_rank)
def matrix_rank(x: Any, /, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Tensor:
    """How many singular values exceed `tol`, or else `rtol` times the largest; by default, `max(M, N) * eps` times."""
    x = convert.as_tensor(x, "matrix_rank")
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: tol and rtol can't both be set.")
    if x.ndim < 2:
        return x.any().astype("int64")  # type: ignore[no-any-return]
    values = decompositions.svd(x, compute_uv=False, hermitian=hermitian)
    if tol is None:
        tol = values.max(axis=-1, initial=0) * (
            max(x.shape[-2:]) * np.finfo(values.dtype).eps if rtol is None else rtol
        )
    return (values > views.expand_dims(tol, -1)).sum(axis=-1)  # type: ignore[no-any-return]


@implements(np.linalg.cond)
def _cond(x: Any, p: Any = None) -> Any:
    x = convert.as_tensor(x, "cond")
    if 0 in x.shape[-2:]:
        raise np.linalg.LinAlgError(f"cond: is not defined for the empty {describe(x)}.")
    if p in (None, 2, -2):
        values = decompositions.svdvals(x)
        ratios: Any = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        is_singular = decompositions.slogdet(x).sign == 0  # NumPy's answer is then infinity, and no error.
        inverse = decompositions.inv(np.where(is_singular[..., None, None], np.eye(x.shape[-1], dtype=bool), x))
        ratios = np.where(is_singular, math.inf, matrix_norm(x, ord=p) * matrix_norm(inverse, ord=p))
    return np.where(np.isnan(ratios) & ~np.isnan(x).any(axis=(-2, -1)), math.inf, ratios)[()]
