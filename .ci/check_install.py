"""Checks an installed Thor, away from the checkout and with no compiler on the path."""

import shutil
import sys
from pathlib import Path

import numpy as np

import thor


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


assert Path(thor.__file__).is_relative_to(sys.prefix), thor.__file__
assert not any(map(shutil.which, ["cc", "c++", "gcc", "clang", "ld", "nvcc"]))

x = np.random.default_rng(0).standard_normal((300, 1001), np.float32)
compiled = thor.jit(softmax)
np.testing.assert_allclose(compiled(x), softmax(x.astype(np.float64)), rtol=1e-5)
for target in ["sm_89", "sm_90", "sm_120"]:
    compiled.plan(x, target=target).compile()
assert thor.stats()["compilations"] == 4, thor.stats()
assert any(Path("~/.cache/thor/kernels").expanduser().iterdir())
print(f"Thor {thor.__version__} ran on the CPU and compiled for three GPU architectures.")
