"""What can be an operand of an expression."""

from __future__ import annotations

import numbers
from typing import Any, TypeAlias

from thor.physical._arguments import wrong_type
from thor.physical._terms import Term, term


class Symbolic:
    """The base of `Expression`, for the modules that it imports."""

    __slots__ = ("_term",)
    _term: Term


Operand: TypeAlias = "Symbolic | float"


def as_term(value: Any, name: str = "An operand") -> Term:
    if isinstance(value, Symbolic):
        return value._term
    if not isinstance(value, numbers.Real):
        raise wrong_type(name, value, "an Expression or a number")
    return term("constant", value=value)
