"""The operations that PyTorch rewrites, while it traces, in terms of those in the table."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch._decomp

from thor._torch.aten import TABLE, transformer

#: Besides those that PyTorch itself decomposes to reach the core ATen set.
_ALSO = (
    "_addmm_activation _batch_norm_with_update_functional _native_batch_norm_legit _upsample_nearest_exact1d "
    "_upsample_nearest_exact2d _upsample_nearest_exact3d adaptive_max_pool2d adaptive_max_pool3d as_strided_copy "
    "batch_norm_backward dist grid_sampler_2d ldexp narrow_copy native_batch_norm permute_copy std std_mean "
    "tril_indices triu_indices unbind_copy upsample_bicubic2d upsample_bilinear2d upsample_nearest1d "
    "upsample_nearest2d upsample_nearest3d upsample_trilinear3d view_copy"
)


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    aten = torch.ops.aten
    found = torch._decomp._core_aten_decompositions_post_autograd()
    found |= torch._decomp.get_decompositions([getattr(aten, name) for name in _ALSO.split() if hasattr(aten, name)])
    found[aten._native_multi_head_attention.default] = transformer.multi_head_attention
    found[aten._transformer_encoder_layer_fwd.default] = transformer.encoder_layer
    return {operation: rewrite for operation, rewrite in found.items() if operation not in TABLE}
