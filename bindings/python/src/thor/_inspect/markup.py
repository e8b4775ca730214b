"""HTML in which a plain string is always text."""

from __future__ import annotations

import html
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from thor._inspect.words import printable


class Markup(NamedTuple):
    html: str


Content: TypeAlias = "Markup | str | Iterable[Content] | None"


def tag(name: str, /, *children: Content, **attributes: object) -> Markup:
    """`name` may end in classes, as in `div.t-row`. An attribute's underscores become hyphens."""
    name, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    listed = "".join(f' {key.replace("_", "-")}="{_escaped(str(value))}"' for key, value in attributes.items())
    return Markup(f"<{name}{listed}>{render(children)}</{name}>")


def render(content: Content) -> str:
    if isinstance(content, Markup):
        return content.html
    return _escaped(content) if isinstance(content, str) else "".join(map(render, content or ()))


def _escaped(text: str) -> str:
    return html.escape("\n".join(map(printable, text.split("\n"))))
