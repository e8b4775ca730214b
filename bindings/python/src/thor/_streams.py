"""`thor.Stream` and `thor.Event`."""

from __future__ import annotations

import operator
from typing import Any

from thor import _thor
from thor._errors import entry_point

_DEFAULT_HANDLES = (0, 1, 2)


def _find_gpu(device: Any, operation: str) -> _thor.Device:
    found = _thor.find_device(str(device))
    if found.name == "cpu":
        raise ValueError(f"{operation}: the CPU has no streams or events, since it queues no work. Use 'cuda'.")
    return found


class Stream:
    """A queue of work on one GPU, which runs beside other streams.

    Inside `with stream:`, this thread's work for that GPU goes to it. A tensor may pass freely from one stream to
    another: Thor makes the second wait for the first.
    """

    __slots__ = ("__weakref__", "_device", "_native", "_owner")
    __module__ = "thor"

    @entry_point
    def __init__(self, device: Any = "cuda") -> None:
        if hasattr(device, "__cuda_stream__") or isinstance(device, int):
            raise TypeError("Stream: takes a device, such as 'cuda:0'. For an existing stream use Stream.wrap.")
        self._device = _find_gpu(device, "Stream")
        owned = _thor.OwnedStream(self._device)
        self._owner: object = owned
        self._native = owned.get()

    @classmethod
    @entry_point
    def wrap(cls, stream: Any, /, device: Any = None) -> Stream:
        """Another library's stream, or a handle, which must stay valid while work is sent to it.

        Only a default stream (handle 0, 1 or 2) needs `device`; it is otherwise taken to be on the first GPU.
        """
        handle = _handle_of(stream)
        if handle in _DEFAULT_HANDLES:
            known = stream.device if isinstance(stream, Stream) else f"cuda:{getattr(stream, 'device_index', 0)}"
            gpu = _find_gpu(known if device is None else device, "Stream.wrap")
        else:
            gpu = _thor.Stream.device_of(handle)
            if device is not None and _find_gpu(device, "Stream.wrap") != gpu:
                raise ValueError(f"Stream.wrap: the stream is on {gpu}, not on {device}.")
        wrapped = cls.__new__(cls)
        wrapped._device, wrapped._owner = gpu, stream
        wrapped._native = _thor.Stream.from_handle(gpu, handle).distinct()
        return wrapped

    @property
    def device(self) -> _thor.Device:
        """The GPU that it belongs to."""
        return self._device

    @property
    def handle(self) -> int:
        """The `CUstream`, as an integer for other libraries."""
        return self._native.handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    @entry_point
    def wait(self, other: Event | Stream, /) -> None:
        """Holds back this stream's later work until an event, or until all that another stream holds now."""
        if isinstance(other, Stream):
            self._native.wait(other._native.record(False))
        elif not isinstance(other, Event):
            raise TypeError(f"wait: takes a thor.Event or a thor.Stream, not a {type(other).__name__}.")
        elif other._recorded is not None:
            self._native.wait(other._recorded)

    @entry_point
    def synchronize(self) -> None:
        """Blocks until its work is done."""
        self._native.synchronize()

    def __enter__(self) -> Stream:
        self._native.push()
        return self

    def __exit__(self, *exception: object) -> None:
        self._native.pop()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and (self.device, self.handle) == (other.device, other.handle)

    def __hash__(self) -> int:
        return hash(self.handle)

    def __repr__(self) -> str:
        return f"<thor.Stream {self.handle:#x} on {self.device}>"


def _handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        version, handle = protocol() if callable(protocol) else protocol  # Its first draft made it an attribute.
        if version != 0:
            raise TypeError(f"Stream.wrap: Thor knows version 0 of __cuda_stream__, not {version}.")
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))  # PyTorch's name, and CuPy's.
    if not hasattr(handle, "__index__") or operator.index(handle) < 0:
        raise TypeError(f"Stream.wrap: {stream!r} is neither a CUDA stream nor the handle of one.")
    return operator.index(handle)


class Event:
    """A point in a stream's work. With `timing`, the GPU notes when it gets there."""

    __slots__ = ("_device", "_recorded", "_timing")
    __module__ = "thor"

    @entry_point
    def __init__(self, device: Any = "cuda", *, timing: bool = False) -> None:
        self._device = _find_gpu(device, "Event")
        self._timing = bool(timing)
        self._recorded: _thor.Event | None = None

    @property
    def device(self) -> _thor.Device:
        """The GPU that it belongs to."""
        return self._device

    @entry_point
    def record(self, stream: Stream | None = None) -> Event:
        """Moves it to the end of the work now in `stream`, or in the current stream. Returns itself."""
        if stream is None:
            native = _thor.Stream.current(self._device)
        elif not isinstance(stream, Stream):
            raise TypeError(f"record: takes a thor.Stream, not a {type(stream).__name__}. Use thor.Stream.wrap.")
        elif stream.device != self._device:
            raise ValueError(f"record: the event is on {self._device}, but the stream is on {stream.device}.")
        else:
            native = stream._native
        self._recorded = native.record(self._timing)
        return self

    @entry_point
    def is_done(self) -> bool:
        """Whether the GPU has got there. It does not wait."""
        return self._recorded is None or self._recorded.is_done()

    @entry_point
    def synchronize(self) -> None:
        """Blocks until the GPU has got there."""
        if self._recorded is not None:
            self._recorded.synchronize()

    @entry_point
    def elapsed_ms(self, end: Event, /) -> float:
        """Waits for both events, and gives the milliseconds from this one to `end`."""
        if not (isinstance(end, Event) and self._timing and end._timing and self._device == end._device):
            raise ValueError("elapsed_ms: needs two events on one GPU, both made with timing=True.")
        if self._recorded is None or end._recorded is None:
            raise ValueError("elapsed_ms: both events must have been recorded.")
        self.synchronize()
        end.synchronize()
        return self._recorded.milliseconds_until(end._recorded)

    def __repr__(self) -> str:
        return f"<thor.Event on {self.device}>"
