"""The templates, and the instances of them that a backend holds."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent


class Instance(NamedTuple):
    header: str
    kernel: str  #: With no spaces: `Scan<f32,f32>`.


def headers(*folders: str) -> dict[str, str]:
    """The text of each, by name. A later folder's header hides an earlier one's."""
    paths = [path for folder in folders for path in sorted((ROOT / folder).iterdir())]
    return {path.name: path.read_text(encoding="utf-8") for path in paths if path.suffix in (".h", ".cuh")}


def common_digest() -> str:
    return hashlib.sha256(repr(headers("common")).encode()).hexdigest()[:16]


def instances(*folders: str) -> list[Instance]:
    """`NAME.kernels` lists the instances of the templates in `NAME.cuh`."""
    found = {
        Instance(f"{path.stem}.cuh", kernel)
        for folder in folders
        for path in (ROOT / folder).glob("*.kernels")
        for line in path.read_text(encoding="utf-8").splitlines()
        for kernel in _expand_braces("".join(line.partition("#")[0].split()))
        if kernel
    }
    return sorted(found)


def _expand_braces(pattern: str) -> Iterator[str]:
    group = re.search(r"\{([^{}]*)\}", pattern)
    if group is None:
        yield pattern
        return
    for choice in group[1].split(","):
        yield from _expand_braces(pattern[: group.start()] + choice + pattern[group.end() :])


def source(instance: Instance, available: dict[str, str]) -> str:
    """One self-contained text. src/cuda/backends/templates.cpp makes the same at run time."""
    seen = set()

    def inline(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = available[name].replace("#pragma once\n", "")
        return re.sub(r'^#include "(.*)".*\n', lambda line: inline(line[1]), text, flags=re.MULTILINE)

    entry = "_".join(["thor", *re.findall(r"[A-Za-z0-9]+", instance.kernel)])
    return f"{inline(instance.header)}\nTHOR_KERNEL({entry}, {instance.kernel})\n"
