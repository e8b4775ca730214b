"""The user's line that each node comes from. An origin is a number, so it keeps no frame or code alive."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType
from typing import NamedTuple, Protocol, TypeVar

from thor._tracing.user_code import is_framework_file

UNKNOWN = -1


class Line(NamedTuple):
    path: str
    number: int
    function: str


class _HasOrigin(Protocol):
    origin: int


_Item = TypeVar("_Item", bound=_HasOrigin)


class _State(threading.local):
    forced: int | None = None


class _Code:
    """The lines of a code object. Python finds a frame's by a scan, which would make tracing quadratic."""

    def __init__(self, code: CodeType) -> None:
        key, known = id(code), _codes
        self._watch = weakref.ref(code, lambda _: known.pop(key, None))
        self.is_framework = is_framework_file(code.co_filename)
        ranges = [] if self.is_framework else list(code.co_lines())
        self._starts = [start for start, _, _ in ranges]
        self._numbers = [number or code.co_firstlineno for _, _, number in ranges]
        self._path, self._function = code.co_filename, getattr(code, "co_qualname", code.co_name)
        self.origins: dict[int, int] = {}  #: By the instruction's offset.

    def find(self, offset: int) -> int:
        number = self._numbers[bisect.bisect_right(self._starts, offset) - 1] if self._numbers else 0
        origin = self.origins[offset] = number_of(Line(self._path, number, self._function))
        return origin


# Each change is one atomic step, so threads need no lock.
_state = _State()
_codes: dict[int, _Code] = {}
_counter = itertools.count()
_numbers: dict[Line, int] = {}
_lines: dict[int, Line] = {}


def number_of(line: Line) -> int:
    if line not in _numbers:
        number = next(_counter)
        _lines[number] = line
        _numbers.setdefault(line, number)
    return _numbers[line]


def line_of(origin: int) -> Line | None:
    return _lines.get(origin)


def current() -> int:
    """That of the innermost frame which is not Thor's or an array library's, unless another is forced."""
    if (origin := _state.forced) is not None:
        return origin
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        try:
            code = _codes[id(frame.f_code)]
        except KeyError:
            code = _codes[id(frame.f_code)] = _Code(frame.f_code)
        if not code.is_framework:
            origin = code.origins.get(frame.f_lasti)
            return code.find(frame.f_lasti) if origin is None else origin
        frame = frame.f_back
    return UNKNOWN


@contextlib.contextmanager
def forced(origin: int) -> Iterator[None]:
    """The nodes that this thread makes meanwhile have `origin`."""
    outer, _state.forced = _state.forced, origin
    try:
        yield
    finally:
        _state.forced = outer


def each_as_origin(items: Iterable[_Item]) -> Iterator[_Item]:
    """For a `for` statement: the nodes that its body makes from an item have that item's origin."""
    with forced(UNKNOWN):
        for item in items:
            _state.forced = item.origin
            yield item
