"""NumPy's less common elementwise functions, most of which look at how a number is represented."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._dtypes import FLOAT64, INT64, is_float
from thor._errors import Function
from thor._graph import node as nodes
from thor._graph.node import Node
from thor._ops import inspection, ufunc
from thor._ops.composite import operand, result, tensor, xp

_MANTISSA_BITS, _BIAS = 52, 1023


def _define(numpy_ufunc: Any) -> Callable[[Function], Function]:
    """A ufunc whose rule is written on tensors, which have the dtypes of NumPy's loop."""

    def register(formula: Function) -> Function:
        def rule(*operands: Node) -> Node:
            return formula(*map(Tensor, operands))._read()  # type: ignore[no-any-return]

        ufunc.define(numpy_ufunc.__name__, numpy_ufunc, rule)
        return formula

    return register


def _scaled(x: Any, exponent: Any) -> Any:
    """`x * 2**exponent` in float64. Each factor is a normal number, and only the second can round."""
    for half in (exponent >> 1, exponent - (exponent >> 1)):
        x = x * Tensor(nodes.bitcast(((half + _BIAS) << _MANTISSA_BITS)._read(), FLOAT64))
    return x


def _split(x: Any) -> tuple[Any, Any]:
    """A float64 fraction from a half to one, and the power of two that makes it `x`."""
    x = x.astype(FLOAT64)
    lift = xp.where(abs(x) < 2.0**-1000, 64, 0)  # Out of the subnormals.
    bits = Tensor(nodes.bitcast(_scaled(x, lift)._read(), INT64))
    exponent = xp.where(xp.isfinite(x) & (x != 0), (bits >> _MANTISSA_BITS & 0x7FF) - (_BIAS - 1) - lift, 0)
    return _scaled(x, -exponent), exponent


def _define_pair(numpy_ufunc: Any) -> Any:
    """A ufunc of one float, with two results."""

    def register(formula: Any) -> None:
        @implements(numpy_ufunc)
        def function(x: Any, /, *outs: Any, out: Any = (None, None)) -> tuple[Tensor, ...]:
            name, x = numpy_ufunc.__name__, tensor(x, numpy_ufunc.__name__)
            given, *dtypes = (_dtypes.require(d, name) for d in numpy_ufunc.resolve_dtypes((x.dtype, None, None)))
            parts = zip(formula(x.astype(given)), dtypes, (*outs, *out), strict=False)
            return tuple(result(value.astype(dtype), target, name) for value, dtype, target in parts)

    return register


_define_pair(np.frexp)(_split)
_define_pair(np.modf)(lambda x: (xp.copysign(xp.where(xp.isinf(x), 0, x - xp.trunc(x)), x), xp.trunc(x)))


@_define(np.ldexp)
def _ldexp(x: Any, exponent: Any) -> Any:
    fraction, own = _split(x)
    return _scaled(fraction, (own + exponent.astype(INT64).clip(-4000, 4000)).clip(-1100, 1100)).astype(x.dtype)


@_define(np.spacing)
def _spacing(x: Any) -> Any:
    is_upwards = (x >= 0) | (x.itemsize == 2)  # NumPy's float16 has its own rule.
    away = xp.where(is_upwards, np.inf, -np.inf).astype(x.dtype)
    return xp.where(xp.isinf(x), np.nan, xp.nextafter(x, away) - x)


@_define(np.heaviside)
def _heaviside(x: Any, at_zero: Any) -> Any:
    return xp.where(x == 0, at_zero, xp.where(xp.isnan(x), x, (x > 0).astype(x.dtype)))


@_define(np.logaddexp2)
def _logaddexp2(a: Any, b: Any) -> Any:
    dtype = a.dtype
    a, b = (x.astype(_dtypes.widened(dtype)) for x in (a, b))
    gap = xp.where(a == b, 0, -abs(a - b))  # Equal infinities have no gap.
    return (xp.maximum(a, b) + xp.log1p(xp.exp2(gap)) * math.log2(math.e)).astype(dtype)


def _magnitude(x: Any) -> Any:
    return abs(x).astype(f"u{x.itemsize}")


def _common_divisor(a: Any, b: Any) -> Any:
    """Euclid's algorithm, for as many steps as Fibonacci's numbers, the worst case, would need."""
    for _ in range(math.ceil(8 * a.itemsize / math.log2((1 + math.sqrt(5)) / 2)) + 1):
        a, b = xp.where(b == 0, a, b), a % b
    return a


@_define(np.gcd)
def _gcd(a: Any, b: Any) -> Any:
    return _common_divisor(_magnitude(a), _magnitude(b)).astype(a.dtype)


@_define(np.lcm)
def _lcm(a: Any, b: Any) -> Any:
    first, second = _magnitude(a), _magnitude(b)
    return (first // _common_divisor(first, second) * second).astype(a.dtype)


@_define(np.bitwise_count)
def _bitwise_count(x: Any) -> Any:
    """Adds neighbouring counts of one, two and four bits; a multiplication then adds the bytes."""
    x, ones = _magnitude(x), (1 << 8 * x.itemsize) - 1
    for width in (1, 2, 4):
        mask = ones // ((1 << width) + 1)
        x = (x & mask) + (x >> width & mask)
    return (x * (ones // 255) >> 8 * (x.itemsize - 1)).astype(np.uint8)


@implements(np.sinc)
def _sinc(x: Any) -> Any:
    angle = math.pi * tensor(x, "sinc")
    nonzero = xp.where(angle == 0, 1, angle)
    return result(xp.where(angle == 0, 1, xp.sin(nonzero) / nonzero))


@implements(np.nan_to_num)
def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = tensor(x, "nan_to_num")
    x = xp.copy(x) if copy or x._is_scalar else x
    if is_float(x.dtype):
        largest = float(inspection.finfo(x.dtype).max)
        for values in (x.real, x.imag) if x.dtype.kind == "c" else (x,):
            cases = [xp.isnan(values), values == np.inf, values == -np.inf]
            fills = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
            for case, fill in zip(cases, fills, strict=True):
                xp.copyto(values, fill, where=case)
    return x if x.ndim else result(x)


implements(np.fix)(lambda x, out=None: xp.trunc(x, out=out))
implements(np.isposinf)(lambda x, out=None: xp.logical_and(xp.isinf(x), ~xp.signbit(x), out=out))
implements(np.isneginf)(lambda x, out=None: xp.logical_and(xp.isinf(x), xp.signbit(x), out=out))


@implements(np.array_equiv)
def _array_equiv(a1: Any, a2: Any) -> Any:
    first, second = operand(a1, "array_equiv"), operand(a2, "array_equiv")
    return convert.broadcast_shapes([np.shape(first), np.shape(second)]) is not None and xp.equal(first, second).all()


@implements(np.isscalar)
def _isscalar(element: Any) -> bool:
    return not isinstance(element, (list, tuple)) and bool(tensor(element, "isscalar")._is_scalar)
