"""Thor as an array API namespace: what it says of itself, and other libraries that compute with it."""

import os
import subprocess
import sys

import array_api_compat
import einops.array_api as einops
import numpy as np
import pytest

import thor
from thor._testing import interpreted


def test_the_namespace_has_a_version_and_refuses_unknown_ones():
    x = thor.ones(2)
    assert thor.__array_api_version__ == "2025.12"
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2023.12") is thor
    with pytest.raises(ValueError, match=r"2025\.12"):
        x.__array_namespace__(api_version="2031.12")


def test_inspection():
    info = thor.__array_namespace_info__()
    assert info.devices()[0] == info.default_device() == thor.ones(2).device
    assert len(info.dtypes()) == 13
    assert list(info.dtypes(kind=("bool", "complex floating"))) == ["bool", "complex64", "complex128"]
    assert info.default_dtypes()["complex floating"] == thor.asarray(1j).dtype
    assert info.capabilities()["data-dependent shapes"]
    assert not interpreted(lambda: info.capabilities()["data-dependent shapes"])()
    assert (thor.ones((1,) * info.capabilities()["max dimensions"]) * 1j).item() == 1j
    with pytest.raises(ValueError, match="tpu"):
        info.dtypes(device="tpu")


def test_limits_are_python_numbers():
    limits = thor.finfo(thor.complex64)
    assert (type(limits.eps), limits.eps, limits.bits, limits.dtype) == (float, 2.0**-23, 32, thor.float32)
    assert thor.finfo("bfloat16").eps == 2.0**-7


def test_broadcast_shapes():
    assert (thor.broadcast_shapes(), thor.broadcast_shapes((3, 1), (0,), ())) == ((), (3, 0))
    with pytest.raises(ValueError, match=r"\(3,\), \(2,\)"):
        thor.broadcast_shapes((3,), (2,))


def test_array_api_compat_finds_the_namespace_of_lazy_and_traced_tensors():
    def standardised(x):
        xp = array_api_compat.array_namespace(x, 1.0)
        assert xp is thor and array_api_compat.size(x) == 3
        return (x - xp.mean(x)) / xp.std(x, correction=1) + xp.zeros(3, device=array_api_compat.device(x))

    x = array_api_compat.to_device(thor.asarray([1.0, 2.0, 3.0]), "cpu")
    assert standardised(x).tolist() == interpreted(standardised)(np.asarray(x)).tolist() == [-1, 0, 1]


def test_einops_traces_into_one_kernel(rng):
    def function(x):
        patches = einops.rearrange(x, "b (h p) w -> b h (p w)", p=2)
        return einops.repeat(einops.reduce(patches, "b h n -> h b", "max"), "h b -> h b r", r=2)

    x = rng.standard_normal((2, 6, 5))
    np.testing.assert_array_equal(function(thor.asarray(x)), function(x))
    np.testing.assert_array_equal(interpreted(function)(x), function(x))
    assert len(thor.jit(function).plan(x).kernels) == 1


SCIPY_PROGRAM = """
import numpy as np, scipy.fft, scipy.integrate, scipy.special, scipy.stats, thor

x = np.random.default_rng(0).standard_normal((3, 8))
for function in (
    lambda x: scipy.special.logsumexp(x, axis=1),
    lambda x: scipy.special.softmax(x, axis=1),
    lambda x: scipy.stats.zscore(x, axis=1),
    lambda x: scipy.stats.skew(x, axis=1),
    lambda x: scipy.integrate.trapezoid(x),
    lambda x: scipy.fft.irfft(scipy.fft.rfft(x)),
):
    result = function(thor.asarray(x))
    assert type(result) is thor.Tensor
    np.testing.assert_allclose(result, function(x), rtol=1e-10)
np.testing.assert_allclose(thor.jit(lambda x: scipy.special.softmax(x, axis=1))(x), scipy.special.softmax(x, axis=1))
"""


def test_scipy_computes_with_tensors():
    """In a process of its own, since SciPy reads the variable when it is imported."""
    subprocess.run([sys.executable, "-c", SCIPY_PROGRAM], env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True)
