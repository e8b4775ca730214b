"""`repair` and `publish`, and the script's settings."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from installing import python
from releasing import PASSWORD, ROOT, TOOLS, WHEELHOUSE, Index, only, run

ORDER = ["thor_cuda_kernels_sm89", "thor_cuda_kernels_sm90", "thor_cuda_kernels_sm120", "thor_cuda"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def refusal(process):
    assert process.returncode != 0
    return " ".join(process.stdout.split())  # CMake wraps its messages.


def test_these_tests_use_the_oldest_cmake_that_the_script_allows():
    assert "version 3.25." in run(TOOLS / "cmake", "--version").stdout


def test_repair_recreates_the_wheelhouse_with_the_same_bytes(tree):
    (tree.wheelhouse / "stale.whl").touch()
    tree.release("repair", TZ="NZST-12")
    assert contents(tree.wheelhouse) == contents(WHEELHOUSE)


def test_repair_with_nothing_built_says_what_to_run(tree):
    shutil.rmtree(tree.dist)
    assert "python -m build --wheel" in refusal(tree.release("repair", check=False))


def test_an_unknown_action_is_refused(tree):
    assert "repair, verify or publish" in refusal(tree.release("upload", check=False))


def test_the_default_python_is_the_manylinux_one_or_else_the_active_one(tree):
    manylinux = Path("/opt/python/cp312-cp312/bin/python")
    process = tree.release("verify", python=None, check=False, PATH=f"{TOOLS}:{os.defpath}")
    assert f"Using {manylinux if manylinux.exists() else TOOLS / 'python3'}\n" in process.stdout


def test_a_python_that_cannot_release_is_refused_with_the_fix(tree):
    assert "pip install auditwheel" in refusal(tree.release("verify", python=python("3.13"), check=False))
    assert "Found no /no/python" in refusal(tree.release("verify", python="/no/python", check=False))


def test_publish_uploads_the_kernel_wheels_first(published):
    assert published.uploads() == ORDER
    assert contents(published.packages) == contents(WHEELHOUSE)
    assert PASSWORD not in published.publisher_output


@pytest.mark.parametrize("answer", [None, "yes", "1"])
def test_publish_needs_confirmation(tree, index, answer):
    assert "THOR_PUBLISH_CONFIRM=YES" in refusal(tree.publish(index, check=False, THOR_PUBLISH_CONFIRM=answer))
    assert index.uploads() == []


def test_publish_verifies_what_it_has_just_repaired(tree, index):
    only(tree.dist.glob("*sm90*")).unlink()
    assert "[complete] there is no thor-cuda-kernels-sm90" in refusal(tree.publish(index, check=False))
    assert index.uploads() == []


def test_publish_stops_at_a_failure_and_resumes_after_it(tree, tmp_path):
    with Index(tmp_path / "index", protected="update,list") as index:
        obstacle = index.packages / only(WHEELHOUSE.glob("*sm90*")).name
        obstacle.mkdir()
        assert f"Uploading {obstacle.name} failed" in refusal(tree.publish(index, check=False))
        assert index.uploads() == ORDER[:1]

        obstacle.rmdir()
        assert f"Skipping {ORDER[0]}" in tree.publish(index).stdout
        assert index.uploads() == ORDER


def test_publish_uploads_nothing_if_the_index_has_a_different_file(tree, index):
    name = only(WHEELHOUSE.glob("thor_cuda-*")).name
    (index.packages / name).write_bytes(b"another build")
    assert f"{name}: the index has a different file" in refusal(tree.publish(index, check=False))
    assert index.uploads() == []


def test_a_refused_password_is_not_printed(tree, index):
    message = refusal(tree.publish(index, check=False, TWINE_PASSWORD="wrong-secret"))
    assert "403" in message
    assert "wrong-secret" not in message
    assert index.uploads() == []


def test_testpypi_is_chosen_by_name_and_a_complete_release_uploads_nothing(tree, published):
    output = tree.publish(published, TWINE_REPOSITORY_URL=None, THOR_TWINE_REPOSITORY="testpypi").stdout
    assert output.count("Skipping") == len(ORDER)
    assert published.uploads() == ORDER


def test_two_destinations_are_refused(tree, index):
    assert "both set" in refusal(tree.publish(index, check=False, THOR_TWINE_REPOSITORY="testpypi"))


def test_a_password_in_the_url_is_refused_and_not_printed(index):
    environment = {"TWINE_REPOSITORY_URL": index.url.replace("//", f"//thor:{PASSWORD}@")}
    command = [sys.executable, "-B", "-m", "wheel_release", "pending", WHEELHOUSE, "pypi"]
    message = refusal(run(*command, cwd=ROOT / "cmake", env=environment, check=False))
    assert "TWINE_PASSWORD" in message
    assert PASSWORD not in message


@pytest.mark.parametrize(
    ("upload", "listing"),
    [
        ("https://upload.index.example/legacy/", "https://index.example/simple/"),
        ("https://test.index.example/legacy/", "https://test.index.example/simple/"),
        ("https://upload.example:8080/team/python", "https://upload.example:8080/team/python/simple/"),
    ],
)
def test_the_listing_is_found_from_the_upload_url(monkeypatch, upload, listing):
    monkeypatch.syspath_prepend(ROOT / "cmake")
    from wheel_release.index import listing_url

    assert listing_url(upload) == listing
