"""Thor's declarations of cuDNN and cuBLASLt, and the stand-ins' numbers, against NVIDIA's own headers.

`make test-headers` fetches the headers, without the libraries, and names their folder in `NVIDIA_HEADERS`.
"""

import os
import re
import subprocess
from pathlib import Path

from stand_ins import constants

HERE = Path(__file__).parent
SOURCES = HERE.parents[1] / "src"
CHECKS = (HERE / "libraries_check.cpp").read_text()


def compiles(source):
    prefix = Path(os.environ["NVIDIA_HEADERS"])
    folders = [f"-isystem{folder}" for folder in [prefix / "include", *prefix.glob("targets/*/include")]]
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", f"-I{SOURCES}", *folders, "-xc++", "-"]
    return subprocess.run(command, input=source.encode(), cwd=HERE, check=False).returncode == 0


def test_the_calls_match_nvidias_declarations():
    assert compiles(CHECKS)


def test_a_wrong_declaration_would_not_compile():
    assert not compiles(
        CHECKS.replace("THOR_CUDNN_FUNCTIONS(CHECK_FUNCTION)", "CHECK_FUNCTION(_, cudnnCreate, int(int*))")
    )


def test_every_enumerator_is_checked():
    for library in ("cudnn", "cublas"):
        header = (SOURCES / f"cuda/libraries/{library}_api.h").read_text()
        for enumeration, body in re.findall(r"enum class (\w+) : \w+ \{(.*?)\}", header, re.DOTALL):
            for name in re.findall(r"(\w+) =", body):
                assert f"SAME_VALUE({library}::{enumeration}::{name}," in CHECKS


def test_the_stand_ins_use_nvidias_numbers():
    checks = [f"static_assert({name} == {value});" for name, value in vars(constants).items() if name.isupper()]
    assert compiles("\n".join(["#include <cublasLt.h>", "#include <cudnn.h>", *checks]))
