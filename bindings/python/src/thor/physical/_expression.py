"""`Expression`: its operators and methods. The static functions are in `_functions.py`."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from thor.physical._arguments import instance, optional
from thor.physical._data_types import DataType
from thor.physical._operands import Operand, Symbolic, as_term
from thor.physical._operations.scans import ScanOp
from thor.physical._terms import Term, term

_dtype = instance(DataType)


def apply(kind: str, /, *operands: Operand, **attributes: Any) -> Expression:
    return _holding(term(kind, *map(as_term, operands), **attributes))


def _holding(own: Term) -> Expression:
    expression = Expression.__new__(Expression)
    expression._term = own
    return expression


def _operator(kind: str, is_reflected: bool = False, **attributes: Any) -> Callable[[Expression, Any], Any]:
    def method(self: Expression, other: Any) -> Any:
        if not isinstance(other, (Symbolic, numbers.Real)):
            return NotImplemented
        return apply(kind, *((other, self) if is_reflected else (self, other)), **attributes)

    return method


def _operators(kind: str, **attributes: Any) -> tuple[Callable[[Expression, Any], Any], ...]:
    return _operator(kind, **attributes), _operator(kind, True, **attributes)


def _predicate(kind: str) -> Callable[[Expression, Operand], Expression]:
    def method(self: Expression, other: Operand) -> Expression:
        return apply(kind, self, other)

    method.__name__, method.__doc__ = kind, f"Elementwise `{kind}`, as bools."
    return method


def _finding_indices(op: ScanOp) -> ScanOp:
    if instance(ScanOp)("op", op) not in (ScanOp.min, ScanOp.max):
        raise RuntimeError(f"Only min and max scans have indices, not {op.name}.")
    return ScanOp[f"arg_{op.name}"]


class _HasStaticFunctions(type):
    if TYPE_CHECKING:  # A type checker cannot see them being added.

        def __getattr__(cls, name: str) -> Callable[..., Any]: ...


class Expression(Symbolic, metaclass=_HasStaticFunctions):
    """An immutable formula over named inputs, with no shape or dtype until it is stamped."""

    __slots__ = ()
    __array_ufunc__ = None  # So that a NumPy scalar leaves an operator to it.
    __hash__ = object.__hash__

    def __init__(self, value: float) -> None:
        self._term = as_term(value, "value")

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __pow__, __rpow__ = _operators("power")
    __matmul__, __rmatmul__ = _operators("matmul", transpose_a=False, transpose_b=False)
    __and__, __rand__ = _operators("logical_and")
    __or__, __ror__ = _operators("logical_or")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __lt__, __le__ = _operator("less_than"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater_than"), _operator("greater_equal")

    equal, not_equal = _predicate("equal"), _predicate("not_equal")
    less_than, less_equal = _predicate("less_than"), _predicate("less_equal")
    greater_than, greater_equal = _predicate("greater_than"), _predicate("greater_equal")
    logical_and, logical_or = _predicate("logical_and"), _predicate("logical_or")

    def __neg__(self) -> Expression:
        return apply("negative", self)

    def logical_not(self) -> Expression:
        """True where it is zero."""
        return apply("logical_not", self)

    __invert__ = logical_not

    def select(self, true_value: Operand, false_value: Operand) -> Expression:
        """`true_value` where this bool expression is true, and `false_value` elsewhere."""
        return apply("where", self, true_value, false_value)

    def cast(self, dtype: DataType) -> Expression:
        """Converted to any dtype."""
        return apply("cast", self, output_dtype=_dtype("dtype", dtype))

    def with_dtypes(self, output_dtype: DataType | None = None, compute_dtype: DataType | None = None) -> Expression:
        """A copy whose last operation has these dtypes. `None` leaves one as it is."""
        output = optional(_dtype)("output_dtype", output_dtype) or self._term.output_dtype
        compute = optional(_dtype)("compute_dtype", compute_dtype) or self._term.compute_dtype
        return _holding(dataclasses.replace(self._term, output_dtype=output, compute_dtype=compute))

    def with_output_dtype(self, output_dtype: DataType) -> Expression:
        """A copy whose last operation rounds to this dtype."""
        return self.with_dtypes(output_dtype=_dtype("output_dtype", output_dtype))

    def with_compute_dtype(self, compute_dtype: DataType) -> Expression:
        """A copy whose last operation computes in at least this dtype."""
        return self.with_dtypes(compute_dtype=_dtype("compute_dtype", compute_dtype))

    def reshape(self, shape: Sequence[int]) -> Expression:
        """The same elements in another shape, which may hold `COPY_DIM` and one `INFER_DIM`."""
        return apply("reshape", self, shape=shape)

    def broadcast_to(self, shape: Sequence[int]) -> Expression:
        """Expanded by NumPy's rule."""
        return apply("broadcast_to", self, shape=shape)

    def transpose(self) -> Expression:
        """With the last two axes swapped."""
        return apply("transpose", self)

    T = property(transpose)

    def strided_view(self, shape: Sequence[int], strides: Sequence[int], element_offset: int = 0) -> Expression:
        """Its row-major elements, read with these strides."""
        view = apply("strided_view", self, shape=shape, strides=strides, element_offset=element_offset)
        if len(shape) != len(strides):
            raise ValueError(f"strided_view: the shape {shape} and the strides {strides} must have the same rank.")
        return view

    def take_along_axis(self, indices: Operand, axis: int = -1) -> Expression:
        """NumPy's `take_along_axis`, with unsigned indices and no broadcasting."""
        return apply("take_along_axis", indices, self, axis=axis)

    def scan(self, op: ScanOp = ScanOp.sum, axis: int = -1, inclusive: bool = True) -> Expression:
        """Accumulated along the last axis. `arg_min` and `arg_max` give uint32 indices into the flattened input."""
        return apply("scan", self, op=op, axis=axis, inclusive=inclusive)

    def inclusive_scan_sum(self, axis: int = -1) -> Expression:
        """The running sum."""
        return self.scan(ScanOp.sum, axis)

    def exclusive_scan_sum(self, axis: int = -1) -> Expression:
        """The sum of the elements before each."""
        return self.scan(ScanOp.sum, axis, inclusive=False)

    def prefix_count(self, inclusive: bool = True, axis: int = -1) -> Expression:
        """The running count of true elements, as uint32."""
        return self.cast(DataType.bool).cast(DataType.uint32).scan(ScanOp.sum, axis, inclusive)

    def scan_with_indices(self, op: ScanOp, axis: int = -1, inclusive: bool = True) -> tuple[Expression, Expression]:
        """A `min` or `max` scan, and where each value came from."""
        return self.scan(op, axis, inclusive), self.scan(_finding_indices(op), axis, inclusive)

    def segmented_scan(self, offsets: Operand, op: ScanOp = ScanOp.sum, inclusive: bool = True) -> Expression:
        """A scan of the flattened input, which starts again at each of the unsigned `offsets`."""
        return apply("segmented_scan", offsets, self, op=op, inclusive=inclusive)

    def segmented_scan_with_indices(
        self, offsets: Operand, op: ScanOp, inclusive: bool = True
    ) -> tuple[Expression, Expression]:
        """A segmented `min` or `max` scan, and where each value came from."""
        return self.segmented_scan(offsets, op, inclusive), self.segmented_scan(
            offsets, _finding_indices(op), inclusive
        )

    def __repr__(self) -> str:
        return f"<thor.physical.Expression {self._term.attributes.get('name', self._term.op)}>"
