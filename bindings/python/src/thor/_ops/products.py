"""Matrix and vector products."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.context import context
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import DType
from thor._errors import Function, describe, listing
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph.labelled import Factor, sum_of_products
from thor._ops import ufunc, views
from thor._ops.constants import are_constants, on_constants
from thor._ops.elementwise import conj, multiply


def or_on_constants(original: Callable[..., Any]) -> Callable[[Function], Function]:
    """Implements `original`, but leaves to NumPy the constants of a trace whose dtype Thor lacks."""

    def register(function: Function) -> Function:
        @functools.wraps(function)
        def either(*args: Any, **options: Any) -> Any:
            lacking = any(isinstance(x, np.ndarray) and _dtypes.find(x.dtype) is None for x in args)
            if lacking and context.trace is not None and are_constants((args, options)):
                return on_constants(original.__name__, original, *args, **options)
            return function(*args, **options)

        return implements(original)(either)  # type: ignore[return-value]

    return register


def _conjugated(x: Tensor) -> Tensor:
    return conj(x) if _dtypes.is_complex(x.dtype) else x


def _loop_dtype(name: str, a: Tensor, b: Tensor, dtype: Any, casting: Any) -> DType:
    if dtype is None and a.dtype is b.dtype and a.dtype.name == "bfloat16":
        return a.dtype  # NumPy gives float32, for want of a loop.
    return ufunc.find_loop(name, np.matmul, [a, b], dtype, casting)[-1]


def _stacked(
    name: str,
    a: Tensor,
    b: Tensor,
    cores: tuple[str, str],
    *,
    out: Any = None,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> Tensor:
    """A product of the last axes, which `cores` label, over `k`. The axes before them broadcast."""
    for x, core in zip((a, b), cores, strict=True):
        if x.ndim < len(core):
            advice = " Multiply by a scalar with *." if x.ndim == 0 else ""
            raise ValueError(f"{name}: cannot multiply {listing([a, b])}: {describe(x)} has too few axes.{advice}")
    pairs = [(x, core, x.ndim - len(core)) for x, core in zip((a, b), cores, strict=True)]
    left, right = (dict(zip(core, x.shape[lead:], strict=True)) for x, core, lead in pairs)
    if left["k"] != right["k"]:
        advice = " Did you mean a @ b.mT?" if name == "matmul" and right.get("n") == left["k"] else ""
        raise ValueError(
            f"{name}: cannot multiply {describe(a)} by {describe(b)}: "
            f"inner sizes {left['k']} and {right['k']} differ.{advice}"
        )
    batch = convert.broadcast_shapes([x.shape[:lead] for x, _, lead in pairs])
    if batch is None:
        raise ValueError(f"{name}: the leading axes of {listing([a, b])} could not be broadcast together.")

    dtype = _loop_dtype(name, a, b, dtype, casting)
    free = {label: extent for label, extent in (left | right).items() if label != "k"}
    factors = [Factor(x._read(), [*range(-lead, 0), *core]) for x, core, lead in pairs]
    node = sum_of_products(factors, [*range(-len(batch), 0), *free], (*batch, *free.values()), dtype)

    if out is not None:
        (out,) = out if isinstance(out, tuple) else (out,)
        ufunc.check_destination(name, out, (), dtype, casting)
    batch_order = layout.common_order(len(batch), [(x.shape[:lead], x.strides[:lead]) for x, _, lead in pairs])
    kept = Tensor(node, [*batch_order, *range(len(batch), len(node.shape))])
    return convert.result(node, kept._order(order), out, name)


@or_on_constants(np.matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None, **options: Any) -> Tensor:
    """The matrix product `x1 @ x2`. Leading axes broadcast, and a 1-d operand is a vector."""
    a, b = convert.as_tensor(x1, "matmul"), convert.as_tensor(x2, "matmul")
    return _stacked("matmul", a, b, ("mk" if a.ndim > 1 else "k", "kn" if b.ndim > 1 else "k"), out=out, **options)


@or_on_constants(np.vecdot)
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1, keepdims: bool = False, **options: Any) -> Tensor:
    """The dot products of the vectors along `axis`, of which those of `x1` are conjugated. The other axes broadcast."""
    tensors = [convert.as_tensor(x, "vecdot") for x in (x1, x2)]
    a, b = (views.moveaxis(x, axis, -1) if x.ndim else x for x in tensors)
    a = _conjugated(a)
    if not keepdims:
        return _stacked("vecdot", a, b, ("k", "k"), out=out, **options)
    result = views.expand_dims(_stacked("vecdot", a, b, ("k", "k"), **options), axis)
    return convert.result(result._read(), result._order(), out[0] if isinstance(out, tuple) else out, "vecdot")


def _define_stacked(name: str, cores: tuple[str, str]) -> None:
    @implements(getattr(np, name, None))  # NumPy has these from 2.2.
    def function(a: Any, b: Any, /, **options: Any) -> Tensor:
        a, b = convert.as_tensor(a, name), convert.as_tensor(b, name)
        return _stacked(name, _conjugated(a) if cores[0] == "k" else a, b, cores, **options)


_define_stacked("matvec", ("mk", "k"))
_define_stacked("vecmat", ("k", "kn"))


def _over_axes(name: str, a: Tensor, b: Tensor, left: Sequence[int], right: Sequence[int], out: Any = None) -> Tensor:
    """Sums over each pair of `left` and `right`. The result has the other axes of `a`, then those of `b`."""
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError(
            f"{name}: axes {tuple(left)} of {describe(a)} are not aligned with axes {tuple(right)} of {describe(b)}: "
            "their sizes differ."
        )
    right_labels = [left[right.index(axis)] if axis in right else a.ndim + axis for axis in range(b.ndim)]
    axes = zip([*range(a.ndim), *right_labels], a.shape + b.shape, strict=True)
    free = {label: extent for label, extent in axes if label not in left}
    factors = [Factor(a._read(), range(a.ndim)), Factor(b._read(), right_labels)]
    dtype = convert.result_dtype([a, b], name)
    if out is not None and getattr(out, "dtype", dtype) != dtype:
        raise ValueError(f"{name}: out is {describe(out)}, but the result is {dtype}.")
    return convert.result(sum_of_products(factors, list(free), tuple(free.values()), dtype), None, out, name)


@or_on_constants(np.tensordot)
def tensordot(x1: Any, x2: Any, /, axes: Any = 2) -> Tensor:
    """Sums products over the last `axes` axes of `x1` and the first of `x2`, or over a pair of lists of axes."""
    a, b = convert.as_tensor(x1, "tensordot"), convert.as_tensor(x2, "tensordot")
    if not isinstance(axes, (list, tuple)) and np.ndim(axes) == 0:
        (count,) = convert.as_integers(axes)
        axes = range(-count, 0), range(count)
    if len(axes) != 2:
        raise ValueError(f"tensordot: axes must be a number, or the axes of each of the two operands; got {axes}.")
    left, right = (convert.as_axes(own, x.ndim, "tensordot", x) for own, x in zip(axes, (a, b), strict=True))
    return Tensor(_over_axes("tensordot", a, b, left, right)._read())  # NumPy's is never a scalar.


@or_on_constants(np.dot)
def _dot(a: Any, b: Any, out: Any = None) -> Tensor:
    a, b = convert.as_tensor(a, "dot"), convert.as_tensor(b, "dot")
    if a.ndim == 0 or b.ndim == 0:
        return multiply(a, b, out=out)
    return _over_axes("dot", a, b, [a.ndim - 1], [max(b.ndim - 2, 0)], out)


@or_on_constants(np.inner)
def _inner(a: Any, b: Any, /) -> Tensor:
    a, b = convert.as_tensor(a, "inner"), convert.as_tensor(b, "inner")
    return multiply(a, b) if a.ndim == 0 or b.ndim == 0 else _over_axes("inner", a, b, [a.ndim - 1], [b.ndim - 1])


def _flattened(x: Any, name: str) -> Tensor:
    return Tensor(nodes.flatten(convert.as_tensor(x, name)._read()))


@or_on_constants(np.vdot)
def _vdot(a: Any, b: Any, /) -> Tensor:
    return _over_axes("vdot", _conjugated(_flattened(a, "vdot")), _flattened(b, "vdot"), [0], [0])


@or_on_constants(np.outer)
def _outer(a: Any, b: Any, out: Any = None) -> Tensor:
    return multiply(_flattened(a, "outer")[:, None], _flattened(b, "outer"), out=out)


@implements(np.linalg.outer)
def outer(x1: Any, x2: Any, /) -> Tensor:
    """The matrix of the products of each element of the vector `x1` with each of the vector `x2`."""
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError(f"linalg.outer: takes two vectors, not {listing([x1, x2])}. np.outer flattens its operands.")
    return _outer(x1, x2)


implements(np.linalg.matmul)(matmul)
implements(np.linalg.vecdot)(vecdot)
implements(np.linalg.tensordot)(tensordot)
