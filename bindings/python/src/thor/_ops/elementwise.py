"""Elementwise functions. To add one that the graph has, or that is a formula, add a `define`."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import memory
from thor._array import operands as convert
from thor._array.dispatch import IMPLEMENTATIONS, implements
from thor._array.operands import Operand
from thor._array.tensor import Tensor
from thor._array.weak_float import WeakFloat
from thor._dtypes import BOOL, FLOAT64, UINT64, is_complex, is_float, is_integer
from thor._errors import listing
from thor._graph import node as nodes
from thor._graph.extent import Extent
from thor._graph.node import Node, constant_like
from thor._graph.node import elementwise as op
from thor._ops import ufunc
from thor._ops.ufunc import Rule, define


def _same(x: Node) -> Node:
    return x


def _or_on_bools(name: str, on_bools: str) -> Rule:
    return lambda a, b: op(on_bools if a.dtype is BOOL else name, a, b)


def _on_floats(name: str, otherwise: Rule) -> Rule:
    return lambda x: op(name, x) if is_float(x.dtype) else otherwise(x)


def _always(answer: bool) -> Rule:
    return lambda x: nodes.constant(answer, BOOL, x.shape)


def _logical(name: str) -> Rule:
    return lambda *operands: op(name, *[nodes.cast(x, BOOL) for x in operands])


def _as_truths(operands: list[Operand]) -> list[Operand]:
    return [convert.as_tensor(bool(x) if type(x) in (int, float, complex) else x, "logical") for x in operands]


def _scaled(factor: float) -> Rule:
    def rule(x: Node) -> Node:
        wide = nodes.cast(x, _dtypes.widened(x.dtype))
        return nodes.cast(op("multiply", wide, constant_like(factor, wide)), x.dtype)

    return rule


def _reciprocal(x: Node) -> Node:
    wide = x if is_float(x.dtype) else nodes.cast(x, FLOAT64)
    return nodes.cast(op("divide", constant_like(1, wide), wide), x.dtype)


def _ignoring_nan(name: str) -> Rule:
    def rule(a: Node, b: Node) -> Node:
        if not is_float(a.dtype):
            return op(name, a, b)
        return op("where", op("isnan", b), a, op("where", op("isnan", a), b, op(name, a, b)))

    return rule


def _conjugate(x: Node) -> Node:
    real, *imaginary = nodes.parts(x)
    return nodes.from_parts([real, *(op("negative", part) for part in imaginary)])


def _power(base: Node, exponent: Node) -> Node:
    general = op("pow", base, exponent)
    if is_complex(base.dtype):
        return general
    is_scalar = math.prod((exponent.operands[0] if exponent.op == "view" else exponent).shape) == 1
    if not is_float(base.dtype) or not (is_scalar or exponent.op == "constant"):
        return general
    # NumPy gives these scalar exponents a meaning of their own.
    for value, special in ((2, op("multiply", base, base)), (0.5, op("sqrt", base)), (-1, _reciprocal(base))):
        literal = constant_like(value, base)
        if exponent.op != "constant":
            general = op("where", op("equal", exponent, literal), special, general)
        elif exponent.attributes == literal.attributes:
            return special
    return general


def _check_exponent(operands: list[Operand]) -> list[Operand]:
    base, exponent = operands
    if type(exponent) is WeakFloat:
        return [base, exponent.pin()]
    if all(type(x) is int or (type(x) is Tensor and not is_float(x.dtype)) for x in operands):
        known: Any = memory.value_if_cheap(exponent) if type(exponent) is Tensor else exponent
        if known is not None and np.any(known < 0) and convert.result_dtype(operands, "pow").kind == "i":
            raise ValueError(
                f"pow: integers to negative integer powers are not allowed ({listing(operands)}). Cast to a float."
            )
    return operands


def _comparison(
    name: str, symbol: str, numpy_ufunc: Any, compare: Callable[[int, int], bool], graph_op: str
) -> Callable[..., Tensor]:
    swapped = name.startswith("greater")

    def rule(a: Node, b: Node) -> Node:
        if a.dtype is not b.dtype:  # int64 against uint64: a negative value is less than any other.
            signed, answer = (a, compare(-1, 0)) if b.dtype is UINT64 else (b, compare(0, -1))
            as_unsigned = rule(nodes.cast(a, UINT64), nodes.cast(b, UINT64))
            return op("where", op("less", signed, constant_like(0, signed)), _always(answer)(a), as_unsigned)
        return op(graph_op, b, a) if swapped else op(graph_op, a, b)

    def prepare(operands: list[Operand]) -> list[Operand]:
        """Compares an integer array with any Python int, even one that its dtype cannot hold."""
        for position in (0, 1):
            number, other = operands[position], operands[1 - position]
            if type(number) is Extent and type(other) is Tensor and is_integer(other.dtype):
                operands[position] = convert.as_tensor(number, name)
            elif type(number) is int and type(other) is Tensor and is_integer(other.dtype):
                if number in _dtypes.integer_range(other.dtype):
                    operands[position] = Tensor(nodes.constant(number, other.dtype))
                else:
                    operands[position] = math.inf if number > 0 else -math.inf
        return operands

    return define(name, numpy_ufunc, rule, prepare, gives=f"whether `x1 {symbol} x2`")


add = define("add", np.add, _or_on_bools("add", "bitwise_or"), gives="`x1 + x2`")
subtract = define("subtract", np.subtract, gives="`x1 - x2`")
multiply = define("multiply", np.multiply, _or_on_bools("multiply", "bitwise_and"), gives="`x1 * x2`")
divide = define("divide", np.divide, gives="`x1 / x2`, as a float")
floor_divide = define("floor_divide", np.floor_divide, gives="`x1 // x2`; for integers, 0 where `x2` is 0")
remainder = define("remainder", np.remainder, gives="`x1 % x2`, which has the sign of `x2`")
pow = define("pow", np.power, _power, _check_exponent, gives="`x1 ** x2`")
maximum = define("maximum", np.maximum, gives="the larger, or NaN if either is")
minimum = define("minimum", np.minimum, gives="the smaller, or NaN if either is")
negative = define("negative", np.negative, gives="`-x`")
positive = define("positive", np.positive, _same, gives="a copy of `x`")
conj = define("conj", np.conjugate, _conjugate, gives="the complex conjugate")
abs = define("abs", np.absolute, lambda x: x if x.dtype is BOOL else op("abs", x), gives="the magnitude")
sign = define("sign", np.sign, gives="-1, 0 or 1; for a complex number, `x / abs(x)`")
square = define("square", np.square, lambda x: op("multiply", x, x), gives="`x * x`")
reciprocal = define("reciprocal", np.reciprocal, _reciprocal, gives="`1 / x`, in the dtype of `x`")
copysign = define("copysign", np.copysign, gives="the magnitude of `x1` with the sign of `x2`")
nextafter = define("nextafter", np.nextafter, gives="the float next to `x1` towards `x2`")
floor = define("floor", np.floor, _on_floats("floor", _same), gives="the greatest integer not above `x`")
ceil = define("ceil", np.ceil, _on_floats("ceil", _same), gives="the least integer not below `x`")
trunc = define("trunc", np.trunc, _on_floats("trunc", _same), gives="`x` without its fraction")

bitwise_and = define("bitwise_and", np.bitwise_and, gives="`x1 & x2`")
bitwise_or = define("bitwise_or", np.bitwise_or, gives="`x1 | x2`")
bitwise_xor = define("bitwise_xor", np.bitwise_xor, gives="`x1 ^ x2`")
bitwise_invert = define("bitwise_invert", np.invert, gives="`~x`")
bitwise_left_shift = define("bitwise_left_shift", np.left_shift, gives="`x1 << x2`")
bitwise_right_shift = define("bitwise_right_shift", np.right_shift, gives="`x1 >> x2`, keeping the sign")
logical_and = define("logical_and", np.logical_and, _logical("bitwise_and"), _as_truths, gives="whether both are true")
logical_or = define("logical_or", np.logical_or, _logical("bitwise_or"), _as_truths, gives="whether either is true")
logical_xor = define(
    "logical_xor", np.logical_xor, _logical("bitwise_xor"), _as_truths, gives="whether just one is true"
)
logical_not = define("logical_not", np.logical_not, _logical("bitwise_invert"), _as_truths, gives="whether it is false")

equal = _comparison("equal", "==", np.equal, operator.eq, "equal")
not_equal = _comparison("not_equal", "!=", np.not_equal, operator.ne, "not_equal")
less = _comparison("less", "<", np.less, operator.lt, "less")
less_equal = _comparison("less_equal", "<=", np.less_equal, operator.le, "less_equal")
greater = _comparison("greater", ">", np.greater, operator.gt, "less")
greater_equal = _comparison("greater_equal", ">=", np.greater_equal, operator.ge, "less_equal")
isnan = define("isnan", np.isnan, _on_floats("isnan", _always(False)), gives="whether it is NaN")
isinf = define("isinf", np.isinf, _on_floats("isinf", _always(False)), gives="whether it is infinite")
isfinite = define("isfinite", np.isfinite, _on_floats("isfinite", _always(True)), gives="whether it is a finite number")
signbit = define("signbit", np.signbit, gives="whether the sign bit is set, as in `-0.0`")

sqrt = define("sqrt", np.sqrt, gives="the square root")
exp = define("exp", np.exp, gives="`e ** x`")
exp2 = define("exp2", np.exp2, gives="`2 ** x`")
expm1 = define("expm1", np.expm1, gives="`exp(x) - 1`, accurate near 0")
log = define("log", np.log, gives="the natural logarithm")
log2 = define("log2", np.log2, gives="the logarithm to base 2")
log10 = define("log10", np.log10, gives="the logarithm to base 10")
log1p = define("log1p", np.log1p, gives="`log(1 + x)`, accurate near 0")
logaddexp = define("logaddexp", np.logaddexp, gives="`log(exp(x1) + exp(x2))`, without overflow")
sin = define("sin", np.sin, gives="the sine of `x` radians")
cos = define("cos", np.cos, gives="the cosine of `x` radians")
tan = define("tan", np.tan, gives="the tangent of `x` radians")
asin = define("asin", np.arcsin, gives="the inverse sine, in radians")
acos = define("acos", np.arccos, gives="the inverse cosine, in radians")
atan = define("atan", np.arctan, gives="the inverse tangent, in radians")
atan2 = define("atan2", np.arctan2, gives="the angle of the point `(x2, x1)`, from -pi to pi")
hypot = define("hypot", np.hypot, gives="`sqrt(x1 * x1 + x2 * x2)`, without overflow")
sinh = define("sinh", np.sinh, gives="the hyperbolic sine")
cosh = define("cosh", np.cosh, gives="the hyperbolic cosine")
tanh = define("tanh", np.tanh, gives="the hyperbolic tangent")
asinh = define("asinh", np.arcsinh, gives="the inverse hyperbolic sine")
acosh = define("acosh", np.arccosh, gives="the inverse hyperbolic cosine")
atanh = define("atanh", np.arctanh, gives="the inverse hyperbolic tangent")
erf = define("erf", np.exp, spelling="thor.erf", gives="Gauss's error function")
sigmoid = define("sigmoid", np.exp, spelling="thor.sigmoid", gives="`1 / (1 + exp(-x))`")
rsqrt = define("rsqrt", np.sqrt, spelling="thor.rsqrt", gives="`1 / sqrt(x)`")

# These have only NumPy's spelling.
define("fmod", np.fmod)
define("fabs", np.fabs, functools.partial(op, "abs"))
define("fmax", np.fmax, _ignoring_nan("maximum"))
define("fmin", np.fmin, _ignoring_nan("minimum"))
define("float_power", np.float_power, _power)
define("deg2rad", np.deg2rad, _scaled(math.pi / 180))
define("radians", np.radians, _scaled(math.pi / 180))
define("rad2deg", np.rad2deg, _scaled(180 / math.pi))
define("degrees", np.degrees, _scaled(180 / math.pi))
_rint = define("rint", np.rint, functools.partial(op, "round"))


def _define_scipy(name: str, graph_op: str) -> None:
    """SciPy's functions have dtype rules of their own."""

    def function(x: Any, /, **options: Any) -> Tensor:
        original = getattr(sys.modules["scipy.special"], name)
        return ufunc.apply(name, original, functools.partial(op, graph_op), [convert.as_operand(x, name)], **options)

    IMPLEMENTATIONS[f"scipy.special.{name}"] = function


_define_scipy("erf", "erf")
_define_scipy("expit", "sigmoid")


@implements(operator.pow)
def _power_operator(base: Any, exponent: Any, out: Any = None) -> Tensor:
    if type(exponent) is int and exponent == 2 and type(base) is Tensor and base.dtype is BOOL:
        return pow(base, 2) if base._is_scalar else square(base, out=out)  # As NumPy's `**` does.
    return pow(base, exponent, out=out)


@implements(np.divmod)
def _divmod(a: Any, b: Any, /, *outs: Any, out: Any = (None, None), **options: Any) -> tuple[Tensor, Tensor]:
    first, second = (*outs, *out)[:2]
    kept = [x.copy("K") if type(x) is Tensor else x for x in (convert.as_operand(x, "divmod") for x in (a, b))]
    return floor_divide(a, b, out=first, **options), remainder(*kept, out=second, **options)  # `first` may be `a`.


@implements(np.round, np.around)
def round(x: Any, /, decimals: int = 0, out: Any = None) -> Tensor:
    """Rounds to `decimals` places; ties go to the even neighbour."""
    x = convert.as_tensor(x, "round")
    if is_integer(x.dtype) and decimals >= 0:
        return positive(x, out=out)
    if decimals == 0:
        return _rint(x, out=out)
    if is_complex(x.dtype):
        parts = [round(Tensor(part), decimals)._read() for part in nodes.parts(x._read())]
        return convert.result(nodes.pair(*parts), x._order(), out, "round")
    places = max(decimals, -decimals)
    scale = 10.0**places if places <= sys.float_info.max_10_exp else math.inf
    rounded = _rint(x * scale) / scale if decimals > 0 else _rint(x / scale) * scale
    return convert.result(nodes.cast(rounded._read(), x.dtype), rounded._order(), out, "round")


@implements(np.where)
def where(condition: Any, x1: Any = None, x2: Any = None, /) -> Tensor:
    """`x1` where `condition` is true, and `x2` elsewhere."""
    if x1 is None and x2 is None:
        return IMPLEMENTATIONS[np.nonzero](condition)  # type: ignore[no-any-return]
    if x1 is None or x2 is None:
        raise ValueError("where: either both or neither of x and y should be given.")
    operands = [convert.as_operand(x, "where") for x in (condition, x1, x2)]
    dtype = convert.result_dtype(operands[1:], "where")
    shape = convert.common_shape(operands, "where")
    inputs = [convert.as_node(x, kind, shape, "where") for x, kind in zip(operands, (BOOL, dtype, dtype), strict=True)]
    return Tensor(op("where", *inputs), convert.common_order(operands, len(shape)))


@implements(np.clip)
def clip(
    x: Any,
    /,
    min: Any = None,
    max: Any = None,
    out: Any = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
    **options: Any,
) -> Tensor:
    """Limits `x` to the range from `min` to `max`; either may be `None`."""
    x = convert.as_tensor(x, "clip")
    low, high = a_min if min is None else min, a_max if max is None else max
    if is_integer(x.dtype):  # A Python int beyond the dtype's range is no limit.
        limits = _dtypes.integer_range(x.dtype)
        low = None if type(low) is int and low <= limits[0] else low
        high = None if type(high) is int and high >= limits[-1] else high
    if low is None:
        return positive(x, out=out, **options) if high is None else minimum(x, high, out=out, **options)
    if high is None:
        return maximum(x, low, out=out, **options)

    def rule(value: Node, lowest: Node, highest: Node) -> Node:
        return op("minimum", op("maximum", value, lowest), highest)

    operands = [x, convert.as_operand(low, "clip"), convert.as_operand(high, "clip")]
    return ufunc.apply("clip", np._core.umath.clip, rule, operands, out=out, **options)  # type: ignore[attr-defined]


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    b = multiply(b, 1.0) if type(b) not in (int, float, complex, WeakFloat) else b
    close = (abs(subtract(a, b)) <= atol + rtol * operator.abs(b)) & isfinite(b) | equal(a, b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close  # type: ignore[no-any-return]


@implements(np.allclose)
def _allclose(*args: Any, **kwargs: Any) -> Any:
    return _isclose(*args, **kwargs).all()


@implements(np.array_equal)
def _array_equal(a: Any, b: Any, equal_nan: bool = False) -> Any:
    a, b = convert.as_tensor(a, "array_equal"), convert.as_tensor(b, "array_equal")
    return a.shape == b.shape and ((a == b) | (isnan(a) & isnan(b)) if equal_nan else a == b).all()
