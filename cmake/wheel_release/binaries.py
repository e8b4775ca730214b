"""What a shared library needs and holds. Nothing is loaded, so this works on any processor's wheels."""

from __future__ import annotations

import io
import re
import struct
from dataclasses import dataclass

from elftools.elf.elffile import ELFFile

ELF_MAGIC = b"\x7fELF"
_CUDA_MACHINE = 190
_PROCESSORS = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}


@dataclass(frozen=True)
class Linkage:
    processor: str
    search_paths: list[str]
    symbol_versions: list[str]  # Those it needs from the system, such as `GLIBC_2.28`.


def linkage(library: bytes) -> Linkage:
    elf = ELFFile(io.BytesIO(library))
    search_paths: list[str] = []
    for section in elf.iter_sections("SHT_DYNAMIC"):
        for tag in section.iter_tags():
            search_paths += filter(None, (getattr(tag, "rpath", "") or getattr(tag, "runpath", "")).split(":"))
    needs = [names for section in elf.iter_sections("SHT_GNU_verneed") for _, names in section.iter_versions()]
    machine = elf["e_machine"]
    return Linkage(_PROCESSORS.get(machine, machine), search_paths, [entry.name for names in needs for entry in names])


def cubin_architectures(data: bytes) -> set[int]:
    """The SM of each cubin embedded in `data`."""
    found = set()
    for header in re.finditer(ELF_MAGIC + b"(?=(.{48}))", data, re.DOTALL):
        abi_version, machine, flags = struct.unpack("<4xB9xH28xI", header[1])
        if machine == _CUDA_MACHINE:
            found.add((flags if abi_version < 8 else flags >> 8) & 0xFF)
    return found


def ptx_architectures(data: bytes) -> set[int]:
    """The SM of each PTX module embedded in `data`."""
    return {int(sm) for sm in re.findall(rb"\n\.target\s+sm_(\d+)", data)}
