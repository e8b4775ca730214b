"""What tracing recorded of each value: dtypes, and sizes that may be expressions of symbols."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import sympy
import torch

from thor import _dtypes
from thor._dtypes import DType
from thor._graph import strides as layout
from thor._graph.node import Shape

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
#: The value of each symbol in one call.
Sizes: TypeAlias = Mapping[sympy.Symbol, Any]


class Expression:
    """A number that depends on symbols."""

    def __init__(self, formula: sympy.Basic, kind: type) -> None:
        self._formula, self._kind = formula, kind
        self.symbols = sorted(formula.free_symbols, key=str)

    def evaluate(self, *values: Any) -> Any:
        """`values` are those of `symbols`."""
        return _evaluate(self, values)


@functools.lru_cache(maxsize=1024)
def _expression(formula: sympy.Basic, kind: type) -> Expression:
    return Expression(formula, kind)


@functools.lru_cache(maxsize=4096)
def _evaluate(expression: Expression, values: tuple[Any, ...]) -> Any:
    replacements = dict(zip(expression.symbols, map(sympy.sympify, values), strict=True))
    return expression._kind(expression._formula.xreplace(replacements))


def as_number(value: Any) -> Any:
    """A plain number, or an `Expression`, for one of PyTorch's symbolic numbers."""
    if not isinstance(value, SYMBOLIC):
        return value
    expression = _expression(value.node.expr, value.node.pytype)
    return expression if expression.symbols else expression.evaluate()


def resolve(number: Any, sizes: Sizes) -> Any:
    return number.evaluate(*[sizes[x] for x in number.symbols]) if type(number) is Expression else number


def symbols_in(numbers: Iterable[Any]) -> set[sympy.Symbol]:
    return {symbol for number in numbers if type(number) is Expression for symbol in number.symbols}


@functools.cache
def dtype_of(dtype: torch.dtype) -> DType | None:
    """`None` if the table's rules do not take it."""
    name = str(dtype).removeprefix("torch.")
    is_known = name in _dtypes.EXTENDED or any(name == own.name for own in _dtypes.NATIVE)
    return _dtypes.find(name) if is_known and not dtype.is_complex else None


def torch_dtype(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


class TensorType(NamedTuple):
    """Until it is `resolved`, any of its numbers may be an `Expression`."""

    shape: Shape
    strides: tuple[int, ...]  #: In elements.
    offset: int
    dtype: DType

    @staticmethod
    def of(tensor: torch.Tensor) -> TensorType:
        dtype = dtype_of(tensor.dtype)
        assert dtype is not None
        shape, strides = (tuple(map(as_number, numbers)) for numbers in (tensor.shape, tensor.stride()))
        return TensorType(shape, strides, as_number(tensor.storage_offset()), dtype)

    @property
    def symbols(self) -> set[sympy.Symbol]:
        return symbols_in((*self.shape, *self.strides, self.offset))

    def resolved(self, sizes: Sizes) -> TensorType:
        shape, strides = (tuple(resolve(x, sizes) for x in numbers) for numbers in (self.shape, self.strides))
        return TensorType(shape, strides, resolve(self.offset, sizes), self.dtype)

    @property
    def order(self) -> list[int]:
        """Its axes, from the outermost in memory to the innermost."""
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    @property
    def is_dense(self) -> bool:
        return layout.is_dense(self.shape, self.strides, 1, self.order)


def is_supported(tensor: torch.Tensor) -> bool:
    is_plain = tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_neg())
    return is_plain and dtype_of(tensor.dtype) is not None


def tensors_in(value: Any) -> list[torch.Tensor]:
    """The tensors in the traced value of a node."""
    return [x for x in (value if isinstance(value, (list, tuple)) else [value]) if isinstance(x, torch.Tensor)]


def symbols_of(node: torch.fx.Node) -> set[sympy.Symbol]:
    """Those that the types of its operands and results depend on."""
    traced = [x.meta["val"] for x in node.all_input_nodes]
    tensors = [*tensors_in(traced), *tensors_in(node.meta["val"])]
    layouts = ((*x.shape, *x.stride(), x.storage_offset()) for x in tensors if x._has_symbolic_sizes_strides)
    return symbols_in(map(as_number, itertools.chain(traced, *layouts)))
