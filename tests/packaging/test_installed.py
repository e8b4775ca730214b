"""The release wheels, installed as a user would install them."""

import json
import platform
import re
import zipfile

import pytest

from installing import python
from releasing import ROOT, VERSION, WHEELHOUSE, only


def test_a_fused_expression_runs_with_no_compiler(installed):
    report = installed.run_user_program()
    assert report["fused_kernels"] == report["compilations"]["cpu"]["fused"] == 1
    assert report["cached"]
    assert report["info"]["version"] == VERSION
    for name, backend in report["info"]["backends"].items():
        assert backend["path"].endswith(f"site-packages/thor_cuda_kernels_{name}/libthor_{name}.so")
    assert set(report["info"]["backends"]) == {"sm89", "sm90", "sm120"}


def test_the_central_wheel_ships_its_types():
    with zipfile.ZipFile(only(WHEELHOUSE.glob("thor_cuda-*"))) as wheel:
        assert {"thor/py.typed", "thor/_thor.pyi", "thor/_build.pyi"} <= set(wheel.namelist())


@pytest.mark.parametrize(
    ("sm", "backends"),
    [("89", ["sm89"]), ("90", ["sm90"]), ("120", ["sm120"]), ("89,120", ["sm120", "sm89"]), ("80", [])],
)
def test_each_gpu_loads_its_own_backend_and_no_other(installed, sm, backends):
    report = installed.run_user_program(sm=sm)
    assert (report["loaded_before_use"], report["loaded"], report["warnings"]) == ([], backends, [])
    assert sorted(name for name, state in report["info"]["backends"].items() if state["loaded"]) == backends
    for number, _ in enumerate(sm.split(",")):
        compilations = report["compilations"][f"cuda:{number}"]
        assert compilations["fused"] == 1
        assert (compilations["sort"] == 0, compilations["cumsum"] == 0) == (bool(backends), bool(backends))


def test_thor_info_says_which_gpus_have_a_backend(installed):
    text = installed.run("thor", "info", sm="89,80").stdout
    assert re.search(r"cuda:0 .*uses the sm89 backend", text)
    assert re.search(r"cuda:1 .*no backend for sm_80.*compiled at run time", text)
    assert re.search(r"driver +/.*libcuda.so.* \(CUDA 1\d\.\d+\)", text)
    assert re.search(r"nvrtc +/.*site-packages/nvidia/.*libnvrtc.so.* \(CUDA 12\.\d+\)", text)


def test_a_missing_kernel_wheel_is_named_with_the_fix(installed):
    installed.pip("uninstall", "--yes", "thor-cuda-kernels-sm90")
    try:
        report = installed.run_user_program(sm="90")
        check = installed.run("thor", "check", "cuda", sm="90", check=False)
    finally:
        installed.pip("install", "--no-index", only(WHEELHOUSE.glob("thor_cuda_kernels_sm90-*")))
    fix = rf"`pip install .*thor-cuda-kernels-sm90=={re.escape(VERSION)}`"
    assert re.search(fix, only(report["warnings"]))
    assert check.returncode == 1
    assert re.search(f"FAILED: .*{fix}", check.stdout)


def test_the_wheels_run_on_glibc_2_28(installed):
    """The toolchain's own C library stands in for an old distribution."""
    toolchain = ROOT / "build/conda/toolchain"
    system = toolchain / f"{platform.machine()}-conda-linux-gnu/sysroot"
    folders = [system / "lib64", system / "usr/lib64", toolchain / "lib", python("3.12").parents[1] / "lib"]
    loader = [only(system.glob("lib64/ld-linux-*.so.?")), "--library-path", ":".join(map(str, folders))]
    program = "import os; print(os.confstr('CS_GNU_LIBC_VERSION')); import user_program"
    version, report = installed.run(*loader, installed.bin / "python", "-c", program).stdout.splitlines()
    assert version == "glibc 2.28"
    assert json.loads(report)["compilations"]["cpu"]["fused"] == 1


def test_errors_cross_from_the_library_with_their_type(installed):
    """Each library has its own copy of libstdc++ in these wheels."""
    process = installed.run("python", "-c", "import thor; thor.eval(thor.ones(3)[thor.asarray([5])])", check=False)
    assert process.stdout.splitlines()[-1].startswith("IndexError")


def test_the_wheels_built_for_3_12_run_on_3_13(new_environment):
    environment = new_environment("3.13")
    environment.pip("install", "--no-index", "--find-links", WHEELHOUSE, f"thor-cuda=={VERSION}")
    report = environment.run_user_program(sm="120")
    assert (report["info"]["python"][:5], report["loaded"]) == ("3.13.", ["sm120"])
    checked = environment.run("thor", "check", sm="120").stdout
    assert re.findall(r"^(cpu|cuda:0):", checked, re.MULTILINE) == ["cpu", "cuda:0"]
