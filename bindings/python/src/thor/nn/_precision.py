"""The functions here compute in float32 at least, and round once."""

from __future__ import annotations

from typing import Any

from thor import _dtypes
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import FLOAT64, DType, is_float
from thor._errors import listing
from thor._graph import marks
from thor._graph import node as nodes


def widened(name: str, first: Any, *others: Any) -> tuple[DType, list[Any]]:
    """The result's dtype, and the operands as tensors to compute on. Integers give float64, and `None` stays."""
    operands = [convert.as_tensor(first, name), *(x if x is None else convert.as_operand(x, name) for x in others)]
    given = [x for x in operands if x is not None]
    dtype = convert.result_dtype(given, name)
    if dtype.kind == "c":
        raise TypeError(f"{name}: takes real numbers, not {listing(given)}.")
    dtype = dtype if is_float(dtype) else FLOAT64
    wide = _dtypes.widened(dtype)
    return dtype, [x if x is None else _cast(x, wide, name) for x in operands]


def _cast(x: convert.Operand, dtype: DType, name: str) -> Tensor:
    if type(x) is Tensor:
        return Tensor(nodes.cast(x._read(), dtype), x._order())
    return Tensor(convert.as_node(x, dtype, (), name))


def rounded(x: Tensor, dtype: DType) -> Tensor:
    return convert.result(nodes.cast(x._read(), dtype), x._order())


def as_constant(x: Tensor) -> Tensor:
    """`x`, with no gradient."""
    return Tensor(marks.stop_gradient(x._read()), x._order()) if x._read().varying else x
