"""The results as Markdown."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence

from benchmarks.contractions import EVERY_WORKLOAD
from benchmarks.limits import Machine, bound
from benchmarks.results import (
    Figures,
    Measurement,
    Results,
    Table,
    best_peer,
    growth,
    measurements,
    share_of_limit,
    speedups,
)
from benchmarks.runners import RUNNERS
from benchmarks.targets import verdicts

_METHOD = """\
Times are median milliseconds. **Speed-up** is the time of the fastest peer with a right answer, over Thor's. \
**Limit** is the share reached of \
the machine's limit, and **Bound** is what sets that limit. **Kernels** is Thor's count and the workload's budget. \
docs/performance.md gives the method."""

_TITLES = {
    "standard": "At the standard size",
    "small": "In cache",
    "large": "At ten times the work",
    "stock": "With the stock allocator",
}


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    """A table whose first columns hold text, and the others figures."""
    lines = [list(header), *map(list, rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * (width - 1) + ("-" if k < text_columns else ":") for k, width in enumerate(widths)])
    padded = (
        [cell.ljust(widths[k]) if k < text_columns else cell.rjust(widths[k]) for k, cell in enumerate(line)]
        for line in lines
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def _runners_in(table: Mapping[str, Mapping[str, object]]) -> list[str]:
    return [runner for runner in RUNNERS if any(runner in row for row in table.values())]


def _milliseconds(measurement: Measurement | None) -> str:
    if measurement is None:
        return ""
    time = measurement["seconds"] * 1e3
    return f"{time:.{3 if time < 1 else 2}f}" + (" (wrong)" if measurement["fault"] else "")


def _formatted(figures: Mapping[str, float], form: str) -> dict[str, str]:
    return {name: format(figure, form) for name, figure in figures.items()}


def _columns(columns: Mapping[str, Mapping[str, str]], workloads: Iterable[str]) -> str:
    """A table of the columns that are not empty."""
    shown = {title: cells for title, cells in columns.items() if any(cells.values())}
    return markdown(["Workload", *shown], ([name, *(c.get(name, "") for c in shown.values())] for name in workloads))


def _thor(table: Table) -> dict[str, Measurement]:
    return {workload: row["thor"] for workload, row in table.items() if "thor" in row}


def _shares(table: Table, machine: Machine) -> dict[str, str]:
    return {name: f"{share_of_limit(entry, machine):.0%}" for name, entry in _thor(table).items()}


def _race(table: Table, machine: Machine) -> Iterator[str]:
    ratios, thor = speedups(table), _thor(table)
    columns = {
        **{runner: {name: _milliseconds(row.get(runner)) for name, row in table.items()} for runner in RUNNERS},
        "Speed-up": _formatted(ratios, ".2f"),
        "Limit": _shares(table, machine),
        "Bound": {name: bound(entry["work"], machine) for name, entry in thor.items()},
        "Kernels": {name: f"{entry['kernels']} of {EVERY_WORKLOAD[name].kernels}" for name, entry in thor.items()},
        "MiB used, planned": {
            name: f"{memory['measured'] / 2**20:.0f}, {memory['planned'] / 2**20:.0f}"
            for name, entry in thor.items()
            if (memory := entry["memory"])
        },
    }
    yield _columns(columns, table)
    if ratios:
        lowest = min(ratios, key=ratios.__getitem__)
        yield (
            f"Geometric mean of the speed-ups: **{statistics.geometric_mean(ratios.values()):.2f}**. "
            f"Lowest: {ratios[lowest]:.2f} ({lowest})."
        )


def _summary(results: Results) -> str:
    """One row for each workload."""
    machine = results["machine"]
    standard, small, large = (results["throughput"].get(size, {}) for size in ("standard", "small", "large"))
    thor = _thor(standard)
    first_calls = {name: row for name, row in results["first_calls"].items() if "thor" in row}
    columns = {
        "Thor, ms": {name: _milliseconds(entry) for name, entry in thor.items()},
        "Best peer": {name: best_peer(row) or "" for name, row in standard.items()},
        "Speed-up": _formatted(speedups(standard), ".2f"),
        "Small": _formatted(speedups(small), ".2f"),
        "Large": _formatted(speedups(large), ".2f"),
        "Bound": {name: bound(entry["work"], machine) for name, entry in thor.items()},
        "Limit": _shares(standard, machine),
        "Limit, large": _shares(large, machine),
        "Time for 10×": {
            name: f"{growth(thor[name], entry, machine):.1f}" for name, entry in _thor(large).items() if name in thor
        },
        "First call, ms": {name: f"{row['thor'] * 1e3:.0f}" for name, row in first_calls.items()},
        "Of jax.jit's": {
            name: f"{row['thor'] / row['jax.jit']:.2f}" for name, row in first_calls.items() if len(row) > 1
        },
    }
    return _columns(columns, dict.fromkeys([*standard, *small, *large, *first_calls]))


def _latency(figures: Figures) -> str:
    runners = _runners_in(figures)
    rows = [
        [description, *(f"{round(row[runner], 2):g}" if runner in row else "" for runner in runners)]
        for description, row in figures.items()
    ]
    return markdown(["Measure", *runners], rows)


def _setting(results: Results) -> Iterator[str]:
    machine = results["machine"]
    peaks = " and ".join(f"{peak / 1e9:.0f} GFLOP/s in {precision}" for precision, peak in machine["peaks"].items())
    yield (
        f"{machine['name']}, with a {machine['cache_bytes'] / 2**20:.0f} MiB cache. "
        f"On all cores, a copy moves {machine['bandwidth'] / 1e9:.1f} GB/s, and the peak is {peaks}."
    )
    if versions := {runner: measurement["version"] for _, runner, measurement in measurements(results)}:
        yield ", ".join(f"{runner} {version}" for runner, version in versions.items()) + "."
        yield _METHOD


def render(results: Results) -> str:
    parts, machine = list(_setting(results)), results["machine"]
    for race, table in results["throughput"].items():
        parts += [f"### {_TITLES[race]}", *_race(table, machine)]
    for suite, table in results["libraries"].items():
        parts += [f"### Against tuned libraries: {suite}", *_race(table, machine)]
    for allocator, table in results["gradients"].items():
        parts += [f"### Gradients, with the {allocator} allocator", *_race(table, machine)]
    if results["latency"]:
        parts += ["### Latency", _latency(results["latency"])]
    if results["throughput"].keys() - {"stock"} or any(results["first_calls"].values()):
        parts += ["### Summary", _summary(results)]
    if any(verdict.measured for verdict in verdicts(results)):
        rows = [[verdict.subject, verdict.target, verdict.measured, verdict.outcome] for verdict in verdicts(results)]
        parts += ["### Targets", markdown(["", "Target", "Measured", "Outcome"], rows, text_columns=4)]
    faults = [
        f"{case}: {runner} is wrong: {measurement['fault']}"
        for case, runner, measurement in measurements(results)
        if measurement["fault"]
    ]
    if notes := faults + results["failures"]:
        parts += ["### Wrong answers and failures", "\n".join(f"- {note}." for note in notes)]
    if results["reused"]:
        parts.append(f"Not one run: figures for {', '.join(results['reused'])} were saved by an earlier one.")
    return "\n\n".join(parts)
