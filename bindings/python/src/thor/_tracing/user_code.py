"""Telling the user's code, whose reads a trace follows, from libraries, which it takes as fixed."""

from __future__ import annotations

import functools
import os
import re
import sys
from types import CodeType, ModuleType
from typing import Any

from thor._errors import PACKAGE_DIRECTORY

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\]([^/\\.]+)")
_NEVER_FOLLOWED = ("numpy", "scipy", "ml_dtypes", "torch", "jax")


@functools.lru_cache(maxsize=4096)
def _library_of(path: str) -> str | None:
    """The name of the installed package that holds `path`; `None` for the user's own files."""
    if path.startswith(PACKAGE_DIRECTORY):
        return ""
    if match := _INSTALLED.search(path):
        return "" if match[1] in _NEVER_FOLLOWED else match[1]
    return "" if path.startswith((_STANDARD_LIBRARY, "<frozen")) else None


def is_framework_file(path: str) -> bool:
    """Whether it is Thor's, the standard library's or an array library's."""
    return _library_of(path) == ""


def _is_user_file(path: str, jitted: Any) -> bool:
    """An installed package is the user's if the jitted function is in it."""
    library = _library_of(path)
    if library is None:
        return True
    module = getattr(getattr(jitted, "func", jitted), "__module__", None) or ""
    return library != "" and library == module.partition(".")[0]


def is_user_code(code: CodeType, jitted: Any) -> bool:
    return _is_user_file(code.co_filename, jitted)


def is_user_module(module: ModuleType, jitted: Any) -> bool:
    path = vars(module).get("__file__")
    if path is not None:
        return _is_user_file(path, jitted)
    return module.__name__ == "__main__" or module.__name__.partition(".")[0] not in sys.stdlib_module_names
