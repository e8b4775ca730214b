"""The stored form of arguments and results: containers and fixed values, around leaves that the caller encodes."""

from __future__ import annotations

import collections
import functools
import unicodedata
from collections.abc import Callable
from typing import Any

from thor._export import schema
from thor._export.schema import Json

_FIXED = (type(None), bool, int, str)


def encode(value: Any, leaf: Callable[[Any], Json | None]) -> Json:
    """`leaf` gives `None` for what it leaves to this function."""
    if (encoded := leaf(value)) is not None:
        return encoded
    if isinstance(value, dict):
        return {"dict": [[encode(key, lambda _: None), encode(item, leaf)] for key, item in value.items()]}
    if isinstance(value, (tuple, list)):
        parts = [encode(item, leaf) for item in value]
        if hasattr(value, "_fields"):
            return {"record": {"name": type(value).__name__, "fields": list(value._fields), "items": parts}}
        return {"tuple" if isinstance(value, tuple) else "list": parts}
    if type(value) is float:
        return {"float": value.hex()}
    if type(value) not in _FIXED:
        raise TypeError(
            f"export: a file cannot hold an argument or result that is a {type(value).__name__}. It holds arrays, real "
            "numbers, strings and None, in tuples, lists and dicts. Bind other arguments with functools.partial."
        )
    return {"value": value}


def decode(stored: Json, leaves: dict[str, Callable[[Json], Any]]) -> Any:
    tag, contents = schema.tagged(stored)
    if tag in leaves:
        return leaves[tag](contents)
    if tag == "dict":
        return {_decode_key(key): decode(item, leaves) for key, item in map(schema.pair, schema.items(contents))}
    if tag in ("tuple", "list"):
        parts = [decode(item, leaves) for item in schema.items(contents)]
        return tuple(parts) if tag == "tuple" else parts
    if tag == "record":
        name, fields, items = schema.fields(contents, "name", "fields", "items")
        kind = _record_type(schema.text(name), tuple(map(schema.text, schema.items(fields))))
        if len(schema.items(items)) != len(fields):
            raise schema.unexpected(items, f"an item for each of {len(fields)} fields")
        return kind(*decode({"list": items}, leaves))
    if tag == "float":
        return float.fromhex(schema.text(contents))
    if tag != "value" or type(contents) not in _FIXED:
        raise schema.unexpected(stored, "an argument or a result")
    return contents


def _decode_key(stored: Json) -> Any:
    key = decode(stored, {})
    try:
        hash(key)
    except TypeError:
        raise schema.unexpected(stored, "the key of a dict") from None
    return key


@functools.cache
def _record_type(name: str, fields: tuple[str, ...]) -> Any:
    """`namedtuple` evaluates source with the fields in it. It admits only identifiers, which Python then normalises."""
    return collections.namedtuple(name, [unicodedata.normalize("NFKC", field) for field in fields], rename=True)
