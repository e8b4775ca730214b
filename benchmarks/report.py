"""The results, and their Markdown."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Final, TypedDict

from benchmarks.contractions import EVERY_WORKLOAD
from benchmarks.latency import Figures
from benchmarks.runners import RUNNERS
from benchmarks.throughput import Measurement

Table = dict[str, dict[str, Measurement]]  # By workload, then by runner.


TABLES: Final = ("throughput", "libraries", "gradients")


class Results(TypedDict):
    machine: str
    bandwidth: float
    throughput: dict[str, Table]  # By allocator.
    latency: Figures
    libraries: dict[str, Table]  # By suite of contractions.
    gradients: dict[str, Table]  # By allocator.


def add_saved(results: Results, saved: Results) -> None:
    """Fills in the runners that `results` lacks."""
    for tables, saved_tables in ((results[part], saved[part]) for part in TABLES):
        for title, table in tables.items():
            for workload, row in table.items():
                table[workload] = saved_tables.get(title, {}).get(workload, {}) | row
    for description, figures in results["latency"].items():
        results["latency"][description] = saved["latency"].get(description, {}) | figures


def measurements(results: Results) -> Iterator[tuple[str, str, Measurement]]:
    """Each with its workload and runner."""
    for table in (table for part in TABLES for table in results[part].values()):
        for workload, row in table.items():
            for runner, measurement in row.items():
                yield workload, runner, measurement


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [list(header), *map(list, rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        "| " + " | ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) + " |" for line in lines
    )


def _runners_in(table: Mapping[str, Mapping[str, object]]) -> list[str]:
    return [runner for runner in RUNNERS if any(runner in row for row in table.values())]


def _speedup(row: Mapping[str, Measurement]) -> float | None:
    """Over the fastest peer, even if that peer's answer is wrong."""
    peers = [measurement["seconds"] for runner, measurement in row.items() if runner != "thor"]
    return min(peers) / row["thor"]["seconds"] if peers and "thor" in row else None


def _milliseconds(measurement: Measurement | None) -> str:
    if measurement is None:
        return ""
    return f"{measurement['seconds'] * 1e3:.2f}" + (" (wrong)" if measurement["fault"] else "")


def _throughput(table: Table, bandwidth: float) -> Iterator[str]:
    runners = _runners_in(table)
    speedups = {workload: ratio for workload, row in table.items() if (ratio := _speedup(row))}
    rows = []
    for workload, row in table.items():
        thor = row.get("thor")
        rows.append(
            [
                workload,
                *(_milliseconds(row.get(runner)) for runner in runners),
                f"{speedups[workload]:.2f}" if workload in speedups else "",
                f"{thor['bytes'] / thor['seconds'] / bandwidth:.0%}" if thor else "",
                f"{thor['kernels']} of {EVERY_WORKLOAD[workload].kernels}" if thor else "",
            ]
        )
    yield markdown(["Workload", *runners, "Speed-up", "Bandwidth", "Kernels"], rows)
    if speedups:
        lowest = min(speedups, key=speedups.__getitem__)
        yield (
            f"Geometric mean of the speed-ups: **{statistics.geometric_mean(speedups.values()):.2f}**. "
            f"Lowest: {speedups[lowest]:.2f} ({lowest})."
        )


def _latency(figures: Figures) -> str:
    runners = _runners_in(figures)
    rows = [
        [
            description,
            *(f"{round(row[runner], 2):g}" if runner in row else "" for runner in runners),
            f"{row['thor'] / row['jax.jit']:.2f}" if "thor" in row and "jax.jit" in row else "",
        ]
        for description, row in figures.items()
    ]
    return markdown(["Measure", *runners, "thor / jax.jit"], rows)


def render(results: Results) -> str:
    parts = [f"{results['machine']}. Copy bandwidth on all cores: {results['bandwidth'] / 1e9:.1f} GB/s."]
    if versions := {runner: measurement["version"] for _, runner, measurement in measurements(results)}:
        parts.append(
            ", ".join(f"{runner} {version}" for runner, version in versions.items()) + ".\n"
            "Times are median milliseconds. Speed-up is the fastest peer's time over Thor's.\n"
            "Bandwidth is the bytes of inputs and results over Thor's time, as a share of the copy bandwidth.\n"
            "Kernels is Thor's count and the workload's budget."
        )
    for allocator, table in results["throughput"].items():
        parts += [f"### With the {allocator} allocator", *_throughput(table, results["bandwidth"])]
    for suite, table in results["libraries"].items():
        parts += [f"### Against tuned libraries: {suite}", *_throughput(table, results["bandwidth"])]
    for allocator, table in results["gradients"].items():
        parts += [f"### Gradients, with the {allocator} allocator", *_throughput(table, results["bandwidth"])]
    if results["latency"]:
        parts += ["### Latency", _latency(results["latency"])]
    faults = {
        f"- {runner} is wrong on {workload}: {measurement['fault']}."
        for workload, runner, measurement in measurements(results)
        if measurement["fault"]
    }
    if faults:
        parts += ["### Wrong answers", "\n".join(sorted(faults))]
    return "\n\n".join(parts)
