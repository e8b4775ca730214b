"""Run by an installed Thor. Checks its answers on every device, and prints what happened as one line of JSON."""

import json
import re
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np

import thor


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def mapped_backends():
    return sorted(set(re.findall(r"libthor_(sm\d+)\.so", Path("/proc/self/maps").read_text())))


def compilations_for(function, x, device):
    before = thor.stats()["compilations"]
    np.testing.assert_allclose(thor.jit(function, device=device)(x), function(x.astype(np.float64)), rtol=1e-5)
    return thor.stats()["compilations"] - before


assert Path(thor.__file__).is_relative_to(sys.prefix), thor.__file__
assert not any(map(shutil.which, ["cc", "c++", "gcc", "g++", "clang", "ld", "nvcc"]))

x = np.random.default_rng(0).random((9, 1001), np.float32)
functions = {"fused": softmax, "sort": lambda x: np.sort(x), "cumsum": lambda x: np.cumsum(x, axis=-1)}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    loaded_before_use = mapped_backends()
    compilations = {
        device.name: {name: compilations_for(function, x, device.name) for name, function in functions.items()}
        for device in thor.devices()
    }

report = {
    "compilations": compilations,
    "fused_kernels": len(thor.jit(softmax).plan(x).kernels),
    "cached": any(Path("~/.cache/thor/kernels").expanduser().iterdir()),
    "info": thor.build_info(),
    "loaded_before_use": loaded_before_use,
    "loaded": mapped_backends(),
    "warnings": [str(warning.message) for warning in caught],
}
print(json.dumps(report))
