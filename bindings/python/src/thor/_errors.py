"""Thor's exception types, and tracebacks that end at the user's line."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from types import CodeType, FrameType, TracebackType
from typing import Any, TypeVar, cast

from thor import _thor

Function = TypeVar("Function", bound=Callable[..., Any])

PACKAGE_DIRECTORY = os.path.dirname(__file__) + os.sep

#: What bad input raises. Anything else is a bug in Thor, and keeps its whole traceback.
USER_ERRORS = (ValueError, TypeError, IndexError, OverflowError)


class UnsupportedError(TypeError, NotImplementedError):
    """Something that NumPy does and Thor does not."""


class TracingError(TypeError, ValueError):
    """Code that is valid NumPy but cannot be traced, such as a branch on an argument's contents."""


def is_internal(code: CodeType) -> bool:
    return code.co_filename.startswith(PACKAGE_DIRECTORY)


def user_frame() -> tuple[FrameType, int]:
    """The innermost frame outside Thor, and its `stacklevel` for a warning from the caller."""
    frame, level = sys._getframe(1), 1
    while is_internal(frame.f_code) and frame.f_back is not None:
        frame, level = frame.f_back, level + 1
    return frame, level


def end_at_user_line(error: BaseException) -> None:
    """Drops the frames of Thor's that follow the user's last one. `THOR_DEBUG` keeps them."""
    if os.environ.get("THOR_DEBUG", "0") not in ("", "0"):
        return
    last: TracebackType | None = None
    entry = error.__traceback__
    while entry is not None:
        if not is_internal(entry.tb_frame.f_code):
            last = entry
        entry = entry.tb_next
    if last is None:
        error.__traceback__ = None
        _thor.set_handled_exception(error)  # Python 3.10 re-raises with a traceback that it keeps apart.
    else:
        last.tb_next = None


def entry_point(function: Function) -> Function:
    """Marks a function that user code calls directly."""

    @functools.wraps(function)
    def enter(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except USER_ERRORS as error:
            end_at_user_line(error)
            raise

    return cast(Function, enter)


def unsupported(
    name: str, operands: Any = (), advice: str = "Compute it with NumPy, outside Thor."
) -> UnsupportedError:
    given = f" (given {listing(operands)})" if operands else ""
    return UnsupportedError(f"{name}: Thor does not support this{given}. {advice}")


def describe(value: Any) -> str:
    """An array as `float32 (3, 4)`, and anything else by its type."""
    if hasattr(value, "dtype") and hasattr(value, "shape") and not isinstance(value, type):
        return f"{value.dtype} {tuple(value.shape)}"
    return value.__class__.__name__  # type: ignore[no-any-return]


def listing(values: Any) -> str:
    *others, last = map(describe, values)
    return f"{', '.join(others)} and {last}" if others else last
