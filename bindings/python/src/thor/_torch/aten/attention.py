"""Scaled dot-product attention. PyTorch has an operation for each of its kernels, and all have one meaning."""

from __future__ import annotations

import functools
import math
from typing import Any

from thor._torch.aten.table import Call, translates
from thor._torch.aten.value import Value, apply, contract, positions, where
from thor.nn._windows import padded

_PREFIX = "_scaled_dot_product_"
# With dropout the backward operation would have to draw the forward one's numbers again, so PyTorch keeps both.
without_dropout = functools.partial(translates, when=lambda arguments: arguments["dropout_p"] == 0)


class _Attention:
    """Its axes are batch, head of the keys, group of queries for that head, query, key and feature: b h g q k f."""

    def __init__(
        self, query: Value, key: Value, value: Value, bias: Value | None, is_causal: bool, scale: float | None
    ) -> None:
        self._shapes = query.shape, key.shape, value.shape, bias and bias.shape
        self._heads = key.shape[1]
        self._query, self._key, self._value = self._grouped(query), key, value
        self._scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale

        scores = contract(self._query.widened(), "bhgqf", key.widened(), "bhkf", "bhgqk") * self._scale
        visible = positions(scores.shape, -2) >= positions(scores.shape, -1)
        self._sees_nothing = None
        if bias is not None:
            bias = self._grouped(bias.reshape((1,) * (4 - bias.rank) + bias.shape)).to(scores.dtype)
            scores = scores + bias
            self._sees_nothing = (
                (where(visible, bias, -math.inf) if is_causal else bias).reduce("max", -1).equals(-math.inf)
            )
        self._scores = where(visible, scores, -math.inf) if is_causal else scores

    def _grouped(self, x: Value) -> Value:
        heads = min(self._heads, x.shape[1])
        return x.reshape((x.shape[0], heads, x.shape[1] // heads, *x.shape[2:]))

    def forward(self, call: Call) -> list[Value]:
        """The result and the logarithm of each row's sum. Both are zero for a query whose keys are all masked."""
        largest = self._scores.reduce("max", -1)
        weights = apply("exp", self._scores - largest)
        total = weights.sum(-1)
        results = [
            contract((weights / total).to(self._value.dtype), "bhgqk", self._value, "bhkf", "bhgqf"),
            largest + apply("log", total),
        ]
        result, logarithm = (x if self._sees_nothing is None else where(self._sees_nothing, 0, x) for x in results)
        logarithm = logarithm.reshape(call.shape[:3])
        assert call.results[1] is not None  # Some kernels pad it.
        logarithm = Value(padded(logarithm.node, [(0, max(call.results[1].shape[2] - call.shape[2], 0))], 0))
        return [result.reshape(call.shape), logarithm]

    def backward(self, gradient: Value, result: Value, logarithm: Value) -> list[Value | None]:
        """The gradients of the query, the key, the value and the bias."""
        dtype, rows = self._value.dtype, gradient.shape[:3]
        logarithm = self._grouped(logarithm.slice(2, 0, rows[2]).reshape((*rows, 1)))
        gradient, result = self._grouped(gradient), self._grouped(result)
        weights = apply("exp", self._scores - logarithm.to(self._scores.dtype))
        of_weights = contract(gradient.widened(), "bhgqf", self._value.widened(), "bhkf", "bhgqk")
        of_scores = weights * (of_weights - (gradient.widened() * result.widened()).sum(-1))
        scaled = (of_scores * self._scale).to(dtype)
        return [
            contract(scaled, "bhgqk", self._key, "bhkf", "bhgqf").reshape(self._shapes[0]),
            contract(scaled, "bhgqk", self._query, "bhgqf", "bhkf"),
            contract(weights.to(dtype), "bhgqk", gradient, "bhgqf", "bhkf"),
            of_scores.reshape((*rows, self._key.shape[2])),
        ]


@without_dropout(_PREFIX + "flash_attention_for_cpu")
def _cpu(call: Call, query: Value, key: Value, value: Value, _: float, is_causal: bool, bias: Any, scale: Any) -> Any:
    return _Attention(query, key, value, bias, is_causal, scale).forward(call)


@without_dropout(_PREFIX + "flash_attention")
def _flash(call: Call, query: Value, key: Value, value: Value, _: float, is_causal: bool, *options: Any) -> Any:
    return _Attention(query, key, value, None, is_causal, options[-1]).forward(call)


@without_dropout(f"{_PREFIX}efficient_attention {_PREFIX}cudnn_attention")
def _with_bias(call: Call, query: Value, key: Value, value: Value, bias: Any, *options: Any) -> Any:
    return _Attention(query, key, value, bias, options[2], options[-1]).forward(call)


@without_dropout(_PREFIX + "flash_attention_for_cpu_backward")
def _cpu_backward(call: Call, gradient: Value, *arguments: Any) -> Any:
    query, key, value, result, logarithm, _, is_causal, bias, scale = arguments
    return _Attention(query, key, value, bias, is_causal, scale).backward(gradient, result, logarithm)


@without_dropout(_PREFIX + "flash_attention_backward")
def _flash_backward(call: Call, gradient: Value, *arguments: Any) -> Any:
    query, key, value, result, logarithm, *_, is_causal, _, _, scale = arguments
    return _Attention(query, key, value, None, is_causal, scale).backward(gradient, result, logarithm)


@without_dropout(_PREFIX + "efficient_attention_backward")
def _efficient_backward(call: Call, gradient: Value, *arguments: Any) -> Any:
    query, key, value, bias, result, logarithm, *_, is_causal, scale = arguments
    return _Attention(query, key, value, bias, is_causal, scale).backward(gradient, result, logarithm)


@without_dropout(_PREFIX + "cudnn_attention_backward")
def _cudnn_backward(call: Call, gradient: Value, *arguments: Any) -> Any:
    query, key, value, result, logarithm, _, _, bias, *_, is_causal, scale = arguments
    return _Attention(query, key, value, bias, is_causal, scale).backward(gradient, result, logarithm)
