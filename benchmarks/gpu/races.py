"""Races Thor against its peers. Each has a process of its own, and one that fails or hangs loses only its own entry."""

from __future__ import annotations

import multiprocessing
import statistics
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.gpu import contestants
from benchmarks.gpu.cases import Case, Race
from benchmarks.gpu.report import Report

LONGEST_STEP_SECONDS = 120
BANDWIDTH_GOAL = 0.9
SPEED_UP_GOAL = 1.2  # Over torch.compile.


class StepError(Exception):
    pass


def _serve(connection: Connection) -> None:
    while True:
        function, arguments = connection.recv()
        try:
            connection.send(function(*arguments))
        except Exception:
            connection.send(StepError(traceback.format_exc()))


class Worker:
    """A process that is replaced after any failure, since a CUDA error may have killed its context."""

    def __init__(self) -> None:
        self._process: multiprocessing.process.BaseProcess | None = None

    def send(self, function: Callable[..., Any], *arguments: Any) -> None:
        if self._process is None:
            self._connection, theirs = multiprocessing.Pipe()
            self._process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,))
            self._process.start()
            theirs.close()
        self._connection.send((function, arguments))
        self._sent = time.monotonic()

    def receive(self, seconds_left: float) -> Any:
        patience = min(seconds_left, self._sent + LONGEST_STEP_SECONDS - time.monotonic())
        try:
            result = self._connection.recv() if self._connection.poll(max(0, patience)) else StepError("out of time")
        except (EOFError, ConnectionError):
            result = StepError("its process died")
        if isinstance(result, StepError):
            self.close()
            raise result
        return result

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None


@dataclass
class Entry:
    answer: contestants.Answer | None = None
    seconds: float | None = None
    problem: str = ""

    def __str__(self) -> str:
        if self.seconds is None:
            return "failed"
        return f"{self.seconds * 1e6:.1f}" + (" (wrong)" if self.problem else "")


@dataclass(frozen=True)
class Settings:
    scale: float
    peer_device: str


def _run_case(case: Case, workers: Mapping[str, Worker], settings: Settings, report: Report) -> dict[str, Entry]:
    """They compile side by side, and are then timed one at a time."""
    entries = {name: Entry() for name in workers}

    def receive(name: str) -> Any:
        try:
            return workers[name].receive(report.seconds_left)
        except StepError as error:
            report.log(f"{name} on {case.workload.name}: {error}")
            entries[name].problem = str(error).strip().splitlines()[-1]
            return None

    for name, worker in workers.items():
        worker.send(contestants.prepare, name, case.workload.name, settings.scale, settings.peer_device)
    for name, entry in entries.items():
        entry.answer = receive(name)
    for name, entry in entries.items():
        if entry.answer:
            entry.problem = entry.answer.fault
            workers[name].send(contestants.time_prepared)
            entry.seconds = receive(name)
    return entries


def _speed_up(entries: Mapping[str, Entry], peer: str) -> float | None:
    ours, theirs = entries["thor"].seconds, entries[peer].seconds
    return theirs / ours if ours and theirs else None


def _share_of(bandwidth: float, case: Case, thor: Entry) -> float | None:
    return thor.answer.bytes / thor.seconds / bandwidth if case.memory_bound and thor.answer and thor.seconds else None


def _cell(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _measure_bandwidth(scale: float, report: Report) -> float:
    worker = Worker()
    worker.send(contestants.copy_bandwidth, scale)
    bandwidth: float = worker.receive(report.seconds_left)
    worker.close()
    report.paragraph(f"A device copy moves {bandwidth / 1e9:.0f} GB/s, counting reads and writes.")
    return bandwidth


def _summarize(rows: Sequence[tuple[Case, dict[str, Entry]]], peer: str, bandwidth: float, report: Report) -> None:
    versions = {name: entry.answer.version for _, row in rows for name, entry in row.items() if entry.answer}
    report.paragraph(", ".join(f"{name} {version}" for name, version in versions.items()) + ".")
    if speed_ups := [ratio for _, row in rows if (ratio := _speed_up(row, peer))]:
        goal = f" The goal is {SPEED_UP_GOAL}." if peer == "torch.compile" else ""
        mean = statistics.geometric_mean(speed_ups)
        report.line(f"Geometric mean of {len(speed_ups)} speed-ups over {peer}: **{mean:.2f}**.{goal}")
    if shares := [share for case, row in rows if (share := _share_of(bandwidth, case, row["thor"]))]:
        reached = sum(share >= BANDWIDTH_GOAL for share in shares)
        report.line(f"**{reached} of {len(shares)}** reach the goal of {BANDWIDTH_GOAL:.0%} of the copy's bandwidth.")
    for case, row in rows:
        for name, entry in row.items():
            if entry.problem:
                report.paragraph(f"- {name} on {case.workload.name}: {entry.problem}")
            if entry.problem and name.startswith("thor"):
                report.failures.append(f"{name} on {case.workload.name}")


def run_race(race: Race, settings: Settings, report: Report) -> None:
    try:
        bandwidth = _measure_bandwidth(settings.scale, report)
    except StepError as error:
        report.paragraph(f"A device copy could not be timed:\n```\n{error}\n```")
        report.failures.append("the device copy")
        return
    peer = next(name for name in race.contestants if not name.startswith("thor"))
    report.line("Times are microseconds. Share of copy is the bytes of inputs and results over Thor's time.")
    report.table(["Workload", "MB", *race.contestants, f"{peer} / thor", "Share of copy", "TFLOP/s", "Kernels"])

    rows = []
    workers = {name: Worker() for name in race.contestants}
    with ExitStack() as stack:
        for worker in workers.values():
            stack.callback(worker.close)
        for case in race.cases:
            if not report.seconds_left:
                report.row([case.workload.name, "out of time"])
                report.failures.append(f"no time for {case.workload.name}")
                continue
            entries = _run_case(case, workers, settings, report)
            rows.append((case, entries))
            report.row(_cells(case, entries, peer, bandwidth, settings.scale))
    _summarize(rows, peer, bandwidth, report)


def _cells(case: Case, entries: Mapping[str, Entry], peer: str, bandwidth: float, scale: float) -> list[str]:
    thor, operations = entries["thor"], 2 * case.multiplications * case.extent_at(scale)
    return [
        case.workload.name,
        _cell(thor.answer.bytes / 1e6 if thor.answer else None, ".0f"),
        *map(str, entries.values()),
        _cell(_speed_up(entries, peer), ".2f"),
        _cell(_share_of(bandwidth, case, thor), ".0%"),
        _cell(operations / thor.seconds / 1e12 if operations and thor.seconds else None, ".1f"),
        thor.answer.kernels if thor.answer else "",
    ]
