"""What passes into and out of a body: nests of arrays and numbers, as flat lists of real nodes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from thor import _dtypes, _nest
from thor._array import operands as convert
from thor._array.context import context
from thor._array.operands import Operand
from thor._array.stand_in import resolve
from thor._array.tensor import Tensor
from thor._dtypes import DType
from thor._errors import TracingError, describe
from thor._graph import node as nodes
from thor._graph.node import Node
from thor._limits import DEEPEST_BODIES


def as_operands(nest: Any, operation: str) -> Any:
    """The same nest, of Python's numbers and of private copies of its arrays. `None` holds nothing, and stays."""

    def as_leaf(leaf: Any) -> Any:
        if leaf is None:
            return None
        if isinstance(leaf, (str, bytes)) or callable(resolve(leaf)):
            raise TypeError(f"{operation}: takes arrays and numbers, not a {describe(leaf)}. Close over it instead.")
        x = convert.as_operand(leaf, operation)
        return Tensor(x._read(), x._order(), x._is_scalar or np.isscalar(leaf)) if type(x) is Tensor else x

    _nest.check_size([nest], f"{operation}: a value")
    return _nest.map_leaves(as_leaf, nest)


def leaves(nest: Any) -> list[Operand]:
    return [leaf for leaf in _nest.leaves(nest) if leaf is not None]


def with_leaves(nest: Any, values: Iterable[Any]) -> Any:
    return _nest.refilled(nest, values, lambda leaf: leaf is not None)


def matched(
    model: Any, nest: Any, mismatch: Callable[[str, str, str], Exception], path: str = ""
) -> list[tuple[str, Any]]:
    """The path and the leaf of `nest` for each leaf of `model`. `mismatch` takes a path and what each has there."""
    if _outline(model) != _outline(nest):
        raise mismatch(path, _outline(model), _outline(nest))
    if isinstance(model, (tuple, list, dict)):
        keys = model if isinstance(model, dict) else range(len(model))
        return [pair for key in keys for pair in matched(model[key], nest[key], mismatch, f"{path}[{key!r}]")]
    return [] if model is None else [(path, nest)]


def _outline(nest: Any) -> str:
    if isinstance(nest, dict):
        return f"a dict with keys {', '.join(sorted(map(repr, nest)))}"
    if isinstance(nest, (tuple, list)):
        return f"a sequence of {len(nest)}"
    return "None" if nest is None else "an array"


def is_weak(x: Operand) -> bool:
    return type(x) is not Tensor


def as_tensor(x: Operand, operation: str, dtype: DType | None = None) -> Tensor:
    """A Python number takes `dtype` if it would beside an array of it, and otherwise NumPy's default."""
    if type(x) is Tensor:
        return x
    own = _dtypes.require(
        np.result_type(one_like(x)) if dtype is None else np.result_type(dtype, one_like(x)), operation
    )
    return Tensor(convert.as_node(x, own, (), operation), is_scalar=True)


def one_like(number: Operand) -> Any:
    return number.__class__(1)  # type: ignore[arg-type]


def as_predicate(value: Any, operation: str, subject: str) -> Node:
    """A number is true unless it is zero."""
    if value is None or isinstance(value, (tuple, list, dict)) or np.shape(x := convert.as_tensor(value, operation)):
        raise TypeError(
            f"{operation}: {subject} must be one bool, not {describe(value)}. "
            "Reduce an array with any() or all(), or choose for each element with np.where."
        )
    return nodes.cast(x._read(), _dtypes.BOOL)


def to_nodes(tensors: Iterable[Tensor]) -> list[Node]:
    return [part for tensor in tensors for part in nodes.parts(tensor._read())]


def from_nodes(models: Sequence[Tensor], reals: Iterator[Node]) -> list[Tensor]:
    """The reverse of `to_nodes`, which takes from `reals` what it needs. Only the shapes may differ from `models`."""
    joined = [nodes.from_parts([next(reals) for _ in nodes.parts(model._node)]) for model in models]
    return [
        Tensor(node, is_scalar=not node.shape and (model._is_scalar or model.ndim > 0))
        for node, model in zip(joined, models, strict=True)
    ]


@contextlib.contextmanager
def in_body() -> Iterator[None]:
    """Makes the arrays that exist already read-only, since a write to one would not depend on the body running."""
    if context.body_depth == DEEPEST_BODIES:
        raise TracingError(
            f"Branches and loops are nested past the limit of {DEEPEST_BODIES} levels. Both sides of a cond are "
            "traced, so it cannot end a recursion: use thor.while_loop."
        )
    outer, context.body_start = context.body_start, next(nodes.serials)
    context.body_depth += 1
    try:
        yield
    finally:
        context.body_start = outer
        context.body_depth -= 1
