"""Nests of tuples, lists and dicts. Leaves come in the order in which the native module reads arguments."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from thor._limits import DEEPEST_NEST, MOST_ITEMS

#: Thor wraps what the user gives in a few containers of its own.
_DEEPEST_WALK = DEEPEST_NEST + 8


def leaves(nest: Any) -> Iterator[Any]:
    pending = [iter((nest,))]
    while pending:
        for item in pending[-1]:
            if isinstance(item, (tuple, list, dict)):
                if len(pending) > _DEEPEST_WALK:
                    raise _too_deep("A value")
                pending.append(iter(item.values() if isinstance(item, dict) else item))
                break
            yield item
        else:
            pending.pop()


def check_size(nests: Iterable[Any], subject: str) -> None:
    """Refuses what would take a walk too deep or too long. A list that holds another twice doubles the walk."""
    level, items = _containers_in([(nests, 1)]), 0
    for _ in range(DEEPEST_NEST + 1):
        if not level:
            return
        items += sum(len(container) * visits for container, visits in level)
        if items > MOST_ITEMS:
            raise ValueError(f"{subject} holds more than the limit of {MOST_ITEMS} items. Gather them into arrays.")
        level = _containers_in(level)
    raise _too_deep(subject)


def _containers_in(level: Iterable[tuple[Any, int]]) -> list[tuple[Any, int]]:
    """The next level down. Each container stands once, with the number of times that a walk would visit it."""
    found: dict[int, tuple[Any, int]] = {}
    for container, visits in level:
        for item in container.values() if isinstance(container, dict) else container:
            if isinstance(item, (tuple, list, dict)):
                found[id(item)] = item, visits + found.get(id(item), (item, 0))[1]
    return list(found.values())


def _too_deep(subject: str) -> ValueError:
    return ValueError(f"{subject} contains itself, or is nested past the limit of {DEEPEST_NEST} levels. Flatten it.")


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, dict):
        return constructor(nest)({key: map_leaves(function, nest[key]) for key in nest})
    if isinstance(nest, (tuple, list)):
        return constructor(nest)([map_leaves(function, item) for item in nest])
    return function(nest)


def refilled(nest: Any, values: Iterable[Any], is_slot: Callable[[Any], bool] = lambda leaf: True) -> Any:
    """`nest`, with the next of `values` in the place of each leaf that is a slot."""
    remaining = iter(values)
    return map_leaves(lambda leaf: next(remaining) if is_slot(leaf) else leaf, nest)


def constructor(container: Any) -> Callable[[Any], Any]:
    """What makes a container of the same kind from a list of items, or from a dict."""
    kind: Any = type(container)
    if isinstance(container, collections.defaultdict):
        return functools.partial(kind, container.default_factory)
    return functools.partial(tuple.__new__, kind) if hasattr(kind, "_fields") else kind
