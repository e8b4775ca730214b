"""Noticing that a function drew random numbers, which a cached trace would repeat."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from thor import _nest
from thor._array.context import context
from thor._tracing.swaps import Swaps


class RandomWatch:
    """Watches NumPy's global generator, NumPy's and Python's among `captured`, and any that the system seeds."""

    def __init__(self, captured: Iterable[Any], is_mentioned: bool) -> None:
        if is_mentioned:  # NumPy would import it on first use, which is too late.
            importlib.import_module("numpy.random")
        kinds: list[type] = [sys.modules["random"].Random] if "random" in sys.modules else []
        if "numpy.random" in sys.modules:
            kinds += [np.random.Generator, np.random.RandomState, np.random.BitGenerator, np.random.SeedSequence]
            captured = (np.random.random, *captured)
        self._generators = [owner for owner in map(_bound_to, captured) if issubclass(type(owner), tuple(kinds))]
        self._states = [_state(generator) for generator in self._generators]

    def start(self, swaps: Swaps) -> None:
        if "numpy.random" in sys.modules:
            swaps.item(vars(sys.modules["numpy.random.bit_generator"]), "randbits", _system_entropy)

    def has_drawn(self) -> bool:
        return self._states != [_state(generator) for generator in self._generators]


def _bound_to(value: Any) -> Any:
    return getattr(value, "__self__", value) if "method" in type(value).__name__ else value


def _system_entropy(bits: int) -> int:
    import secrets

    if context.trace is not None:
        context.trace.is_random = True
    return secrets.randbits(bits)


def _state(generator: Any) -> list[Any]:
    if isinstance(generator, sys.modules["random"].Random):  # NumPy's module imports Python's.
        # The system's generator has no state, so nothing shows that it was left alone.
        return [object() if isinstance(generator, sys.modules["random"].SystemRandom) else generator.getstate()]
    if isinstance(generator, np.random.RandomState):
        state: Any = generator.get_state(legacy=False)
    else:
        source = getattr(generator, "bit_generator", generator)
        state = source.state, getattr(getattr(source, "seed_seq", None), "n_children_spawned", None)
    return [leaf.tobytes() if isinstance(leaf, np.ndarray) else leaf for leaf in _nest.leaves(state)]
