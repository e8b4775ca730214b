"""Decompositions of the two operations that `torch.nn`'s attention and encoder layer become in inference."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_KEY_PADDING = 1  #: The type of a mask that has a row for each member of the batch, and not for each query.


def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    weight: Tensor,
    bias: Tensor,
    mask: Tensor | None = None,
    needs_weights: bool = True,
    averages_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    """A key is hidden wherever `mask` is not zero."""
    projections = zip((query, key, value), qkv_weight.split(width), qkv_bias.split(width), strict=True)
    query, key, value = (functional.linear(*each).unflatten(-1, (heads, -1)).transpose(1, 2) for each in projections)
    if mask is not None:
        mask = (mask[:, None, None] if mask_type == _KEY_PADDING else mask) == 0
    shares = None
    if needs_weights:
        scores = query @ key.mT / math.sqrt(width // heads)
        shares = (scores if mask is None else torch.where(mask, scores, -math.inf)).softmax(-1)
        attended, shares = shares @ value, shares.mean(1) if averages_weights else shares
    else:
        attended = functional.scaled_dot_product_attention(query, key, value, mask)
    return functional.linear(attended.transpose(1, 2).flatten(2), weight, bias), shares


def encoder_layer(x: Tensor, width: int, heads: int, *arguments: Any) -> Tensor:
    qkv_weight, qkv_bias, weight, bias, uses_gelu, norms_first, epsilon = arguments[:7]
    norms, inner, outer = (arguments[7:9], arguments[9:11]), arguments[11:13], arguments[13:15]
    mask, mask_type, *_ = *arguments[15:], None, None

    def attend(x: Tensor) -> Tensor:
        projections = qkv_weight, qkv_bias, weight, bias
        return multi_head_attention(x, x, x, width, heads, *projections, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        activate = functional.gelu if uses_gelu else functional.relu
        return functional.linear(activate(functional.linear(x, *inner)), *outer)

    for block, (scale, shift) in zip((attend, feed_forward), norms, strict=True):
        if norms_first:
            x = x + block(functional.layer_norm(x, (width,), scale, shift, epsilon))
        else:
            x = functional.layer_norm(x + block(x), (width,), scale, shift, epsilon)
    return x
