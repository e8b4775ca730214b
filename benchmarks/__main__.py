"""Races Thor against its peers and prints Markdown. Fails if a process does, or an answer of Thor's is wrong."""

from __future__ import annotations

import argparse
import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks import models
from benchmarks.chart import chart
from benchmarks.contractions import SUITES
from benchmarks.gradients import GRADIENTS, PEERS
from benchmarks.latency import measure_first_calls, measure_latency
from benchmarks.limits import describe_machine, measure_machine
from benchmarks.problems import Problem
from benchmarks.processes import ALLOCATORS, PATIENCE, in_new_process
from benchmarks.report import render
from benchmarks.results import Results, add_saved, load, measurements, no_results, save
from benchmarks.runners import RUNNERS
from benchmarks.sizes import SCALABLE, SIZES
from benchmarks.throughput import Arena, Effort, contenders
from benchmarks.workloads import WORKLOADS

TARGETS = ("throughput", "first-calls", "latency")  # The parts that the table of targets needs.
PARTS = (*TARGETS, "libraries", "gradients")
ROUNDS = 3
APART = ("models", "dask", "scaling")  # Each of these has a report of its own.


def saved_results(path: str) -> Results:
    try:
        return load(Path(path))
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {path}: {error}. Make it with --save.") from error


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("-w", "--workloads", nargs="+", choices=SCALABLE, metavar="NAME", help="only these, from: %(choices)s")
    add("--sizes", nargs="+", choices=SIZES, help="default: all; large needs standard, from this run or --reuse")
    add("-r", "--runners", nargs="+", choices=RUNNERS, help="default: all, or with --reuse only thor")
    add("-a", "--allocators", nargs="+", choices=ALLOCATORS, default=["tuned"], help="default: tuned")
    add("-s", "--suites", nargs="+", choices=SUITES, help="only these contractions against tuned libraries")
    add(
        "--only",
        nargs="+",
        choices=(*PARTS, *APART),
        help=f"default: {' '.join(TARGETS)}, or what --workloads, --sizes or --suites is for",
    )
    add("--seconds", type=float, default=0.45, help="how long to time each runner on each workload (%(default)s)")
    add("--minutes", type=float, default=math.inf, help="take fewer turns if the races would end later than this")
    add("--patience", type=float, default=PATIENCE, help="seconds until a silent process is cut off (%(default)s)")
    add("--prepare", action="store_true", help="time nothing: fill the compilers' caches, and solve the large size")
    add("--save", type=Path, metavar="FILE", help="write the results as JSON, as they come")
    add("--reuse", type=saved_results, metavar="FILE", help="take the figures of the other peers from saved results")
    add("--show", type=saved_results, metavar="FILE", help="measure nothing, and report saved results")
    add("--chart", type=Path, metavar="FILE", help="draw the speed-ups at the standard size as SVG")
    models.add_options(parser)
    options = parser.parse_args()
    implied = ["throughput"] if options.workloads or options.sizes else ["libraries"] if options.suites else TARGETS
    options.only = options.only or implied
    if len(options.only) > 1 and not set(options.only).isdisjoint(APART):
        parser.error(f"each of {', '.join(APART)} runs alone")
    options.workloads = options.workloads or list(SCALABLE)
    options.runners = options.runners or (["thor"] if options.reuse else list(RUNNERS))
    sizes = options.sizes or list(SIZES)
    if "large" in sizes and not (options.reuse or options.prepare) and options.runners != ["thor"]:
        sizes.append("standard")  # It picks the peers.
    options.sizes = [size for size in SIZES if size in sizes]
    return options


def run_apart(options: argparse.Namespace) -> int:
    print(f"{describe_machine()}.", flush=True)
    if "dask" in options.only:
        from benchmarks import cluster

        return cluster.main()
    if "scaling" in options.only:
        from benchmarks import scaling

        return scaling.main()
    is_right = True
    for section in models.measure_models(options):
        print(f"\n{section.text}", flush=True)
        is_right &= section.is_right
    return int(not is_right)


def prepare(options: argparse.Namespace) -> int:
    os.environ["OMP_WAIT_POLICY"] = "passive"  # On a busy machine, threads that spin only hold each other up.
    failures: list[str] = []
    with closing(Arena("tuned", options.patience, failures)) as arena:
        for size in options.sizes:
            for name in options.workloads:
                arena.rehearse(Problem(name, size), options.runners)
    return int(bool(failures))


def race_at_each_size(options: argparse.Namespace, results: Results, deadline: float) -> Iterator[None]:
    tables, saved = results["throughput"], options.reuse["throughput"] if options.reuse else {}
    start = time.monotonic()
    with closing(Arena("tuned", options.patience, results["failures"])) as arena:
        for done, name in enumerate(options.workloads):  # Its sizes are compared, so they are timed close together.
            is_late = done and start + (time.monotonic() - start) * len(options.workloads) / done > deadline
            for size in options.sizes:
                runners = options.runners
                if size == "large":
                    close = contenders(tables.get("standard", {}).get(name) or saved.get("standard", {}).get(name, {}))
                    runners = [runner for runner in runners if runner in close]
                seconds = options.seconds / 3 if size == "small" else options.seconds  # Still hundreds of calls.
                effort = Effort(1 if is_late else ROUNDS, seconds / ROUNDS)
                tables.setdefault(size, {})[name] = arena.race(Problem(name, size), runners, effort)
                yield


def measure(options: argparse.Namespace, results: Results) -> Iterator[None]:
    """Fills in `results`, and yields whenever there is more in them."""
    deadline, failures = time.monotonic() + 60 * options.minutes, results["failures"]
    if "latency" in options.only:
        for figures in measure_latency(options.runners, options.patience, failures):
            results["latency"] |= figures
            print(*figures.items(), sep="\n", file=sys.stderr)
            yield
    if "first-calls" in options.only:
        for figures in measure_first_calls(options.workloads, options.runners, options.patience, failures):
            results["first_calls"] |= figures
            print("First calls:", figures, file=sys.stderr)
            yield
    if "throughput" in options.only and "tuned" in options.allocators:
        yield from race_at_each_size(options, results, deadline)

    races = []  # For each: its part, title and allocator, the peers, and the workloads.
    if "throughput" in options.only and "stock" in options.allocators and "standard" in options.sizes:
        names = [name for name in options.workloads if name in WORKLOADS]
        races.append((results["throughput"], "stock", "stock", tuple(RUNNERS), names))
    if "libraries" in options.only:
        for title in options.suites or SUITES:
            names = [workload.name for workload in SUITES[title].workloads]
            races.append((results["libraries"], title, "tuned", SUITES[title].peers, names))
    if "gradients" in options.only:
        allocator = options.allocators[0]
        names = [GRADIENTS[name].name for name in options.workloads if name in GRADIENTS]
        races.append((results["gradients"], allocator, allocator, PEERS, names))
    effort = Effort(ROUNDS, options.seconds / ROUNDS)
    for part, title, allocator, peers, names in races:
        runners = [runner for runner in options.runners if runner in ("thor", *peers)]
        with closing(Arena(allocator, options.patience, failures)) as arena:
            for name in names:
                part.setdefault(title, {})[name] = arena.race(Problem(name), runners, effort)
                yield


def main() -> int:
    options = parse_options()
    if options.only[0] in APART:
        return run_apart(options)
    if options.prepare:
        return prepare(options)
    results = options.show or no_results(in_new_process(measure_machine))
    try:
        for _ in () if options.show else measure(options, results):
            if options.reuse:
                add_saved(results, options.reuse)
            if options.save:
                save(results, options.save)
    finally:  # Even if it is interrupted.
        print(render(results))
    if options.chart:
        try:
            options.chart.write_text(chart(results))
        except ValueError as error:
            sys.exit(f"No chart: {error}.")
    is_wrong = any(runner == "thor" and entry["fault"] for _, runner, entry in measurements(results))
    return int(is_wrong or bool(results["failures"]))


if __name__ == "__main__":
    sys.exit(main())
