"""Placements, and what the machine has."""

from __future__ import annotations

import enum
import functools
import threading
from typing import Any

from thor import _thor
from thor.physical._arguments import instance, integer
from thor.physical._unsupported import lacks


class DeviceType(enum.Enum):
    """The kind of a `Placement`."""

    invalid = 0
    cpu = 1
    gpu = 2


class Placement:
    """Where a tensor lives."""

    __slots__ = ("_number", "_type")

    def __init__(self, device_type: DeviceType = DeviceType.cpu, device_num: int = 0) -> None:
        self._type = instance(DeviceType)("device_type", device_type)
        self._number = integer("device_num", device_num)
        if device_type is DeviceType.invalid:
            raise RuntimeError("Placement: the device type is invalid. Use DeviceType.cpu or DeviceType.gpu.")
        if device_num < 0 or (device_type is DeviceType.cpu and device_num != 0):
            raise RuntimeError(f"Placement: there is no {self}. GPUs count from 0, and the CPU's number is 0.")

    def get_device_type(self) -> DeviceType:
        """`cpu` or `gpu`."""
        return self._type

    def get_device_num(self) -> int:
        """Which GPU; 0 for the CPU."""
        return self._number

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Placement) and (self._type, self._number) == (other._type, other._number)

    def __hash__(self) -> int:
        return hash((self._type, self._number))

    def __str__(self) -> str:
        return (
            "CPU" if self._type is DeviceType.cpu and self._number == 0 else f"{self._type.name.upper()}:{self._number}"
        )

    def __repr__(self) -> str:
        return f"Placement({self._type}, {self._number})"


CPU = Placement()


@functools.cache
def gpu_count() -> int:
    return sum(device.name != "cpu" for device in _thor.devices())


def gpu_number(name: str, value: Any) -> int:
    if integer(name, value) < 0:
        raise ValueError(f"{name} must be >= 0, not {value}.")
    return int(value)


def real_gpu(number: int) -> _thor.Device:
    return _thor.find_device(f"cuda:{gpu_number('gpu_num', number)}")


def find_gpu(number: int) -> _thor.Device | None:
    """`None` for GPU 0 of a machine that has no GPU: the CPU stands in for it."""
    return None if gpu_number("gpu_num", number) == 0 and not gpu_count() else real_gpu(number)


class _Current(threading.local):
    gpu = 0


_current = _Current()


class ScopedGpu:
    """Makes a GPU this thread's current one at once, and restores the previous one at the end of `with`."""

    def __init__(self, gpu_num: int) -> None:
        self._previous = MachineEvaluator.swap_active_device(gpu_num)

    def __enter__(self) -> ScopedGpu:
        return self

    def __exit__(self, *exception: object) -> None:
        _current.gpu = self._previous


@lacks(
    *("get_connection_speed_rankings", "is_peer_to_peer_available", "get_gpu_pci_bus_id", "get_gpu_num_from_bus_id"),
    *("get_adjacent_higher_gpu", "get_adjacent_lower_gpu", "GpuConnectionRanking"),
)
class MachineEvaluator:
    """Facts about the GPUs. Asking about one that does not exist is an error."""

    @staticmethod
    def instance() -> MachineEvaluator:
        """The one evaluator."""
        return _MACHINE

    def get_num_gpus(self) -> int:
        """How many GPUs this process can use."""
        return gpu_count()

    def get_current_gpu_num(self) -> int:
        """This thread's current GPU."""
        return _current.gpu

    def get_ordered_gpus(self) -> list[int]:
        """The numbers of the GPUs."""
        return list(range(gpu_count()))

    def get_gpu_type(self, gpu_num: int | None = None) -> str:
        """The model of a GPU; by default, of the current one."""
        return real_gpu(_current.gpu if gpu_num is None else gpu_num).description.rpartition(", sm_")[0]

    def get_num_multi_processors(self, gpu_num: int | None = None) -> int:
        """How many multiprocessors a GPU has; by default, the current one."""
        return _thor.gpu_multiprocessors(real_gpu(_current.gpu if gpu_num is None else gpu_num))

    def get_total_global_mem_bytes(self, gpu_num: int) -> int:
        """The size of a GPU's memory."""
        return _thor.gpu_capacity(real_gpu(gpu_num))[1]

    def get_free_mem_bytes(self, gpu_num: int) -> int:
        """How much of a GPU's memory no process holds."""
        return _thor.gpu_capacity(real_gpu(gpu_num))[0]

    @staticmethod
    def swap_active_device(new_gpu_num: int) -> int:
        """Makes a GPU this thread's current one, and returns the previous one."""
        find_gpu(new_gpu_num)
        previous, _current.gpu = _current.gpu, int(new_gpu_num)
        return previous


_MACHINE = MachineEvaluator()
