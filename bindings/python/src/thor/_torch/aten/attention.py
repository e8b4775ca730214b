"""Scaled dot-product attention. PyTorch has an operation for each of its kernels, and all compute one formula."""

from __future__ import annotations

import functools
import math
from typing import Any

from thor._graph.attention import attention, logsumexp, transient
from thor._graph.node import Node
from thor._torch.aten.indexing import taken
from thor._torch.aten.table import Call, translates
from thor._torch.aten.value import Value, apply, contract, full, iota, positions, where
from thor.nn._windows import padded

#: What the attention kernels of every device take. Anything else is written out.
_FEWEST_KEYS, _WIDTHS = 5, range(2, 257)
_KEY_BLOCK = 64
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
        widths = query.shape[-1], value.shape[-1]
        self._suits_tiles = query.shape[2] > 1 and key.shape[2] >= _FEWEST_KEYS and all(n in _WIDTHS for n in widths)
        self._scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale

        scores = contract(self._query.widened(), "bhgqf", key.widened(), "bhkf", "bhgqk") * self._scale
        visible = positions(scores.shape, -2) >= positions(scores.shape, -1)
        self._sees_nothing = None
        if bias is not None:
            bias = self._grouped(bias.reshape((1,) * (4 - bias.rank) + bias.shape)).to(scores.dtype)
            scores = scores + bias
            seen = where(visible, bias, -math.inf) if is_causal else bias
            self._sees_nothing = seen.reduce("max", -1).equals(-math.inf)
        self._scores = where(visible, scores, -math.inf) if is_causal else scores

    def _grouped(self, x: Value) -> Value:
        heads = min(self._heads, x.shape[1])
        return x.reshape((x.shape[0], heads, x.shape[1] // heads, *x.shape[2:]))

    def _in_tiles(self) -> list[Value]:
        """One kernel gives both results."""
        extents = dict(zip("bhgqkf", (*self._scores.shape, self._value.shape[-1]), strict=True))
        kept = [label for label in "bhgqf" if extents[label] > 1]

        def squeezed(x: Value, labels: str) -> tuple[Node, list[int]]:
            own = [label for label in labels if extents[label] > 1]
            return x.reshape([extents[label] for label in own]).node, [~0 if a == "k" else kept.index(a) for a in own]

        (scores, score_axes), (values, value_axes) = squeezed(self._scores, "bhgqk"), squeezed(self._value, "bhkf")
        result = attention(scores, values, score_axes, value_axes, tuple(extents[label] for label in kept))
        return [Value(x).reshape((*self._scores.shape[:-1], x.shape[-1])) for x in (result, logsumexp(result))]

    def _written_out(self) -> list[Value]:
        largest = self._scores.reduce("max", -1)
        weights = apply("exp", self._scores - largest)
        total = weights.sum(-1)
        result = contract((weights / total).to(self._value.dtype), "bhgqk", self._value, "bhkf", "bhgqf")
        return [result, largest + apply("log", total)]

    def forward(self, call: Call) -> list[Value]:
        """The result and the logarithm of each row's sum. Both are zero for a query whose keys are all masked."""
        results = self._in_tiles() if self._suits_tiles else self._written_out()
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
        weights = Value(transient(weights.node)) if self._suits_tiles else weights
        of_weights = contract(gradient.widened(), "bhgqf", self._value.widened(), "bhkf", "bhgqk")
        of_scores = weights * (of_weights - (gradient.widened() * result.widened()).sum(-1))
        scaled = (of_scores * self._scale).to(dtype)
        return [
            contract(scaled, "bhgqk", self._key, "bhkf", "bhgqf").reshape(self._shapes[0]),
            contract(scaled, "bhgqk", self._query, "bhgqf", "bhkf"),
            contract(weights.to(dtype), "bhgqk", gradient, "bhgqf", "bhkf"),
            of_scores.reshape((*rows, self._key.shape[2])),
        ]


def _forward(call: Call, query: Value, key: Value, value: Value, bias: Value | None, *options: Any) -> list[Value]:
    length = key.shape[2]
    if call.is_dynamic and query.shape[2] == 1 and length > 0:
        # One step of generation. Kernels are specific to short and to round lengths, so give them only round ones.
        places = iota(-(-length // _KEY_BLOCK) * _KEY_BLOCK)
        within = apply("minimum", places, length - 1)
        key, value = taken(key, 2, within), taken(value, 2, within)
        bias = full(0, query.dtype) if bias is None else taken(bias.broadcast((*bias.shape[:-1], length)), -1, within)
        bias = where(places < length, bias, -math.inf)
    return _Attention(query, key, value, bias, *options).forward(call)


@without_dropout(_PREFIX + "flash_attention_for_cpu")
def _cpu(call: Call, query: Value, key: Value, value: Value, _: float, is_causal: bool, bias: Any, scale: Any) -> Any:
    return _forward(call, query, key, value, bias, is_causal, scale)


def _flash_mask(query: Value, key: Value, is_causal: bool) -> tuple[Value | None, bool]:
    """The bias and the flag for CUDA's flash kernel, which alone lines up the last query with the last key."""
    queries, keys = query.shape[2], key.shape[2]
    if not is_causal or queries == keys:
        return None, is_causal
    visible = iota(queries).unsqueeze(1) + (keys - queries) >= iota(keys)
    return where(visible, full(0, query.dtype), -math.inf), False


@without_dropout(_PREFIX + "flash_attention")
def _flash(call: Call, query: Value, key: Value, value: Value, _: float, is_causal: bool, *options: Any) -> Any:
    return _forward(call, query, key, value, *_flash_mask(query, key, is_causal), options[-1])


@without_dropout(f"{_PREFIX}efficient_attention {_PREFIX}cudnn_attention")
def _with_bias(call: Call, query: Value, key: Value, value: Value, bias: Any, *options: Any) -> Any:
    return _forward(call, query, key, value, bias, options[2], options[-1])


@without_dropout(_PREFIX + "flash_attention_for_cpu_backward")
def _cpu_backward(call: Call, gradient: Value, *arguments: Any) -> Any:
    query, key, value, result, logarithm, _, is_causal, bias, scale = arguments
    return _Attention(query, key, value, bias, is_causal, scale).backward(gradient, result, logarithm)


@without_dropout(_PREFIX + "flash_attention_backward")
def _flash_backward(call: Call, gradient: Value, *arguments: Any) -> Any:
    query, key, value, result, logarithm, *_, is_causal, _, _, scale = arguments
    return _Attention(query, key, value, *_flash_mask(query, key, is_causal), scale).backward(
        gradient, result, logarithm
    )


@without_dropout(_PREFIX + "efficient_attention_backward")
def _efficient_backward(call: Call, gradient: Value, *arguments: Any) -> Any:
    query, key, value, bias, result, logarithm, *_, is_causal, scale = arguments
    return _Attention(query, key, value, bias, is_causal, scale).backward(gradient, result, logarithm)


@without_dropout(_PREFIX + "cudnn_attention_backward")
def _cudnn_backward(call: Call, gradient: Value, *arguments: Any) -> Any:
    query, key, value, result, logarithm, _, _, bias, *_, is_causal, scale = arguments
    return _Attention(query, key, value, bias, is_causal, scale).backward(gradient, result, logarithm)
