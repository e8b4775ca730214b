"""Turns one complete wheel into a central wheel and a kernel wheel for each backend."""

from __future__ import annotations

import email
import shutil
import subprocess
import sys
import tempfile
from email.message import Message
from pathlib import Path

_SHARED_FIELDS = ("Metadata-Version", "Version", "License-Expression", "License-File", "Requires-Python")


def split(complete: Path, destination: Path, version_suffix: str) -> Path:
    """Writes the wheels in `destination`, and returns the central one."""
    name, version, python, abi, platform = complete.stem.split("-")
    destination.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        _wheel("unpack", complete, "--dest", scratch)
        tree = Path(scratch, f"{name}-{version}")
        built = tree / f"{name}-{version}.dist-info"
        version += version_suffix
        information = built.rename(tree / f"{name}-{version}.dist-info")

        metadata = email.message_from_string((information / "METADATA").read_text(encoding="utf-8"))
        metadata.replace_header("Version", version)
        for backend in sorted(tree.glob("thor/_kernels/sm*")):
            kernel_tree = Path(scratch, backend.name)
            project = _make_kernel_tree(kernel_tree, backend, metadata, information / "licenses", platform)
            metadata["Requires-Dist"] = f"{project}=={version}"
            _wheel("pack", kernel_tree, "--dest-dir", destination)

        headers = "".join(f"{field}: {value}\n" for field, value in metadata.raw_items())
        (information / "METADATA").write_text(f"{headers}\n{metadata.get_payload()}", encoding="utf-8")
        _wheel("pack", tree, "--dest-dir", destination)
    return destination / f"{name}-{version}-{python}-{abi}-{platform}.whl"


def _make_kernel_tree(tree: Path, backend: Path, central: Message, licenses: Path, platform: str) -> str:
    """Moves `backend` into a new unpacked wheel, and returns that project's name."""
    package = f"thor_cuda_kernels_{backend.name}"
    project = package.replace("_", "-")
    summary = f"Thor's precompiled CUDA kernels for sm_{backend.name.removeprefix('sm')}"

    information = tree / f"{package}-{central['Version']}.dist-info"
    shutil.copytree(licenses, information / "licenses")
    backend.rename(tree / package)
    (tree / package / "__init__.py").write_text(f'"""{summary}."""\n')

    shared = "".join(f"{field}: {value}\n" for field in _SHARED_FIELDS for value in central.get_all(field, []))
    (information / "METADATA").write_text(
        f"{shared}Name: {project}\nSummary: {summary}\nDescription-Content-Type: text/markdown\n\n"
        f"{summary}. Installing `{central['Name']}` brings the version that it needs.\n"
    )
    (information / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: thor\nRoot-Is-Purelib: false\nTag: py3-none-{platform}\n"
    )
    return project


def _wheel(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "wheel", *arguments], check=True)
