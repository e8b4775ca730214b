"""Show the disk cache of compiled kernels, or clear it."""

from __future__ import annotations

import argparse
import json
import os
from typing import Any

from thor import _thor


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show", help="the default is show")
    parser.add_argument("--clear", action="store_true", help="the same as clear")
    parser.add_argument("--json", action="store_true", help="print the cache's state, after any clearing, as JSON")


def run(arguments: argparse.Namespace) -> int:
    cache = _thor.describe_disk_cache()
    report = _clear(cache) if arguments.clear or arguments.action == "clear" else _describe(cache)
    print(json.dumps(_thor.describe_disk_cache(), indent=2) if arguments.json else report)
    return 0


def _describe(cache: dict[str, Any]) -> str:
    rows = {
        "directory": cache["directory"] or "none",
        "kernels": cache["entries"],
        "size": f"{_size(cache['bytes'])} of at most {_size(cache['limit'])}",
    }
    if cache["refusal"]:
        rows["not in use"] = cache["refusal"]
    elif not _can_make_files_in(os.path.join(cache["directory"], "kernels")):
        rows["read-only"] = "new kernels cannot be stored"
    return "\n".join(["Disk cache", *(f"  {name:<13}{value}" for name, value in rows.items())])


def _clear(cache: dict[str, Any]) -> str:
    if cache["refusal"]:
        raise ValueError(f"nothing was deleted: {cache['refusal']}.")
    _thor.clear_disk_cache()
    if cache["entries"] and not _can_make_files_in(os.path.join(cache["directory"], "kernels")):
        raise ValueError(f"the kernels in {cache['directory']} cannot be deleted, since it is read-only.")
    count = f"{cache['entries']} kernel{'' if cache['entries'] == 1 else 's'}"
    return f"Deleted {count} ({_size(cache['bytes'])}) from {cache['directory']}"


def _can_make_files_in(directory: str) -> bool:
    while not os.path.exists(directory):
        directory = os.path.dirname(directory)
    return os.path.isdir(directory) and os.access(directory, os.W_OK)


def _size(count: float) -> str:
    for unit in ("bytes", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.4g} GiB"
