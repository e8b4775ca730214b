"""Runs a contraction on the GPU and tells which instances of the GEMM and attention templates did the work."""

import contextlib
import re

import numpy as np

import thor
from support.compare import assert_same
from support.gpu import is_emulated


def instances(plan):
    """The template of each stage, such as `Gemm<Fma<f32>,0,...>`."""
    return [
        found for kernel in plan.kernels for found in re.findall(r"^THOR_KERNEL\(\w+, (.*)\)$", kernel.source, re.M)
    ]


def architecture(device):
    return thor.devices()[1 + int(device.partition(":")[2] or 0)].target


@contextlib.contextmanager
def launches_without_bank_conflicts():
    """Gives a list that holds the launches once the block ends. Only the emulator can tell; on a GPU it stays empty."""
    if not is_emulated():
        yield []
        return
    import emulator

    with emulator.recording() as launches:
        yield launches
    assert launches
    assert [(launch.name, launch.bank_conflicts) for launch in launches if launch.bank_conflicts] == []


def run(function, *arrays, device="cuda", fast_math=False):
    """Returns the result, and the instances that computed it."""
    compiled = thor.jit(function, device=device, fast_math=fast_math)
    with launches_without_bank_conflicts():
        result = compiled(*arrays)
    return result, instances(compiled.plan(*arrays, target=architecture(device)))


def in_float64(function, *arrays):
    with np.errstate(all="ignore"):
        return function(*[x if x.dtype.kind in "biu" else x.astype(np.float64) for x in arrays])


def whole(rng, dtype, *shape):
    return rng.integers(-3, 4, shape).astype(dtype)


def check_exact(function, *arrays, dtype=None, reference=None, **options):
    """Returns the instances that ran."""
    result, used = run(function, *arrays, **options)
    assert_same(result, in_float64(reference or function, *arrays).astype(dtype or arrays[0].dtype), signed_zeros=False)
    return used


def product(transpose_left, transpose_right):
    return lambda a, b: (a.mT if transpose_left else a) @ (b.mT if transpose_right else b)


def operands(rng, dtype, rows, columns, depth, transpose_left=False, transpose_right=False, batch=()):
    left = whole(rng, dtype, *batch, *((depth, rows) if transpose_left else (rows, depth)))
    return left, whole(rng, dtype, *batch, *((columns, depth) if transpose_right else (depth, columns)))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(score):
    """`score` is a formula in the scaled product `s`, and the positions `i` of the query and `j` of the key."""

    def function(q, k, v, *extra):
        s = q @ k.mT / 8
        names = {"np": np, "s": s, "i": np.arange(s.shape[-2])[:, None], "j": np.arange(s.shape[-1]), "extra": extra}
        return softmax(eval(score, names)) @ v

    return function
