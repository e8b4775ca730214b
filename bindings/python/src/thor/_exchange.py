"""GPU memory to and from other libraries: the Python halves of DLPack and `__cuda_array_interface__`."""

from __future__ import annotations

import sys
from typing import Any

from thor import _dtypes, _thor
from thor._graph import strides as layout
from thor._graph import transfer
from thor._thor import GpuArray

DLPACK_CPU = (1, 0)
_DLPACK_CUDA = 2
_DLPACK_CUDA_MANAGED = 13
_DLPACK_VERSION = (1, 3)
_DEFAULT_STREAM = 1
_NO_STREAM = -1


def is_torch_type(kind: type) -> bool:
    return "torch" in sys.modules and issubclass(kind, sys.modules["torch"].Tensor)


def is_jax_type(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("jax", "jaxlib")


def needs_gradient(value: Any) -> bool:
    return is_torch_type(type(value)) and value.requires_grad and sys.modules["torch"].is_grad_enabled()


def plain_torch_tensor(value: Any) -> Any:
    """`value`, with nothing to it but its memory."""
    if needs_gradient(value):
        raise TypeError(
            "Thor records gradients only for a PyTorch tensor that a jitted function takes or captures. "
            "Use thor.jit, .detach() or torch.no_grad()."
        )
    return value.detach().resolve_neg().resolve_conj()


def borrow(value: Any) -> GpuArray | None:
    """A view of another library's array, if that is on a GPU. Call `retained` to keep it beyond the present call."""
    kind = type(value)
    if is_torch_type(kind):
        return _from_torch(plain_torch_tensor(value)) if value.is_cuda else None
    exchange = _thor.Exchange.of(kind)
    if exchange is not None and (array := exchange.borrow(value)) is not None:
        return array
    if hasattr(kind, "__dlpack__") and hasattr(kind, "__dlpack_device__"):
        device_type, ordinal = value.__dlpack_device__()
        return _from_dlpack(value, int(ordinal)) if device_type in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED) else None
    interface = getattr(value, "__cuda_array_interface__", None)
    return None if interface is None else _from_interface(value, interface)


def _from_torch(value: Any) -> GpuArray:
    exchange = _thor.Exchange.of(type(value))
    if exchange is not None and (array := exchange.borrow(value)) is not None:
        return array
    cuda = sys.modules["torch"].cuda
    with cuda.device(value.device):  # It exports only from its current device.
        stream = _thor.Stream.from_handle(_thor.find_device(str(value.device)), cuda.current_stream().cuda_stream)
        return _thor.from_capsule(_capsule(value, _NO_STREAM), stream, True)


def _from_dlpack(value: Any, ordinal: int) -> GpuArray:
    """DLPack cannot say where the producer will work next, but the other protocol can."""
    device, is_jax = _thor.find_device(f"cuda:{ordinal}"), is_jax_type(type(value))
    lender = None if is_jax else _stream_in(getattr(value, "__cuda_array_interface__", {}))
    stream = _thor.Stream.current(device) if lender is None else _thor.Stream.from_handle(device, lender)
    array = _thor.from_capsule(_capsule(value, stream.handle), stream, lender is not None)
    array.writeable &= not is_jax  # Its arrays are immutable, which its capsules do not say.
    return array


def _capsule(value: Any, stream: int) -> Any:
    try:
        return value.__dlpack__(stream=stream, max_version=_DLPACK_VERSION)
    except TypeError:
        return value.__dlpack__(stream=stream)


def _stream_in(interface: dict[str, Any]) -> int | None:
    stream: int | None = interface.get("stream")
    if stream is not None and stream <= 0:
        raise ValueError(f"__cuda_array_interface__: the stream is {stream}, but must be None, 1, 2 or a handle.")
    return stream


def _from_interface(owner: Any, interface: dict[str, Any]) -> GpuArray:
    if interface.get("mask") is not None:
        raise TypeError("__cuda_array_interface__: Thor does not take masked arrays. Fill the masked elements first.")
    shape = tuple(interface["shape"])
    dtype = _dtypes.require(interface["typestr"], "__cuda_array_interface__", shape)
    if dtype != interface["typestr"]:
        raise TypeError(f"__cuda_array_interface__: {interface['typestr']} is not in this machine's byte order.")
    strides = interface.get("strides") or layout.dense(shape, dtype.itemsize)
    if len(strides) != len(shape) or any(extent < 0 for extent in shape):
        raise ValueError(f"__cuda_array_interface__: shape {shape} and strides {strides} describe no array.")
    address, read_only = interface["data"]
    stream = _stream_in(interface)
    return _thor.from_address(owner, address or 0, _dtypes.NATIVE[dtype], shape, strides, not read_only, stream)


def dlpack_device(name: str) -> tuple[int, int]:
    return DLPACK_CPU if name == "cpu" else (_DLPACK_CUDA, int(name.removeprefix("cuda:")))


def must_copy(copy: bool | None, can_share: bool) -> bool:
    """Read-only memory cannot be shared through an unversioned capsule, which has no flag to say so."""
    if copy is False and not can_share:
        raise BufferError("__dlpack__: read-only memory needs max_version=(1, 0) or later, or else a copy.")
    return bool(copy) or not can_share


def to_capsule(array: GpuArray, stream: int | None, versioned: bool, copy: bool | None) -> Any:
    """Makes the consumer's `stream` wait for `array`."""
    if stream is not None and (type(stream) is not int or stream == 0 or stream < _NO_STREAM):
        raise ValueError(f"__dlpack__: the stream is {stream!r}, but must be None, -1, 1, 2 or a handle.")
    copy = must_copy(copy, versioned or array.writeable)
    if copy:
        array = transfer.copy(array)
    return _thor.to_capsule(array, None if stream == _NO_STREAM else stream or _DEFAULT_STREAM, versioned, copy)


def to_interface(array: GpuArray) -> dict[str, Any]:
    """It names the default stream, which outlives every consumer, and makes that wait for `array`."""
    _thor.hand_over_on_default_stream(array)
    is_row_major = layout.is_dense(array.shape, array.strides, array.itemsize)
    return {
        "version": 3,
        "shape": array.shape,
        "typestr": array.dtype.str,
        "data": (0 if 0 in array.shape else array.address, not array.writeable),
        "strides": None if is_row_major else array.strides,
        "stream": _DEFAULT_STREAM,
    }
