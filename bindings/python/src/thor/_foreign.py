"""Arrays other than NumPy's, as arguments and results of jitted functions. They pass through NumPy with no copy."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from thor import _dtypes
from thor._array import memory
from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import Array


def is_foreign_array(kind: type) -> bool:
    return hasattr(kind, "__dlpack__") and not issubclass(kind, (np.ndarray, np.generic))


def _is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def as_numpy(value: Any) -> Array:
    """A view of another library's array."""
    if not _is_torch(value):
        return np.asarray(value) if str(getattr(value, "dtype", "")) in _dtypes.EXTENDED else np.from_dlpack(value)
    torch = sys.modules["torch"]
    if value.device.type != "cpu":
        raise TypeError(f"Thor takes PyTorch tensors on the CPU only, and this one is on {value.device}. Use .cpu().")
    if value.requires_grad and torch.is_grad_enabled():
        raise TypeError("Thor cannot record gradients for a PyTorch tensor. Use .detach() or torch.no_grad().")
    value = value.detach().resolve_neg()
    name = str(value.dtype).removeprefix("torch.")
    if name not in _dtypes.EXTENDED:
        return value.numpy()  # type: ignore[no-any-return]
    return value.view(getattr(torch, f"int{8 * value.itemsize}")).numpy().view(_dtypes.extended(name))  # type: ignore[no-any-return]


def borrow(value: Any) -> tuple[Array, str]:
    """The memory of any array, and the device that it belongs to."""
    if isinstance(value, np.ndarray):
        return value, "cpu"
    if type(value) is Tensor:
        return memory.memory_of(value), value._root._node.attributes.device
    return as_numpy(value), "cpu"


def before_write(value: Any) -> None:
    """Prepares for a write to the memory that `borrow` gave."""
    if type(value) is Tensor:
        memory.detach(value._root)
    elif _is_torch(value):
        sys.modules["torch"].autograd.graph.increment_version(value)


def result_converter(arguments: list[Any], device: str) -> Callable[[Array], Any] | None:
    """What turns NumPy results into the kind of array that the caller passed."""
    for argument in arguments:
        if type(argument) is Tensor:
            return functools.partial(_to_tensor, device)
        if _is_torch(argument):
            return _to_torch
    return None


def _to_tensor(device: str, array: Array) -> Tensor:
    return convert.holding(array if array.base is None else array.copy(order="K"), "jit", device)


def _to_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    if not array.flags.writeable or any(stride < 0 for stride in array.strides):  # PyTorch has neither.
        array = array.copy(order="K")
    if array.dtype.name in _dtypes.EXTENDED:
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)
