"""Objects that are not nests, but may have arrays in their attributes."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
from collections.abc import Iterator
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from thor._array.operands import SYMBOLIC
from thor._array.tensor import Tensor
from thor._array.weak_float import WeakFloat
from thor._thor import Jitted

_CODE = (type, ModuleType, FunctionType, Jitted)


def is_record(value: Any) -> bool:
    """Whether it is an instance of a dataclass."""
    return dataclasses.is_dataclass(type(value))


def attributes(value: Any) -> dict[str, Any]:
    """Those that it stores, in its dict or in slots. None of its own code runs."""
    found: dict[str, Any] = {}
    with contextlib.suppress(AttributeError):
        found.update(object.__getattribute__(value, "__dict__"))
    for kind in type(value).__mro__:
        if "__slots__" in vars(kind):
            for name, slot in vars(kind).items():
                if type(slot) is MemberDescriptorType:
                    with contextlib.suppress(AttributeError):  # It is empty.
                        found[name] = slot.__get__(value)
    return found


def arrays_in(value: Any) -> Iterator[Any]:
    """Those at any depth of its containers and attributes. Code and modules are not looked into."""
    pending, seen = [value], set()
    while pending:
        current = pending.pop()
        if id(current) in seen:
            continue
        seen.add(id(current))
        if type(current) in SYMBOLIC or type(current) is np.ndarray:
            yield current
        elif issubclass(type(current), dict):
            pending += dict.values(current)
        elif issubclass(type(current), (tuple, list, collections.deque)):
            pending += current
        elif not issubclass(type(current), _CODE):
            pending += attributes(current).values()


def holds_traced(value: Any) -> bool:
    """Whether something in it can differ from one call to the next."""
    return any(
        x._read().varying if type(x) is Tensor else type(x) is WeakFloat and x._node.op != "constant"
        for x in arrays_in(value)
    )
