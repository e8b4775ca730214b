"""Nests of tuples, lists and dicts. Leaves come in the order in which the native module reads arguments."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any


def leaves(nest: Any) -> Iterator[Any]:
    if isinstance(nest, (tuple, list, dict)):
        for item in nest.values() if isinstance(nest, dict) else nest:
            yield from leaves(item)
    else:
        yield nest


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
