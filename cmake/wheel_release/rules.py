"""The rules of `verify`. Each yields what is wrong with one wheel, given all the wheels of the release."""

from __future__ import annotations

import base64
import csv
import hashlib
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from wheel_release.binaries import cubin_architectures, ptx_architectures
from wheel_release.wheels import CENTRAL, Wheel

POLICY = "manylinux_2_28"
NEWEST_SYMBOLS = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}
CENTRAL_CEILING = 5_000_000
KERNELS_CEILING = 20_000_000
HOST_LIBRARY = "libThor.so"
NVIDIA_LIBRARIES = [f"lib{name}*" for name in ("cuda", "cublas", "cudnn", "nvrtc", "nvJitLink", "nvvm", "nvidia")]

Problems = Iterator[str]


def one_version(wheel: Wheel, release: list[Wheel]) -> Problems:
    leader = next((other for other in release if other.is_central), release[0])
    if wheel.version != leader.version:
        yield f"is version {wheel.version}, but {leader.path.name} is {leader.version}"
    if (stated := wheel.headers("METADATA")["Version"]) != str(wheel.version):
        yield f"is named for version {wheel.version}, but its METADATA says {stated}"
    for name, data in wheel.binaries.items():
        # The loader compares the strings compiled into these two.
        if (name == f"thor/{HOST_LIBRARY}" or not wheel.is_central) and f"{wheel.version}\0".encode() not in data:
            yield f"{name} was not compiled as version {wheel.version}"


def exact_pins(wheel: Wheel, release: list[Wheel]) -> Problems:
    for requirement in wheel.pins.values():
        if str(requirement.specifier) != f"=={wheel.version}" or requirement.marker:
            yield f"requires `{requirement}`, not `{requirement.name}=={wheel.version}`"
    if wheel.is_central:
        for other in _companions(wheel, release):
            if not other.is_central and other.project not in wheel.pins:
                yield f"does not require {other.project}"


def complete_set(wheel: Wheel, release: list[Wheel]) -> Problems:
    needed = set(wheel.pins) if wheel.is_central else {CENTRAL}
    for project in sorted(needed - {other.project for other in _companions(wheel, release)}):
        yield f"there is no {project} wheel for {wheel.processor}"


def one_backend(wheel: Wheel, release: list[Wheel]) -> Problems:
    expected = f"thor_cuda_kernels_sm{wheel.sm}/libthor_sm{wheel.sm}.so"
    if not wheel.is_central and list(wheel.binaries) != [expected]:
        yield f"must hold {expected} and no other library, but holds {', '.join(wheel.binaries) or 'none'}"


def own_architecture(wheel: Wheel, release: list[Wheel]) -> Problems:
    if wheel.is_central:
        return
    for name, data in wheel.binaries.items():
        for kind, found in (("cubins", cubin_architectures(data)), ("PTX", ptx_architectures(data))):
            if found != {wheel.sm}:
                listed = ", ".join(f"sm_{sm}" for sm in sorted(found)) or "no GPU"
                yield f"{name} must hold {kind} for sm_{wheel.sm} alone, but holds {kind} for {listed}"


def no_backend_in_central(wheel: Wheel, release: list[Wheel]) -> Problems:
    if wheel.is_central:
        for name, data in wheel.files.items():
            if name.startswith("thor/_kernels/") or cubin_architectures(data):
                yield f"{name} belongs in a kernel wheel"


def one_host_library(wheel: Wheel, release: list[Wheel]) -> Problems:
    expected = [f"thor/{HOST_LIBRARY}"] if wheel.is_central else []
    found = _named(wheel, "libThor[.-]*")
    if found != expected:
        yield f"must hold {''.join(expected) or f'no {HOST_LIBRARY}'}, but holds {', '.join(found) or 'none'}"


def no_nvidia_library(wheel: Wheel, release: list[Wheel]) -> Problems:
    for name in _named(wheel, *NVIDIA_LIBRARIES):
        yield f"{name} is NVIDIA's, and must stay outside"


def manylinux(wheel: Wheel, release: list[Wheel]) -> Problems:
    expected = f"{POLICY}_{wheel.processor}"
    if {tag.platform for tag in wheel.tags} != {expected}:
        yield f"must be tagged {expected} alone"
    if (stated := set(wheel.headers("WHEEL").get_all("Tag", []))) != set(map(str, wheel.tags)):
        yield f"its WHEEL file has other tags than its name: {', '.join(sorted(stated))}"
    for name, links in wheel.linkages.items():
        if links.processor != wheel.processor:
            yield f"{name} is code for {links.processor}"
        for version in filter(_is_too_new, links.symbol_versions):
            yield f"{name} needs {version}, which {POLICY} does not promise"


def relative_search_paths(wheel: Wheel, release: list[Wheel]) -> Problems:
    for name, links in wheel.linkages.items():
        for path in links.search_paths:
            if not path.startswith("$ORIGIN"):
                yield f"{name} looks for libraries in {path}"


def size_ceiling(wheel: Wheel, release: list[Wheel]) -> Problems:
    ceiling = CENTRAL_CEILING if wheel.is_central else KERNELS_CEILING
    if wheel.size > ceiling:
        yield f"has {wheel.size:,} bytes, over the ceiling of {ceiling:,}"


def intact_record(wheel: Wheel, release: list[Wheel]) -> Problems:
    record = f"{wheel.information}/RECORD"
    listed = {row[0]: row[1:] for row in csv.reader(wheel.files[record].decode().splitlines()) if row}
    for name in sorted((listed.keys() | wheel.files.keys()) - {record}):
        if name not in listed:
            yield f"{name} is not in RECORD"
        elif name not in wheel.files:
            yield f"{name} is in RECORD, but missing"
        elif listed[name] != _record_entry(wheel.files[name]):
            yield f"{name} differs from its hash or size in RECORD"


RULES: dict[str, Callable[[Wheel, list[Wheel]], Problems]] = {
    "version": one_version,
    "pins": exact_pins,
    "complete": complete_set,
    "one-backend": one_backend,
    "architecture": own_architecture,
    "central": no_backend_in_central,
    "host-library": one_host_library,
    "nvidia": no_nvidia_library,
    "platform": manylinux,
    "rpath": relative_search_paths,
    "size": size_ceiling,
    "record": intact_record,
}


def violations(release: list[Wheel]) -> list[str]:
    return [
        f"{wheel.path.name}: [{name}] {problem}"
        for wheel in release
        for name, rule in RULES.items()
        for problem in rule(wheel, release)
    ]


def _companions(wheel: Wheel, release: list[Wheel]) -> list[Wheel]:
    return [other for other in release if other.processor == wheel.processor]


def _named(wheel: Wheel, *patterns: str) -> list[str]:
    return [name for name in wheel.files if any(fnmatchcase(PurePosixPath(name).name, one) for one in patterns)]


def _is_too_new(version: str) -> bool:
    parts = re.fullmatch(r"([A-Z]+)_([\d.]+)", version)
    if parts is None or parts[1] not in NEWEST_SYMBOLS:
        return False
    return tuple(map(int, parts[2].split("."))) > NEWEST_SYMBOLS[parts[1]]


def _record_entry(data: bytes) -> list[str]:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return [f"sha256={digest}", str(len(data))]
