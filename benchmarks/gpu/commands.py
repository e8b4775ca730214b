"""The parts that are other programs: the build, the tests and the sanitizer."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.gpu import driver
from benchmarks.gpu.report import Report

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "gpu-check"
CORES = len(os.sched_getaffinity(0))
PYTEST = [sys.executable, "-m", "pytest", "--device=cuda", "--quiet", "--tb=short", "-p", "no:cacheprovider"]
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
SANITIZED_SHARES = 16  # Each tool takes a different one.
QUOTED_LINES = 25


class Command:
    """Starts at once. Its output goes to the log when it ends."""

    def __init__(self, title: str, words: Sequence[str | Path]) -> None:
        self.title, self.words, self.start = title, list(map(str, words)), time.monotonic()
        self._output = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            self.words, cwd=ROOT, stdout=self._output, stderr=subprocess.STDOUT, start_new_session=True
        )

    def finish(self, report: Report) -> tuple[str, list[str]]:
        """What went wrong, if anything, and the lines of output."""
        try:
            status = self._process.wait(report.seconds_left)
            problem = f"failed with status {status}" if status else ""
        except subprocess.TimeoutExpired:
            problem = "ran out of time"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        with self._output as file:
            file.seek(0)
            output = file.read()
        report.log(f"$ {shlex.join(self.words)}\n{output}")
        return problem, output.strip().splitlines()

    def check(self, report: Report, quoted: int = 1) -> bool:
        """Reports how it ended, with its last lines."""
        problem, lines = self.finish(report)
        ending = "\n".join(lines[-(QUOTED_LINES if problem else quoted) :])
        seconds = time.monotonic() - self.start
        report.paragraph(f"{self.title}: **{problem or 'passed'}** after {seconds:.0f} s.\n```\n{ending}\n```")
        if problem:
            report.failures.append(self.title)
        return not problem


def build(report: Report) -> bool:
    """Builds with what is installed, and makes the result the Thor that later processes import."""
    try:
        sm = driver.architecture()
    except OSError as error:
        report.paragraph(f"This needs an NVIDIA GPU and its driver: {error}. Without one, use `make test-emulated`.")
        report.failures.append("Opening the GPU")
        return False
    backends = [str(older) for older in range(sm // 10 * 10, sm + 1) if (ROOT / "kernels" / f"sm{older}").is_dir()]
    os.environ.setdefault("THOR_SM_ARCHS", ";".join(backends))  # The others could not run here.
    site = BUILD / "site"
    shutil.rmtree(site, ignore_errors=True)
    offline = ["--no-build-isolation", "--no-deps", "--no-index", "--disable-pip-version-check"]
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        *offline,
        "--target",
        str(site),
        f"-Cbuild-dir={BUILD / 'cmake'}",
        ".",
    ]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    sys.path.insert(0, str(site))
    return Command("The build", install).check(report)


def describe_setup(report: Report) -> bool:
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total,power.limit", "--format=csv"]
        report.paragraph("\n".join(["```", *Command("nvidia-smi", query).finish(report)[1], "```"]))
    script = "import sys, thor; print(sys.version, thor.__file__, thor.devices(), sep='\\n'); thor.Stream('cuda')"
    return Command("Opening the GPU", [sys.executable, "-c", script]).check(report, quoted=QUOTED_LINES)


def _workers(share: int = 1) -> str:
    return f"--numprocesses={max(1, min(CORES, 12) // share)}"


def run_tests(report: Report, selection: Sequence[str]) -> None:
    Command("The tests", [*PYTEST, _workers(), "--dist=worksteal", "-m", "not gpu", *selection]).check(report)


def run_library_tests(report: Report, selection: Sequence[str]) -> None:
    Command("The tests with other GPU libraries", [*PYTEST, "-rfEs", "-m", "gpu", *selection]).check(report, quoted=10)


def run_sanitizer(report: Report, selection: Sequence[str]) -> None:
    """Where the sanitizer itself does not work, the report says so, and that is no failure of Thor's."""
    program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not program:
        report.paragraph("**Not run**: compute-sanitizer is not installed.")
        return
    # Some tests provoke errors from the driver's API.
    sanitizer = [program, "--error-exitcode=99", "--target-processes=all", "--report-api-errors=no"]
    trial = "from benchmarks.gpu import driver; driver.allocate(1)"
    problem, lines = Command("A trial", [*sanitizer, sys.executable, "-c", trial]).finish(report)
    if problem:
        report.paragraph(
            "\n".join([f"**Not run**: compute-sanitizer {problem} on a trial.", "```", *lines[-5:], "```"])
        )
        return
    tests = [*PYTEST, _workers(len(SANITIZER_TOOLS)), "-m", "not gpu", *selection]
    commands = [
        Command(tool, [*sanitizer, f"--tool={tool}", *tests, f"--sample={share}/{SANITIZED_SHARES}"])
        for share, tool in enumerate(SANITIZER_TOOLS, 1)
    ]
    for command in commands:
        command.check(report, quoted=2)
