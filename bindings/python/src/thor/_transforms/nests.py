"""Between the user's nests of arrays and the flat lists of real nodes that are transformed."""

from __future__ import annotations

import dataclasses
import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from thor import _nest
from thor._array import holders
from thor._array import operands as convert
from thor._array.stand_in import resolve
from thor._array.tensor import Tensor
from thor._dtypes import DType, is_complex, is_float
from thor._errors import describe
from thor._graph import node as nodes
from thor._graph.node import Node, Shape
from thor._graph.strides import Order
from thor._transforms.terms import conjugated


def is_numeric(leaf: Any) -> bool:
    return type(leaf) in convert.SYMBOLIC or isinstance(leaf, (np.ndarray, np.number, np.bool_, numbers.Number))


def is_inexact(leaf: Any) -> bool:
    """Whether it has a derivative."""
    return is_numeric(leaf) and not isinstance(leaf, int) and is_float(convert.as_tensor(leaf, "grad").dtype)


def refuse_objects(nest: Any, operation: str) -> None:
    """A transformation sees only the leaves of a nest, and would pass over the arrays inside one."""
    for leaf in _nest.leaves(nest):
        if not is_numeric(leaf) and holders.holds_traced(leaf):
            raise _hidden_arrays(leaf, operation)


def _hidden_arrays(holder: Any, operation: str) -> TypeError:
    return TypeError(
        f"{operation}: does not look for arrays inside a {describe(holder)}. Use a tuple, named tuple, list or dict."
    )


@dataclasses.dataclass(frozen=True)
class Slot:
    """Holds the place of an array in a nest."""

    shape: Shape
    dtype: DType
    order: Order | None
    is_scalar: bool

    def filled(self, parts: Iterator[Node], is_cotangent: bool = False) -> Tensor:
        """Takes one node, or two if it is complex."""
        own = list(itertools.islice(parts, 1 + is_complex(self.dtype)))
        return Tensor(nodes.from_parts(conjugated(own) if is_cotangent else own), self.order, self.is_scalar)


class Flat:
    """The real parts of a nest's arrays, and a `template` in which slots have replaced them."""

    def __init__(self, nest: Any, operation: str, selects: Callable[[Any], bool] = is_numeric) -> None:
        _nest.check_size([nest], f"{operation}: a value")
        self.nodes: list[Node] = []

        def extract(leaf: Any) -> Any:
            if not selects(leaf := resolve(leaf)):
                return leaf
            x = convert.as_tensor(leaf, operation)
            self.nodes += nodes.parts(x._read())
            return Slot(x.shape, x.dtype, x._order(), x._is_scalar or isinstance(leaf, (numbers.Number, np.generic)))

        self.template = _nest.map_leaves(extract, nest)


def fill(template: Any, values: Iterable[Node]) -> Any:
    """The nest that a `Flat` was made from, with other arrays."""
    remaining = iter(values)
    return _nest.map_leaves(lambda leaf: leaf.filled(remaining) if type(leaf) is Slot else leaf, template)


def fill_derivatives(template: Any, derivatives: Iterable[Node], are_cotangents: bool) -> Any:
    """Like `fill`, but what is not an array has `None` for a derivative."""
    remaining = iter(derivatives)
    return _nest.map_leaves(lambda x: x.filled(remaining, are_cotangents) if type(x) is Slot else None, template)


def read_derivatives(template: Any, given: Any, operation: str, are_cotangents: bool) -> list[Node | None]:
    """The reverse of `fill_derivatives`. `None` stands for zeros."""
    name = "cotangent" if are_cotangents else "tangent"
    found: list[Node | None] = []
    for slot, value in paired(template, given, f"{operation}: {name}s must be nested as the values that they are for"):
        if type(slot) is not Slot:
            if not is_numeric(slot) and not is_numeric(value) and list(holders.arrays_in(value)):
                raise _hidden_arrays(value, operation)
            continue
        if value is None or not is_float(slot.dtype):
            found += [None] * (1 + is_complex(slot.dtype))
            continue
        x = value if isinstance(value, dict) else convert.as_tensor(value, operation)
        if isinstance(x, dict) or x.shape != slot.shape:
            raise ValueError(f"{operation}: a {name} is {describe(x)}, but it is for {describe(slot)}.")
        parts = nodes.parts(nodes.cast(x._read(), slot.dtype))
        found += conjugated(parts) if are_cotangents else parts
    return found


def paired(
    nest: Any, prefix: Any, complaint: str, spreads: Sequence[type] = (type(None),)
) -> Iterator[tuple[Any, Any]]:
    """Each leaf of `nest`, with what `prefix` has in its place. A value of a type that `spreads` covers a subtree."""
    if not isinstance(nest, (tuple, list, dict)):
        yield nest, prefix
    elif isinstance(prefix, tuple(spreads)):
        yield from ((leaf, prefix) for leaf in _nest.leaves(nest))
    elif isinstance(nest, dict) and isinstance(prefix, dict) and nest.keys() == prefix.keys():
        for key in nest:
            yield from paired(nest[key], prefix[key], complaint, spreads)
    elif not isinstance(nest, dict) and isinstance(prefix, (tuple, list)) and len(nest) == len(prefix):
        for item, own in zip(nest, prefix, strict=True):
            yield from paired(item, own, complaint, spreads)
    else:
        raise ValueError(f"{complaint}, but there is {outline(prefix)} for {outline(nest)}.")


def outline(value: Any) -> str:
    if isinstance(value, dict):
        return f"a dict with the keys {list(value)}"
    return f"a {type(value).__name__} of {len(value)}" if isinstance(value, (tuple, list)) else describe(value)
