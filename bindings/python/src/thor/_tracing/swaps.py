"""Replacing attributes and items for the length of a trace, while other threads may be doing the same."""

from __future__ import annotations

import dataclasses
import functools
import operator
import os
import threading
from collections.abc import Callable, Hashable
from typing import Any

MISSING: Any = object()


@dataclasses.dataclass(eq=False, repr=False)
class _Swap:
    read: Callable[[], Any]
    write: Callable[[Any], None]
    original: Any
    replacement: Any
    users: int = 0


_lock = threading.RLock()
_swaps: dict[Hashable, _Swap] = {}
_threads: dict[Swaps, int] = {}  #: Who made each one that has something to put back.


def _undo_in_child() -> None:
    """The other threads have not survived the fork, and will never finish their traces."""
    global _lock
    _lock = threading.RLock()
    for swaps, thread in list(_threads.items()):
        if thread != threading.get_ident():
            swaps.__exit__()


os.register_at_fork(after_in_child=_undo_in_child)


def read_item(holder: Any, key: Any) -> Any:
    if isinstance(holder, dict):
        return dict.get(holder, key, MISSING)  # Never adds to a defaultdict.
    try:
        return holder[key]
    except (LookupError, TypeError):
        return MISSING


def read_attribute(holder: Any, name: str) -> Any:
    try:
        return getattr(holder, name)
    except (AttributeError, ValueError):  # An empty cell raises the second.
        return MISSING


def write_attribute(holder: Any, name: str, value: Any) -> None:
    """Passes by a class's own `__setattr__`, which may forbid it or have effects."""
    (type if isinstance(holder, type) else object).__setattr__(holder, name, value)


def write_item(holder: Any, key: Any, value: Any) -> None:
    (dict.__setitem__ if isinstance(holder, dict) else operator.setitem)(holder, key, value)


class Swaps:
    """The last thread to leave puts each original back, unless something else has been stored there since."""

    def __init__(self) -> None:
        self._keys: list[Hashable] = []

    def __enter__(self) -> Swaps:
        return self

    def item(self, holder: Any, key: Any, replacement: Any) -> None:
        self._swap(holder, key, read_item, write_item, replacement)

    def attribute(self, holder: Any, name: str, replacement: Any) -> None:
        self._swap(holder, name, read_attribute, write_attribute, replacement)

    def _swap(self, holder: Any, name: Any, read: Callable[..., Any], write: Callable[..., None], new: Any) -> None:
        key = (id(holder), name, read)
        with _lock:
            current = read(holder, name)
            swap = _swaps.get(key)
            if swap is None:
                swap = _Swap(
                    functools.partial(read, holder, name), functools.partial(write, holder, name), current, new
                )
            elif current is not swap.replacement:
                swap.original, swap.replacement = current, new
            swap.write(swap.replacement)
            swap.users += 1
            _swaps[key] = swap
            self._keys.append(key)
            _threads[self] = threading.get_ident()

    def __exit__(self, *exception: object) -> None:
        with _lock:
            while self._keys:
                key = self._keys.pop()
                swap = _swaps[key]
                swap.users -= 1
                if swap.users == 0:
                    del _swaps[key]
                    if swap.read() is swap.replacement:
                        swap.write(swap.original)
            _threads.pop(self, None)
