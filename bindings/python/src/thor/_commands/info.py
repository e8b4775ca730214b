"""Say what was built, and which devices, backends and libraries were found."""

from __future__ import annotations

import argparse
import importlib.metadata
import json
from typing import Any

from thor import _thor
from thor._info import build_info

Rows = dict[str, str]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print thor.build_info() as JSON")


def run(arguments: argparse.Namespace) -> int:
    info = build_info()
    if arguments.json:
        print(json.dumps(info, indent=2))
        return 0
    sections = {
        f"Thor {info['version']}": _build(info),
        "Devices": _devices(info),
        "GPU backends": {name: _backend_state(state) for name, state in info["backends"].items()},
        "Libraries": _libraries(info),
    }
    for title, rows in sections.items():
        print(title)
        for name, value in rows.items():
            print(f"  {name:<13}{value}")
    if all(map(_is_installed, ["nvidia-cudnn-cu12", "nvidia-cudnn-cu13"])):
        print(
            "Warning: nvidia-cudnn-cu12 and nvidia-cudnn-cu13 are both installed, and overwrite each other's files. "
            "Uninstall both, then install the one that your other packages need."
        )
    return 0


def why_no_gpu() -> str:
    try:
        _thor.find_device("cuda")
    except (ValueError, _thor.DeviceError) as error:
        return str(error).removeprefix("cuda: ")
    return "none was found"


def _build(info: dict[str, Any]) -> Rows:
    return {
        "commit": info["commit"] or "unknown: not built from a git checkout",
        "source hash": info["source_hash"],
        "compiler": info["compiler"],
        "profile": info["profile"],
        "Python": info["python"],
        "NumPy": info["numpy"],
        "CPU level": info["cpu_level"],
    }


def _devices(info: dict[str, Any]) -> Rows:
    rows = {}
    for name, device in info["devices"].items():
        rows[name] = device["description"]
        if name == "cpu":
            continue
        backend = info["backends"].get(device["backend"])
        if backend and backend["path"] and not backend["problem"]:
            rows[name] += f"; uses the {device['backend']} backend"
        else:
            rows[name] += f"; no backend for {device['target']}, so all its kernels are compiled at run time"
    return rows if len(rows) > 1 else rows | {"cuda": why_no_gpu()}


def _backend_state(state: dict[str, Any]) -> str:
    if state["problem"]:
        return f"unusable: {state['problem']}"
    if not state["path"]:
        return "not installed"
    return f"{state['path']} ({'loaded' if state['loaded'] else 'installed, not loaded'})"


def _libraries(info: dict[str, Any]) -> Rows:
    rows = {name: path or "not found" for name, path in info["libraries"].items()}
    for name, version in info["cuda_versions"].items():
        if version:
            rows[name] += f" (CUDA {version})"
    return rows


def _is_installed(project: str) -> bool:
    return any(importlib.metadata.distributions(name=project))
