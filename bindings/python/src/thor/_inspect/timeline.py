"""A profile's spans in Chrome's trace event format."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple


class Kernel(NamedTuple):
    name: str
    device: str
    line: str
    bytes_moved: int
    flops: int


def trace(kernels: Sequence[Kernel], spans: Sequence[tuple[int, str, int, int, int]], dropped: int) -> dict[str, Any]:
    """A span is a kernel's number or else a name, a thread or a stream, and its start and length in nanoseconds."""
    process = os.getpid()
    tracks: dict[tuple[str, int], int] = {}
    events: list[dict[str, Any]] = []
    busy_until: list[int] = []
    for number, name, track, start, length in sorted(spans, key=lambda span: (span[3], -span[4])):
        event: dict[str, Any] = {"name": name, "cat": name.partition(" ")[0]}
        device = "cpu"
        if number >= 0:
            name, device, line, bytes_moved, flops = kernels[number]
            event = {"name": name, "cat": "kernel", "args": {"line": line, "bytes": bytes_moved, "flops": flops}}
        elif name == "compile":  # Each plan starts new threads for these, which would be a row each.
            device, track = "compiler", next((k for k, end in enumerate(busy_until) if end <= start), len(busy_until))
            busy_until[track : track + 1] = [start + length]
        row = tracks.setdefault((device, track), len(tracks) + 1)
        events.append(event | {"ph": "X", "ts": start / 1e3, "dur": length / 1e3, "pid": process, "tid": row})

    threads = {thread.native_id: thread.name for thread in threading.enumerate()}
    labels = [{"name": "process_name", "ph": "M", "pid": process, "args": {"name": "Thor"}}]
    for (device, track), row in tracks.items():
        on_host = {"cpu": threads.get(track, f"thread {track}"), "compiler": "compiler"}
        label = on_host.get(device, f"{device} stream {track:#x}")
        labels.append({"name": "thread_name", "ph": "M", "pid": process, "tid": row, "args": {"name": label}})
    return {"traceEvents": labels + events, "displayTimeUnit": "ns", "metadata": {"launches_left_out": dropped}}
