"""The static functions of `Expression`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from thor._errors import Function
from thor.physical._arguments import by_name, each, instance, integer, number, one_of, optional
from thor.physical._data_types import FLOATS, DataType
from thor.physical._equation import SOLE_OUTPUT, FusedEquation
from thor.physical._expression import Expression, apply
from thor.physical._operands import Operand, as_term
from thor.physical._operations.elementwise import FUNCTIONS
from thor.physical._outputs import Outputs
from thor.physical._terms import INPUTS

Kind: TypeAlias = "DataType | None"
Axes: TypeAlias = "int | Sequence[int] | None"


def static(function: Function, name: str | None = None, summary: str | None = None) -> Function:
    """Makes it a static function of `Expression`, by default under its own name less the underscore."""
    function.__name__ = name or function.__name__.removeprefix("_")
    function.__qualname__, function.__doc__ = f"Expression.{function.__name__}", summary or function.__doc__
    setattr(Expression, function.__name__, staticmethod(function))
    return function


def _define_input(kind: str, summary: str) -> None:
    def leaf(name: str, output_dtype: Kind = None, compute_dtype: Kind = None) -> Expression:
        return apply(kind, name=name, output_dtype=output_dtype, compute_dtype=compute_dtype)

    static(leaf, kind, summary)


def _define_function(name: str) -> None:
    static(lambda x: apply(name, x), name, f"The expression `{name}(x)`, element by element. It is computed in fp32.")


def _define_reduction(name: str, allowed: Sequence[DataType]) -> None:
    def reduction(
        expr: Operand,
        axis: Axes = None,
        squeeze: bool | Axes = False,
        compute_dtype: Kind = DataType.fp32,
        output_dtype: Kind = allowed[0],
    ) -> Expression:
        optional(instance(DataType))("compute_dtype", compute_dtype)
        if output_dtype is not None and instance(DataType)("output_dtype", output_dtype) not in allowed:
            raise RuntimeError(
                f"{name}: output_dtype must be {' or '.join(kind.name for kind in allowed)}, not {output_dtype.name}."
            )
        return apply(name, expr, axis=axis, squeeze=squeeze, output_dtype=output_dtype or allowed[0])

    static(reduction, name, f"`{name}` over `axis`, by default all. Reduced axes stay, with size 1, unless squeezed.")


_INPUT_SUMMARIES = (
    "A tensor, which `stamp` binds by name.",
    "An fp32 number, which each `run` passes by name.",
    "One value, which each run reads from the tensor that `stamp` binds by name.",
)
for _kind, _summary in zip(INPUTS, _INPUT_SUMMARIES, strict=True):
    _define_input(_kind, _summary)
for _name in FUNCTIONS:
    _define_function(_name)
for _name in ("sum", "prod", "min", "max", "mean", "norm1", "norm2"):
    _define_reduction(f"reduce_{_name}", FLOATS)
for _name in ("argmin", "argmax"):
    _define_reduction(_name, [DataType.uint32])
for _name in ("if_else", "if_elif_else"):
    setattr(Expression, _name, vars(Outputs)[_name])


@static
def _constant_scalar(value: float) -> Expression:
    """A number, which takes no part in promotion."""
    return apply("constant", value=value)


@static
def _outputs(outputs: Mapping[str, Operand]) -> Outputs:
    """Expressions by name, to compile together."""
    return Outputs(by_name("outputs", outputs, lambda name, value: as_term(value, name)))


@static
def _compile(expr: Operand | Outputs, device_num: int = 0) -> FusedEquation:
    """An equation for tensors on the CPU or on that GPU. A lone expression's output is named `"output"`."""
    return (expr if isinstance(expr, Outputs) else _outputs({SOLE_OUTPUT: expr})).compile(device_num)


@static
def _where(condition: Operand, true_value: Operand, false_value: Operand) -> Expression:
    """`true_value` where the bool `condition` is true, and `false_value` elsewhere."""
    return apply("where", condition, true_value, false_value)


@static
def _min(a: Operand, b: Operand) -> Expression:
    """The smaller, or the one that is not NaN."""
    return apply("min", a, b)


@static
def _max(a: Operand, b: Operand) -> Expression:
    """The larger, or the one that is not NaN."""
    return apply("max", a, b)


@static
def _clamp(x: Operand, lower_bound: Operand, upper_bound: Operand) -> Expression:
    """`min(max(x, lower_bound), upper_bound)`."""
    if isinstance(lower_bound, numbers.Real) and isinstance(upper_bound, numbers.Real) and upper_bound < lower_bound:
        raise ValueError(f"clamp: needs lower_bound <= upper_bound, not {lower_bound} and {upper_bound}.")
    return _min(_max(x, lower_bound), upper_bound)


@static
def _log(x: Operand, base: float = math.e) -> Expression:
    """The logarithm to any base."""
    if not number("base", base) > 0 or base == 1:
        raise RuntimeError(f"log: the base must be positive and not 1, but is {base}.")
    return apply("log", x, base=base)


@static
def _elu(x: Operand, alpha: float = 1.0) -> Expression:
    """`x` where it is positive, and `alpha * expm1(x)` elsewhere."""
    return apply("elu", x, alpha=alpha)


@static
def _hard_tanh(x: Operand, min_value: float = -1.0, max_value: float = 1.0) -> Expression:
    """`x`, limited to a range."""
    if number("min_value", min_value) > number("max_value", max_value):
        raise ValueError(f"hard_tanh: needs min_value <= max_value, not {min_value} and {max_value}.")
    return _clamp(x, min_value, max_value)


@static
def _threshold(x: Operand, threshold: float = 0.0, value: float = 0.0) -> Expression:
    """`x` where it is above `threshold`, and `value` elsewhere."""
    return _where(apply("greater_than", x, number("threshold", threshold)), x, number("value", value))


@static
def _softmax(x: Operand, algorithm: str = "accurate", mode: str = "channel") -> Expression:
    """Normalises over axis 1, or in the mode `"instance"` over all axes but 0. Both algorithms are the accurate one."""
    one_of("accurate", "fast")("algorithm", algorithm)
    return apply("softmax", x, mode=mode, logarithm=False)


@static
def _log_softmax(x: Operand, mode: str = "channel") -> Expression:
    """The logarithm of `softmax`."""
    return apply("softmax", x, mode=mode, logarithm=True)


@static
def _unsqueeze(x: Operand, axis: int | Sequence[int]) -> Expression:
    """With new axes of size 1 at these positions of the result."""
    return apply("unsqueeze", x, axis=axis)


@static
def _squeeze(x: Operand, axis: Axes = None) -> Expression:
    """Without these axes of size 1; by default, without any."""
    return apply("squeeze", x, axis=axis)


@static
def _dot_product(a: Operand, b: Operand, compute_dtype: Kind = None) -> Expression:
    """The sum of all elements of `a * b`, as one fp32."""
    return apply("reduce_sum", apply("multiply", a, b, compute_dtype=compute_dtype), axis=None, squeeze=True)


@static
def _matmul(
    a: Operand,
    b: Operand,
    transpose_a: bool = False,
    transpose_b: bool = False,
    output_dtype: Kind = None,
    compute_dtype: Kind = None,
) -> Expression:
    """The matrix product. Leading axes broadcast."""
    transposes = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    return apply("matmul", a, b, **transposes, output_dtype=output_dtype, compute_dtype=compute_dtype)


@static
def _outer_product(a: Operand, b: Operand, output_dtype: Kind = None, compute_dtype: Kind = None) -> Expression:
    """The product of each element of one vector with each of another."""
    return apply("outer_product", a, b, output_dtype=output_dtype, compute_dtype=compute_dtype)


@static
def _gemm(
    a: Operand,
    b: Operand,
    c: Operand,
    alpha: Operand = 1.0,
    beta: Operand = 1.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
    transpose_c: bool = False,
    output_dtype: Kind = None,
    compute_dtype: Kind = None,
) -> Expression:
    """`alpha * a @ b + beta * c`."""
    transposes = {"transpose_a": transpose_a, "transpose_b": transpose_b, "transpose_c": transpose_c}
    return apply("gemm", a, b, c, alpha, beta, **transposes, output_dtype=output_dtype, compute_dtype=compute_dtype)


@static
def _conv2d(
    x: Operand,
    w: Operand,
    stride_h: int = 1,
    stride_w: int = 1,
    padding: Sequence[int] = (0, 0, 0, 0),
    output_dtype: Kind = None,
    compute_dtype: Kind = None,
    dilation_h: int = 1,
    dilation_w: int = 1,
    *,
    pad_h: int = 0,
    pad_w: int = 0,
) -> Expression:
    """The cross-correlation of `[N, C, H, W]` with `[K, C, R, S]`. `padding` is top, bottom, left and right."""
    sides = each(integer)("padding", padding)
    if len(sides) != 4 or (any(sides) and (pad_h or pad_w)):
        raise RuntimeError("conv2d: takes either four ints as padding (top, bottom, left, right), or pad_h and pad_w.")
    options: dict[str, Any] = {"stride": (stride_h, stride_w), "dilation": (dilation_h, dilation_w), "groups": 1}
    options["padding"] = sides if any(sides) else (pad_h, pad_h, pad_w, pad_w)
    return apply("convolution", x, w, **options, output_dtype=output_dtype, compute_dtype=compute_dtype)


@static
def _conv3d(
    x: Operand,
    w: Operand,
    stride_d: int = 1,
    stride_h: int = 1,
    stride_w: int = 1,
    pad_d: int = 0,
    pad_h: int = 0,
    pad_w: int = 0,
    output_dtype: Kind = None,
    compute_dtype: Kind = None,
    groups: int = 1,
) -> Expression:
    """The cross-correlation of `[N, C, D, H, W]` with `[K, C / groups, T, R, S]`."""
    options: dict[str, Any] = {"stride": (stride_d, stride_h, stride_w), "dilation": (1, 1, 1), "groups": groups}
    options["padding"] = (pad_d, pad_d, pad_h, pad_h, pad_w, pad_w)
    return apply("convolution", x, w, **options, output_dtype=output_dtype, compute_dtype=compute_dtype)
