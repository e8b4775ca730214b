"""Moving tensors between devices."""

from __future__ import annotations

from typing import Any

from thor import _thor
from thor._array import memory
from thor._array import operands as convert
from thor._array.context import context
from thor._array.dispatch import implements
from thor._array.tensor import Tensor
from thor._graph import node as nodes
from thor._graph import transfer
from thor._streams import Stream


def destination(device: Any) -> str | None:
    """The name of the device that a result must go to, if any. In a trace, `jit` alone decides where things run."""
    name = None if device is None else _thor.find_device(str(device)).name
    return name if context.trace is None else None


def placed(x: Tensor, device: Any) -> Tensor:
    """`x` on `device`."""
    name, node = destination(device), x._read()
    if name is None or name == (node.gpu or "cpu"):
        return x
    if not node.gpu and all(part.op != "input" for part in nodes.reachable([node])):  # A formula needs no copy.
        return Tensor(nodes.on_gpu(node, name), x._order())
    order = x._order() or range(x.ndim)
    array, pinned = memory.pinned_memory_of(x) or (memory.contents_of(x, "to"), None)
    if name == "cpu":
        return convert.holding(transfer.to_host(transfer.arranged(array, order)), "to")
    return convert.holding(transfer.to_gpu(array, name, order, pinned), "to")


def _pinned(x: Tensor, gpu: str) -> Tensor:
    if memory.pinned_memory_of(x) is not None:
        return x
    array = transfer.arranged(memory.contents_of(x, "to"), x._order() or range(x.ndim))
    copy = array.download_pinned() if isinstance(array, _thor.GpuArray) else _thor.pin(array, _thor.find_device(gpu))
    return convert.holding(copy, "to", memory.PinnedSource)


@implements(Tensor.to)
def _to(x: Tensor, device: Any, stream: Any, pinned: bool) -> Tensor:
    name = destination(device)
    if name is None:
        return x
    if pinned and name != "cpu":
        raise ValueError(f"to: pinned memory is the host's, so it goes with 'cpu', not with '{name}'.")
    carrier = x._read().gpu if name == "cpu" else name
    if stream is None:
        return _pinned(x, carrier or "cuda") if pinned else placed(x, name)
    with stream if isinstance(stream, Stream) else Stream.wrap(stream, carrier) as chosen:
        if carrier not in (None, chosen.device.name):
            raise ValueError(f"to: this copy needs a stream on {carrier}, not on {chosen.device}.")
        return _pinned(x, chosen.device.name) if pinned else placed(x, name)
