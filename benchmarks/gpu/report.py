"""The report, which is on disk after each line, since the machine may be taken away at any moment."""

from __future__ import annotations

import time
from collections.abc import Iterable
from pathlib import Path

# With a margin, a stage ends within ten minutes.
STAGE_SECONDS = 550


class Report:
    """Adds to `report.md` in `folder`, and keeps the commands' output beside it in `log.txt`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self.log_path = folder / "report.md", folder / "log.txt"
        self.failures: list[str] = []
        self.restart_clock()

    def restart_clock(self) -> None:
        self._deadline = time.monotonic() + STAGE_SECONDS

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    def line(self, text: str) -> None:
        print(text, flush=True)
        with self.path.open("a") as file:
            print(text, file=file)

    def paragraph(self, text: str) -> None:
        self.line(f"\n{text}")

    def row(self, cells: Iterable[str]) -> None:
        self.line(f"| {' | '.join(cells)} |")

    def table(self, headings: list[str]) -> None:
        self.line("")
        self.row(headings)
        self.row(["---", *["--:"] * (len(headings) - 1)])

    def log(self, text: str) -> None:
        with self.log_path.open("a") as file:
            print(text, file=file)
