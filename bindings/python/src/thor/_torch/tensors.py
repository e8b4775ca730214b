"""PyTorch's tensors as the inputs and outputs of programs. None is copied."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
import torch

from thor import _dtypes, _foreign, _thor
from thor._dtypes import Array, DType
from thor._graph import strides as layout
from thor._graph.node import Memory
from thor._graph.strides import Strides
from thor._torch.metadata import TensorType, dtype_of, torch_dtype

#: Kernels may assume that an input starts at a multiple of this, if the one that they were planned for does.
_WIDEST_ALIGNMENT = 16


class _Description:
    __slots__ = ("__array_interface__",)

    def __init__(self, address: int, shape: tuple[int, ...], strides: Strides, itemsize: int) -> None:
        interface = {"version": 3, "data": (address, False), "shape": shape, "strides": strides}
        self.__array_interface__ = interface | {"typestr": f"<u{itemsize}"}


def _array_at(address: int, shape: tuple[int, ...], strides: Strides, dtype: DType) -> Array:
    return np.asarray(_Description(address, shape, strides, dtype.itemsize)).view(dtype)


def host_array(tensor: torch.Tensor) -> Array:
    """Unlike `tensor.numpy()`, it neither keeps the tensor's memory alive nor forbids resizing it."""
    dtype = _dtypes.require(dtype_of(tensor.dtype), "torch.compile")
    strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
    return _array_at(tensor.data_ptr() or dtype.itemsize, tuple(tensor.shape), strides, dtype)


def model_of(shape: tuple[int, ...], strides: Strides, dtype: DType) -> Array:
    """An array that shows a layout and must not be read."""
    return _array_at(dtype.itemsize, shape, strides, dtype)


def borrow(tensor: torch.Tensor) -> Memory:
    """Its memory, for as long as the caller holds it."""
    return host_array(tensor) if tensor.is_cpu else _foreign.borrow(tensor)


def describe(tensors: Sequence[torch.Tensor]) -> list[Hashable]:
    """What a program assumes of its inputs' layouts."""
    return [(tensor.stride(), tensor.data_ptr() % _WIDEST_ALIGNMENT) for tensor in tensors]


@contextlib.contextmanager
def on_current_stream(device: torch.device) -> Iterator[None]:
    """For a program with no input on the GPU, which would have brought the stream."""
    _thor.Stream.from_handle(_thor.find_device(str(device)), torch.cuda.current_stream(device).cuda_stream).push()
    try:
        yield
    finally:
        _thor.Stream.pop()


def output_strides(wanted: TensorType) -> Strides:
    """The layout in which a program stores a result."""
    itemsize = wanted.dtype.itemsize
    exact = tuple(max(stride, 1) * itemsize for stride in wanted.strides)
    return exact if wanted.is_dense else layout.dense(wanted.shape, itemsize, wanted.order)


def output_converter(wanted: TensorType, device: torch.device) -> Callable[[Memory], torch.Tensor]:
    dtype = torch_dtype(wanted.dtype)
    allocate = functools.partial(torch.empty_strided, wanted.shape, wanted.strides, dtype=dtype, device=device)
    if 0 in wanted.shape:
        return lambda array: allocate()
    model = torch.empty(0)
    converter = _foreign.host_converter([model]) if device.type == "cpu" else _foreign.gpu_converter(model)
    assert converter is not None
    convert = converter.for_output(wanted.dtype)
    repeats = any(stride == 0 and extent > 1 for extent, stride in zip(wanted.shape, wanted.strides, strict=True))
    return convert if wanted.is_dense or repeats else lambda array: allocate().copy_(convert(array))
