"""The edges between a plan's kernels, and the lanes in which they are drawn."""

from __future__ import annotations

import dataclasses
import heapq
from collections.abc import Sequence
from typing import NamedTuple

from thor import _thor

#: An edge that finds none free is not drawn, and only names its other end.
MOST_LANES = 14


@dataclasses.dataclass(eq=False)
class Value:
    """What a buffer holds, from one kernel's write to the next."""

    name: str
    type: str
    writer: int | None = None
    readers: list[int] = dataclasses.field(default_factory=list)
    lane: int | None = None
    is_result: bool = False


class Port(NamedTuple):
    value: Value
    bytes: int | None  #: `None` if the kernel leaves the value where it is, and changes a part.


class Flow:
    def __init__(self, plan: _thor.Plan, input_names: Sequence[str] = ()) -> None:
        self.reads: list[list[Port]] = []
        self.writes: list[list[Port]] = []
        self._buffers, self._input_names = plan._buffers, input_names
        self._current: dict[int, Value] = {}
        for kernel in plan.kernels:
            self._add(kernel)
        for buffer, value in self._current.items():
            value.is_result = value.writer is not None and self._buffers[buffer][0] != "temporary"
        self.lanes = self._assign_lanes()

    def _add(self, kernel: _thor.Kernel) -> None:
        number = len(self.reads)
        read, written = (
            self._sized(kernel._reads, kernel._bytes_read),
            self._sized(kernel._writes, kernel._bytes_written),
        )
        reads = [Port(self._current.get(buffer) or self._value(buffer), size) for buffer, size in read.items()]
        for buffer, size in written.items():
            is_partial = size < self._buffers[buffer][3] or kernel.kind == "scatter"
            if is_partial and buffer in self._current and buffer not in read:
                reads.append(Port(self._current[buffer], None))
            self._current[buffer] = self._value(buffer, number)
        for port in reads:
            port.value.readers.append(number)
        self.reads.append(sorted(reads, key=lambda port: port.value.writer is None))
        self.writes.append([Port(self._current[buffer], size) for buffer, size in written.items()])

    def _sized(self, buffers: list[int], sizes: list[int]) -> dict[int, int]:
        return dict(zip(buffers, sizes or [self._buffers[buffer][3] for buffer in buffers], strict=True))

    def _value(self, buffer: int, writer: int | None = None) -> Value:
        """The names are those of the plan's text, but for the inputs that have their own."""
        role, place, kind, _ = self._buffers[buffer]
        if role == "input":
            return Value(self._input_names[place] if self._input_names else f"in{place}", kind, writer)
        return Value(f"out{place}" if role == "output" else f"tmp{buffer}", kind, writer)

    def _assign_lanes(self) -> int:
        """The free lane nearest to the kernels goes to the value that ends first, so that few edges cross."""
        free, count = list(range(MOST_LANES)), 0
        for number, (reads, writes) in enumerate(zip(self.reads, self.writes, strict=True)):
            for value, _ in reads:
                if value.lane is not None and value.readers[-1] == number:
                    heapq.heappush(free, value.lane)
            for value in sorted((port.value for port in writes if port.value.readers), key=lambda x: x.readers[-1]):
                if free:
                    value.lane = heapq.heappop(free)
                    count = max(count, value.lane + 1)
        return count
