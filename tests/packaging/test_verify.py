"""Each rule of `verify`, seen refusing a wheel that was broken that way."""

import contextlib
import os
import platform
import random
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from releasing import TOOLS, VERSION, WHEELHOUSE, only, run

CENTRAL = "thor_cuda"
SM89 = "thor_cuda_kernels_sm89"
SM120 = "thor_cuda_kernels_sm120"
BACKEND = f"{SM89}/libthor_sm89.so"
OTHER_VERSION = "9" + VERSION[1:]
PROCESSOR = platform.machine()


def wheel(tree, project):
    return only(tree.wheelhouse.glob(f"{project}-*"))


def backend(sm):
    with zipfile.ZipFile(only(WHEELHOUSE.glob(f"thor_cuda_kernels_sm{sm}-*"))) as archive:
        return archive.read(f"thor_cuda_kernels_sm{sm}/libthor_sm{sm}.so")


@contextlib.contextmanager
def unpacked(tree, project):
    """Packs the wheel again afterwards, with a true RECORD, so that only the intended rule is broken."""
    path = wheel(tree, project)
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(path, folder, "zip")
        path.unlink()
        yield Path(folder)
        run(sys.executable, "-m", "wheel", "pack", folder, "--dest-dir", tree.wheelhouse)


def replace(path, old, new):
    data = path.read_bytes()
    assert old.encode() in data
    path.write_bytes(data.replace(old.encode(), new.encode()))


def editing(project, pattern, old, new):
    def damage(tree):
        with unpacked(tree, project) as folder:
            replace(only(folder.glob(pattern)), old, new)

    return damage


def writing(project, name, contents):
    def damage(tree):
        with unpacked(tree, project) as folder:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(contents())

    return damage


def deleting(project, name):
    def damage(tree):
        with unpacked(tree, project) as folder:
            (folder / name).unlink()

    return damage


def behind_the_record(change):
    def damage(tree):
        with zipfile.ZipFile(wheel(tree, CENTRAL)) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        change(files)
        with zipfile.ZipFile(wheel(tree, CENTRAL), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)

    return damage


def another_version(tree):
    with unpacked(tree, SM89) as folder:
        information = only(folder.glob("*.dist-info")).rename(folder / f"{SM89}-{OTHER_VERSION}.dist-info")
        replace(information / "METADATA", VERSION, OTHER_VERSION)


def another_processor(tree):
    with unpacked(tree, SM89) as folder, (folder / BACKEND).open("r+b") as library:
        library.seek(18)  # e_machine
        library.write(bytes([183 if PROCESSOR == "x86_64" else 62]))


def renamed(tree):
    path = wheel(tree, SM89)
    path.rename(path.with_name(path.name.replace("py3-", "py2-")))


def absolute_rpath(tree):
    with unpacked(tree, CENTRAL) as folder:
        run(TOOLS / "patchelf", "--set-rpath", "$ORIGIN:/home/builder/lib", folder / "thor/libThor.so")


def noise(size):
    return lambda: random.Random(0).randbytes(size)


def with_the_cubins_of_sm120():
    return backend(89) + backend(120).replace(b".target", b".remark")


PIN = f"Requires-Dist: thor-cuda-kernels-sm89=={VERSION}\n"

# The damage, then the wheel, the rule and the words that the refusal must name.
# fmt: off
CASES = {
    "another version": (another_version, SM89, "version", f"is version {OTHER_VERSION}"),
    "metadata's version": (editing(SM89, "*/METADATA", VERSION, OTHER_VERSION), SM89, "version", "METADATA"),
    "stale backend": (editing(SM89, BACKEND, f"{VERSION}\0", f"{OTHER_VERSION}\0"), SM89, "version", "compiled"),
    "loose pin": (editing(CENTRAL, "*/METADATA", PIN, PIN.replace("==", ">=")), CENTRAL, "pins", ">="),
    "wrong pin": (editing(CENTRAL, "*/METADATA", PIN, PIN.replace(VERSION, "9")), CENTRAL, "pins", "==9"),
    "no pin": (editing(CENTRAL, "*/METADATA", PIN, ""), CENTRAL, "pins", "does not require thor-cuda-kernels-sm89"),
    "no kernel wheel": (lambda tree: wheel(tree, SM120).unlink(), CENTRAL, "complete", "thor-cuda-kernels-sm120"),
    "no central wheel": (lambda tree: wheel(tree, CENTRAL).unlink(), SM89, "complete", "no thor-cuda wheel"),
    "no backend": (deleting(SM89, BACKEND), SM89, "one-backend", "none"),
    "two backends": (writing(SM89, f"{SM89}/b.so", lambda: backend(89)), SM89, "one-backend", "b.so"),
    "another sm": (writing(SM89, BACKEND, lambda: backend(90)), SM89, "architecture", "cubins for sm_90"),
    "extra cubins": (writing(SM89, BACKEND, with_the_cubins_of_sm120), SM89, "architecture", "sm_89, sm_120"),
    "another ptx": (editing(SM89, BACKEND, ".target sm_89", ".target sm_86"), SM89, "architecture", "PTX for sm_86"),
    "backend in central": (writing(CENTRAL, "thor/b.so", lambda: backend(89)), CENTRAL, "central", "b.so"),
    "grafted host": (writing(CENTRAL, "thor.libs/libThor-1a2b.so", noise(9)), CENTRAL, "host-library", "1a2b"),
    "no host": (deleting(CENTRAL, "thor/libThor.so"), CENTRAL, "host-library", "none"),
    "bundled nvrtc": (writing(CENTRAL, "thor.libs/libnvrtc-1a2b.so.12", noise(9)), CENTRAL, "nvidia", "libnvrtc"),
    "bundled cudart": (writing(SM89, f"{SM89}/libcudart.so.12", noise(9)), SM89, "nvidia", "libcudart"),
    "raw tag": (editing(SM89, "*/WHEEL", "manylinux_2_28", "linux"), SM89, "platform", "must be tagged"),
    "newer tag": (editing(CENTRAL, "*/WHEEL", "_2_28", "_2_35"), CENTRAL, "platform", "must be tagged"),
    "renamed": (renamed, SM89, "platform", "WHEEL"),
    "another processor": (another_processor, SM89, "platform", "is code for"),
    "newer glibc": (editing(CENTRAL, "thor/libThor.so", "GLIBC_2.17", "GLIBC_2.34"), CENTRAL, "platform", "GLIBC_2.34"),
    "absolute rpath": (absolute_rpath, CENTRAL, "rpath", "/home/builder/lib"),
    "large central": (writing(CENTRAL, "thor/noise", noise(5_000_000)), CENTRAL, "size", "5,000,000"),
    "large kernels": (writing(SM89, f"{SM89}/noise", noise(20_000_000)), SM89, "size", "20,000,000"),
    "altered file": (behind_the_record(lambda f: f.update({"thor/_jit.py": b""})), CENTRAL, "record", "differs"),
    "added file": (behind_the_record(lambda f: f.update({"thor/new.py": b""})), CENTRAL, "record", "not in RECORD"),
    "removed file": (behind_the_record(lambda f: f.pop("thor/_jit.py")), CENTRAL, "record", "missing"),
    "cut library": (writing(SM89, BACKEND, lambda: backend(89)[:-999]), SM89, "archive", "cannot be read"),
    "truncated": (lambda tree: os.truncate(wheel(tree, SM89), 1000), SM89, "archive", "not a readable wheel"),
}
# fmt: on


@pytest.mark.parametrize(("damage", "project", "rule", "words"), CASES.values(), ids=CASES)
def test_a_broken_wheel_is_refused_by_name_and_rule(tree, damage, project, rule, words):
    damage(tree)
    process = tree.release("verify", check=False)
    assert process.returncode != 0
    name = wheel(tree, project).name
    assert re.search(re.escape(f"{name}: [{rule}] ") + f".*{re.escape(words)}", process.stdout), process.stdout
    assert set(re.findall(r"\.whl: \[(.*?)\]", process.stdout)) == {rule}


def test_twine_check_comes_last(tree):
    with unpacked(tree, SM89) as folder:
        metadata = only(folder.glob("*/METADATA"))
        replace(metadata, "text/markdown", "text/x-rst")
        metadata.write_text(metadata.read_text() + "\nAn `unfinished reference\n")
    process = tree.release("verify", check=False)
    assert process.returncode != 0
    assert re.search(rf"{SM89}-\S*FAILED.*twinecheck`failed", "".join(process.stdout.split()))


def test_an_empty_wheelhouse_is_refused(tree):
    shutil.rmtree(tree.wheelhouse)
    assert "has no wheels" in tree.release("verify", check=False).stdout


def test_good_wheels_pass_unchanged_and_need_no_dist(tree):
    shutil.rmtree(tree.dist)
    before = {path: path.read_bytes() for path in tree.wheelhouse.iterdir()}
    assert "Verified" in tree.release("verify").stdout
    assert {path: path.read_bytes() for path in tree.wheelhouse.iterdir()} == before
