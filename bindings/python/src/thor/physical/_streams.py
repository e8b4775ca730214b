"""Streams and events. Work on the CPU is done before its call returns, so with no GPU they have nothing to order."""

from __future__ import annotations

import contextlib
import itertools
import time
from typing import Any, TypeVar

from thor import _streams
from thor.physical._arguments import flag, instance
from thor.physical._devices import Placement, find_gpu

Self = TypeVar("Self")
_ids = itertools.count()


class Handle:
    """A copy is the same object."""

    __slots__ = ("__weakref__",)

    def __copy__(self: Self) -> Self:
        return self

    def __deepcopy__(self: Self, memo: object) -> Self:
        return self


class _OnGpu(Handle):
    def __init__(self, gpu_num: int) -> None:
        self._device = find_gpu(gpu_num)
        self._gpu_num = int(gpu_num)
        self._id = next(_ids)

    def get_gpu_num(self) -> int:
        """The number of its GPU."""
        return self._gpu_num

    def get_id(self) -> int:
        """A number that no other stream or event has."""
        return self._id

    def __repr__(self) -> str:
        return f"{type(self).__name__}(gpu_num={self._gpu_num}, id={self._id})"


class Stream(_OnGpu):
    """A queue of work on a GPU, given by its number or its placement. A CPU placement means GPU 0."""

    def __init__(self, gpu_num: int | Placement = 0, *, placement: Placement | None = None) -> None:
        where = gpu_num if placement is None else instance(Placement)("placement", placement)
        super().__init__(where.get_device_num() if isinstance(where, Placement) else where)
        self._queue = None if self._device is None else _streams.Stream(self._device)

    def synchronize(self) -> None:
        """Blocks until its work is done."""
        if self._queue is not None:
            self._queue.synchronize()

    def wait_event(self, event: Event) -> None:
        """Holds back its later work until `event`."""
        mark = instance(Event)("event", event)._mark
        if self._queue is not None and mark is not None:
            self._queue.wait(mark)

    def put_event(self, enable_timing: bool = False, expecting_host_to_wait: bool = False) -> Event:
        """A new event, recorded after the work that it holds now."""
        event = Event(self._gpu_num, enable_timing, expecting_host_to_wait)
        event.record(self)
        return event

    @staticmethod
    def device_synchronize(gpu_num: int = 0) -> None:
        """Blocks until all of a GPU's work is done."""
        if device := find_gpu(gpu_num):
            device.synchronize()

    def _current(self) -> contextlib.AbstractContextManager[Any]:
        return self._queue or contextlib.nullcontext()


class Event(_OnGpu):
    """A point in a stream's work."""

    def __init__(self, gpu_num: int = 0, enable_timing: bool = False, expecting_host_to_wait: bool = False) -> None:
        super().__init__(gpu_num)
        flag("expecting_host_to_wait", expecting_host_to_wait)
        self._is_timed = flag("enable_timing", enable_timing)
        self._mark = None if self._device is None else _streams.Event(self._device, timing=enable_timing)
        self._recorded_at: float | None = None

    def record(self, stream: Stream) -> None:
        """Moves it to the end of the work now in `stream`."""
        if instance(Stream)("stream", stream)._gpu_num != self._gpu_num:
            raise RuntimeError(f"record: {self} and {stream} are on different GPUs.")
        if self._mark is not None:
            self._mark.record(stream._queue)
        self._recorded_at = time.perf_counter()

    def synchronize(self) -> None:
        """Blocks until its stream has got there."""
        if self._mark is not None:
            self._mark.synchronize()

    def synchronize_and_report_elapsed_time_ms(self, start_event: Event) -> float:
        """Waits, and gives the milliseconds since `start_event`."""
        start = instance(Event)("start_event", start_event)
        if not (self._is_timed and start._is_timed) or self._gpu_num != start._gpu_num:
            raise RuntimeError("Timing needs two events on one GPU, both made with enable_timing=True.")
        if self._recorded_at is None or start._recorded_at is None:
            raise RuntimeError("Timing needs both events to have been recorded.")
        if self._mark is None or start._mark is None:
            return 1000 * (self._recorded_at - start._recorded_at)
        return start._mark.elapsed_ms(self._mark)
