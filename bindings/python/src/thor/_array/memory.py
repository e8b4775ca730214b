"""The NumPy arrays behind tensors whose values are known."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from thor import _dtypes, _thor
from thor._array.context import context
from thor._array.storage import Storage
from thor._dtypes import Array
from thor._errors import TracingError, describe, user_frame
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph.evaluation import evaluate
from thor._graph.lowering import Output
from thor._graph.node import Node, Source

_CHEAP_NODES = 24
CHEAP_ELEMENTS = 4096


def materialize(tensors: Sequence[Storage]) -> None:
    """Computes, in one program, those of `tensors` that are still expressions."""
    pending = {tensor._read(): tensor for tensor in tensors if not _lies_in_memory(tensor._root)}
    pending = {node: tensor for node, tensor in pending.items() if node.op not in ("input", "constant")}
    if not pending:
        return
    outputs = [Output(node, layout.dense(node.shape, t.itemsize, t._order())) for node, t in pending.items()]
    arrays, device = evaluate(outputs, once=context.trace is not None)
    for (node, tensor), array in zip(pending.items(), arrays, strict=True):
        node.settle(Source(array, device))
        if tensor._base is None and array.strides == tensor.strides:
            tensor._memory = array


def value_of(tensor: Storage, purpose: str, advice: str = "") -> Array:
    """The contents, read-only. `purpose` and `advice` are for the error when a trace cannot know them."""
    node = tensor._read()
    if node.varying:
        raise _unknown_value(tensor, purpose, advice)
    materialize([tensor])
    if node.op == "constant":
        array = np.full(node.shape, _dtypes.from_bits(node.attributes, node.dtype))
    elif node.op == "input":
        array = node.attributes.read().view()
    else:
        array = _view_of_memory(tensor)
    array.flags.writeable = False
    return array


def value_if_cheap(tensor: Storage) -> Array | None:
    """The contents, if they are stored or are a small formula. The tensor stays as it is, and nothing is pinned."""
    node = tensor._read()
    if node.varying:
        return None
    if node.op == "constant":
        return np.broadcast_to(_dtypes.from_bits(node.attributes, node.dtype), node.shape)
    if node.op == "input":
        return None if node.attributes.by_value else node.attributes.read()
    parts = nodes.reachable([node], limit=_CHEAP_NODES)
    if len(parts) > _CHEAP_NODES or any(math.prod(part.shape) > CHEAP_ELEMENTS for part in parts):
        return None
    if any(part.op == "input" and part.attributes.by_value for part in parts):
        return None
    return evaluate([Output(node, layout.dense(node.shape, tensor.itemsize))], once=True)[0][0]


def memory_of(tensor: Storage) -> Array:
    """The array in which `tensor` lives, shared with its views and nothing else. Call `detach` before a write."""
    root = tensor._root
    if not _lies_in_memory(root):
        value = value_of(root, "a call of a jitted function")
        if not _lies_in_memory(root):
            order = sorted(range(root.ndim), key=lambda axis: -root.strides[axis])
            memory = value.transpose(order).astype(root.dtype, order="C").transpose(np.argsort(order))
            adopt(root, memory, root._node.attributes.device if root._node.op == "input" else "cpu")
    return _view_of_memory(tensor)


def adopt(root: Storage, memory: Array, device: str = "cpu") -> None:
    """Makes `memory` the contents of `root`, with no copy."""
    root._node = nodes.read(Source(memory, device), root.dtype)
    root._memory, root._strides = memory, memory.strides


def detach(root: Storage) -> None:
    """Gives expressions that read `root` a copy, so that its memory can be written."""
    source: Source = root._node.attributes
    memory, source.array = source.array, source.array.copy(order="K")
    adopt(root, memory, source.device)


def write_through(root: Storage, previous: Node) -> None:
    """Stores the new contents of `root` in the caller's array that `previous` reads."""
    contents = value_of(root, "a write to memory shared with NumPy")
    root._node = previous
    detach(root)
    root._node.attributes.array[...] = contents


def _lies_in_memory(root: Storage) -> bool:
    return root._node.op == "input" and root._node.attributes.array is root._memory


def _view_of_memory(tensor: Storage) -> Array:
    memory = tensor._root._memory
    assert memory is not None
    return _thor.make_view(memory, tensor._offset, tensor.shape, tensor.strides, tensor._writeable)


def _unknown_value(tensor: Storage, purpose: str, advice: str) -> TracingError:
    if context.trace is None:
        return escaped_error(tensor)
    frame, _ = user_frame()
    return TracingError(
        f"{purpose} needs the value of a traced array, {describe(tensor)}, which is not known until the function runs "
        f"({frame.f_code.co_filename}, line {frame.f_lineno}). "
        + (advice or "Return the array from the jitted function and use it there.")
    )


def escaped_error(value: object) -> TracingError:
    return TracingError(
        f"A traced array, {describe(value)}, was used after its trace ended: it has no value. "
        "Return it from the jitted function instead of storing it."
    )
