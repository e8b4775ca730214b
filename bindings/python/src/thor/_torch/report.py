"""Which operations were left to PyTorch."""

from __future__ import annotations

import collections

from thor import _host

_runs: collections.Counter[str] = collections.Counter()
_announced: set[str] = set()


def record(name: str) -> None:
    _runs[name] += 1
    if name not in _announced:
        _announced.add(name)
        _host.warn(f"torch.compile: Thor leaves {name} to PyTorch. thor.torch_fallbacks() counts such operations.")


def torch_fallbacks(*, reset: bool = False) -> dict[str, int]:
    """Each operation that `torch.compile(backend="thor")` left to PyTorch, and how often it ran; the commonest first.

    With `reset`, the counts start again from zero.
    """
    counts = dict(_runs.most_common())
    if reset:
        _runs.clear()
    return counts
