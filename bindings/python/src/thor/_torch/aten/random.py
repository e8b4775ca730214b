"""Random numbers. Each run of a part draws one seed from PyTorch's generator, and hashes it with a count."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from thor._dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType
from thor._graph import node as nodes
from thor._torch.aten.table import Call, translates
from thor._torch.aten.value import Operand, Value, apply, as_value, full, where

_UINT32 = np.dtype("uint32")
_SIGNIFICANT_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}

draws = functools.partial(translates, is_random=True, when=lambda arguments: arguments.get("generator") is None)


def _unit(call: Call, dtype: DType) -> Value:
    """Uniform in [0, 1). The values fit `dtype`, so that rounding to it cannot give 1."""
    bits, count = call.random.draw(call.shape), _SIGNIFICANT_BITS.get(dtype.name, 2)
    if dtype is FLOAT64:
        return (bits >> 64 - count).to(INT64).to(FLOAT64) * 2.0**-count
    return (bits.to(_UINT32) >> 32 - count).to(np.dtype("int32")).to(FLOAT32) * 2.0**-count


def _working(call: Call) -> DType:
    return FLOAT64 if call.dtype is FLOAT64 else FLOAT32


def _exponential(call: Call) -> Value:
    """It is never zero, since samplers divide by it."""
    dtype = _working(call)
    return -apply("log", apply("maximum", _unit(call, dtype), 2.0 ** -(_SIGNIFICANT_BITS[dtype.name] + 1)))


def _normal(call: Call, mean: Operand, deviation: Operand) -> Value:
    """By the Box-Muller transform."""
    dtype = _working(call)
    standard = apply("sqrt", 2 * _exponential(call)) * apply("cos", _unit(call, dtype) * math.tau)
    return standard * as_value(deviation, dtype) + as_value(mean, dtype)


def _bernoulli(call: Call, probability: Operand) -> Value:
    return _unit(call, _working(call)) < as_value(probability, _working(call))


def _integers(call: Call, low: int, high: int) -> Value:
    return (call.random.draw(call.shape) % full(high - low, UINT64)).to(INT64) + low


draws("rand rand_like")(lambda call, *_: _unit(call, call.dtype))
draws("uniform")(lambda call, x, low, high, _: _unit(call, call.dtype) * (high - low) + low)
draws("exponential")(lambda call, x, rate, _: _exponential(call) / rate)
draws("randn randn_like")(lambda call, *_: _normal(call, 0, 1))
draws("normal_functional")(lambda call, x, mean, deviation, _: _normal(call, mean, deviation))
draws("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor normal.float_float")(
    lambda call, mean, deviation, *_: _normal(call, mean, deviation)
)
draws("bernoulli")(lambda call, probability, _: _bernoulli(call, probability))
draws("bernoulli.p bernoulli.Tensor")(lambda call, x, probability, _: _bernoulli(call, probability))
draws("randint")(lambda call, high, *_: _integers(call, 0, high))
draws("randint.low")(lambda call, low, high, *_: _integers(call, low, high))
draws("randint_like")(lambda call, x, high, *_: _integers(call, 0, high))
draws("randint_like.low_dtype")(lambda call, x, low, high, *_: _integers(call, low, high))


@draws("randperm")
def _permutation(call: Call, *_: Any) -> Value:
    return Value(nodes.sort(call.random.draw(call.shape).node, 0, False, True))


@draws("native_dropout")
def _dropout(call: Call, x: Value, probability: float, is_training: bool | None) -> tuple[Value, Value]:
    if is_training is False:
        return x, full(True, BOOL)
    kept = _bernoulli(call, 1 - probability)
    return _masked(call, x, kept, 1 / (1 - probability) if probability < 1 else 0), kept


@translates("native_dropout_backward")
def _masked(call: Call, x: Value, kept: Value, scale: float) -> Value:
    """A product, so that a dropped NaN is still one."""
    return x.to(call.wide) * where(kept, full(scale, call.wide), 0)
