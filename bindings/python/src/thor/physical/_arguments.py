"""Checks of arguments. Each takes a name and a value, and returns the value in the form that is kept and stored."""

from __future__ import annotations

import enum
import numbers
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
Check = Callable[[str, Any], T]


def wrong_type(name: str, value: Any, expected: str) -> TypeError:
    return TypeError(f"{name} must be {expected}, not {type(value).__name__}.")


def instance(kind: type[T]) -> Check[T]:
    def check(name: str, value: Any) -> T:
        if not isinstance(value, kind):
            raise wrong_type(name, value, f"of type {kind.__name__}")
        return value

    return check


text, flag = instance(str), instance(bool)


def integer(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise wrong_type(name, value, "an int")
    if not -(2**63) <= operator.index(value) < 2**64:
        raise TypeError(f"{name} must fit in 64 bits.")
    return operator.index(value)


def natural(name: str, value: Any) -> int:
    """The interface's sizes and axes are unsigned, so a negative one has the wrong type."""
    if integer(name, value) < 0:
        raise TypeError(f"{name} must be a non-negative int, not {value}.")
    return operator.index(value)


def number(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise wrong_type(name, value, "a number")
    return float(value)


def each(check: Check[T], count: int | None = None) -> Check[tuple[T, ...]]:
    def check_all(name: str, values: Any) -> tuple[T, ...]:
        if isinstance(values, str) or not isinstance(values, (Sequence, np.ndarray)):
            raise wrong_type(name, values, "a list")
        if count not in (None, len(values)):
            raise ValueError(f"{name} must have {count} items, not {len(values)}.")
        return tuple(check(f"Each item of {name}", value) for value in values)

    return check_all


naturals = each(natural)


def axes(name: str, value: Any) -> tuple[int, ...]:
    """One axis, or a list of them."""
    if isinstance(value, numbers.Integral):
        return (natural(name, value),)
    try:
        return naturals(name, value)
    except TypeError:
        raise TypeError(f"{name} must be an axis or a list of non-negative ints, not {value!r}.") from None


def optional(check: Check[T]) -> Check[T | None]:
    return lambda name, value: None if value is None else check(name, value)


def one_of(*choices: str) -> Check[str]:
    def check(name: str, value: Any) -> str:
        if text(name, value) not in choices:
            raise RuntimeError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
        return str(value)

    return check


def member_of(kind: type[enum.Enum]) -> Check[str]:
    """A member, which is kept by its name."""
    return lambda name, value: value.name if isinstance(value, kind) else one_of(*kind.__members__)(name, value)


def by_name(name: str, values: Any, check: Check[T]) -> dict[str, T]:
    if not isinstance(values, Mapping):
        raise wrong_type(name, values, "a dict")
    return {text(f"Each key of {name}", key): check(f"{name}[{key!r}]", value) for key, value in values.items()}
