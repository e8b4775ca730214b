"""Races Thor against its peers and prints Markdown. Fails if an answer of Thor's is wrong."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import sys
from pathlib import Path

from benchmarks import models
from benchmarks.bandwidth import copy_bandwidth
from benchmarks.contractions import SUITES
from benchmarks.gradients import GRADIENTS, PEERS
from benchmarks.latency import measure_latency
from benchmarks.processes import ALLOCATORS
from benchmarks.report import Results, add_saved, measurements, render
from benchmarks.runners import RUNNERS
from benchmarks.throughput import measure_throughput
from benchmarks.workloads import WORKLOADS

PARTS = ("throughput", "latency", "libraries", "gradients", "models", "dask")


def parse_options() -> argparse.Namespace:
    workloads = list(WORKLOADS)
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("-w", "--workloads", nargs="+", choices=workloads, metavar="NAME", help="only these, from: %(choices)s")
    add("-r", "--runners", nargs="+", choices=RUNNERS, help="default: all, or with --reuse only thor")
    add("-a", "--allocators", nargs="+", choices=ALLOCATORS, default=list(ALLOCATORS), help="default: both")
    add("-s", "--suites", nargs="+", choices=SUITES, help="only these contractions against tuned libraries")
    add("--only", choices=PARTS, help="default: all but models and dask, or what --workloads or --suites is for")
    add("--seconds", type=float, default=0.45, help="how long to time each runner on each workload (%(default)s)")
    add("--save", type=Path, metavar="FILE", help="write the results as JSON")
    add("--reuse", type=Path, metavar="FILE", help="take the figures of the other runners from saved results")
    models.add_options(parser)
    options = parser.parse_args()
    if options.reuse and not options.reuse.is_file():
        parser.error(f"{options.reuse} does not exist. Make it with --save.")
    options.only = options.only or ("throughput" if options.workloads else "libraries" if options.suites else None)
    options.workloads = options.workloads or workloads
    options.runners = options.runners or (["thor"] if options.reuse else list(RUNNERS))
    return options


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def run_models(options: argparse.Namespace) -> int:
    print(f"{describe_machine()}.")
    is_right = True
    for section in models.measure_models(options):
        print(f"\n{section.text}", flush=True)
        is_right &= section.is_right
    return int(not is_right)


def main() -> int:
    options = parse_options()
    if options.only == "models":
        return run_models(options)
    if options.only == "dask":
        from benchmarks import cluster

        print(f"{describe_machine()}.", end=" ", flush=True)
        return cluster.main()
    results = Results(
        machine=describe_machine(), bandwidth=copy_bandwidth(), throughput={}, latency={}, libraries={}, gradients={}
    )
    if options.only in (None, "throughput"):
        for allocator in options.allocators:
            table = measure_throughput(options.workloads, options.runners, allocator, options.seconds)
            results["throughput"][allocator] = table
    if options.only in (None, "latency"):
        results["latency"] = measure_latency(options.runners)
    if options.only in (None, "libraries"):
        for title in options.suites or SUITES:
            runners = [runner for runner in options.runners if runner in ("thor", *SUITES[title].peers)]
            names = [workload.name for workload in SUITES[title].workloads]
            results["libraries"][title] = measure_throughput(names, runners, "tuned", options.seconds)
    if options.only in (None, "gradients"):
        runners = [runner for runner in options.runners if runner in ("thor", *PEERS)]
        names = [GRADIENTS[name].name for name in options.workloads if name in GRADIENTS]
        allocator = options.allocators[0]  # By default the tuned one, under which JAX is at its best.
        results["gradients"][allocator] = measure_throughput(names, runners, allocator, options.seconds)
    if options.reuse:
        add_saved(results, json.loads(options.reuse.read_text()))
    print(render(results))
    if options.save:
        options.save.write_text(json.dumps(results, indent=1) + "\n")
    return int(any(runner == "thor" and entry["fault"] for _, runner, entry in measurements(results)))


if __name__ == "__main__":
    sys.exit(main())
