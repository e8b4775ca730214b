"""`thor info`, `thor check` and `thor.build_info()`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import thor
from thor._commands import check, main


def test_build_info_says_what_was_built_and_found():
    info = thor.build_info()
    assert info["version"] == thor.__version__
    assert info["commit"] is None or re.fullmatch(r"[0-9a-f]{40}(-dirty)?", info["commit"])
    assert re.fullmatch(r"[0-9a-f]{64}", info["source_hash"])
    assert info["cpu_level"] == thor.devices()[0].target
    assert set(info["libraries"]) >= {"llvmlite", "driver", "nvrtc", "cudnn"}
    assert all(path is None or Path(path).is_file() for path in info["libraries"].values())
    assert re.fullmatch(r"1\d\.\d+", info["cuda_versions"]["nvrtc"])


def test_info_prints_every_fact(capsys):
    assert main(["info"]) == 0
    text, info = capsys.readouterr().out, thor.build_info()
    facts = [info[name] for name in ("version", "commit", "source_hash", "compiler", "profile", "cpu_level")]
    facts += [*info["libraries"].values(), *(backend["path"] for backend in info["backends"].values())]
    assert [fact for fact in facts if fact and fact not in text] == []
    assert "Warning" not in text


def test_python_m_thor_prints_json_and_loads_no_backend():
    process = subprocess.run([sys.executable, "-m", "thor", "info", "--json"], capture_output=True, check=True)
    info = json.loads(process.stdout)
    assert info["source_hash"] == thor.build_info()["source_hash"]
    assert info["backends"]
    assert not any(backend["loaded"] for backend in info["backends"].values())


def test_info_warns_of_two_cudnn_wheels(tmp_path, monkeypatch, capsys):
    for project in ["nvidia_cudnn_cu12", "nvidia_cudnn_cu13"]:
        (tmp_path / f"{project}-9.dist-info").mkdir()
        (tmp_path / f"{project}-9.dist-info/METADATA").write_text(f"Name: {project}\nVersion: 9\n")
    monkeypatch.syspath_prepend(tmp_path)
    main(["info"])
    assert "overwrite each other's files" in capsys.readouterr().out


def test_check_passes(device, capsys):
    assert main(["check", device]) == 0
    assert f"{len(check.PROGRAMS)} passed, 0 failed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("program", "complaint"),
    [
        (lambda x: x * 2 if type(x) is np.ndarray else x * 3, "values differ"),
        (lambda x: x if type(x) is np.ndarray else x[1:], r"got float32\[32, 257\]"),
        (lambda x: x if type(x) is np.ndarray else x[99], "IndexError"),
    ],
)
def test_check_reports_a_wrong_answer_and_goes_on(monkeypatch, capsys, program, complaint):
    monkeypatch.setattr(check, "PROGRAMS", {"planted": (program, None), "sound": (lambda x: x + 1, None)})
    assert main(["check", "cpu"]) == 1
    assert re.search(f"planted +FAILED: .*{complaint}.*\n +sound +ok\n1 passed, 1 failed", capsys.readouterr().out)


def test_check_names_a_device_that_does_not_exist(capsys):
    assert main(["check", "tpu"]) == 1
    assert "tpu" in capsys.readouterr().err
