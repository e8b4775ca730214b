"""The backend libraries, and how the loader picks and checks them."""

import ctypes
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from thor import _backends, _thor

ROOT = Path(__file__).parents[2]
VERSION = _thor.version
ARCHITECTURES = [int(name.removeprefix("sm")) for name in _backends.report()]

#: Its arguments are a folder to use as `thor/_kernels`, then devices to run on or targets to plan for.
SCRIPT = """
import json, sys, warnings, numpy as np, thor
from thor import _backends

_backends._BUNDLED = sys.argv[1]
x = np.random.default_rng(0).integers(-99, 99, (3, 50)).astype("float32")
function = lambda x: (np.sort(x), np.cumsum(x, 1))
mapped = lambda: sorted({line[-9:-4].strip("_") for line in open("/proc/self/maps") if "libthor_sm" in line})
thor.build_info()
assert mapped() == []
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for place in sys.argv[2:]:
        if place.startswith("sm_"):
            thor.jit(function).plan(x, target=place)
        else:
            np.testing.assert_equal(thor.jit(function, device=place)(x), function(x))
stats = thor.stats()
print(json.dumps({
    "mapped": mapped(),
    "report": _backends.report(),
    "warnings": [str(warning.message) for warning in caught],
    "compiled": stats["compilations"] + stats["disk_hits"],
}))
"""


def run(*places, bundled=_backends._BUNDLED, site=None, emulate=None):
    environment = dict(os.environ)
    if site:
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    emulator = [ROOT / "tests/emulator/run", "--sm", emulate] if emulate else []
    command = [*emulator, sys.executable, "-c", SCRIPT, bundled, *places]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True, timeout=300).stdout)


def library(sm):
    return Path(_backends.locate(sm)).read_bytes()


def install_wheel(site, contents, version=VERSION):
    (site / "thor_cuda_kernels_sm89").mkdir()
    (site / "thor_cuda_kernels_sm89/__init__.py").write_text("raise ImportError('the loader need not import this')")
    (site / "thor_cuda_kernels_sm89/libthor_sm89.so").write_bytes(contents)
    (record := site / f"thor_cuda_kernels_sm89-{version}.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: thor-cuda-kernels-sm89\nVersion: {version}\n")


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("gpus", "backends"),
    [("89", ["sm89"]), ("120", ["sm120"]), ("89,120", ["sm120", "sm89"]), ("121", ["sm120"]), ("80", []), ("100", [])],
)
def test_each_device_loads_its_own_backend_and_no_other(gpus, backends):
    outcome = run(*(f"cuda:{k}" for k in range(len(gpus.split(",")))), emulate=gpus)
    assert outcome["mapped"] == backends
    assert sorted(name for name, backend in outcome["report"].items() if backend["loaded"]) == backends
    assert outcome["compiled"] == (0 if backends else 2)
    assert outcome["warnings"] == []


def test_a_cubin_serves_only_its_own_major_version_upwards():
    served = {sm: _backends.serving(f"sm_{sm}") for sm in (80, 86, 89, 90, 100, 120, 121)}
    assert served == {80: None, 86: None, 89: "sm89", 90: "sm90", 100: None, 120: "sm120", 121: "sm120"}


def test_a_kernel_wheel_is_used_when_no_backend_is_bundled(tmp_path):
    install_wheel(tmp_path, library(89))
    for bundled, folder in [(tmp_path / "nothing", tmp_path), (_backends._BUNDLED, _backends._BUNDLED)]:
        outcome = run("sm_89", bundled=bundled, site=tmp_path)
        assert (outcome["mapped"], outcome["warnings"]) == (["sm89"], [])
        assert Path(outcome["report"]["sm89"]["path"]).is_relative_to(folder)


def replaced(contents, old, new):
    assert contents.count(old) == 1
    return contents.replace(old, new)


def with_a_flipped_bit(contents):
    at = contents.index(b"\x7fELF", 1) + 1000
    return contents[:at] + bytes([contents[at] ^ 1]) + contents[at + 1 :]


def compiled(source):
    command = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-xc++", "-", "-o", "library.so"]
    subprocess.run(command, input=source.encode(), check=True)
    return Path("library.so").read_bytes()


OTHER_VERSION = "9" + VERSION[1:]
OTHER_ABI = f"""
struct {{ unsigned abi = 77; const char* version = "{VERSION}"; }} backend;
extern "C" void* thor_backend() {{ return &backend; }}
"""
FAULTS = {
    f"is version {OTHER_VERSION}": lambda: replaced(
        library(89), f"{VERSION}\0".encode(), f"{OTHER_VERSION}\0".encode()
    ),
    "has ABI 77 instead of 1": lambda: compiled(OTHER_ABI),
    "built from other sources": lambda: replaced(library(89), contents_of(89).common_digest, b"0" * 16),
    "holds code for sm_90": lambda: library(90),
    "fails its checksum": lambda: with_a_flipped_bit(library(89)),
    "the file is cut short": lambda: library(89)[:100_000],
    "lacks thor_backend": lambda: compiled("int unrelated;"),
    "is damaged": lambda: b"",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_kernel_wheel_is_refused_once_with_both_versions_and_the_fix(tmp_path, monkeypatch, fault):
    monkeypatch.chdir(tmp_path)
    version = OTHER_VERSION if OTHER_VERSION in fault else VERSION
    install_wheel(tmp_path, FAULTS[fault](), version)
    outcome = run("sm_89", "sm_89", bundled=tmp_path / "nothing", site=tmp_path)
    (message,) = outcome["warnings"]
    assert fault in message
    assert message.startswith(f"Thor {VERSION} ")
    assert f"thor-cuda-kernels-sm89 {version} is installed" in message
    assert f"`pip install --force-reinstall --no-deps thor-cuda-kernels-sm89=={VERSION}`" in message
    assert outcome["mapped"] == []
    assert (outcome["report"]["sm89"]["loaded"], outcome["report"]["sm89"]["problem"]) == (False, message)


@pytest.mark.emulator
@pytest.mark.parametrize("fault", ["is not installed", f"is version {OTHER_VERSION}", "fails its checksum"])
def test_a_gpu_whose_backend_is_unusable_still_works(tmp_path, fault):
    if fault in FAULTS:
        install_wheel(tmp_path, FAULTS[fault]())
    outcome = run("cuda", "cuda", bundled=tmp_path / "nothing", site=tmp_path, emulate="89")
    assert outcome["compiled"] == 2
    (message,) = outcome["warnings"]
    assert fault in message
    assert f"`pip install --force-reinstall --no-deps thor-cuda-kernels-sm89=={VERSION}`" in message


def test_a_bad_bundled_backend_asks_for_thor_itself(tmp_path):
    (tmp_path / "sm89").mkdir()
    (tmp_path / "sm89/libthor_sm89.so").write_text("not a library")
    (message,) = run("sm_89", bundled=tmp_path)["warnings"]
    assert f"`pip install --force-reinstall thor-cuda=={VERSION}`" in message


class Image(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_char_p),
        ("bytes", ctypes.c_void_p),
        *((name, ctypes.c_uint32) for name in ("cubin_size", "ptx_size", "checksum")),
    )


class Contents(ctypes.Structure):
    _fields_ = (
        ("abi", ctypes.c_uint32),
        ("version", ctypes.c_char_p),
        ("common_digest", ctypes.c_char_p),
        ("sm", ctypes.c_int32),
        ("tuning", ctypes.c_void_p),
        ("images", ctypes.POINTER(Image)),
        ("image_count", ctypes.c_uint32),
    )


def contents_of(sm):
    describe = ctypes.CDLL(_backends.locate(sm)).thor_backend
    describe.restype = ctypes.POINTER(Contents)
    return describe().contents


@pytest.mark.parametrize("sm", ARCHITECTURES)
def test_each_kernel_is_a_module_of_its_own_as_cubin_and_ptx(sm):
    contents = contents_of(sm)
    images = contents.images[: contents.image_count]
    assert {b"Scan<f32,f32>", b"MergeSort<u32>", b"Reduce<Add,f32,f32>"} <= {image.kernel for image in images}
    for image in images:
        ptx = ctypes.string_at(image.bytes + image.cubin_size, image.ptx_size).decode()
        assert ctypes.string_at(image.bytes, 4) == b"\x7fELF"
        assert re.findall(r"^\.target (\w+)", ptx, re.MULTILINE) == [f"sm_{sm}"]
        assert ptx.count(".entry ") == 1
    assert b"libThor.so" not in library(sm)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("float kept[99]; for (int k = 0; k < n; ++k) kept[k] = x[k]; x[0] = kept[n / 2];", "[Ll]ocal memory"),
        (
            "float kept[99];\n#pragma unroll\nfor (int k = 0; k < 99; ++k) kept[k] = x[k];\n"
            "#pragma unroll\nfor (int k = 0; k < 99; ++k) x[k] = kept[98 - k];",
            "spilled",
        ),
    ],
    ids=["stack", "spills"],
)
def test_a_kernel_that_spills_fails_the_build(tmp_path, monkeypatch, body, complaint):
    monkeypatch.syspath_prepend(ROOT / "kernels")
    from generator import nvrtc

    source = f'extern "C" __global__ void __launch_bounds__(1024) heavy(volatile float* x, int n) {{ {body} }}'
    with pytest.raises(SystemExit, match=complaint):
        nvrtc.compile_kernel(source, "heavy", 89, tmp_path)
