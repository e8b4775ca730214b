"""What a run measures, as it is saved."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Final, TypedDict

from benchmarks.limits import Machine, Work, limit_seconds


class Memory(TypedDict):
    measured: int  # How far the process grew during a call.
    planned: int  # The plan's temporaries, and the results.


class Measurement(TypedDict):
    version: str
    seconds: float  # The median call.
    calls: int  # That were timed.
    fault: str  # Empty if the answer is right.
    work: Work
    kernels: int | None
    memory: Memory | None


Row = dict[str, Measurement]  # By runner.
Table = dict[str, Row]  # By workload.
Figures = dict[str, dict[str, float]]  # By description or workload, then by runner.


class Results(TypedDict):
    machine: Machine
    reused: list[str]  # The runners with figures from an earlier run.
    failures: list[str]  # Who crashed or was cut off, and where.
    throughput: dict[str, Table]  # By size, with the tuned allocator; and "stock".
    libraries: dict[str, Table]  # By suite of contractions.
    gradients: dict[str, Table]  # By allocator.
    latency: Figures
    first_calls: Figures  # In seconds.


TABLES: Final = ("throughput", "libraries", "gradients")


def no_results(machine: Machine) -> Results:
    return Results(
        machine=machine, reused=[], failures=[], throughput={}, libraries={}, gradients={}, latency={}, first_calls={}
    )


def save(results: Results, path: Path) -> None:
    """An interruption leaves the file as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(results, indent=1) + "\n")
    partial.replace(path)


def load(path: Path) -> Results:
    results: Results = json.loads(path.read_text())
    if not isinstance(results, dict) or results.keys() != Results.__annotations__.keys():
        raise ValueError("it holds no results of this version of the benchmarks")
    return results


def add_saved(results: Results, saved: Results) -> None:
    """Fills in the peers that `results` lacks, and notes which they are."""
    reused = set(results["reused"])

    def fill(rows: Table | Figures, saved_rows: Table | Figures) -> None:
        for name, row in rows.items():
            for runner in saved_rows.get(name, {}).keys() - row.keys() - {"thor"}:
                row[runner] = saved_rows[name][runner]  # type: ignore[assignment]
                reused.add(runner)

    for part in TABLES:
        for title, table in results[part].items():
            fill(table, saved[part].get(title, {}))
    fill(results["latency"], saved["latency"])
    fill(results["first_calls"], saved["first_calls"])
    results["reused"] = sorted(reused)


def measurements(results: Results) -> Iterator[tuple[str, str, Measurement]]:
    """Each with the name of its workload and table, and its runner."""
    for title, table in (entry for part in TABLES for entry in results[part].items()):
        for workload, row in table.items():
            for runner, measurement in row.items():
                yield f"{workload} ({title})", runner, measurement


def right_peers(row: Row) -> list[str]:
    """A peer whose answer is wrong does not count."""
    return [runner for runner, entry in row.items() if runner != "thor" and not entry["fault"]]


def best_peer(row: Row) -> str | None:
    return min(right_peers(row), key=lambda runner: row[runner]["seconds"], default=None)


def speedups(table: Table) -> dict[str, float]:
    """The best peer's time over Thor's, for each workload that has both."""
    return {
        workload: row[peer]["seconds"] / row["thor"]["seconds"]
        for workload, row in table.items()
        if (peer := best_peer(row)) and "thor" in row
    }


def share_of_limit(measurement: Measurement, machine: Machine) -> float:
    return limit_seconds(measurement["work"], machine) / measurement["seconds"]


def growth(standard: Measurement, large: Measurement, machine: Machine) -> float:
    """How many times as long ten times the work takes. Whole extents make the large size only about ten times."""
    return 10 * share_of_limit(standard, machine) / share_of_limit(large, machine)
