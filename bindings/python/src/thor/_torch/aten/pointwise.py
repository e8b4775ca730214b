"""Arithmetic, comparisons and logic, element by element."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from thor import _dtypes
from thor._dtypes import BOOL, DType
from thor._torch.aten.table import Call, translates
from thor._torch.aten.value import Operand, Value, apply, as_value, full, where
from thor._torch.metadata import dtype_of, torch_dtype

Formula = Callable[..., Value]
_BYTE = np.dtype("uint8")


def formula(names: str) -> Callable[[Formula], Formula]:
    """Enters a function of operands in the dtype that PyTorch computes the result in.

    Halves are widened, and bools are bytes. Numbers stay as they are, except for the first operand.
    """

    def enter(compute: Formula) -> Formula:
        @translates(names)
        def rule(call: Call, first: Operand, *others: Any) -> Value:
            working = _BYTE if call.dtype is BOOL else call.wide

            def promoted(x: Any) -> Any:
                return (x.to(call.dtype) if x.rank else x).to(working) if isinstance(x, Value) else x

            return compute(as_value(promoted(first), working), *map(promoted, others))

        return compute

    return enter


def _overloads(name: str, *suffixes: str) -> str:
    return " ".join(f"{name}.{suffix}" for suffix in suffixes or ("Tensor", "Scalar"))


_SAME_NAME = (
    "abs sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
    "erf erfc erfinv digamma sigmoid atan2 hypot logaddexp maximum minimum"
)
_SHIFTS = "Tensor", "Tensor_Scalar", "Scalar_Tensor"
_RENAMED = {
    "neg": "negative",
    "lgamma": "gammaln",
    "special_erfcx": "erfcx",
    _overloads("mul"): "multiply",
    _overloads("div"): "divide",
    _overloads("fmod"): "fmod",
    _overloads("copysign"): "copysign",
    _overloads("remainder", "Tensor", "Scalar", "Scalar_Tensor"): "remainder",
    _overloads("floor_divide", "default", "Scalar"): "floor_divide",
    _overloads("clamp_min", "default", "Tensor"): "maximum",
    _overloads("clamp_max", "default", "Tensor"): "minimum",
    _overloads("bitwise_left_shift", *_SHIFTS) + " " + _overloads("__lshift__"): "bitwise_left_shift",
    _overloads("bitwise_right_shift", *_SHIFTS) + " " + _overloads("__rshift__"): "bitwise_right_shift",
}
for _names, _op in ({name: name for name in _SAME_NAME.split()} | _RENAMED).items():
    formula(_names)(functools.partial(apply, _op))


def _rounding(name: str) -> Formula:
    return lambda x: apply(name, x) if x.is_float else x


for _op in ("floor", "ceil", "trunc", "round"):
    formula(_op)(_rounding(_op))


@formula("round.decimals")
def _round_to(x: Value, decimals: int) -> Value:
    scale = 10.0 ** abs(decimals)
    return apply("round", x * scale) / scale if decimals >= 0 else apply("round", x / scale) * scale


def _scaled(x: Operand, factor: float) -> Operand:
    return x if factor == 1 else x * factor


formula(_overloads("add"))(lambda x, y, alpha=1: x + _scaled(y, alpha))
formula(_overloads("sub"))(lambda x, y, alpha=1: x - _scaled(y, alpha))
formula(_overloads("rsub"))(lambda x, y, alpha: y - _scaled(x, alpha))
formula("addcmul")(lambda x, y, z, factor: x + _scaled(y, factor) * z)
formula("addcdiv")(lambda x, y, z, factor: x + _scaled(y, factor) / z)
formula("reciprocal")(lambda x: 1 / x)
formula("sign sgn")(lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype))
formula("special_ndtri")(lambda x: apply("erfcinv", 2 * x) * -math.sqrt(2))


@formula(_overloads("div", "Tensor_mode", "Scalar_mode"))
def _divide(x: Value, y: Operand, rounding: str | None) -> Value:
    if rounding == "trunc":
        return apply("trunc", x / y) if x.is_float else (x - apply("fmod", x, y)) // y
    return x // y if rounding == "floor" else x / y


@formula(_overloads("pow", "Tensor_Tensor", "Tensor_Scalar", "Scalar"))
def power(x: Value, exponent: Operand) -> Value:
    if not isinstance(exponent, Value):
        if exponent in (1, 2, 3):
            return x if exponent == 1 else x * power(x, exponent - 1)
        if x.is_float and exponent in (-1, -2):
            return 1 / power(x, -exponent)
        if x.is_float and exponent in (0.5, -0.5):
            return apply("sqrt" if exponent > 0 else "rsqrt", x)
    elif x.dtype.kind == "i":  # A negative power of anything but 1 and -1 is truncated to zero.
        negative = exponent < 0
        return where(negative & abs(x).differs(1), 0, apply("pow", x, where(negative, exponent & 1, exponent)))
    return apply("pow", x, exponent)


@formula(_overloads("clamp", "default", "Tensor") + " hardtanh")
def clamp(x: Value, low: Operand | None, high: Operand | None) -> Value:
    x = x if low is None else apply("maximum", x, low)
    return x if high is None else apply("minimum", x, high)


@formula(_overloads("lerp"))
def _lerp(start: Value, end: Value, weight: Operand) -> Value:
    weight, gap = as_value(weight, start.dtype), end - start
    return where(abs(weight) < 0.5, start + weight * gap, end - gap * (1 - weight))


def _ignoring_nan(name: str) -> Formula:
    return lambda x, y: where(x.differs(x), y, where(y.differs(y), x, apply(name, x, y)))


formula("fmax")(_ignoring_nan("maximum"))
formula("fmin")(_ignoring_nan("minimum"))


# These compute in the result's own dtype.


def _exact(name: str) -> Formula:
    return lambda call, *operands: apply(name, *[as_value(x, call.dtype) for x in operands])


for _op in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    translates(_overloads(_op, "Tensor", "Scalar", "Scalar_Tensor") + " " + _op.replace("bitwise", "logical"))(
        _exact(_op)
    )
translates("bitwise_not logical_not")(_exact("bitwise_invert"))
translates("nextafter")(_exact("nextafter"))


@translates("where.self")
def _where(call: Call, condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    return where(condition.to(BOOL), as_value(chosen, call.dtype), as_value(otherwise, call.dtype))


@translates(_overloads("masked_fill"))
def _masked_fill(call: Call, x: Value, mask: Value, fill: Operand) -> Value:
    return where(mask, as_value(fill, x.dtype), x)


def _test(name: str, otherwise: Formula) -> Formula:
    return lambda call, x: apply(name, x) if x.is_float else otherwise(x)


translates("isnan")(_test("isnan", lambda x: full(False, BOOL)))
translates("isinf")(_test("isinf", lambda x: full(False, BOOL)))
translates("signbit")(_test("signbit", lambda x: x < 0))


def common_dtype(x: Operand, y: Operand) -> DType:
    """What PyTorch promotes two operands to. It ranks tensors above 0-d tensors, and those above numbers."""
    kinds: list[Any] = [(each.dtype, each.rank > 0) if isinstance(each, Value) else type(each) for each in (x, y)]
    return _promote(*kinds)


@functools.cache
def _promote(*kinds: Any) -> DType:
    examples = [
        kind() if isinstance(kind, type) else torch.empty([0] * kind[1], dtype=torch_dtype(kind[0]), device="meta")
        for kind in kinds
    ]
    return _dtypes.require(dtype_of(torch.result_type(*examples)), "torch.compile")


def _comparison(name: str, swapped: bool = False) -> Formula:
    def rule(call: Call, x: Operand, y: Operand) -> Value:
        operands = [as_value(each, common_dtype(x, y)) for each in (x, y)]
        return apply(name, *(reversed(operands) if swapped else operands))

    return rule


translates(_overloads("eq"))(_comparison("equal"))
translates(_overloads("ne"))(_comparison("not_equal"))
translates(_overloads("lt"))(_comparison("less"))
translates(_overloads("le"))(_comparison("less_equal"))
translates(_overloads("gt"))(_comparison("less", swapped=True))
translates(_overloads("ge"))(_comparison("less_equal", swapped=True))
