"""What the build leaves, and the other ways to build: from the sdist and from git."""

import os
import platform
import re
import sys
import tarfile
from datetime import datetime, timezone

import pytest

from installing import conda_program, names_in, pins, python
from releasing import DIST, ROOT, TOOLS, VERSION, WHEELHOUSE, only, run

ARCHITECTURES = [89, 90, 120]
DATED = f"{VERSION}.dev20260102"
# As deep in the tree as `make install` builds, so that ccache finds its objects.
BUILD_ENVIRONMENT = os.environ | {"SKBUILD_BUILD_DIR": "build/wheel"}


def wheel_names(version, python_tags, system, architectures=ARCHITECTURES):
    ending = f"{system}_{platform.machine()}.whl"
    kernels = {f"thor_cuda_kernels_sm{sm}-{version}-py3-none-{ending}" for sm in architectures}
    return {f"thor_cuda-{version}-{python_tags}-{ending}", *kernels}


def libraries_in(wheel):
    return sorted(name for name in names_in(wheel) if ".so" in name)


def test_one_build_leaves_a_central_wheel_and_one_for_each_sm():
    assert set(os.listdir(DIST)) == wheel_names(VERSION, "cp312-abi3", "linux")
    assert set(os.listdir(WHEELHOUSE)) == wheel_names(VERSION, "cp312-abi3", "manylinux_2_28")


def test_the_central_wheel_has_the_host_and_pins_every_backend():
    central = only(DIST.glob("thor_cuda-*"))
    assert libraries_in(central) == ["thor/_thor.abi3.so", "thor/libThor.so"]
    assert set(pins(central)) == {f"thor-cuda-kernels-sm{sm}=={VERSION}" for sm in ARCHITECTURES}
    assert central.stat().st_size <= 5_000_000


def test_the_module_uses_only_the_stable_abi():
    run(TOOLS / "abi3audit", "--strict", only(WHEELHOUSE.glob("thor_cuda-*")))


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (["pip", "install", "--dry-run", "--no-index", "--no-build-isolation"], f"pip install {ROOT}`"),
        (["build", "--no-isolation", "--sdist"], f"--sdist {ROOT}`"),
    ],
    ids=["install", "sdist"],
)
def test_the_split_build_refuses_other_work_with_advice(command, advice):
    process = run(sys.executable, "-m", *command, ROOT / "bindings/python", check=False)
    assert process.returncode != 0
    assert advice in process.stdout


def test_the_dated_setting_takes_today_or_a_real_date(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bindings/python/_backend")
    from split_build import version_suffix

    def today():
        return datetime.now(timezone.utc).strftime(".dev%Y%m%d")

    assert today() <= version_suffix("today") <= today()
    for date in ["1", "2026-01-02", "20261301", "2026012"]:
        with pytest.raises(SystemExit, match=f"THOR_DEV_DATE is '{date}'"):
            version_suffix(date)


def test_make_wheels_says_how_to_get_micromamba(tmp_path):
    environment = {"PATH": os.defpath}
    for program in ["make", "uname", "nproc", "find"]:
        (tmp_path / program).symlink_to(run("sh", "-c", f"command -v {program}", env=environment).stdout.strip())
    process = run("make", "wheels", f"CONDA={tmp_path}/conda", cwd=ROOT, env={"PATH": str(tmp_path)}, check=False)
    assert process.returncode != 0
    assert re.search("needs micromamba.*installation", process.stdout)


def test_the_workflow_and_the_scripts_pass_their_linters():
    shellcheck = conda_program("linters", "shellcheck")
    workflows = list((ROOT / ".github/workflows").iterdir())
    run(conda_program("linters", "actionlint"), f"-shellcheck={shellcheck}", *workflows)
    run(shellcheck, ROOT / ".ci/run", ROOT / "tools/build-wheels")


@pytest.fixture(scope="module")
def dated_wheels(tmp_path_factory):
    """One build that tries every setting: from the sdist, on Python 3.10, dated, and for two architectures."""
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, ROOT)
    with tarfile.open(folder / f"thor_cuda-{VERSION}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    bindings = folder / f"thor_cuda-{VERSION}/bindings/python"
    (bindings / "dist").mkdir()
    (bindings / "dist/thor_cuda_kernels_sm90-0.0.1-py3-none-linux_x86_64.whl").touch()  # From an earlier build.
    settings = {"THOR_DEV_DATE": "20260102", "THOR_SM_ARCHS": "89;120"}
    run(python("3.10"), "-m", "build", "--wheel", cwd=bindings, env=BUILD_ENVIRONMENT | settings)
    return bindings / "dist"


@pytest.fixture(scope="module")
def dated(dated_wheels, new_environment):
    environment = new_environment("3.10")
    environment.pip("install", "--no-index", "--find-links", dated_wheels, f"thor-cuda=={DATED}")
    return environment


def test_the_settings_reach_every_name_and_pin(dated_wheels):
    assert set(os.listdir(dated_wheels)) == wheel_names(DATED, "cp310-cp310", "linux", [89, 120])
    assert set(pins(only(dated_wheels.glob("thor_cuda-*")))) == {
        f"thor-cuda-kernels-sm{sm}=={DATED}" for sm in (89, 120)
    }


def test_the_sdist_builds_and_runs_on_python_3_10(dated, installed):
    report = dated.run_user_program(sm="89,90")
    info = report["info"]
    assert (info["version"], info["python"][:5], info["commit"]) == (DATED, "3.10.", None)
    assert (report["loaded"], report["warnings"]) == (["sm89"], [])
    assert info["source_hash"] == installed.run_user_program()["info"]["source_hash"]
    dated.run("thor", "check")


def test_a_kernel_wheel_of_another_version_is_named_with_the_fix(dated, dated_wheels):
    def install_from(folder):
        dated.pip("install", "--no-index", "--force-reinstall", only(folder.glob("thor_cuda_kernels_sm89-*")))

    install_from(WHEELHOUSE)
    try:
        report = dated.run_user_program(sm="89")
    finally:
        install_from(dated_wheels)
    warning = only(report["warnings"])
    assert re.search(rf"{re.escape(VERSION)}(?!\.dev)", warning)
    assert re.search(rf"`pip install .*thor-cuda-kernels-sm89=={re.escape(DATED)}`", warning)
    assert report["compilations"]["cuda:0"]["sort"] > 0


def test_the_last_commit_builds_from_git_as_one_complete_wheel(tmp_path, new_environment):
    build = ["-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+file://{ROOT}"]
    run(python("3.13"), *build, env=BUILD_ENVIRONMENT)
    wheel = only(tmp_path.iterdir())
    backends = [f"thor/_kernels/sm{sm}/libthor_sm{sm}.so" for sm in ARCHITECTURES]
    assert libraries_in(wheel) == sorted([*backends, "thor/_thor.abi3.so", "thor/libThor.so"])
    assert pins(wheel) == []

    environment = new_environment("3.13")
    environment.pip("install", "--no-index", wheel)
    report = environment.run_user_program(sm="90")
    assert (report["loaded"], report["warnings"]) == (["sm90"], [])
    assert report["info"]["commit"] == run("git", "rev-parse", "HEAD", cwd=ROOT).stdout.strip()
