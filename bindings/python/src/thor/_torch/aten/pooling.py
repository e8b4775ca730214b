"""Pooling and its gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from thor._torch.aten.scattering import scattered_along
from thor._torch.aten.table import Call, translates
from thor._torch.aten.value import Value, full, gradients, iota, through, where
from thor.nn import avg_pool, max_pool
from thor.nn._windows import for_each_axis


def _adaptive_mean(x: Value, extents: Sequence[int]) -> Value:
    """Along an axis, result `k` is the mean of the elements that the `k`th equal share of the axis touches."""
    x = x.widened()
    first = x.rank - len(extents)
    pairs = list(zip(extents, x.shape[first:], strict=True))
    if all(length % extent == 0 for extent, length in pairs):
        split = x.reshape([*x.shape[:first], *(n for extent, length in pairs for n in (extent, length // extent))])
        return split.mean(range(first + 1, split.rank, 2)).reshape([*x.shape[:first], *extents])
    for axis, (extent, length) in enumerate(pairs, first):
        results, elements = iota(extent).unsqueeze(1), iota(length)
        starts, ends = results * length // extent, (results * length + (length + extent - 1)) // extent
        total = where((starts <= elements) & (elements < ends), x.transpose(axis, -1).unsqueeze(-2), 0).sum(-1)
        x = (total / (ends - starts).to(x.dtype)).select(-1, 0).transpose(axis, -1)
    return x


def _enter(rank: int) -> None:
    def window(size: Sequence[int], stride: Sequence[int]) -> list[Any]:
        return [for_each_axis(size, rank, "pool", "kernel_size"), stride or None]

    def mean(x: Value, size: Sequence[int], stride: Sequence[int], padding: Sequence[int], *options: Any) -> Value:
        named = dict(zip(("ceil_mode", "count_include_pad", "divisor_override"), options, strict=False))
        return through(avg_pool, x, *window(size, stride), padding, **named)  # type: ignore[no-any-return]

    translates(f"avg_pool{rank}d")(lambda call, *arguments: mean(*arguments))
    translates(f"_adaptive_avg_pool{rank}d")(lambda call, x, size: _adaptive_mean(x, size))

    @translates(f"avg_pool{rank}d_backward")
    def mean_backward(call: Call, gradient: Value, x: Value, *options: Any) -> Value | None:
        return gradients(lambda x: mean(x, *options), gradient, x.widened())[0]

    @translates(f"_adaptive_avg_pool{rank}d_backward")
    def adaptive_mean_backward(call: Call, gradient: Value, x: Value) -> Value | None:
        return gradients(lambda x: _adaptive_mean(x, gradient.shape[-rank:]), gradient, x.widened())[0]

    @translates(f"max_pool{rank}d_with_indices")
    def largest(call: Call, x: Value, size: Sequence[int], stride: Sequence[int], *options: Any) -> Any:
        padding, dilation, ceil_mode = options
        return through(max_pool, x, *window(size, stride), padding, dilation, ceil_mode=ceil_mode, return_indices=True)

    @translates(f"max_pool{rank}d_with_indices_backward adaptive_max_pool{rank}d_backward")
    def largest_backward(call: Call, gradient: Value, x: Value, *options: Any) -> Value:
        def flat(y: Value) -> Value:
            return y.reshape((*y.shape[:-rank], y.count(range(-rank, 0))))

        zeros = flat(full(0, call.wide, x.shape))
        return scattered_along(zeros, -1, flat(options[-1]), flat(gradient), "sum").reshape(x.shape)


_enter(2)  # PyTorch pools in one dimension by way of two.
_enter(3)
