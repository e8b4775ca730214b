"""Numbers of given distributions. Each element is made from one word, with no rejection, so that it can be fused."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import FLOAT64, DType
from thor._errors import describe, entry_point, listing
from thor._graph import node as nodes
from thor._graph.node import Shape
from thor._random.stream import WORD, leading_bits

#: The significant bits of each dtype that numbers are drawn in.
_PRECISIONS = {"float64": 53, "float32": 24, "float16": 11, "bfloat16": 8}
_HALF_WORD = 2**32 - 1


@entry_point
def uniform(key: Any, shape: Any = (), dtype: Any = FLOAT64, minval: Any = 0.0, maxval: Any = 1.0) -> Tensor:
    """Numbers in `[0, 1)`, scaled and shifted to lie between `minval` and `maxval`."""
    dtype, shape = as_float(dtype, "uniform"), shape_for(shape, "uniform", minval, maxval)
    fraction = _fraction(key, shape, _PRECISIONS[dtype.name], _dtypes.widened(dtype), "uniform")
    if type(minval) is float and type(maxval) is float and (minval, maxval) == (0, 1):
        return fraction.astype(dtype)
    low, high = (_as(bound, fraction.dtype, "uniform") for bound in (minval, maxval))
    return (fraction * (high - low) + low).astype(dtype)


@entry_point
def normal(key: Any, shape: Any = (), dtype: Any = FLOAT64) -> Tensor:
    """Numbers from the standard normal distribution."""
    dtype, shape = as_float(dtype, "normal"), shape_for(shape, "normal")
    working = _dtypes.widened(dtype)
    precision = _PRECISIONS[working.name]
    # Odd multiples of the smallest step: symmetric about zero, and never 1 or -1.
    centred = _fraction(key, shape, precision, working, "normal") * 2 - 1 + 2.0**-precision
    return (_apply("erfinv", centred) * math.sqrt(2)).astype(dtype)


@entry_point
def truncated_normal(key: Any, lower: Any, upper: Any, shape: Any = None, dtype: Any = FLOAT64) -> Tensor:
    """Numbers from the standard normal distribution, given that they lie between `lower` and `upper`."""
    name = "truncated_normal"
    dtype, shape = as_float(dtype, name), shape_for(shape, name, lower, upper)
    working = _dtypes.widened(dtype)
    low, high = _as(lower, working, name), _as(upper, working, name)
    # Probabilities are measured from the nearer tail, where they keep their digits.
    scale = np.where(low + high > 0, math.sqrt(0.5), -math.sqrt(0.5)).astype(working)
    first, last = _apply("erfc", low * scale), _apply("erfc", high * scale)
    fraction = open_fraction(key, shape, working, name)
    return (_apply("erfcinv", first * (1 - fraction) + last * fraction) / scale).clip(low, high).astype(dtype)


@entry_point
def exponential(key: Any, shape: Any = (), dtype: Any = FLOAT64) -> Tensor:
    """Numbers from the exponential distribution whose mean is one."""
    dtype, shape = as_float(dtype, "exponential"), shape_for(shape, "exponential")
    return (-_apply("log", open_fraction(key, shape, _dtypes.widened(dtype), "exponential"))).astype(dtype)


@entry_point
def gumbel(key: Any, shape: Any = (), dtype: Any = FLOAT64) -> Tensor:
    """Numbers from the standard Gumbel distribution."""
    dtype, shape = as_float(dtype, "gumbel"), shape_for(shape, "gumbel")
    return gumbel_noise(key, shape, _dtypes.widened(dtype), "gumbel").astype(dtype)


@entry_point
def bernoulli(key: Any, p: Any = 0.5, shape: Any = None) -> Tensor:
    """Bools that are true with probability `p`. The default shape is that of `p`."""
    shape, chance = shape_for(shape, "bernoulli", p), convert.as_tensor(p, "bernoulli")
    chance = chance.astype(_dtypes.widened(chance.dtype) if _dtypes.is_float(chance.dtype) else FLOAT64)
    # This is `uniform(key, shape) < p`, with no float64 arithmetic for each element, which GPUs are slow at.
    threshold = np.ceil(np.where(chance > 0, np.minimum(chance, 1), 0) * 2.0**53).astype(np.int64)
    return leading_bits(key, shape, 53, "bernoulli").astype(np.int64) < threshold


@entry_point
def randint(key: Any, shape: Any, minval: Any, maxval: Any, dtype: Any = np.int64) -> Tensor:
    """Integers in `[minval, maxval)`. Where bounds that are arrays leave no integer, the result is `minval`."""
    dtype, shape = _dtypes.require(dtype, "randint"), shape_for(shape, "randint", minval, maxval)
    if dtype.kind not in "iu":
        raise TypeError(f"randint: the dtype must be an integer, not {dtype}.")
    if type(minval) is int and type(maxval) is int and minval >= maxval and math.prod(shape) > 0:
        raise ValueError(f"randint: there is no integer from {minval} up to {maxval}.")
    low, high = _as_bound(minval, dtype, 0), _as_bound(maxval, dtype, 1)
    steps: Any = np.where(high > low, high.astype(WORD) - low.astype(WORD), 0)
    return (low.astype(WORD) + _scaled(leading_bits(key, shape, 64, "randint"), steps)).astype(dtype)


def _as_bound(value: Any, dtype: DType, excess: int) -> Tensor:
    """`value - excess`, within the range of `dtype`."""
    limits = np.iinfo(dtype)
    if type(value) is int:
        if not limits.min <= value <= limits.max + excess:
            raise ValueError(f"randint: the bound {value} is outside the range of {dtype}.")
        return _as(max(value - excess, limits.min), dtype, "randint")
    bound = convert.as_tensor(value, "randint")
    if bound.dtype.kind not in "iu":
        raise TypeError(f"randint: the bounds must be integers, not {describe(value)}.")
    own = np.iinfo(bound.dtype)
    inside = bound.clip(max(limits.min, own.min) + excess, min(limits.max + excess, own.max))
    return (inside - excess).astype(dtype)


def _scaled(words: Tensor, steps: Tensor) -> Tensor:
    """`words * (steps + 1) >> 64`, from products of halves, none of whose sums overflows."""
    word_low, word_high, low, high = words & _HALF_WORD, words >> 32, steps & _HALF_WORD, steps >> 32
    middle = word_high * low + ((word_low * low + word_low) >> 32) + word_high
    return word_high * high + (middle >> 32) + ((word_low * high + (middle & _HALF_WORD)) >> 32)


def as_float(dtype: Any, operation: str) -> DType:
    dtype = FLOAT64 if dtype is None else _dtypes.require(dtype, operation)
    if dtype.name not in _PRECISIONS:
        raise TypeError(f"{operation}: the dtype must be one of {', '.join(_PRECISIONS)}, not {dtype}.")
    return dtype  # type: ignore[no-any-return]


def shape_for(shape: Any, operation: str, *parameters: Any) -> Shape:
    """`shape`, to which the parameters must broadcast; if it is `None`, theirs."""
    operands = [convert.as_operand(parameter, operation) for parameter in parameters]
    common = convert.common_shape(operands, operation)
    wanted = common if shape is None else convert.as_shape(shape, operation)
    if convert.broadcast_shapes([common, wanted]) != wanted:
        raise ValueError(f"{operation}: cannot broadcast {listing(operands)} to the shape {wanted}.")
    return wanted


def open_fraction(key: Any, shape: Shape, dtype: DType, operation: str) -> Tensor:
    """Uniform numbers that are neither zero nor one."""
    precision = _PRECISIONS[dtype.name]
    return _fraction(key, shape, precision - 1, dtype, operation) + 2.0**-precision


def gumbel_noise(key: Any, shape: Shape, dtype: DType, operation: str) -> Tensor:
    return -_apply("log", -_apply("log", open_fraction(key, shape, dtype, operation)))


def _fraction(key: Any, shape: Shape, count: int, dtype: DType, operation: str) -> Tensor:
    """The first `count` bits of each word, after a binary point."""
    signed = np.int32 if count < 32 else np.int64  # Which processors convert to floats fastest.
    return leading_bits(key, shape, count, operation).astype(signed).astype(dtype) * 2.0**-count


def _as(value: Any, dtype: DType, operation: str) -> Tensor:
    operand = convert.as_operand(value, operation)
    return convert.result(convert.as_node(operand, dtype, operand.shape if type(operand) is Tensor else (), operation))


def _apply(op: str, x: Tensor) -> Tensor:
    return convert.result(nodes.elementwise(op, x._read()))
