"""Steps that NumPy runs on the host. A complex array crosses as the pairs of reals that its memory holds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import memory
from thor._array.context import context
from thor._array.storage import Storage
from thor._dtypes import Array, is_complex
from thor._graph import calls
from thor._graph import node as nodes
from thor._graph.calls import Type
from thor._graph.node import FIXED, Node
from thor._limits import MOST_AXES


def packed(node: Node) -> Node:
    if not is_complex(node.dtype):
        return node
    return nodes.concat([nodes.reshape(part, (*node.shape, 1)) for part in nodes.parts(node)], len(node.shape))


def unpacked(node: Node, is_pairs: bool) -> Node:
    if not is_pairs:
        return node
    same = tuple((0, axis, 1) for axis in range(len(node.shape) - 1))
    return nodes.pair(*(nodes.view(node, node.shape[:-1], (*same, (which, FIXED, 0))) for which in (0, 1)))


def define(name: str, function: Callable[..., Any]) -> None:
    """Registers `function`, which must take any number of leading axes as a batch."""

    @calls.host_function(name)
    def step(*arrays: Array, pairs_in: list[bool], pairs_out: list[bool], **options: Any) -> list[Array]:
        operands = [_as_complex(x) if is_pairs else x for x, is_pairs in zip(arrays, pairs_in, strict=True)]
        returned = function(*operands, **options)
        results = returned if isinstance(returned, tuple) else (returned,)
        return [_as_pairs(x) if is_pairs else np.asarray(x) for x, is_pairs in zip(results, pairs_out, strict=True)]


def run(name: str, operands: Sequence[Node], results: Sequence[Type], **options: Any) -> list[Node]:
    pairs_in, pairs_out = [is_complex(x.dtype) for x in operands], [is_complex(dtype) for _, dtype in results]
    types = [((*shape, 2) if is_complex(dtype) else shape, _dtypes.part_of(dtype)) for shape, dtype in results]
    reals = [*map(packed, operands)]
    if any(len(shape) > MOST_AXES for shape, _ in (*map(calls.type_of, reals), *types)):
        raise ValueError(f"{name}: a complex array may have up to the limit of {MOST_AXES - 1} axes. Reshape to fewer.")
    values = calls.host(name, reals, types, pairs_in=pairs_in, pairs_out=pairs_out, **options)
    if context.trace is not None and _is_constant(values[0]):  # Once, and not in every call.
        memory.materialize([Storage(value) for value in values])
    return [*map(unpacked, values, pairs_out)]


def _is_constant(node: Node) -> bool:
    return not node.varying and not any(x.op == "input" and x.attributes.by_value for x in nodes.reachable([node]))


def _as_complex(pairs: Array) -> Array:
    return np.ascontiguousarray(pairs).view(np.result_type(pairs.dtype, 1j))[..., 0]


def _as_pairs(values: Any) -> Array:
    """`values` may be real, as NumPy's eigenvalues are when they can be."""
    return np.asarray(values, np.result_type(values, 1j))[..., None].view(np.finfo(values.dtype).dtype)
