"""A process for each contestant, so that none shares a heap or a thread pool with another."""

from __future__ import annotations

import multiprocessing
import os
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

T = TypeVar("T")

# glibc reads these when a process starts. Tuned, it never returns pages, so large results cost no page faults, and it
# asks for huge pages, as Thor's pool does.
ALLOCATORS: dict[str, dict[str, str]] = {
    "tuned": {
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": "17179869184",
        "MALLOC_ARENA_MAX": "1",
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    },
    "stock": {},
}
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
MEMORY_LIMIT = min(19 * 10**9, os.sysconf("SC_PHYS_PAGES") * PAGE_BYTES * 5 // 6)  # For all the workers together.
PATIENCE = 300.0  # Seconds.
_POLL_SECONDS = 0.25


class Failure(Exception):
    """A worker raised an exception, died or was stopped."""


class Timeout(Failure):
    pass


def _environment(allocator: str, settings: Mapping[str, str] | None) -> AbstractContextManager[Any]:
    inherited = {name: value for name, value in os.environ.items() if name not in ALLOCATORS["tuned"]}
    return patch.dict(os.environ, {**inherited, **ALLOCATORS[allocator], **(settings or {})}, clear=True)


def resident_bytes(pid: int | None) -> int:
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * PAGE_BYTES
    except OSError:  # It has just ended.
        return 0


def _kill_largest_if_over(limit: int) -> None:
    sizes = {child: resident_bytes(child.pid) for child in multiprocessing.active_children()}
    if sum(sizes.values()) > limit:
        largest = max(sizes, key=sizes.__getitem__)
        largest.kill()
        largest.join()


def _serve(connection: Connection) -> None:
    with suppress(EOFError):
        while True:
            function, arguments = connection.recv()
            try:
                connection.send((function(*arguments), None))
            except Exception as error:
                traceback.print_exc()
                connection.send((None, f"raised {error!r}"[:200]))


class Worker:
    """A new interpreter with that allocator and environment, which runs one function at a time."""

    def __init__(self, allocator: str = "tuned", settings: Mapping[str, str] | None = None) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,))
        with theirs, _environment(allocator, settings):
            self._process.start()

    @property
    def resident_bytes(self) -> int:
        return resident_bytes(self._process.pid)

    def ask(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._asked_at = time.monotonic()
        with suppress(OSError):  # If it has died, `answer` says so.
            self._connection.send((function, arguments))

    def answer(self, patience: float = PATIENCE) -> Any:
        """The result of what was asked, unless `patience` seconds have passed since."""
        while not self._connection.poll(_POLL_SECONDS):
            _kill_largest_if_over(MEMORY_LIMIT)
            if time.monotonic() - self._asked_at > patience:
                self._process.kill()
                raise Timeout(f"gave no answer in {patience:g} s")
        try:
            result, failure = self._connection.recv()
        except (EOFError, OSError):
            self.close()
            code = self._process.exitcode
            failure = "was killed, probably for its memory" if code == -9 else f"died with status {code}"
        if failure:
            raise Failure(failure)
        return result

    def call(self, function: Callable[..., T], *arguments: Any, patience: float = PATIENCE) -> T:
        self.ask(function, *arguments)
        result: T = self.answer(patience)
        return result

    def close(self, grace: float = 5) -> None:
        """Gives it `grace` seconds to end by itself."""
        self._connection.close()
        self._process.join(grace)
        self._process.kill()
        self._process.join()


@contextmanager
def process(allocator: str, settings: Mapping[str, str] | None = None) -> Iterator[ProcessPoolExecutor]:
    """Like a worker, for long jobs that nothing should cut off."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        with _environment(allocator, settings):
            executor.submit(os.getpid).result()  # The first task starts it.
        yield executor


def in_new_process(
    function: Callable[..., T], *arguments: Any, settings: Mapping[str, str] | None = None, patience: float = PATIENCE
) -> T:
    with closing(Worker("tuned", settings)) as worker:
        return worker.call(function, *arguments, patience=patience)
