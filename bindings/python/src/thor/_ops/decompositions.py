"""Factorisations and solvers. Each is a step that NumPy runs on the host, over any leading axes."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, Array, DType, is_float, part_of, widened
from thor._errors import describe, entry_point, listing
from thor._graph import node as nodes
from thor._graph.calls import Type
from thor._ops import host_steps


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _each_least_squares(a: Array, b: Array, rcond: Array) -> tuple[Array, ...]:
    """NumPy's takes one system at a time."""
    batch, (rows, columns) = a.shape[:-2], a.shape[-2:]
    solutions = np.empty((*batch, columns, b.shape[-1]), a.dtype)
    ranks, values = np.empty(batch, np.int32), np.empty((*batch, min(rows, columns)), a.real.dtype)
    for at in np.ndindex(batch):
        solutions[at], _, ranks[at], values[at] = np.linalg.lstsq(a[at], b[at], float(rcond[at]))
    return solutions, ranks, values


for _name in ("cholesky", "det", "eig", "eigh", "eigvals", "eigvalsh", "inv", "pinv", "qr", "slogdet", "solve", "svd"):
    host_steps.define(f"linalg.{_name}", getattr(np.linalg, _name))
host_steps.define("linalg.svdvals", np.linalg.svdvals)
host_steps.define("linalg.lstsq", _each_least_squares)


def _step(name: str, operands: list[Tensor], *results: Type, **options: Any) -> list[Tensor]:
    values = host_steps.run(f"linalg.{name}", [x._read() for x in operands], results, **options)
    return [convert.result(node) for node in values]


def _inexact(name: str, x: Any) -> Tensor:
    """`x` in a dtype that LAPACK has."""
    tensor = convert.as_tensor(x, name)
    if widened(tensor.dtype) is not tensor.dtype:
        raise TypeError(f"{name}: {describe(tensor)} is unsupported in linalg. Cast it to float32.")
    return tensor if is_float(tensor.dtype) else Tensor(nodes.cast(tensor._read(), FLOAT64))


def require_matrices(name: str, x: Tensor, square: bool = False) -> Tensor:
    if x.ndim < 2:
        raise LinAlgError(f"{name}: {describe(x)} must be at least two-dimensional.")
    if square and x.shape[-1] != x.shape[-2]:
        raise LinAlgError(f"{name}: the last 2 dimensions of {describe(x)} must be square.")
    return x


def _matrices(name: str, x: Any, square: bool = True) -> Tensor:
    return require_matrices(name, _inexact(name, x), square)


def _as(x: Any, shape: nodes.Shape, dtype: DType, name: str) -> Tensor:
    return Tensor(convert.as_node(convert.as_operand(x, name), dtype, shape, name))


def _triangle(name: str, letter: str) -> str:
    if str(letter).upper() not in ("L", "U"):
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', not {letter!r}.")
    return letter.upper()


def _complex_dtype(x: Tensor) -> DType:
    return COMPLEX64 if part_of(x.dtype) is FLOAT32 else COMPLEX128


@implements(np.linalg.cholesky)
def cholesky(x: Any, /, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` with `L @ L.mT.conj() == x`; with `upper`, its conjugate transpose."""
    x = _matrices("cholesky", x)
    return _step("cholesky", [x], (x.shape, x.dtype), upper=bool(upper))[0]


@implements(np.linalg.det)
def det(x: Any, /) -> Tensor:
    """The determinant of each square matrix."""
    x = _matrices("det", x)
    return _step("det", [x], (x.shape[:-2], x.dtype))[0]


@implements(np.linalg.slogdet)
def slogdet(x: Any, /) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its absolute value."""
    x = _matrices("slogdet", x)
    return SlogdetResult(*_step("slogdet", [x], (x.shape[:-2], x.dtype), (x.shape[:-2], part_of(x.dtype))))


@implements(np.linalg.inv)
def inv(x: Any, /) -> Tensor:
    """The inverse. A singular matrix raises `LinAlgError` when it is computed."""
    x = _matrices("inv", x)
    return _step("inv", [x], (x.shape, x.dtype))[0]


@entry_point
def pinv(x: Any, /, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rtol` (by default `max(M, N) * eps`) of the largest count as zero."""
    x = _matrices("pinv", x, square=bool(hermitian))
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: rtol and rcond can't both be set.")
    cutoff = rtol if rcond is None else rcond
    *batch, rows, columns = x.shape
    cutoff = max(rows, columns) * np.finfo(x.dtype).eps if cutoff is None else cutoff
    operands = [x, _as(cutoff, tuple(batch), FLOAT64, "pinv")]
    return _step("pinv", operands, ((*batch, columns, rows), x.dtype), hermitian=bool(hermitian))[0]


@implements(np.linalg.pinv)
def _numpy_pinv(x: Any, /, rcond: Any = None, hermitian: bool = False, **options: Any) -> Tensor:
    """NumPy keeps an older default, unless it is given `rtol=None`."""
    return pinv(x, 1e-15 if rcond is None and not options else rcond, hermitian, **options)


@entry_point
def solve(x1: Any, x2: Any, /) -> Tensor:
    """The `x` with `x1 @ x == x2`. `x2` is a vector only if it is 1-d; leading axes broadcast."""
    a, b = _matrices("solve", x1), _inexact("solve", x2)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    batch = convert.broadcast_shapes([a.shape[:-2], b.shape[:-2]])
    if b.ndim == 0 or batch is None or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"solve: the shapes of {listing([a, b])} do not make a linear system.")
    dtype = convert.result_dtype([a, b], "solve")
    a, b = (_as(x, (*batch, *x.shape[-2:]), dtype, "solve") for x in (a, b))
    return _step("solve", [a, b], (b.shape, dtype))[0]


implements(np.linalg.solve)(lambda a, b: solve(a, b))


@implements(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Tensor, ...]:
    """A tall system has residuals whatever its rank, since a shape cannot depend on that."""
    a, b = _matrices("lstsq", a, square=False), _inexact("lstsq", b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(f"lstsq: {listing([a, b])} have incompatible dimensions.")
    (rows, columns), dtype = a.shape, convert.result_dtype([a, b], "lstsq")
    a, right = a.astype(dtype), (b[:, None] if b.ndim == 1 else b).astype(dtype)
    cutoff = _as(max(rows, columns) * np.finfo(dtype).eps if rcond is None else rcond, (), FLOAT64, "lstsq")
    types = ((columns, right.shape[1]), dtype), ((), np.dtype("int32")), ((min(rows, columns),), part_of(dtype))
    solution, rank, values = _step("lstsq", [a, right, cutoff], *types)
    residuals = (abs(right - a @ solution) ** 2).sum(axis=0) if rows > columns else values[:0].copy()
    return solution[:, 0] if b.ndim == 1 else solution, residuals, rank, values


@implements(np.linalg.eig)
def eig(x: Any, /) -> EigResult:
    """The eigenvalues, and the eigenvectors as columns. Both are complex, even if their imaginary parts are zero."""
    x = _matrices("eig", x)
    return EigResult(*_step("eig", [x], (x.shape[:-1], _complex_dtype(x)), (x.shape, _complex_dtype(x))))


@implements(np.linalg.eigvals)
def eigvals(x: Any, /) -> Tensor:
    """The eigenvalues, which are complex even if their imaginary parts are zero."""
    x = _matrices("eigvals", x)
    return _step("eigvals", [x], (x.shape[:-1], _complex_dtype(x)))[0]


@implements(np.linalg.eigh)
def eigh(x: Any, /, UPLO: str = "L") -> EighResult:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns. It reads one triangle."""
    x = _matrices("eigh", x)
    types = (x.shape[:-1], part_of(x.dtype)), (x.shape, x.dtype)
    return EighResult(*_step("eigh", [x], *types, UPLO=_triangle("eigh", UPLO)))


@implements(np.linalg.eigvalsh)
def eigvalsh(x: Any, /, UPLO: str = "L") -> Tensor:
    """The ascending eigenvalues of a Hermitian matrix. It reads one triangle."""
    x = _matrices("eigvalsh", x)
    return _step("eigvalsh", [x], (x.shape[:-1], part_of(x.dtype)), UPLO=_triangle("eigvalsh", UPLO))[0]


@implements(np.linalg.qr)
def qr(x: Any, /, mode: str = "reduced") -> Any:
    """Orthonormal `Q` and upper triangular `R`, with `Q @ R == x`. `mode` is "reduced", "complete" or "r"."""
    x = _matrices("qr", x, square=False)
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode must be 'reduced', 'complete' or 'r', not {mode!r}.")
    *batch, rows, columns = x.shape
    inner = rows if mode == "complete" else min(rows, columns)
    q, r = ((*batch, rows, inner), x.dtype), ((*batch, inner, columns), x.dtype)
    return _step("qr", [x], r, mode=mode)[0] if mode == "r" else QRResult(*_step("qr", [x], q, r, mode=mode))


@implements(np.linalg.svd)
def svd(x: Any, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """Orthonormal `U` and `Vh`, and the descending singular values `S`. `U` and `Vh` are square if `full_matrices`."""
    x = _matrices("svd", x, square=bool(hermitian))
    if not compute_uv:
        return np.sort(abs(eigvalsh(x)))[..., ::-1] if hermitian else svdvals(x)
    *batch, rows, columns = x.shape
    count = min(rows, columns)
    left, right = (rows, columns) if full_matrices else (count, count)
    types = ((*batch, rows, left), x.dtype), ((*batch, count), part_of(x.dtype)), ((*batch, right, columns), x.dtype)
    return SVDResult(*_step("svd", [x], *types, full_matrices=bool(full_matrices), hermitian=bool(hermitian)))


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Tensor:
    """The singular values, in descending order."""
    x = _matrices("svdvals", x, square=False)
    return _step("svdvals", [x], ((*x.shape[:-2], min(x.shape[-2:])), part_of(x.dtype)))[0]


@implements(np.linalg.tensorinv)
def _tensorinv(a: Any, ind: int = 2) -> Any:
    a = convert.as_tensor(a, "tensorinv")
    if ind <= 0:
        raise ValueError(f"tensorinv: ind must be positive, not {ind}.")
    return inv(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(a.shape[ind:] + a.shape[:ind])


@implements(np.linalg.tensorsolve)
def _tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    a, b = convert.as_tensor(a, "tensorsolve"), convert.as_tensor(b, "tensorsolve")
    a = a if axes is None else np.moveaxis(a, axes, range(-len(axes), 0))
    if a.size != b.size**2:
        raise LinAlgError(f"tensorsolve: {listing([a, b])} do not make a square system.")
    return solve(a.reshape(b.size, b.size), b.ravel()).reshape(a.shape[b.ndim :])
