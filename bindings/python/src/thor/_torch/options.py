"""What `torch.compile(options=...)` can set."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Options(NamedTuple):
    fast_math: bool = False
    #: Whether inference computes what depends only on the weights once, instead of in every call.
    fold_weights: bool = True
    #: Whether PyTorch runs the random operations, so that they draw the numbers that eager mode does.
    fallback_random: bool = False


def parse(given: Mapping[str, Any]) -> Options:
    if unknown := sorted(given.keys() - Options._fields):
        raise ValueError(f"torch.compile: Thor has no option {unknown[0]!r}. It has {', '.join(Options._fields)}.")
    return Options(**{name: bool(value) for name, value in given.items()})
