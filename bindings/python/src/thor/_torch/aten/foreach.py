"""The operations on lists of tensors that optimizers use. Each applies the rule for one tensor."""

from __future__ import annotations

from typing import Any

from thor._torch.aten import pointwise, reductions  # noqa: F401
from thor._torch.aten.table import TABLE, Call, overloads, translates

_UNARY = (
    "abs acos asin atan ceil cos cosh erf erfc exp expm1 floor lgamma log log10 log1p log2 neg reciprocal round rsqrt "
    "sigmoid sign sin sinh sqrt tan tanh trunc"
)
_BINARY = (
    "add.Tensor sub.Tensor mul.Tensor div.Tensor maximum minimum clamp_min clamp_max pow.Tensor_Scalar lerp.Tensor"
)


def _enter(single: str, suffixes: str) -> None:
    (operation,) = overloads(single)
    rule, name = TABLE[operation].rule, single.partition(".")[0]

    @translates(" ".join(f"_foreach_{name}.{suffix}" for suffix in suffixes.split()))
    def for_each(call: Call, *arguments: Any) -> list[Any]:
        return [
            rule(call._replace(results=[result]), *[x[k] if isinstance(x, list) else x for x in arguments])
            for k, result in enumerate(call.results)
        ]


for _single in _UNARY.split():
    _enter(_single, "default")
for _single in _BINARY.split():
    _enter(_single, "List Scalar ScalarList Tensor ScalarAndTensor")
for _single in ("addcmul", "addcdiv"):
    _enter(_single, "Scalar ScalarList")


@translates("_foreach_copy")
def _copy(call: Call, targets: list[Any], sources: list[Any], *_: Any) -> list[Any]:
    return sources


@translates("_foreach_zero")
def _zero(call: Call, *_: Any) -> list[Any]:
    return []


@translates("_foreach_norm.Scalar")
def _norm(call: Call, tensors: list[Any], order: float, _: Any) -> list[Any]:
    pairs = zip(tensors, call.results, strict=True)
    return [reductions.vector_norm(call._replace(results=[result]), x, order, None) for x, result in pairs]
