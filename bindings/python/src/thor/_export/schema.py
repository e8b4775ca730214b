"""The plain values of a manifest: strict readers, and sizes in both directions."""

from __future__ import annotations

import operator
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from thor import _dtypes, _thor
from thor._dtypes import DType
from thor._graph import extent
from thor._graph.extent import Size
from thor._graph.node import Shape
from thor._limits import MOST_INNER_AXES

Json: TypeAlias = Any
#: The value of each named dimension.
Sizes: TypeAlias = Mapping[str, Size]
Item = TypeVar("Item")

_MACHINE_INTEGERS = range(-(2**63), 2**63)
#: No float is larger, so neither is any number that a program can use.
_LARGEST_FORMULA_BITS = 1024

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


def within(allowed: range, wanted: str) -> Callable[[Json], int]:
    def read(value: Json) -> int:
        if integer(value) not in allowed:
            raise unexpected(value, wanted)
        return integer(value)

    return read


positive = within(range(1, _MACHINE_INTEGERS.stop), "a size from 1 up")


def printable(value: Json) -> str:
    """A string that a terminal shows and does not obey."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text(value))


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


def number(value: Json, sizes: Sizes) -> Size:
    """The value of a formula, which unlike a `size` need not fit in 64 bits."""
    if type(value) is int:
        return value
    if type(value) is str and value in sizes:
        return sizes[value]
    if type(value) is not list or len(value) < 3 or text(value[0]) not in _OPERATORS:
        raise unexpected(value, "a size")
    result, *others = (number(operand, sizes) for operand in value[1:])
    for other in others:
        result = _OPERATORS[value[0]](result, other)
        if type(result) is int and result.bit_length() > _LARGEST_FORMULA_BITS:
            raise OverflowError(f"the size {reprlib.repr(value)} is too large.")
    return result


def size(value: Json, sizes: Sizes) -> Size:
    result = number(value, sizes)
    if type(result) is int and result not in _MACHINE_INTEGERS:
        raise OverflowError(f"the size {reprlib.repr(value)} does not fit in 64 bits.")
    return result


def shape(value: Json, sizes: Sizes) -> Shape:
    return tuple([size(entry, sizes) for entry in each_axis(value)])


def each_axis(value: Json) -> list[Json]:
    if len(items(value)) > MOST_INNER_AXES:
        raise unexpected(value, f"a list of at most {MOST_INNER_AXES} axes")
    return items(value)


def encode_shape(value: Shape) -> Json:
    return list(map(extent.formula, value))
