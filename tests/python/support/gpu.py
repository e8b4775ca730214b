"""Plans and compiles for a GPU, which needs none, and tells a real one from the emulator."""

import functools
import re

import numpy as np
import pytest

import thor
from thor import _thor

TARGETS = ["sm_89", "sm_90", "sm_120"]


@functools.cache
def is_emulated():
    gpus = thor.devices()[1:]
    if not gpus:
        raise pytest.UsageError("--device=cuda found no GPU. Without one, use `make test-emulated`.")
    return "emulated" in gpus[0].description.lower()


def plan_for(target, function, *arguments):
    return thor.jit(function).plan(*arguments, target=target)


def assemble(source, target="sm_90"):
    """The PTX of `source`, and what NVIDIA's assembler says it needs."""
    return _thor.assemble_cuda(source, int(target.removeprefix("sm_")))


def assert_compiles_without_spills(plan, target):
    """Returns each kernel's assembly."""
    assemblies = [assemble(kernel.source, target) for kernel in plan.kernels]
    assert [assembly["spill_bytes"] for assembly in assemblies] == [0] * len(assemblies)
    return assemblies


def global_accesses(ptx):
    """The distinct (`ld` or `st`, bits) among the accesses to global memory."""
    found = re.findall(r"\b(ld|st)\.global(?:\.nc)?(?:\.v(\d))?\.[a-z](\d+)", ptx)
    return {(kind, int(count or 1) * int(bits)) for kind, count, bits in found}


class ShapeRecorder:
    """Stands in for a workload's random generator, so that its inputs' shapes and dtypes cost no random numbers."""

    def standard_normal(self, shape):
        return np.zeros(shape, np.float32)

    def uniform(self, low, high, shape):
        return np.zeros(shape, np.int8)

    integers = uniform


def workload_specs(workload):
    arrays = (make(ShapeRecorder()) for make in workload.makers)
    return [thor.spec(array.shape, array.dtype) for array in arrays]
