"""The machine code of GEMM and attention in each installed backend, read with NVIDIA's disassembler."""

import importlib.metadata
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest

from support.gpu import TARGETS
from thor import _backends


def tool(name):
    (path,) = (file for file in importlib.metadata.files(f"nvidia-cuda-{name}") if file.name == name)
    return Path(path.locate())


def cubins(library):
    """A cubin ends with its program headers or its section headers."""
    for found in re.finditer(rb"\x7fELF.{14}\xbe\x00", library, re.DOTALL):
        programs, sections = struct.unpack_from("<QQ", library, found.start() + 32)
        program_size, program_count, section_size, section_count = struct.unpack_from(
            "<4H", library, found.start() + 54
        )
        size = max(programs + program_size * program_count, sections + section_size * section_count)
        yield library[found.start() : found.start() + size]


def dump(option, path):
    environment = {**os.environ, "NVDISASM_PATH": str(tool("nvdisasm").parent)}
    command = [tool("cuobjdump"), option, path]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stdout


@pytest.mark.parametrize("target", TARGETS)
def test_a_backend_uses_tensor_cores_for_halves_alone_and_spills_nothing(target, tmp_path):
    library = Path(_backends.report()[target.replace("_", "")]["path"]).read_bytes()
    path = tmp_path / "kernel.cubin"
    unseen = {("Gemm", "f16"), ("Attention", "bf16"), ("Gemm", "f32")}  # Disassembling one kernel takes a second.
    for cubin in cubins(library):
        found = re.search(r"thor_(Gemm|Attention)_[A-Za-z]+_(b?f\d+)\w*", cubin.decode("latin-1"))
        if not found:
            continue
        path.write_bytes(cubin)
        assert re.search(r"STACK:0 .*LOCAL:0 ", dump("--dump-resource-usage", path)), found[0]
        if found.groups() in unseen:
            unseen.remove(found.groups())
            instructions = set(re.findall(r"\b(?:HMMA|LDSM|LDGSTS|LDL|STL)\b", dump("--dump-sass", path)))
            assert instructions == ({"LDGSTS"} if found[2] == "f32" else {"HMMA", "LDSM", "LDGSTS"}), found[0]
    assert not unseen
