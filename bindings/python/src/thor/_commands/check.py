"""Run a self-test on each device: one small program of each kind, compared with NumPy."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from thor import _thor
from thor._commands.info import why_no_gpu
from thor._jit import jit

Program = Callable[[Any], Any]


def _softmax(x: Any) -> Any:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


# Each program, and the relative error allowed against NumPy in float64. With none, the bits must be NumPy's own.
PROGRAMS: dict[str, tuple[Program, float | None]] = {
    "arithmetic": (lambda x: np.sqrt(x * x + 1) / (x + 2), None),
    "transpose": (lambda x: x.T[::-1].reshape(-1) * 2, None),
    "gather": (lambda x: x[x.argmax(axis=0)[:7]], None),
    "softmax": (_softmax, 1e-5),
    "reduction": (lambda x: np.log(x + 1).sum(), 1e-5),
    "scan": (lambda x: np.cumsum(x, axis=-1), 1e-5),
    "sort": (lambda x: np.sort(x, axis=-1), None),
    "matmul": (lambda x: x @ x.T, 1e-5),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("devices", nargs="*", metavar="DEVICE", help="cpu, cuda or cuda:N (default: every device)")


def run(arguments: argparse.Namespace) -> int:
    devices = [_thor.find_device(name) for name in arguments.devices] or _thor.devices()
    x = np.random.default_rng(0).random((33, 257), np.float32)  # Odd extents leave partial vectors and warps.
    failures = 0
    for device in devices:
        print(f"{device.name}: {device.description}")
        for name, (program, tolerance) in PROGRAMS.items():
            problem = _problem(program, tolerance, x, device.name)
            print(f"  {name:<13}{f'FAILED: {problem}' if problem else 'ok'}", flush=True)
            failures += problem is not None
    if not arguments.devices and len(devices) == 1:
        print(f"cuda: not checked: {why_no_gpu()}")
    print(f"{len(devices) * len(PROGRAMS) - failures} passed, {failures} failed")
    return 1 if failures else 0


def _problem(program: Program, tolerance: float | None, x: Any, device: str) -> str | None:
    expected = program(x if tolerance is None else x.astype(np.float64))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)  # An unusable backend or cache is a fault to report.
            actual = jit(program, device=device)(x)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    if actual.shape != expected.shape or actual.dtype != x.dtype:
        return f"got {actual.dtype}{list(actual.shape)}, not {x.dtype}{list(expected.shape)}"
    wrong = np.count_nonzero(~np.isclose(actual, expected, rtol=tolerance or 0, atol=0))
    return f"{wrong} of {expected.size} values differ from NumPy's" if wrong else None
