"""Counts the nodes that a trace makes, so that an endless Python loop fails before memory does."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Iterator

from thor import _limits
from thor._errors import TracingError


class _Budget(threading.local):
    nodes: float = math.inf


_left = _Budget()


@contextlib.contextmanager
def limited() -> Iterator[None]:
    """A trace inside another spends from the same budget."""
    if _left.nodes != math.inf:
        yield
        return
    _left.nodes = _limits.MOST_NODES
    try:
        yield
    finally:
        _left.nodes = math.inf


def spend_node() -> None:
    _left.nodes -= 1
    if _left.nodes < 0:
        raise TracingError(
            f"jit: the trace has passed the limit of {_limits.MOST_NODES} operations. Each trip of a Python loop is "
            "traced again: write the loop with thor.fori_loop or thor.scan, or jit only its body."
        )
