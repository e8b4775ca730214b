"""Builds Thor with no network, tests it on the GPU and races it against its peers, writing a report as it goes.

Fails if the build, a test or an answer of Thor's does. A missed speed goal or a peer that fails is only reported.
"""

from __future__ import annotations

import argparse
import dataclasses
import os
import shlex
import sys
import time
from pathlib import Path

from benchmarks.gpu import commands
from benchmarks.gpu.cases import CASES, RACES
from benchmarks.gpu.models import ARCHITECTURES, run_models
from benchmarks.gpu.races import Settings, run_race
from benchmarks.gpu.report import Report

SUITES = {"tests": commands.run_tests, "libraries": commands.run_library_tests, "sanitizer": commands.run_sanitizer}
STAGES = [*SUITES, *RACES, "models"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("stages", nargs="*", metavar="STAGE", help=f"from {', '.join(STAGES)} (default: all)")
    add("--report", type=Path, default=commands.BUILD, metavar="FOLDER", help="where to add to report.md and log.txt")
    add("--installed", action="store_true", help="check the Thor that is installed, and build none")
    add("--workloads", nargs="+", choices=[*CASES, *ARCHITECTURES], metavar="NAME", help="run only these")
    add("--scale", type=float, default=1, help="multiplies the size of each workload")
    add("--peer-device", choices=["cuda", "cpu"], default="cuda", help="cpu serves only to try this script out")
    add("--pytest", type=shlex.split, default=[], metavar="ARGUMENTS", help="passed on, to choose tests")
    options = parser.parse_args()
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"there is no stage {', '.join(unknown)}. The stages are {', '.join(STAGES)}.")
    return options


def run_stage(stage: str, options: argparse.Namespace, report: Report) -> None:
    report.paragraph(f"## {stage.capitalize()}")
    if stage in SUITES:
        SUITES[stage](report, options.pytest)
        return
    settings = Settings(options.scale, options.peer_device)
    if stage == "models":
        run_models(options.workloads or list(ARCHITECTURES), settings, report)
        return
    race = RACES[stage]
    cases = [case for case in race.cases if case.workload.name in (options.workloads or CASES)]
    run_race(dataclasses.replace(race, cases=cases), settings, report)


def main() -> int:
    options = parse_options()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would take most of the GPU for itself.
    report = Report(options.report)
    report.paragraph(f"# GPU check, {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime())}")
    report.paragraph(f"`{shlex.join(['python', '-m', 'benchmarks.gpu', *sys.argv[1:]])}`")
    if (options.installed or commands.build(report)) and commands.describe_setup(report):
        for stage in options.stages or STAGES:
            run_stage(stage, options, report)
            report.restart_clock()
    report.paragraph(f"**Failed**: {'; '.join(report.failures)}." if report.failures else "**Nothing failed.**")
    print(f"\nThe report is {report.path}.")
    return int(bool(report.failures))


if __name__ == "__main__":
    sys.exit(main())
