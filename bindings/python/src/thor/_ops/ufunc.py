"""What all ufuncs share: NumPy's choice of dtypes, broadcasting, and `out=`, `where=` and `dtype=`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.context import context
from thor._array.dispatch import implements
from thor._array.operands import Operand
from thor._array.tensor import Tensor
from thor._dtypes import BOOL, DType
from thor._errors import describe, listing
from thor._graph import node as nodes
from thor._graph.node import Node
from thor._ops.constants import are_constants, on_constants

#: Computes on operands that have the result's shape and the dtypes of NumPy's loop.
Rule = Callable[..., Node]
#: Sees the operands first, and may check or replace them.
Preparation = Callable[[list[Operand]], list[Operand]]

_DOCSTRING = """`{name}({operands}, /, out=None, *, where=True, dtype=None)`: for each element, {gives}.

Broadcasting, dtypes and options are those of NumPy's ufuncs."""

_loops: dict[tuple[Any, ...], tuple[DType, ...]] = {}


def define(
    name: str,
    numpy_ufunc: Any,
    rule: Rule | None = None,
    prepare: Preparation | None = None,
    *,
    spelling: Any = None,
    gives: str = "",
) -> Callable[..., Tensor]:
    """An elementwise function with the dtypes of `numpy_ufunc`. By default it is the graph's operation `name`.

    It implements `numpy_ufunc` too, unless it has a `spelling` of its own. A public one says what it `gives`.
    """
    compute = rule or functools.partial(nodes.elementwise, name)
    arity = numpy_ufunc.nin

    def function(*args: Any, **options: Any) -> Tensor:
        if len(args) == arity + 1 and "out" not in options:
            args, options["out"] = args[:arity], args[arity]
        if len(args) != arity:
            raise TypeError(f"{name}: takes {arity} operand{'s' * (arity > 1)}, but {len(args)} were given.")
        try:
            operands = [convert.as_operand(value, name) for value in args]
        except TypeError as error:
            if spelling is None and context.trace is not None and are_constants((args, options)):
                return on_constants(name, numpy_ufunc, *args, **options)  # type: ignore[no-any-return]
            raise type(error)(f"{error} The operands are {listing(args)}.") from None
        return apply(name, numpy_ufunc, compute, prepare(operands) if prepare else operands, **options)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = gives and _DOCSTRING.format(name=name, operands="x" if arity == 1 else "x1, x2", gives=gives)
    return implements(spelling or numpy_ufunc)(function)


def apply(
    name: str,
    numpy_ufunc: Any,
    compute: Rule,
    operands: list[Operand],
    *,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> Tensor:
    loop = find_loop(name, numpy_ufunc, operands, dtype, casting)
    shape = convert.common_shape(operands, name)
    mask = None if where is True else convert.as_tensor(where, name)
    if mask is not None:
        shape = convert.common_shape([*operands, mask], name)
    if out is not None:
        (out,) = out if isinstance(out, tuple) else (out,)
        shape = check_destination(name, out, shape, loop[-1], casting)

    arguments = [convert.as_node(x, kind, shape, name) for x, kind in zip(operands, loop, strict=False)]
    node = functools.reduce(nodes.beside, arguments, compute(*arguments))

    if mask is not None and out is not None:  # With no `out`, NumPy leaves the other elements undefined.
        old = convert.as_tensor(out, name)._read()
        node = nodes.elementwise("where", convert.as_node(mask, BOOL, shape, name), nodes.cast(node, old.dtype), old)
    layout = convert.common_order(operands, len(shape))
    return convert.result(node, layout if order == "K" else Tensor(node, layout)._order(order), out, name)


def find_loop(name: str, ufunc: Any, operands: Sequence[Operand], dtype: Any, casting: Any) -> tuple[DType, ...]:
    """The dtypes that the operands are cast to, then the result's."""
    kinds = [x._node.dtype if type(x) is Tensor else convert.weak_type(x) for x in operands]
    # A dtype compares equal to the Python type that converts to it, so the key must say which are weak.
    key = (ufunc, dtype, casting, *[kind.__name__ if isinstance(kind, type) else kind.num for kind in kinds])
    loop = _loops.get(key)
    if loop is None:
        if not any(type(operand) is Tensor for operand in operands):
            kinds = [np.dtype(kind) for kind in kinds]
        signature = (*[None] * len(kinds), None if dtype is None else _dtypes.require(dtype, name))
        try:
            resolved = ufunc.resolve_dtypes((*kinds, None), signature=signature, casting=casting)
        except TypeError as error:
            raise TypeError(f"{name}: not defined for {listing(operands)}. NumPy says: {error}") from None
        loop = _loops[key] = tuple(_dtypes.require(kind, name) for kind in resolved)
    return loop


def check_destination(name: str, out: Any, shape: nodes.Shape, dtype: DType, casting: Any) -> nodes.Shape:
    if not isinstance(out, (Tensor, np.ndarray)):
        raise TypeError(f"{name}: out must be an array, not {describe(out)}.")
    if out.dtype is not dtype and not np.can_cast(dtype, out.dtype, casting):
        raise TypeError(f"{name}: cannot cast the {dtype} result to {describe(out)} with casting rule '{casting}'.")
    if convert.broadcast_shapes([shape, out.shape]) != out.shape:
        raise ValueError(f"{name}: the result, of shape {shape}, cannot be broadcast to the output, {describe(out)}.")
    return out.shape
