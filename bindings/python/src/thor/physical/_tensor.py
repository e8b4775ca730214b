"""`PhysicalTensor`: storage that stays where it is, and copies between such storage."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from thor import _dtypes, _exchange, _foreign, _host, _host_dlpack, _thor
from thor._array.memory import is_writeable
from thor._dtypes import Array, DType
from thor._graph import node as nodes
from thor._graph import strides as layout
from thor._graph import transfer
from thor._graph.evaluation import evaluate
from thor._graph.node import Memory, Shape, Source
from thor._thor import GpuArray
from thor.physical import _descriptor, numpy_dtypes
from thor.physical._arguments import instance, natural
from thor.physical._data_types import DataType, storage_of, stored
from thor.physical._devices import CPU, DeviceType, Placement, find_gpu
from thor.physical._streams import Handle, Stream

#: Of every block of a GPU's memory.
_GPU_ALIGNMENT = 256


class PhysicalTensor(Handle):
    """A handle to dense row-major storage, which starts uninitialised."""

    __slots__ = ("_memory", "_placement", "_type")

    Descriptor = _descriptor.Descriptor

    def __init__(self, placement: Placement, descriptor: _descriptor.Descriptor, alignment_bytes: int = 256) -> None:
        self._placement = instance(Placement)("placement", placement)
        self._type = instance(_descriptor.Descriptor)("descriptor", descriptor).get_data_type()
        if natural("alignment_bytes", alignment_bytes).bit_count() != 1:
            raise RuntimeError(f"alignment_bytes must be a power of two, not {alignment_bytes}.")
        shape = tuple(descriptor.get_dimensions())
        self._memory = _allocate(placement, shape, storage_of(self._type), int(alignment_bytes))

    @staticmethod
    def from_dlpack(array: Any) -> PhysicalTensor:
        """A tensor that shares the memory of another library's dense row-major array."""
        if not hasattr(array, "__dlpack__"):
            raise TypeError(f"from_dlpack: a {type(array).__name__} has no __dlpack__ method.")
        memory = _foreign.borrow(array)
        tensor = PhysicalTensor.__new__(PhysicalTensor)
        tensor._type = numpy_dtypes.to_thor(memory.dtype)
        is_plain = isinstance(memory, GpuArray) or (memory.flags.aligned and memory.dtype.isnative)
        if 0 in memory.shape or not is_plain or not layout.is_dense(memory.shape, memory.strides, memory.itemsize):
            raise ValueError("from_dlpack: the array must be row-major, aligned and not empty. Make a contiguous copy.")
        if isinstance(memory, GpuArray):
            memory = memory.retained()
            tensor._placement = Placement(DeviceType.gpu, _exchange.dlpack_device(memory.device)[1])
        else:
            tensor._placement = CPU
        tensor._memory = _reshaped(memory, memory.shape or (1,))
        return tensor

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        if not isinstance(self._memory, GpuArray):
            return _host_dlpack.to_capsule(self._memory, stream=stream, **options)
        if tuple(options.get("dl_device") or self.__dlpack_device__()) != self.__dlpack_device__():
            raise BufferError(f"__dlpack__: the tensor is on {self._placement}. Move it with clone_copy_async.")
        is_versioned = (options.get("max_version") or (0, 0)) >= (1, 0)
        return _exchange.to_capsule(self._memory, stream, is_versioned, options.get("copy"))

    def __dlpack_device__(self) -> tuple[int, int]:
        return _exchange.dlpack_device(device_of(self._memory))

    def get_descriptor(self) -> _descriptor.Descriptor:
        """Its dtype and dimensions. Changing the result does not change the tensor."""
        return self.Descriptor(self._type, self._memory.shape)

    def get_placement(self) -> Placement:
        """Where it lives."""
        return self._placement

    def get_dimensions(self) -> list[int]:
        """The size of each axis."""
        return list(self._memory.shape)

    def get_data_type(self) -> DataType:
        """The type of its elements."""
        return self._type

    def get_size_in_bytes(self) -> int:
        """The size of all its elements."""
        return math.prod(self._memory.shape) * self._memory.itemsize

    dimensions = property(get_dimensions)
    dtype = property(get_data_type)

    def numpy(self) -> Array:
        """A view of a CPU tensor's memory."""
        if self._placement != CPU or isinstance(self._memory, GpuArray):
            raise ValueError(f"numpy() needs a CPU tensor, and this one is on {self._placement}. Use clone_copy_async.")
        return self._memory.view()

    def copy_from_async(self, source: PhysicalTensor, stream: Stream) -> None:
        """Queues a copy of as many elements, from any placement and dtype. A copy to the CPU waits for the stream."""
        instance(PhysicalTensor)("source", source)
        count = math.prod(self._memory.shape)
        if math.prod(source._memory.shape) != count:
            raise RuntimeError(f"copy_from_async: {source} and {self} have different numbers of elements.")
        self._require_writeable()
        require_stream(stream, self._placement, source._placement)
        with stream._current():
            _copy(_reshaped(self._memory, (count,)), _reshaped(source._memory, (count,)), self._type)

    def clone(
        self,
        *changes: Placement | DataType | Sequence[int],
        new_placement: Placement | None = None,
        new_data_type: DataType | None = None,
        new_dimensions: Sequence[int] | None = None,
    ) -> PhysicalTensor:
        """An uninitialised tensor like this one, but for the placement, dtype or dimensions that are given."""
        given: dict[type, Any] = {Placement: new_placement, DataType: new_data_type, list: new_dimensions}
        for change in changes:
            kind = type(change) if type(change) in given else list
            if given[kind] is not None:
                raise TypeError("clone: takes at most one placement, one dtype and one list of dimensions.")
            given[kind] = change
        dimensions = self.dimensions if given[list] is None else given[list]
        return PhysicalTensor(
            given[Placement] or self._placement, self.Descriptor(given[DataType] or self._type, dimensions)
        )

    def clone_copy_async(self, *arguments: Any, stream: Stream | None = None, **changes: Any) -> PhysicalTensor:
        """`clone_copy_async(new_placement or new_data_type, stream)` clones it, and queues a copy of the contents."""
        if stream is None and arguments:
            arguments, stream = arguments[:-1], arguments[-1]
        stream = instance(Stream)("stream", stream)
        clone = self.clone(*arguments, **changes)
        clone.copy_from_async(self, stream)
        return clone

    def _require_writeable(self) -> None:
        if not is_writeable(self._memory):
            raise RuntimeError(f"Cannot write to {self}: it shares the memory of a read-only array.")

    def __repr__(self) -> str:
        return f"<thor.physical.PhysicalTensor {self._type.name} {self.dimensions} on {self._placement}>"


def require_stream(stream: Stream, *placements: Placement) -> None:
    numbers = [placement.get_device_num() for placement in placements if placement != CPU]
    if instance(Stream)("stream", stream).get_gpu_num() not in numbers and numbers:
        raise RuntimeError(f"This needs a stream on GPU {' or '.join(map(str, sorted(set(numbers))))}, not {stream}.")


def device_of(memory: Memory) -> str:
    return memory.device if isinstance(memory, GpuArray) else "cpu"


def address_of(memory: Memory) -> int:
    return memory.address if isinstance(memory, GpuArray) else int(memory.__array_interface__["data"][0])


def _reshaped(memory: Memory, shape: Shape, offset: int = 0) -> Memory:
    return _thor.make_view(memory, offset, shape, layout.dense(shape, memory.itemsize), is_writeable(memory), False)


def _allocate(placement: Placement, shape: Shape, dtype: DType, alignment: int) -> Memory:
    gpu = None if placement == CPU else find_gpu(placement.get_device_num())
    if gpu is None and placement != CPU:
        _host.warn("No GPU was found, so the CPU stands in for GPU 0. Run `thor info` to see why.")
    spare = 0 if gpu is not None and alignment <= _GPU_ALIGNMENT else alignment // dtype.itemsize
    count = math.prod(shape) + spare
    if count * dtype.itemsize >= 2**63:
        raise MemoryError(f"Cannot allocate a tensor of dimensions {list(shape)}.")
    block: Memory = np.empty(count, dtype) if gpu is None else _thor.allocate(count, _dtypes.NATIVE[dtype], gpu)
    return _reshaped(block, shape, -address_of(block) % alignment)


def _copy(target: Memory, source: Memory, kind: DataType) -> None:
    """Both are flat. Any conversion happens on the target's device."""
    if device_of(source) != device_of(target):
        source = (
            transfer.to_gpu(source, target.device, [0]) if isinstance(target, GpuArray) else transfer.to_host(source)
        )
    if source.dtype != target.dtype:
        old, new = (nodes.read(Source(memory), _dtypes.require(memory.dtype, "copy")) for memory in (target, source))
        evaluate([], overwrites=[(old, stored(new, kind))])
    elif isinstance(target, GpuArray) and isinstance(source, GpuArray):
        target.copy_from(source)
    else:
        transfer.assign(target, source)
