"""The static functions of `Expression` for embedding and attention."""

from __future__ import annotations

from collections.abc import Sequence

from thor.physical._arguments import flag, natural, number
from thor.physical._expression import Expression, apply
from thor.physical._functions import Kind, static
from thor.physical._operands import Operand
from thor.physical._operations.attention import AttentionMaskKind, AttentionTensorLayout
from thor.physical._operations.rotary import RotaryScalingKind
from thor.physical._unsupported import refuse


def cudnn_frontend_attention_available() -> bool:
    """Whether `Expression.attention` works. It always does, in Thor's own kernels."""
    return True


@static
def _embedding_lookup(
    indices: Operand, weights: Operand, padding_index: int | None = None, output_dtype: Kind = None
) -> Expression:
    """The rows of `weights` at the unsigned `indices`. The padding index gives zeros."""
    return apply("embedding_lookup", indices, weights, padding_index=padding_index, output_dtype=output_dtype)


@static
def _scaled_dot_product_attention(
    q: Operand,
    k: Operand,
    v: Operand,
    q_layout: AttentionTensorLayout = AttentionTensorLayout.bhsd,
    k_layout: AttentionTensorLayout = AttentionTensorLayout.bhsd,
    v_layout: AttentionTensorLayout = AttentionTensorLayout.bhsd,
    o_layout: AttentionTensorLayout = AttentionTensorLayout.bhsd,
    mask_kind: AttentionMaskKind = AttentionMaskKind.none,
    diagonal_left_bound: int = 0,
    diagonal_right_bound: int = 0,
    attention_scale: float | None = None,
    use_alibi_mask: bool = False,
    output_dtype: Kind = None,
    compute_dtype: Kind = None,
    bias: Operand | None = None,
    q_seq_len: Operand | None = None,
    kv_seq_len: Operand | None = None,
    q_ragged_offsets: Operand | None = None,
    kv_ragged_offsets: Operand | None = None,
    page_table_k: Operand | None = None,
    page_table_v: Operand | None = None,
    paged_kv_max_sequence_length: int = 0,
    dropout_probability: float = 0.0,
    dropout_seed: Operand | None = None,
    dropout_offset: Operand | None = None,
) -> Expression:
    """`softmax(scale * q @ k.T + bias) @ v`. A query that sees no key gives zeros.

    A sliding window holds the `diagonal_left_bound` keys that end at the diagonal (0 means all of them), and the
    `diagonal_right_bound` keys after it.
    """
    pairs = {
        "q_seq_len and kv_seq_len": (q_seq_len, kv_seq_len),
        "q_ragged_offsets and kv_ragged_offsets": (q_ragged_offsets, kv_ragged_offsets),
        "page_table_k and page_table_v": (page_table_k, page_table_v),
        "dropout_seed and dropout_offset": (dropout_seed, dropout_offset),
    }
    for names, (first, second) in pairs.items():
        if (first is None) != (second is None):
            raise ValueError(f"attention: {names} must be provided together.")
    if not 0 <= number("dropout_probability", dropout_probability) < 1 or (
        dropout_probability and dropout_seed is None
    ):
        raise ValueError("attention: dropout_probability must be in [0, 1), and needs dropout_seed and dropout_offset.")
    lacking = {
        "q_ragged_offsets": q_ragged_offsets is not None,
        "page_table_k": page_table_k is not None or paged_kv_max_sequence_length != 0,
        "dropout_probability": dropout_probability > 0,
    }
    for name in filter(lacking.get, lacking):
        refuse(f"attention with {name}")
    return apply(
        "attention",
        *(x for x in (q, k, v, bias, q_seq_len, kv_seq_len) if x is not None),
        layouts=(q_layout, k_layout, v_layout, o_layout),
        mask_kind=mask_kind,
        bounds=(diagonal_left_bound, diagonal_right_bound),
        scale=attention_scale,
        alibi=use_alibi_mask,
        output_dtype=output_dtype,
        compute_dtype=compute_dtype,
    )


@static
def _rotary_position_embedding(
    input: Operand,
    sequence_axis: int = 2,
    head_dim_axis: int = 3,
    rotary_dim: int = 0,
    base: float = 10000.0,
    position_offset: int = 0,
    interleaved: bool = False,
    inverse: bool = False,
    scaling_kind: RotaryScalingKind = RotaryScalingKind.none,
    scaling_factor: float = 1.0,
    original_max_position_embeddings: int = 0,
    attention_factor: float | None = None,
    yarn_beta_fast: float = 32.0,
    yarn_beta_slow: float = 1.0,
    llama3_low_freq_factor: float = 1.0,
    llama3_high_freq_factor: float = 4.0,
    long_rope_short_factors: Sequence[float] = (),
    long_rope_long_factors: Sequence[float] = (),
    output_dtype: Kind = None,
    compute_dtype: Kind = None,
    allow_in_place_materialization: bool = False,
) -> Expression:
    """Turns pairs of the first `rotary_dim` elements of each head (0 means all) by angles that grow with position."""
    attributes = dict(locals())
    flag("allow_in_place_materialization", allow_in_place_materialization)
    if natural("rotary_dim", rotary_dim) % 2 or sequence_axis == head_dim_axis:
        raise ValueError("rope: rotary_dim must be even, and sequence_axis and head_dim_axis must differ.")
    return apply("rope", input, **attributes)


for _alias, _name in {"attention": "scaled_dot_product_attention", "rope": "rotary_position_embedding"}.items():
    setattr(Expression, _alias, vars(Expression)[_name])
