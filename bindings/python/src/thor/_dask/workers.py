"""Keeping to the cores and the memory that Dask has given a task."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import os
import sys
import threading
from collections.abc import Iterator

from thor import _thor

#: A worker spills at 60% of its limit and pauses at 80%. It cannot spill what Thor keeps idle.
_IDLE_SHARE = 1 / 16


def adapt_to_worker() -> None:
    """Does nothing, except in a task of a `distributed` worker."""
    try:
        worker = sys.modules["distributed"].get_worker()
    except (KeyError, AttributeError, ValueError):  # It is not imported, is half imported, or runs no task here.
        return
    _adapt(worker.memory_manager.memory_limit, has_own_process=not worker.address.startswith("inproc://"))


@functools.cache
def _adapt(memory_limit: int | None, has_own_process: bool) -> None:
    if memory_limit:
        _thor.limit_host_pool(int(memory_limit * _IDLE_SHARE))
    if has_own_process and not _has_thread_setting():
        _thor.make_every_thread_work_alone()


@contextlib.contextmanager
def sharing_cores(blocks: int) -> Iterator[None]:
    """Around one of `blocks` tasks, which a local scheduler may be running on every core."""
    is_in_pool = threading.current_thread() is not threading.main_thread() or multiprocessing.parent_process()
    if not is_in_pool or blocks < len(os.sched_getaffinity(0)) or _has_thread_setting():
        yield
        return
    _thor.set_thread_works_alone(True)
    try:
        yield
    finally:
        _thor.set_thread_works_alone(False)


def _has_thread_setting() -> bool:
    return bool(os.environ.get("THOR_NUM_THREADS"))
