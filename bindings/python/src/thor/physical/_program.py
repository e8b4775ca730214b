"""Terms, compiled for tensors of given dtypes and dimensions."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thor import _thor
from thor._array.tensor import Tensor
from thor._dtypes import BOOL, FLOAT32, DType
from thor._graph import marks, transfer
from thor._graph import node as nodes
from thor._graph.lowering import Lowered
from thor._graph.node import Memory, Node, Source
from thor.physical._builder import Builder
from thor.physical._data_types import DataType, storage_of, stored
from thor.physical._operations.values import Value, loaded
from thor.physical._tensor import PhysicalTensor, address_of, device_of
from thor.physical._terms import Term, walk


class DeviceScalar(NamedTuple):
    buffer: PhysicalTensor
    byte_offset: int
    dtype: DataType


class Bindings(NamedTuple):
    """What an equation reads."""

    tensors: Mapping[str, PhysicalTensor]
    device_scalars: Mapping[str, DeviceScalar]
    host_scalars: Sequence[str]

    def all_tensors(self) -> list[PhysicalTensor]:
        return [*self.tensors.values(), *(scalar.buffer for scalar in self.device_scalars.values())]

    def signature(self, outputs: Sequence[PhysicalTensor | None]) -> Hashable:
        """All that decides the program."""
        tensors = [*self.all_tensors(), *outputs]
        identities = [x and identity_of(x) for x in tensors]
        kinds = [x and (x.get_placement(), x.dtype, x._memory.shape, address_of(x._memory) % 16 == 0) for x in tensors]
        return *kinds, *map(identities.index, identities), *(scalar[1:] for scalar in self.device_scalars.values())


def identity_of(tensor: PhysicalTensor) -> tuple[int, int, DataType]:
    """Equal for two tensors whose elements are the same ones."""
    return address_of(tensor._memory), tensor.get_size_in_bytes(), tensor.dtype


def check_overlaps(inputs: Sequence[PhysicalTensor], outputs: Sequence[PhysicalTensor]) -> None:
    """An output may be an input, but may share no other memory."""
    read, written = ([identity_of(tensor) for tensor in tensors] for tensors in (inputs, outputs))
    pairs = [*itertools.combinations(written, 2), *((a, b) for a in written for b in read if a != b)]
    if any(a[0] < b[0] + b[1] and b[0] < a[0] + a[1] for a, b in pairs):
        raise RuntimeError("An output tensor overlaps another output, or a part of an input. Give it its own memory.")


class _Bound(Source):
    __slots__ = ()
    varying = True


class _HostScalar(_Bound):
    __slots__ = ()
    by_value = True


class Graph:
    """The nodes of an equation's outputs."""

    def __init__(self, roots: Sequence[Term], bindings: Bindings) -> None:
        self._reads: dict[Hashable, Node] = {}
        #: For each source, its name if it is a host scalar, or else its place among the tensors read and written.
        self.slots: dict[Source, int | str] = {}
        self._positions = itertools.count()
        inputs = {name: _variable(loaded(self._read(x), x.dtype)) for name, x in bindings.tensors.items()}
        for name, (buffer, offset, dtype) in bindings.device_scalars.items():
            element = _element_at(self._read(buffer), offset, storage_of(dtype))
            inputs[name] = loaded(nodes.cast(element, FLOAT32), DataType.fp32, is_weak=True)
        for name in bindings.host_scalars:
            source = _HostScalar(np.zeros((), FLOAT32))
            self.slots[source] = name
            inputs[name] = loaded(nodes.reshape(nodes.read(source, FLOAT32), (1,)), DataType.fp32, is_weak=True)
        builder = Builder(inputs)
        with marks.differentiations(sum(term.op == "gradient" for term in walk(roots))):
            self.results = builder.build(roots)
        self.flops = builder.flops

    def store(self, result: Value, tensor: PhysicalTensor, accumulates: bool) -> tuple[Node, Node]:
        """The node that reads the next output, and the one to write over it."""
        self._read(tensor)
        old = self._reads[identity_of(tensor)]
        new = nodes.reshape(result.node, old.shape)
        if accumulates and new.dtype is not BOOL:
            new = nodes.elementwise("add", nodes.cast(old, new.dtype), new)
        return old, stored(new, result.dtype)

    def _read(self, tensor: PhysicalTensor) -> Node:
        """Tensors that are the same share a node, so that the compiler orders the reads and writes."""
        identity, position = identity_of(tensor), next(self._positions)
        if identity not in self._reads:
            source = _Bound(tensor._memory)
            self._reads[identity], self.slots[source] = nodes.read(source, storage_of(tensor.dtype)), position
        return nodes.reshape(self._reads[identity], tensor._memory.shape)


class Program:
    """It writes its outputs in place, and holds no tensor."""

    def __init__(self, graph: Graph, outputs: Sequence[PhysicalTensor], accumulates: bool) -> None:
        self._device = device = device_of(outputs[0]._memory)
        writes = [graph.store(result, x, accumulates) for result, x in zip(graph.results, outputs, strict=True)]
        needed = nodes.reachable(itertools.chain(*writes))
        for node in needed:
            if node.op == "input" and node.attributes not in graph.slots:  # A table that an operation made.
                node.settle(Source(transfer.as_constant(node.attributes, device)))
        lowered = Lowered(needed, [], writes, device == "cpu")
        self._graph, self.native = lowered.graph, lowered.load(device)
        self._slots: list[Any] = [graph.slots.get(source, source) for source in lowered.sources]
        self.outputs = [tensor.get_descriptor() for tensor in outputs]
        self.term_flops = graph.flops

    def arguments(self, tensors: Sequence[PhysicalTensor]) -> list[Memory | str]:
        """What a run takes, with a name in place of each host scalar."""
        return [
            tensors[slot]._memory if isinstance(slot, int) else getattr(slot, "array", slot) for slot in self._slots
        ]

    def kernel_flops(self) -> list[int]:
        plan = _thor.make_plan(self._graph, _thor.find_device(self._device).target, False)
        return [kernel.flops for kernel in plan.kernels]


def _variable(x: Value) -> Value:
    """Each name has a gradient of its own, even if two are bound to one tensor."""
    return x._replace(data=Tensor(marks.variable(x.node)))


def _element_at(buffer: Node, byte_offset: int, dtype: DType) -> Node:
    """Reads the buffer's bytes as `dtype`, whatever its own is."""
    size, flat = buffer.dtype.itemsize, nodes.flatten(buffer)
    if buffer.dtype is dtype and byte_offset % size == 0:
        return nodes.view(flat, (1,), ((byte_offset // size, nodes.FIXED, 0),))
    unsigned = np.dtype(f"u{size}")
    words = Tensor(nodes.cast(flat, unsigned) if flat.dtype is BOOL else nodes.bitcast(flat, unsigned))
    bits: Any = 0
    for k in range(dtype.itemsize):
        index, part = divmod(byte_offset + k, size)
        bits = bits | (((words[index : index + 1] >> 8 * part) & 0xFF).astype(f"u{dtype.itemsize}") << 8 * k)
    return nodes.cast(bits._read(), BOOL) if dtype is BOOL else nodes.bitcast(bits._read(), dtype)
