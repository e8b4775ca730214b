"""Arrays other than NumPy's, as arguments and results of jitted functions. None is copied."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from thor import _dtypes, _exchange, _host_dlpack, _thor
from thor._array import memory, native
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import Array, DType
from thor._errors import Function
from thor._exchange import is_torch_type
from thor._graph import transfer
from thor._graph.node import Memory
from thor._graph.transfer import SomeMemory
from thor._thor import GpuArray

native.register()


def is_foreign_array(kind: type) -> bool:
    speaks_protocol = hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__")
    return speaks_protocol and not issubclass(kind, (np.ndarray, np.generic))


def is_dask_array(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("dask.array"), "Array", ()))


def borrow(value: Any) -> Memory:
    """The memory of any array."""
    if isinstance(value, np.ndarray):
        return value
    if type(value) is Tensor:
        return memory.memory_of(value)
    return _exchange.borrow(value) or _as_numpy(value)


def borrow_argument(value: Any) -> Memory:
    """Like `borrow`, for a caller that sees to a PyTorch tensor's gradient."""
    return borrow(value.detach() if _exchange.needs_gradient(value) else value)


def _as_numpy(value: Any) -> Array:
    if not is_torch_type(type(value)):
        return _host_dlpack.view_of(value)
    if value.device.type != "cpu":
        raise TypeError(f"Thor takes PyTorch tensors on the CPU or a CUDA GPU, and this one is on {value.device}.")
    value = _exchange.plain_torch_tensor(value)
    name = str(value.dtype).removeprefix("torch.")
    if name not in _dtypes.EXTENDED:
        return value.numpy()  # type: ignore[no-any-return]
    integers = getattr(sys.modules["torch"], f"int{8 * value.itemsize}")
    return value.view(integers).numpy().view(_dtypes.extended(name))  # type: ignore[no-any-return]


def outside_dynamo(function: Function) -> Function:
    """After a break in its graph, `torch.compile` would compile each Python function that a call leads to."""
    return (
        cast(Function, sys.modules["torch"].compiler.disable(function)) if "torch._dynamo" in sys.modules else function
    )


def before_write(value: Any) -> None:
    """Prepares for a write to the memory that `borrow` gave."""
    if type(value) is Tensor:
        memory.detach(value._root)
    elif is_torch_type(type(value)):
        sys.modules["torch"].autograd.graph.increment_version(value)


class Converter(NamedTuple):
    """Turns results into the kind of array that the caller passed."""

    convert: Callable[[Memory], Any]
    #: Gives what to use for one whole output of a dtype instead, which can be native code.
    for_output: Callable[[DType], Callable[[Any], Any]]
    is_torch: bool = False


def host_converter(arguments: list[Any]) -> Converter | None:
    for argument in arguments:
        if type(argument) is Tensor:
            return _TO_TENSORS
        if is_torch_type(type(argument)):
            return Converter(_to_torch, _torch_maker, is_torch=True)
    return None


def gpu_converter(model: Any) -> Converter:
    """For results like `model`, which is on a GPU. A library that cannot take them gets tensors."""
    exchange = _thor.Exchange.of(type(model))
    from_dlpack = None if type(model) is Tensor else getattr(_library_of(model), "from_dlpack", None)
    if exchange is not None:
        give: Callable[[GpuArray], Any] = exchange.give
    elif from_dlpack is not None:
        give = functools.partial(_through_dlpack, from_dlpack, _exchange.is_jax_type(type(model)))
    else:
        return _TO_TENSORS
    is_torch = is_torch_type(type(model))
    on_host = _to_torch if is_torch else np.asarray
    return Converter(
        lambda array: give(_plain(array)) if isinstance(array, GpuArray) else on_host(array), lambda _: give, is_torch
    )


def _library_of(value: Any) -> Any:
    if is_torch_type(type(value)):
        return sys.modules["torch"]
    if hasattr(value, "__array_namespace__"):
        return value.__array_namespace__()
    return sys.modules.get(type(value).__module__.partition(".")[0])


def _plain(array: SomeMemory) -> SomeMemory:
    """PyTorch has neither read-only arrays nor negative strides."""
    is_plain = memory.is_writeable(array) and all(stride >= 0 for stride in array.strides)
    return array if is_plain else transfer.copy(array)


def _through_dlpack(from_dlpack: Callable[[Tensor], Any], needs_row_major: bool, array: GpuArray) -> Any:
    if needs_row_major:
        array = transfer.arranged(array, range(len(array.shape)))
    return from_dlpack(convert.holding(array, "jit"))


def _to_tensor(array: Memory) -> Tensor:
    """`array` may be a view of memory that is not the tensor's alone."""
    return convert.holding(transfer.copy(array), "jit")


_TO_TENSORS = Converter(_to_tensor, lambda _: _thor.TensorMaker())


def _torch_maker(dtype: DType) -> Callable[[Array], Any]:
    exchange = _thor.Exchange.of(sys.modules["torch"].Tensor)
    return _to_torch if exchange is None else exchange.host_giver(_dtypes.NATIVE[dtype])


def _to_torch(result: Memory) -> Any:
    torch, array = sys.modules["torch"], _plain(transfer.to_host(result))
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if is_torch_type(type(owner)) and str(owner.dtype) == f"torch.{array.dtype.name}" and array.size:
        # As a view of PyTorch's own, it keeps the storage alive and shares the count of writes.
        offset = owner.storage_offset() + (array.ctypes.data - owner.data_ptr()) // array.itemsize
        return owner.detach().as_strided(array.shape, [stride // array.itemsize for stride in array.strides], offset)
    if array.dtype.name in _dtypes.EXTENDED:
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)
