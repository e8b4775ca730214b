"""The targets for Thor's speed, and whether a run meets them."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from benchmarks.latency import IMPORTS, WARM_CALL
from benchmarks.limits import bound
from benchmarks.problems import Problem
from benchmarks.results import Measurement, Results, growth, share_of_limit, speedups
from benchmarks.sizes import SCALABLE, SIZES
from benchmarks.workloads import WORKLOADS

MEMORY_SLACK = 16 << 20  # Threads' stacks and scratch, and the rounding of each array to huge pages.


class Verdict(NamedTuple):
    subject: str
    target: str
    measured: str = ""
    is_met: bool = False
    is_complete: bool = False  # Whether the run had every case that the target covers.

    @property
    def outcome(self) -> str:
        if not self.measured:
            return "not measured"
        return ("met" if self.is_met else "missed") + ("" if self.is_complete else ", in a partial run")


def _thor(results: Results, size: str) -> dict[str, Measurement]:
    return {workload: row["thor"] for workload, row in results["throughput"].get(size, {}).items() if "thor" in row}


def _extreme(figures: Mapping[str, float], pick: Callable[..., str], form: str) -> str:
    name = pick(figures, key=figures.__getitem__)
    return f"{form.format(figures[name])} ({name})"


def _against_peers(subject: str, ratios: Mapping[str, float], cases: int, mean: float, floor: float) -> Verdict:
    target = f"geometric mean {mean}×, none below {floor}×"
    if not ratios:
        return Verdict(subject, target)
    reached, below = statistics.geometric_mean(ratios.values()), sum(ratio < floor for ratio in ratios.values())
    measured = f"{reached:.2f}×; {below} of {len(ratios)} below, lowest {_extreme(ratios, min, '{:.2f}×')}"
    return Verdict(subject, target, measured, reached >= mean and not below, len(ratios) == cases)


def _speed(results: Results) -> Iterator[Verdict]:
    ratios = {
        str(Problem(workload, size)): ratio
        for size in SIZES
        for workload, ratio in speedups(results["throughput"].get(size, {})).items()
    }
    original = {label: ratio for label, ratio in ratios.items() if label in WORKLOADS}
    new = {label: ratio for label, ratio in ratios.items() if label not in WORKLOADS}
    yield _against_peers(f"The original {len(WORKLOADS)} against the best peer", original, len(WORKLOADS), 1.8, 0.95)
    cases = len(SCALABLE) * len(SIZES) - len(WORKLOADS)
    yield _against_peers("The new workloads and sizes against the best peer", new, cases, 1.5, 0.9)


def _out_of_cache(results: Results) -> Iterator[Verdict]:
    machine, standard, large = results["machine"], _thor(results, "standard"), _thor(results, "large")
    is_complete = len(standard) == len(large) == len(SCALABLE)

    verdict = Verdict("Memory-bound workloads", "85% of the copy bandwidth")
    if shares := {
        str(Problem(workload, size)): share_of_limit(entry, machine)
        for size, entries in (("standard", standard), ("large", large))
        for workload, entry in entries.items()
        if bound(entry["work"], machine) == "memory"
    }:
        mean, below = statistics.geometric_mean(shares.values()), sum(share < 0.85 for share in shares.values())
        lowest = _extreme(shares, min, "{:.0%}")
        measured = f"geometric mean {mean:.0%}; {below} of {len(shares)} below, lowest {lowest}"
        verdict = verdict._replace(measured=measured, is_met=not below, is_complete=is_complete)
    yield verdict

    verdict = Verdict("Ten times the work: time", "at most 11×, once out of cache")
    if ratios := {
        workload: growth(standard[workload], entry, machine)
        for workload, entry in large.items()
        if workload in standard and bound(standard[workload]["work"], machine) != "cache"
    }:
        mean, above = statistics.geometric_mean(ratios.values()), sum(ratio > 11 for ratio in ratios.values())
        highest = _extreme(ratios, max, "{:.1f}×")
        measured = f"geometric mean {mean:.1f}×; {above} of {len(ratios)} above, highest {highest}"
        verdict = verdict._replace(measured=measured, is_met=not above, is_complete=is_complete)
    yield verdict

    verdict = Verdict(
        "Ten times the work: memory", f"the plan's temporaries and results, within {MEMORY_SLACK >> 20} MiB"
    )
    if excesses := {
        workload: (memory["measured"] - memory["planned"]) / 2**20
        for workload, entry in large.items()
        if (memory := entry["memory"])
    }:
        measured = f"largest excess {_extreme(excesses, max, '{:.1f} MiB')}"
        is_met = max(excesses.values()) <= MEMORY_SLACK >> 20
        verdict = verdict._replace(measured=measured, is_met=is_met, is_complete=len(large) == len(SCALABLE))
    yield verdict


def _latency(results: Results) -> Iterator[Verdict]:
    verdict = Verdict("Warm call on small arrays", "no slower than NumPy's")
    warm = results["latency"].get(WARM_CALL, {})
    if {"thor", "numpy"} <= warm.keys():
        measured = f"{warm['thor']:.2f} µs against {warm['numpy']:.2f}"
        verdict = verdict._replace(measured=measured, is_met=warm["thor"] <= warm["numpy"], is_complete=True)
    yield verdict

    verdict = Verdict("First call, empty cache", "a third of jax.jit's, as a geometric mean")
    if ratios := {name: row["thor"] / row["jax.jit"] for name, row in results["first_calls"].items() if len(row) == 2}:
        mean = statistics.geometric_mean(ratios.values())
        measured = f"{mean:.3f}; highest {_extreme(ratios, max, '{:.2f}')}"
        verdict = verdict._replace(measured=measured, is_met=mean <= 1 / 3, is_complete=len(ratios) == len(SCALABLE))
    yield verdict

    verdict = Verdict("`import thor`", "at most 1.5× `import numpy`")
    rows = {state: results["latency"].get(description, {}) for state, description in IMPORTS.items()}
    if ratios := {state: row["thor"] / row["numpy"] for state, row in rows.items() if row}:
        measured = ", ".join(f"{ratio:.2f}× with the cache {state}" for state, ratio in ratios.items())
        verdict = verdict._replace(measured=measured, is_met=max(ratios.values()) <= 1.5, is_complete=True)
    yield verdict


def verdicts(results: Results) -> list[Verdict]:
    return [*_speed(results), *_out_of_cache(results), *_latency(results)]
