"""Arithmetic, comparisons, functions and activations."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from thor._array.tensor import Tensor
from thor._dtypes import BOOL, FLOAT32
from thor._graph import node as nodes
from thor._ops import special
from thor.physical._arguments import number
from thor.physical._data_types import FLOATS, DataType
from thor.physical._operations.table import Slope, operation
from thor.physical._operations.values import Value, differentiated_as, float_type

Formula = Callable[..., Any]

#: The floating-point operations that a transcendental function counts as.
TRANSCENDENTAL = 10
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _primitive(op: str) -> Formula:
    return lambda x: Tensor(nodes.elementwise(op, x._read()))


def _of_reciprocal(op: str) -> Formula:
    return lambda x: _primitive(op)(1 / x)


def _reciprocal_of(op: str) -> Formula:
    return lambda x: 1 / _primitive(op)(x)


def magnitude(x: Any) -> Any:
    return differentiated_as(abs(x), x * np.sign(x))


def _round(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(abs(x - whole) == 0.5, whole + np.sign(x), np.rint(x))


def _softplus(x: Any) -> Any:
    return -special.log_expit(-x)


def _elu(x: Any, alpha: float) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(np.where(x > 0, 0, x)))


def _relu6(x: Any) -> Any:
    return np.fmin(np.fmax(x, 0), 6)


_sigmoid = _primitive("sigmoid")

#: The functions of one operand, with what each counts as and what its gradient reads.
FUNCTIONS: dict[str, tuple[Formula, int, Slope]] = {
    "abs": (magnitude, 1, Slope.operands),
    **{name: (_primitive(name), 1, Slope.undefined) for name in ("ceil", "floor", "trunc")},
    "round": (_round, 1, Slope.undefined),
    "sqrt": (np.sqrt, 1, Slope.result),
    "relu": (lambda x: np.where(x > 0, x, 0), 1, Slope.operands),
    "relu6": (_relu6, 2, Slope.operands),
    "hard_swish": (lambda x: x * (_relu6(x + 3) / 6), 5, Slope.result),
    "digamma": (_primitive("digamma"), TRANSCENDENTAL, Slope.undefined),
}
_FROM_OPERAND: dict[str, Formula] = {
    **{name: _primitive(name) for name in ("log1p", "log2", "log10", "sin", "cos", "asin", "acos", "atan", "sinh")},
    **{name: _primitive(name) for name in ("cosh", "asinh", "acosh", "atanh", "erf", "erfc")},
    "ln": np.log,
    "lgamma": lambda x: np.where(np.isinf(x), math.inf, special.gammaln(x)),
    "normcdf": special.ndtr,
    "softplus": _softplus,
    "acsc": _of_reciprocal("asin"),
    "asec": _of_reciprocal("acos"),
    "acot": _of_reciprocal("atan"),
    "acsch": _of_reciprocal("asinh"),
    "asech": _of_reciprocal("acosh"),
    "acoth": _of_reciprocal("atanh"),
}
_FROM_RESULT: dict[str, Formula] = {
    **{name: _primitive(name) for name in ("exp", "expm1", "exp2", "tan", "tanh", "erfcx", "erfinv", "erfcinv")},
    "exp10": special.exp10,
    "tgamma": special.gamma,
    "csc": _reciprocal_of("sin"),
    "sec": _reciprocal_of("cos"),
    "cot": _reciprocal_of("tan"),
    "csch": _reciprocal_of("sinh"),
    "sech": _reciprocal_of("cosh"),
    "coth": _reciprocal_of("tanh"),
    "sigmoid": _sigmoid,
    "swish": lambda x: x * _sigmoid(x),
    "gelu": lambda x: x * special.ndtr(x),
    "mish": lambda x: x * np.tanh(_softplus(x)),
    "selu": lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA),
}
FUNCTIONS |= {name: (formula, TRANSCENDENTAL, Slope.operands) for name, formula in _FROM_OPERAND.items()}
FUNCTIONS |= {name: (formula, TRANSCENDENTAL, Slope.result) for name, formula in _FROM_RESULT.items()}


def _define_unary(name: str, formula: Formula, flops: int, slope: Slope, *parameters: str) -> None:
    @operation(name, dict.fromkeys(parameters, number), flops=flops, slope=slope)
    def build(x: Value, **attributes: float) -> Value:
        dtype = float_type(x)
        return Value(formula(x.data, **attributes), dtype)


def _define_arithmetic(name: str, formula: Formula, flops: int, slope: Slope) -> None:
    @operation(name, flops=flops, slope=slope)
    def build(a: Value, b: Value) -> Value:
        is_exact = name == "subtract" and a.dtype is b.dtype and a.dtype in (DataType.uint32, DataType.uint64)
        dtype = a.dtype if is_exact else float_type(a, b)
        return Value(formula(a.data, b.data), dtype)


def _define_predicate(name: str, formula: Formula, operands: Any) -> None:
    @operation(name, flops=1, slope=Slope.undefined)
    def build(a: Value, b: Value) -> Value:
        return Value(formula(a.data.astype(operands), b.data.astype(operands)), DataType.bool)


for _name, _definition in FUNCTIONS.items():
    _define_unary(_name, *_definition)
_define_unary("negative", operator.neg, 1, Slope.constant)
_define_unary("elu", _elu, TRANSCENDENTAL, Slope.result, "alpha")
_define_unary("log", lambda x, base: np.log(x) / math.log(base), TRANSCENDENTAL, Slope.operands, "base")

_define_arithmetic("add", operator.add, 1, Slope.constant)
_define_arithmetic("subtract", operator.sub, 1, Slope.constant)
_define_arithmetic("multiply", operator.mul, 1, Slope.other_operands)
_define_arithmetic("divide", operator.truediv, 1, Slope.operands)
_define_arithmetic("power", np.power, TRANSCENDENTAL, Slope.result)
_define_arithmetic("min", np.fmin, 1, Slope.operands)
_define_arithmetic("max", np.fmax, 1, Slope.operands)

_on_floats = functools.partial(_define_predicate, operands=FLOAT32)
_on_floats("equal", operator.eq)
_on_floats("not_equal", operator.ne)
_on_floats("less_than", operator.lt)
_on_floats("less_equal", operator.le)
_on_floats("greater_than", operator.gt)
_on_floats("greater_equal", operator.ge)
_define_predicate("logical_and", operator.and_, BOOL)
_define_predicate("logical_or", operator.or_, BOOL)


@operation("logical_not", flops=1, slope=Slope.undefined)
def _logical_not(x: Value) -> Value:
    return Value(~x.data.astype(BOOL), DataType.bool)


@operation("where", flops=1, slope=Slope.constant, selectors=1)
def _where(condition: Value, a: Value, b: Value) -> Value:
    if condition.dtype is not DataType.bool:
        raise RuntimeError(f"the condition must be bool, not {condition}. Compare it with 0.")
    are_floats = a.dtype in FLOATS and b.dtype in FLOATS
    if not are_floats and a.dtype is not b.dtype:
        raise RuntimeError(f"branches that are not floats must have one dtype, but they are {a} and {b}.")
    return Value(np.where(condition.data, a.data, b.data), float_type(a, b) if are_floats else a.dtype)


@operation("cast", flops=1, slope=Slope.constant)
def _cast(x: Value) -> Value:
    """The conversion is that to the term's output dtype."""
    return x.holding(x.data)
