"""Rotary position embedding. Its angles are computed in float64 when it is stamped."""

from __future__ import annotations

import enum
import math
from typing import Any, NamedTuple

import numpy as np

from thor._dtypes import FLOAT32, Array
from thor._ops.conversion import asarray
from thor.physical._arguments import each, flag, integer, member_of, natural, number, optional
from thor.physical._operations.shapes import check_axes
from thor.physical._operations.table import Slope, operation
from thor.physical._operations.values import Value, float_type


class RotaryScalingKind(enum.Enum):
    """How the frequencies are stretched for sequences longer than those of training."""

    none = 0
    linear = 1
    dynamic_ntk = 2
    yarn = 3
    longrope = 4
    llama3 = 5


class _Scaling(NamedTuple):
    base: float
    scaling_kind: str
    scaling_factor: float
    original_max_position_embeddings: int
    attention_factor: float | None
    yarn_beta_fast: float
    yarn_beta_slow: float
    llama3_low_freq_factor: float
    llama3_high_freq_factor: float
    long_rope_short_factors: tuple[float, ...]
    long_rope_long_factors: tuple[float, ...]

    def frequencies(self, width: int, length: int) -> Array:
        kind, factor, trained = self.scaling_kind, self.scaling_factor, self.original_max_position_embeddings
        if trained == 0 and kind not in ("none", "linear"):
            raise RuntimeError(f"{kind} scaling needs original_max_position_embeddings.")
        base, pairs = self.base, np.arange(width // 2)
        if kind == "dynamic_ntk" and length > trained and width > 2:
            base *= (factor * length / trained - (factor - 1)) ** (width / (width - 2))
        plain: Array = base ** (-2 * pairs / width)
        if kind == "longrope":
            divisors = self.long_rope_long_factors if length > trained else self.long_rope_short_factors
            if len(divisors) != width // 2:
                raise RuntimeError(f"longrope scaling needs {width // 2} short and long factors, not {len(divisors)}.")
            return plain / np.array(divisors)  # type: ignore[no-any-return]
        stretched: Any = kind == "linear"
        if kind == "yarn":
            fast, slow = (
                width * math.log(trained / (2 * math.pi * turns)) / (2 * math.log(base))
                for turns in (self.yarn_beta_fast, self.yarn_beta_slow)
            )
            low, high = max(math.floor(fast), 0), min(math.ceil(slow), width - 1)
            stretched = np.clip((pairs - low) / (high - low or 0.001), 0, 1)
        elif kind == "llama3":
            few, many = self.llama3_low_freq_factor, self.llama3_high_freq_factor
            stretched = np.clip((many - trained * plain / (2 * math.pi)) / (many - few), 0, 1)
        return plain * (1 - stretched + stretched / factor)  # type: ignore[no-any-return]

    def amplitude(self) -> float:
        if self.attention_factor is not None:
            return self.attention_factor
        growth = math.log(max(self.scaling_factor, 1))
        if self.scaling_kind == "longrope":
            return math.sqrt(1 + growth / math.log(self.original_max_position_embeddings))
        return 1 + 0.1 * growth if self.scaling_kind == "yarn" else 1


def _positive(name: str, value: Any) -> float:
    if not 0 < number(name, value) < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}.")
    return float(value)


@operation(
    "rope",
    {
        **dict.fromkeys(("sequence_axis", "head_dim_axis", "rotary_dim", "original_max_position_embeddings"), natural),
        **dict.fromkeys(("base", "scaling_factor", "yarn_beta_fast", "yarn_beta_slow"), _positive),
        **dict.fromkeys(("llama3_low_freq_factor", "llama3_high_freq_factor"), _positive),
        **dict.fromkeys(("long_rope_short_factors", "long_rope_long_factors"), each(_positive)),
        **dict.fromkeys(("interleaved", "inverse"), flag),
        "position_offset": integer,
        "scaling_kind": member_of(RotaryScalingKind),
        "attention_factor": optional(_positive),
    },
    slope=Slope.constant,
    flops=3,
)
def _rope(
    x: Value,
    *,
    sequence_axis: int,
    head_dim_axis: int,
    rotary_dim: int,
    position_offset: int,
    interleaved: bool,
    inverse: bool,
    **options: Any,
) -> Value:
    dtype, scaling, chosen = float_type(x), _Scaling(**options), (sequence_axis, head_dim_axis)
    check_axes(x, chosen)
    data = np.moveaxis(x.data, chosen, (-2, -1))
    length, width = data.shape[-2], rotary_dim or data.shape[-1]
    if width % 2 or width > data.shape[-1]:
        raise RuntimeError(f"rotary_dim must be even and at most the head's size, {data.shape[-1]}, not {width}.")
    angles = np.outer(np.arange(length) + float(position_offset), scaling.frequencies(width, length + position_offset))
    cos, sin = (asarray(scaling.amplitude() * f(-angles if inverse else angles), FLOAT32) for f in (np.cos, np.sin))
    a, b = (
        (data[..., 0:width:2], data[..., 1:width:2])
        if interleaved
        else (data[..., : width // 2], data[..., width // 2 : width])
    )
    turned = np.stack([a * cos - b * sin, b * cos + a * sin], -1 if interleaved else -2).reshape(
        *data.shape[:-1], width
    )
    return Value(np.moveaxis(np.concatenate([turned, data[..., width:]], -1), (-2, -1), chosen), dtype)
