"""`thor.profile`. The library times each launch; this makes sense of the times."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
import pathlib
from collections.abc import Iterator
from typing import Any

from thor import _origins, _thor
from thor._inspect import machine, picture, timeline
from thor._inspect.words import amount, counted, duration, place, printable

_PRINTED_ROWS = 40
_LONGEST_NAME = 56
_NARROW_FLOATS = {"f16": "float16", "bf16": "bfloat16"}


@dataclasses.dataclass(eq=False)
class KernelProfile:
    """One kernel, or several that do the same work for the same line. The figures are sums over all `calls`."""

    name: str  #: Its kind and its operations.
    line: str  #: Such as `model.py:12`.
    device: str
    calls: int = 0
    seconds: float = 0.0
    bytes_moved: int = 0
    flops: int = 0
    #: The kernels inside a loop or a branch, which its own figures include.
    body: list[KernelProfile] = dataclasses.field(default_factory=list, repr=False)
    _dtype: str = dataclasses.field(default="float32", repr=False)

    @property
    def gigabytes_per_second(self) -> float:
        """Bytes read and written, over its time."""
        return self.bytes_moved / self.seconds / 1e9 if self.seconds else 0.0

    @property
    def share_of_limit(self) -> float:
        """The least time that the device's bandwidth and peak allow, over its time. In cache it can pass 1."""
        return self._limit() / self.seconds if self.seconds else 0.0

    def _limit(self) -> float:
        if self.body:
            return sum(kernel._limit() for kernel in self.body)
        return machine.limit_seconds(self.bytes_moved, self.flops, self._dtype, self.device)


class Profile:
    """What ran, on any thread, during a `with thor.profile()` block. Printing it gives a table."""

    def __init__(self) -> None:
        self._number: int | None = None
        self._recorded: tuple[list[_thor.RanPlan], list[Any], list[Any], int, int] | None = None

    def __enter__(self) -> Profile:
        if self._number is not None:
            raise RuntimeError("profile: a profile records one block. Call thor.profile() again for another.")
        self._number = _thor.start_profile()
        return self

    def __exit__(self, *exception: object) -> None:
        assert self._number is not None
        self._recorded = _thor.stop_profile(self._number)

    @property
    def kernels(self) -> list[KernelProfile]:
        """Those that ran, the longest first."""
        return self._rows[0]

    @property
    def plans(self) -> list[_thor.Plan]:
        """The plan of each program that ran, in order: of jitted functions, lazy tensors and compiled models alike."""
        numbers = dict.fromkeys(number for (number, _), caller, *_ in self._results()[1] if caller is None)
        return [self._plans[number] for number in numbers]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a timeline, which https://ui.perfetto.dev opens; or to a `.html` file, a picture of the plans."""
        if os.fspath(path).endswith(".html"):
            text = picture.page(self.plans, "Thor's plans")
        else:
            text = json.dumps(self._timeline())
        pathlib.Path(path).write_text(text, encoding="utf-8")

    def _timeline(self) -> dict[str, Any]:
        _, totals, spans, dropped, _ = self._results()
        kernels = [
            timeline.Kernel(row.name, row.device, row.line, kernel.bytes_moved, kernel.flops)
            for row, kernel in zip(self._rows[1], (self._kernel(site) for site, *_ in totals), strict=True)
        ]
        return timeline.trace(kernels, spans, dropped)

    def __repr__(self) -> str:
        if self._recorded is None:
            return "<thor profile, to be read after its `with` block>"
        return "\n".join(self._lines())

    def _results(self) -> tuple[list[_thor.RanPlan], list[Any], list[Any], int, int]:
        if self._recorded is None:
            raise RuntimeError("profile: there are no results yet. Read them after `with thor.profile() as p:` ends.")
        return self._recorded

    @functools.cached_property
    def _plans(self) -> list[_thor.Plan]:
        return [ran.make() for ran in self._results()[0]]

    @functools.cached_property
    def _contents(self) -> list[tuple[list[_thor.Kernel], list[Any]]]:
        return [(plan.kernels, plan._buffers) for plan in self._plans]

    def _kernel(self, site: tuple[int, int]) -> _thor.Kernel:
        return self._contents[site[0]][0][site[1]]

    @functools.cached_property
    def _rows(self) -> tuple[list[KernelProfile], list[KernelProfile]]:
        """The outermost, and the one for each of the library's totals."""
        totals = {site: rest for site, *rest in self._results()[1]}
        outermost: list[KernelProfile] = []
        merged: dict[Any, KernelProfile] = {}

        @functools.cache
        def row_of(site: tuple[int, int]) -> KernelProfile:
            caller, device, calls, nanoseconds = totals[site]
            kernel, outer = self._kernel(site), row_of(caller) if caller in totals else None
            row = KernelProfile(_name(kernel), _line(kernel), device, _dtype=_dtype(kernel, self._contents[site[0]][1]))
            key = outer, row.name, row.line, device, kernel.bytes_moved, kernel.flops
            if merged.setdefault(key, row) is row:
                (outermost if outer is None else outer.body).append(row)
            row = merged[key]
            row.calls += calls
            row.seconds += nanoseconds / 1e9
            if not kernel.bodies:
                row.bytes_moved += calls * kernel.bytes_moved
                row.flops += calls * kernel.flops
            return row

        each = [row_of(site) for site in totals]
        _add_up(outermost)
        return outermost, each

    def _lines(self) -> Iterator[str]:
        _, _, spans, _, nanoseconds = self._results()
        total = sum(kernel.seconds for kernel in self.kernels)
        work = [f"{duration(total)} in {counted(sum(kernel.calls for kernel in self.kernels), 'kernel call')}"]
        for verb, noun in (("trace", "trace"), ("plan", "plan"), ("compile", "compilation")):
            if times := [time for _, name, _, _, time in spans if name.partition(" ")[0] == verb]:
                work.append(f"{duration(sum(times) / 1e9)} in {counted(len(times), noun)}")
        yield f"profile of {duration(nanoseconds / 1e9)}: {', '.join(work)}"
        rows = list(_nested(self.kernels, ""))
        if not rows:
            return
        shown = rows[:_PRINTED_ROWS]
        table = [("time", "share", "calls", "GB/s", "GFLOP/s", "of limit", "device", "line", "kernel")]
        table += [_cells(kernel, indent, total) for indent, kernel in shown]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for cells in table:
            aligned = [f"{cell:{side}{width}}" for cell, side, width in zip(cells, ">>>>>><<<", widths, strict=True)]
            yield "  ".join(aligned).rstrip()
        if len(rows) > len(shown):
            yield f"and {len(rows) - len(shown):,} more, in .kernels"
        for device in sorted({kernel.device for _, kernel in shown}):
            dtypes = sorted({row._dtype for _, row in shown if row.device == device and row.flops and not row.body})
            peaks = [f"{amount(machine.peak_flops(dtype, device), 'FLOP')}/s in {dtype}" for dtype in dtypes]
            yield f"limits of {device}: " + ", ".join([f"{amount(machine.copy_bandwidth(device), 'B')}/s", *peaks])


def profile() -> Profile:
    """Times every kernel that runs inside a `with` block, on any thread and device.

        with thor.profile() as p:
            f(x)
        print(p)              # Each kernel's time, GB/s and share of the machine's limit
        p.save("trace.json")  # For Perfetto

    `p.kernels` has the table's rows, and `p.plans` the plans that ran.
    """
    return Profile()


def _name(kernel: _thor.Kernel) -> str:
    return f"{kernel.kind}: {kernel._method if kernel.bodies else kernel._fused}"


def _line(kernel: _thor.Kernel) -> str:
    """That of the operation which it is built around, or else of its last."""
    ranked = sorted(kernel._operations, key=lambda operation: operation[0] == kernel.kind)
    lines = [line for _, _, origin, _, _ in ranked if (line := _origins.line_of(origin))]
    return place(lines[-1]) if lines else ""


def _dtype(kernel: _thor.Kernel, buffers: list[Any]) -> str:
    """The one whose peak bounds it. Only matrix products are faster in a narrow float."""
    names = {kind.partition("[")[0] for _, kind, *_ in kernel._operations}
    if "f64" in names:
        return "float64"
    read = {buffers[buffer][2].partition("[")[0] for buffer in kernel._reads}
    narrow = sorted((names | read) & _NARROW_FLOATS.keys()) if kernel.kind in ("contract", "attention") else []
    return _NARROW_FLOATS[narrow[0]] if narrow else "float32"


def _add_up(kernels: list[KernelProfile]) -> None:
    """A loop moves what the trips that really ran did."""
    kernels.sort(key=lambda kernel: -kernel.seconds)
    for kernel in kernels:
        _add_up(kernel.body)
        kernel.bytes_moved += sum(inner.bytes_moved for inner in kernel.body)
        kernel.flops += sum(inner.flops for inner in kernel.body)


def _nested(kernels: list[KernelProfile], indent: str) -> Iterator[tuple[str, KernelProfile]]:
    for kernel in kernels:
        yield indent, kernel
        yield from _nested(kernel.body, indent + "  ")


def _cells(kernel: KernelProfile, indent: str, total: float) -> Any:
    name = kernel.name if len(kernel.name) <= _LONGEST_NAME else kernel.name[: _LONGEST_NAME - 3] + "..."
    return (
        duration(kernel.seconds),
        f"{kernel.seconds / (total or 1):.0%}",
        f"{kernel.calls:,}",
        f"{kernel.gigabytes_per_second:.1f}",
        f"{kernel.flops / (kernel.seconds or 1) / 1e9:.1f}",
        f"{kernel.share_of_limit:.0%}",
        kernel.device,
        printable(kernel.line),
        indent + name,
    )
