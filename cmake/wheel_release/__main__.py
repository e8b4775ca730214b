"""The questions that ThorWheelRelease.cmake asks. Answers go to standard output, one a line.

Each imports what it needs, so that `tools` can report a missing package.
"""

from __future__ import annotations

import importlib.util
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

from wheel_release import ReleaseError


def tools() -> list[str]:
    """The folder of this Python's programs."""
    if missing := [name for name in ("auditwheel", "twine") if importlib.util.find_spec(name) is None]:
        install = f"{sys.executable} -m pip install auditwheel patchelf twine"
        raise ReleaseError(f"This Python lacks {' and '.join(missing)}. Run `{install}`.")
    return [sysconfig.get_path("scripts")]


def repair_options(path: str) -> list[str]:
    """The wheel's date, then auditwheel's options."""
    from wheel_release.rules import HOST_LIBRARY, NVIDIA_LIBRARIES, POLICY
    from wheel_release.wheels import Wheel

    wheel = Wheel(Path(path))
    external = [f"--exclude={pattern}" for pattern in (HOST_LIBRARY, *NVIDIA_LIBRARIES)]
    return [str(wheel.date), f"--plat={POLICY}_{wheel.processor}", "--only-plat", *external]


def verify(folder: str) -> list[str]:
    from wheel_release.rules import violations
    from wheel_release.wheels import read_folder

    wheels = read_folder(Path(folder))
    if found := violations(wheels):
        raise ReleaseError("\n".join(found))
    return [f"{wheel.path.name}: {wheel.size / 1e6:.2f} MB" for wheel in wheels]


def pending(folder: str, repository: str) -> list[str]:
    """The files to upload, in order."""
    from wheel_release.index import Index, pending_uploads
    from wheel_release.wheels import read_folder

    return [wheel.path.name for wheel in pending_uploads(read_folder(Path(folder)), Index.configured(repository))]


QUESTIONS: dict[str, Callable[..., list[str]]] = {
    "tools": tools,
    "repair-options": repair_options,
    "verify": verify,
    "pending": pending,
}

if __name__ == "__main__":
    try:
        print(*QUESTIONS[sys.argv[1]](*sys.argv[2:]), sep="\n")
    except ReleaseError as error:
        sys.exit(str(error))
