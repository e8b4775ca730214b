"""A wheel file, read into memory."""

from __future__ import annotations

import calendar
import email
import re
import zipfile
import zlib
from email.message import Message
from functools import cached_property
from pathlib import Path

from elftools.common.exceptions import ELFError
from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from wheel_release import ReleaseError
from wheel_release.binaries import ELF_MAGIC, Linkage, linkage

CENTRAL = "thor-cuda"
KERNELS = re.compile(r"thor-cuda-kernels-sm(\d+)")


class Wheel:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        try:
            self.project, self.version, _, self.tags = parse_wheel_filename(path.name)
            with zipfile.ZipFile(path) as archive:
                entries = [entry for entry in archive.infolist() if not entry.is_dir()]
                self.files = {entry.filename: archive.read(entry) for entry in entries}
        except (InvalidWheelFilename, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ReleaseError(f"{path.name}: [archive] is not a readable wheel: {error}") from None
        self.date = max((calendar.timegm(entry.date_time) for entry in entries), default=0)

        kernels = KERNELS.fullmatch(self.project)
        if not kernels and self.project != CENTRAL:
            raise ReleaseError(f"{path.name}: [archive] is not one of Thor's wheels")
        self.sm = int(kernels[1]) if kernels else None
        self.is_central = not kernels

        self.information = f"{self.project.replace('-', '_')}-{self.version}.dist-info"
        for name in ("METADATA", "WHEEL", "RECORD"):
            if f"{self.information}/{name}" not in self.files:
                raise ReleaseError(f"{path.name}: [archive] has no {self.information}/{name}")

        self.binaries = {name: data for name, data in self.files.items() if data.startswith(ELF_MAGIC)}
        self.linkages: dict[str, Linkage] = {}
        for name, data in self.binaries.items():
            try:
                self.linkages[name] = linkage(data)
            except ELFError as error:
                raise ReleaseError(f"{path.name}: [archive] {name} cannot be read: {error}") from None

    @property
    def processor(self) -> str:
        return re.sub(r"^[a-z]*linux(\d+|_\d+_\d+)?_", "", min(tag.platform for tag in self.tags))

    def headers(self, name: str) -> Message:
        return email.message_from_bytes(self.files[f"{self.information}/{name}"])

    @cached_property
    def pins(self) -> dict[str, Requirement]:
        """Its requirements on kernel wheels, exact or not."""
        requirements = map(Requirement, self.headers("METADATA").get_all("Requires-Dist", []))
        named = {str(canonicalize_name(requirement.name)): requirement for requirement in requirements}
        return {project: requirement for project, requirement in named.items() if KERNELS.fullmatch(project)}


def read_folder(folder: Path) -> list[Wheel]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    if not paths:
        raise ReleaseError(f"{folder} has no wheels. The `repair` action fills it.")
    return [Wheel(path) for path in paths]
