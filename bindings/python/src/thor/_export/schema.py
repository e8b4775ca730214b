"""The plain values of a manifest: strict readers, and sizes in both directions."""

from __future__ import annotations

import functools
import operator
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from thor import _dtypes, _thor
from thor._dtypes import DType
from thor._graph import extent
from thor._graph.extent import Size
from thor._graph.node import Shape

Json: TypeAlias = Any
#: The value of each named dimension.
Sizes: TypeAlias = Mapping[str, Size]
Item = TypeVar("Item")

_OPERATORS: dict[str, Callable[[Size, Size], Size]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": operator.floordiv,
    "max": extent.maximum,
}


class FormatError(ValueError):
    """A manifest that no version of `thor.export` writes."""


def unexpected(value: Json, wanted: str) -> FormatError:
    return FormatError(f"{reprlib.repr(value)} is not {wanted}")


def _of_type(kind: type[Item], wanted: str) -> Callable[[Json], Item]:
    def read(value: Json) -> Item:
        if type(value) is not kind:
            raise unexpected(value, wanted)
        return value

    return read


integer = _of_type(int, "an integer")
flag = _of_type(bool, "true or false")
text = _of_type(str, "a string")
items: Callable[[Json], list[Json]] = _of_type(list, "a list")
table: Callable[[Json], dict[str, Json]] = _of_type(dict, "an object")


def pair(value: Json) -> list[Json]:
    if len(items(value)) != 2:
        raise unexpected(value, "a pair")
    return items(value)


def fields(value: Json, *names: str) -> list[Json]:
    """The members of an object that has these and no others."""
    if table(value).keys() != set(names):
        raise unexpected(sorted(value), f"the members {sorted(names)}")
    return [value[name] for name in names]


def tagged(value: Json) -> tuple[str, Json]:
    """The name and value of an object's only member."""
    if len(table(value)) != 1:
        raise unexpected(value, "an object of one member")
    return next(iter(table(value).items()))


def earlier(value: Json, known: Sequence[Item]) -> Item:
    if not 0 <= integer(value) < len(known):
        raise unexpected(value, f"a position below {len(known)}")
    return known[integer(value)]


def dtype(value: Json) -> DType:
    if text(value) not in _thor.DType.__members__:
        raise unexpected(value, "a dtype")
    return _dtypes.require(value, "load")


def order(value: Json, rank: int) -> list[int]:
    if sorted(map(integer, items(value))) != list(range(rank)):
        raise unexpected(value, f"an order of {rank} axes")
    return items(value)


def size(value: Json, sizes: Sizes) -> Size:
    if type(value) is int:
        return value
    if type(value) is str and value in sizes:
        return sizes[value]
    if type(value) is not list or len(value) < 3 or text(value[0]) not in _OPERATORS:
        raise unexpected(value, "a size")
    return functools.reduce(_OPERATORS[value[0]], [size(operand, sizes) for operand in value[1:]])


def shape(value: Json, sizes: Sizes) -> Shape:
    return tuple([size(entry, sizes) for entry in items(value)])


def encode_shape(value: Shape) -> Json:
    return list(map(extent.formula, value))
