"""A process for each contestant, so that none shares a heap or a thread pool with another."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest.mock import patch

T = TypeVar("T")

# glibc reads these when a process starts. Tuned, it never returns pages, so large results cost no page faults.
ALLOCATORS: dict[str, dict[str, str]] = {
    "tuned": {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "17179869184", "MALLOC_ARENA_MAX": "1"},
    "stock": {},
}


@contextmanager
def process(allocator: str, settings: Mapping[str, str] | None = None) -> Iterator[ProcessPoolExecutor]:
    """A new interpreter with that allocator, and with `settings` added to its environment."""
    inherited = {name: value for name, value in os.environ.items() if name not in ALLOCATORS["tuned"]}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        with patch.dict(os.environ, {**inherited, **ALLOCATORS[allocator], **(settings or {})}, clear=True):
            executor.submit(os.getpid).result()  # The first task starts it.
        yield executor


def in_new_process(function: Callable[..., T], *arguments: Any, settings: Mapping[str, str] | None = None) -> T:
    with process("tuned", settings) as executor:
        return executor.submit(function, *arguments).result()
