"""A build backend that builds the root project once and leaves a central wheel and one kernel wheel for each SM."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import NoReturn

from split_wheel import split

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parents[3]

Settings = dict[str, str | list[str]]


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    """The root's requirements, and CMake and Ninja, which scikit-build-core is not yet here to ask for."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    cmake = "cmake" + project["tool"]["scikit-build"]["cmake"]["version"]
    return [*project["build-system"]["requires"], cmake, "ninja"]


def build_wheel(
    wheel_directory: str, config_settings: Settings | None = None, metadata_directory: str | None = None
) -> str:
    """Returns the central wheel's name: the protocol has room for only one."""
    from scikit_build_core import build

    destination = Path(wheel_directory).resolve()
    suffix = version_suffix(os.environ.get("THOR_DEV_DATE", ""))
    settings = {**(config_settings or {}), "cmake.define.THOR_VERSION_SUFFIX": suffix}

    # Before building, so that a failed build cannot be followed by a release of the one before it.
    for pattern in ("thor_cuda-*.whl", "thor_cuda_kernels_sm*.whl"):
        for earlier in destination.glob(pattern):
            earlier.unlink()

    with tempfile.TemporaryDirectory() as scratch, _working_in(ROOT):
        complete = Path(scratch, build.build_wheel(scratch, settings))
        return split(complete, destination, suffix).name


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings | None = None) -> NoReturn:
    # An installer would take the central wheel alone, and seek its kernel wheels on a public index.
    sys.exit(f"This folder only builds the split wheels: `python -m build --wheel`. To install: `pip install {ROOT}`.")


def build_sdist(sdist_directory: str, config_settings: Settings | None = None) -> NoReturn:
    sys.exit(f"This folder only builds wheels: pass `--wheel`. For the sdist: `python -m build --sdist {ROOT}`.")


def version_suffix(date: str) -> str:
    """What `THOR_DEV_DATE` adds to the version."""
    if not date:
        return ""
    if date == "today":
        date = datetime.now(timezone.utc).strftime("%Y%m%d")
    with contextlib.suppress(ValueError):
        if datetime.strptime(date, "%Y%m%d").strftime("%Y%m%d") == date:
            return f".dev{date}"
    sys.exit(f"THOR_DEV_DATE is {date!r}. It must be `today` or a date written YYYYMMDD.")


@contextlib.contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    previous = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(previous)
