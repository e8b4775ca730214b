"""What a test can ask of the emulated driver. `tests/emulator/run` makes this package importable."""

import collections
import contextlib
import ctypes
import dataclasses
import functools
import json

SECTOR_BYTES = 32


@functools.cache
def _library():
    library = ctypes.CDLL("libcuda.so.1")
    for question in (library.emulator_stop_recording, library.emulator_take_faults, library.emulator_statistics):
        question.restype = ctypes.c_char_p
    return library


@dataclasses.dataclass(frozen=True)
class Traffic:
    """One launch's loads from one allocation, or its stores and atomics."""

    bytes: int  # Summed over threads.
    requests: int  # Instructions, each by a whole warp.
    sectors: int  # Summed over requests, as if there were no cache.
    distinct_sectors: int  # What a perfect cache would move.


@dataclasses.dataclass(frozen=True)
class Buffer:
    """An allocation of the driver's that a launch touched."""

    address: int
    size: int
    loads: Traffic
    stores: Traffic

    @property
    def sectors(self):
        return self.loads.sectors + self.stores.sectors


@dataclasses.dataclass(frozen=True)
class Launch:
    name: str
    device: int
    grid: list[int]
    block: list[int]
    dynamic_shared_bytes: int
    instructions: int  # Of the interpreter, each for a whole warp.
    matrix_instructions: int
    local_bytes: int  # Moved to and from local memory.
    shared_bytes: int  # Moved to and from shared memory.
    bank_conflicts: int  # The extra passes over the banks, in all.
    worst_bank_conflict: int  # 1 when there are none, 2 for two-way; 0 when shared memory is not used.
    buffers: list[Buffer]

    @property
    def bytes(self):
        return sum(buffer.loads.bytes + buffer.stores.bytes for buffer in self.buffers)

    @property
    def sectors(self):
        return sum(buffer.sectors for buffer in self.buffers)


def _parse_launch(fields):
    buffers = [
        Buffer(buffer["address"], buffer["size"], Traffic(**buffer["loads"]), Traffic(**buffer["stores"]))
        for buffer in fields.pop("buffers")
    ]
    return Launch(**fields, buffers=buffers)


def drain():
    """Run everything that is queued, on every device."""
    _library().emulator_drain()


@contextlib.contextmanager
def recording():
    """Give a list that, once the block ends, holds a `Launch` for each kernel queued in it, in the order they ran."""
    launches = []
    drain()
    _library().emulator_start_recording()
    try:
        yield launches
        drain()
    finally:
        launches.extend(map(_parse_launch, json.loads(_library().emulator_stop_recording())))


def take_faults():
    """Return the messages of the faults so far, forget them, and revive the contexts that they killed.

    A process that ends with a fault that nobody took exits with status 70.
    """
    messages = _library().emulator_take_faults().decode()
    return messages.split("\f") if messages else []


def _statistics():
    return json.loads(_library().emulator_statistics())


def calls():
    """How often each entry point has been called, by its symbol. Subtract two of these to count a stretch.

    The cubins that were offered, and refused, are counted under "matching cubins" and "foreign cubins".
    """
    return collections.Counter({name: count for name, count in _statistics()["calls"].items() if name != "a control"})


def loaded_modules():
    return _statistics()["loaded_modules"]


def allocated_bytes(device=0):
    return _statistics()["allocated_bytes"][device]


def pinned_bytes():
    return _statistics()["pinned_bytes"]


@contextlib.contextmanager
def _exchanged(exchange, value):
    exchange(ctypes.byref(value))
    try:
        yield
    finally:
        exchange(ctypes.byref(value))


def memory_limit(size, device=0):
    """A context in which the device has `size` bytes in all."""
    return _exchanged(functools.partial(_library().emulator_exchange_memory_limit, device), ctypes.c_uint64(size))


def driver_version(version):
    """A context in which the driver reports this version, such as 12040, and refuses PTX that is newer."""
    return _exchanged(_library().emulator_exchange_driver_version, ctypes.c_int(version))


@contextlib.contextmanager
def failing(symbol, result, times=2**31 - 1):
    """A context in which the next `times` calls of an entry point do nothing and return `result`."""
    _library().emulator_plant_error(symbol.encode(), result, times)
    try:
        yield
    finally:
        _library().emulator_plant_error(symbol.encode(), 0, 0)
