"""The memory, on the host or on a GPU, behind tensors whose values are known."""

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
from thor._graph import transfer
from thor._graph.evaluation import evaluate
from thor._graph.extent import Extent, refuse
from thor._graph.lowering import Output
from thor._graph.node import Memory, Node, Source

_CHEAP_NODES = 24
CHEAP_ELEMENTS = 4096


class PinnedSource(Source):
    """Host memory that a GPU may still be reading or filling."""

    __slots__ = ()

    @property
    def pinned(self) -> _thor.PinnedMemory | None:
        """`None` once `detach` has given it an ordinary copy."""
        base = getattr(self.array, "base", None)
        return base if isinstance(base, _thor.PinnedMemory) else None

    def read(self) -> Memory:
        if self.pinned is not None:
            self.pinned.synchronize()
        return self.array


def materialize(tensors: Sequence[Storage]) -> None:
    """Computes those of `tensors` that are still expressions, in one program for each device."""
    pending = {tensor._read(): tensor for tensor in tensors if not _lies_in_memory(tensor._root)}
    pending = {node: tensor for node, tensor in pending.items() if node.op not in ("input", "constant")}
    for gpu in dict.fromkeys(node.gpu for node in pending):
        group = {node: tensor for node, tensor in pending.items() if node.gpu == gpu}
        outputs = [Output(node, layout.dense(node.shape, t.itemsize, t._order())) for node, t in group.items()]
        for (node, tensor), array in zip(group.items(), evaluate(outputs, context.trace is not None), strict=True):
            with nodes.settling:
                if node.op == "input":
                    continue  # Another thread was quicker, and may have handed out its array.
                if tensor._base is None and array.strides == tensor.strides:
                    tensor._memory = array
                node.settle(Source(array))


def contents_of(tensor: Storage, purpose: str, advice: str = "") -> Memory:
    """The contents, on their device, not to be written. The strings are for the error when a trace cannot know them."""
    node = tensor._read()
    if node.varying:
        raise _unknown_value(tensor, purpose, advice)
    materialize([tensor])
    if node.op == "constant":
        return np.full(node.shape, _dtypes.from_bits(node.attributes, node.dtype))
    if node.op == "input":
        return node.attributes.read()  # type: ignore[no-any-return]
    return _view_of_memory(tensor)


def value_of(tensor: Storage, purpose: str, advice: str = "") -> Array:
    """The contents on the host, read-only."""
    array = transfer.to_host(contents_of(tensor, purpose, advice)).view()
    array.flags.writeable = False
    return array


def pinned_memory_of(tensor: Storage) -> tuple[Memory, _thor.PinnedMemory] | None:
    """Its contents and what holds them, if it lies in pinned memory. This waits for no copy."""
    source = tensor._root._node.attributes
    if not (_lies_in_memory(tensor._root) and isinstance(source, PinnedSource) and source.pinned is not None):
        return None
    return _viewed_as(source.array, tensor, False), source.pinned


def is_writeable(array: Memory) -> bool:
    return bool(array.flags.writeable if isinstance(array, np.ndarray) else array.writeable)


def value_if_cheap(tensor: Storage) -> Array | None:
    """The contents, if they are stored or are a small formula. The tensor stays as it is, and nothing is pinned."""
    node = tensor._read()
    if node.varying or node.gpu:
        return None
    if node.op == "constant":
        return np.broadcast_to(_dtypes.from_bits(node.attributes, node.dtype), node.shape)
    if node.op == "input":
        return None if node.attributes.by_value else transfer.to_host(node.attributes.read())
    parts = nodes.reachable([node], limit=_CHEAP_NODES)
    if len(parts) > _CHEAP_NODES or any(math.prod(part.shape) > CHEAP_ELEMENTS for part in parts):
        return None
    if any(part.op == "input" and part.attributes.by_value for part in parts):
        return None
    return transfer.to_host(evaluate([Output(node, layout.dense(node.shape, tensor.itemsize))], once=True)[0])


def memory_of(tensor: Storage) -> Memory:
    """The array in which `tensor` lives, shared with its views and nothing else. Call `detach` before a write."""
    root = tensor._root
    if not _lies_in_memory(root):
        contents = contents_of(root, "a call of a jitted function")
        if not _lies_in_memory(root):
            order = sorted(range(root.ndim), key=lambda axis: -root.strides[axis])
            adopt(root, Source(transfer.copy(contents, order)))
    return _view_of_memory(tensor)


def adopt(root: Storage, source: Source) -> None:
    """Makes the memory of `source` the contents of `root`, with no copy."""
    root._node = nodes.read(source, root.dtype)
    root._memory, root._strides = source.array, source.array.strides


def detach(root: Storage) -> None:
    """Gives expressions that read `root` a copy, so that its memory can be written."""
    source: Source = root._node.attributes
    memory = source.read()
    source.array = transfer.copy(memory)
    adopt(root, type(source)(memory))


def write_through(root: Storage, previous: Node) -> None:
    """Stores the new contents of `root` in the memory that `previous` reads, which another library shares."""
    contents = contents_of(root, "a write to memory shared with another library")
    root._node = previous
    detach(root)
    transfer.assign(root._node.attributes.array, contents)


def _lies_in_memory(root: Storage) -> bool:
    return root._node.op == "input" and root._node.attributes.array is root._memory


def _view_of_memory(tensor: Storage) -> Memory:
    return _viewed_as(tensor._root._node.attributes.read(), tensor, tensor._writeable)


def _viewed_as(memory: Memory, tensor: Storage, writeable: bool) -> Memory:
    return _thor.make_view(memory, tensor._offset, tensor.shape, tensor.strides, writeable, tensor._is_of_parts)


def _unknown_value(tensor: Storage, purpose: str, advice: str) -> TracingError:
    if context.trace is None:
        return escaped_error(tensor)
    graph = nodes.reachable([tensor._read()])
    leaves = [node.attributes for node in graph if node.op in ("input", "parameter") and node.varying]
    sizes = [*(getattr(leaf, "size", None) for leaf in leaves), *(extent for node in graph for extent in node.shape)]
    if all(type(leaf) is nodes.SizeSource for leaf in leaves) and Extent in map(type, sizes):
        refuse(purpose, *sizes)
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
