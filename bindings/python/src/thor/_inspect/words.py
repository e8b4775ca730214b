"""Numbers and names, as people read them."""

from __future__ import annotations

import os

from thor._origins import Line


def amount(count: float, unit: str) -> str:
    """Such as `1.5 MB`."""
    for prefix in ("", "k", "M", "G", "T", "P", "E"):  # noqa: B007
        if count < 999.95:
            break
        count /= 1000
    return f"{round(count, 1):g} {prefix}{unit}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.2f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def place(line: Line) -> str:
    return f"{os.path.basename(line.path)}:{line.number}"


def printable(text: str) -> str:
    """Spells out control characters and lone surrogates, which a terminal would obey and a file cannot hold."""
    return text if text.isprintable() else "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)
