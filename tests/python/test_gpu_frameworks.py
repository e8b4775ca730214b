"""Exchange with the real PyTorch, CuPy and JAX, which refuse the emulated driver."""

import os

import numpy as np
import pytest

import thor
from support.gpu_runtime import X, address_of, double, increment, on_gpu, two_passes

pytestmark = pytest.mark.gpu

#: Long enough that a missing dependency would let the next kernel overtake.
LONG = 1 << 26


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jnp():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or it takes most of the GPU's memory.
    return pytest.importorskip("jax.numpy")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int16"])
def test_torch_in_torch_out(torch, dtype):
    x = torch.arange(64, device="cuda").to(getattr(torch, dtype)).reshape(8, 8)
    for view in (x, x.T, x[1:, 1::2], x[:0]):
        y = double(view)
        assert (type(y), y.device) == (torch.Tensor, x.device)
        assert torch.equal(y, view * 2)
    expected, version = x + 1, x._version
    increment(x)
    assert torch.equal(x, expected)
    assert x._version > version


def test_torch_tensors_that_need_a_gradient_get_one(torch):
    x = torch.ones(64, device="cuda", requires_grad=True)
    double(x).sum().backward()
    assert torch.equal(x.grad, torch.full_like(x, 2))
    with torch.no_grad():
        assert double(x).sum().item() == 128


def test_work_goes_to_torchs_current_stream(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(LONG, device="cuda")
        for _ in range(20):
            x = double(x + 1) / 2
        with thor.Stream():
            x = double(x)
        assert x.min().item() == x.max().item() == 40


def test_torch_shares_memory_both_ways(torch):
    x = torch.ones(LONG, device="cuda")
    assert address_of(thor.from_dlpack(x, copy=False)) == x.data_ptr()
    with thor.Stream():
        y = double(thor.asarray(x))
    with torch.cuda.stream(torch.cuda.Stream()):
        shared = torch.from_dlpack(y)
        assert (shared.data_ptr(), shared.min().item()) == (address_of(y), 2)
    assert torch.as_tensor(y, device="cuda").data_ptr() == address_of(y)


def test_torch_captures_thors_launches(torch):
    function, graph = thor.jit(two_passes), torch.cuda.CUDAGraph()
    x = torch.zeros(100_000, device="cuda")
    function(x, 2.0), function(x, 2.0)
    with torch.cuda.graph(graph):
        y = function(x + 1, 2.0)
    for value in (3, 5):
        x.fill_(value)
        graph.replay()
        assert torch.equal(y, torch.full_like(x, (value + 1) * (2 - 100_000)))


def test_cupy_in_cupy_out_on_its_current_stream(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros(LONG, "float32")
        for _ in range(20):
            x = double(x + 1) / 2
        increment(x)
        assert type(x) is cupy.ndarray
        assert float(x.min()) == float(x.max()) == 21
        assert cupy.array_equal(double(cupy.asarray(X)[::-1]), cupy.asarray(X[::-1] * 2))


def test_cupy_shares_memory_both_ways(cupy):
    x = cupy.ones(LONG, "float32")
    assert address_of(thor.asarray(x, copy=False)) == x.data.ptr
    with thor.Stream.wrap(cupy.cuda.Stream(non_blocking=True)):
        y = double(thor.asarray(x))
    for shared in (cupy.from_dlpack(y), cupy.asarray(y)):
        assert (shared.data.ptr, float(shared.min())) == (address_of(y), 2)


def test_jax_in_jax_out(jnp):
    x = jnp.zeros(LONG, "float32")
    for _ in range(20):
        x = double(x + 1) / 2
    assert isinstance(x, jnp.ndarray)
    assert float(x.min()) == float(x.max()) == 20
    matrix = X.reshape(8, 8)
    assert np.array_equal(thor.jit(lambda x: x.T * 2)(jnp.asarray(matrix)), matrix.T * 2)
    with pytest.raises(ValueError, match="read-only"):
        increment(x)


def test_jax_shares_memory_both_ways(jnp):
    x = jnp.asarray(X)
    assert address_of(thor.from_dlpack(x, copy=False)) == x.unsafe_buffer_pointer()
    y = double(on_gpu(X))
    shared = jnp.from_dlpack(y)
    assert (shared.unsafe_buffer_pointer(), shared.tolist()) == (address_of(y), (X * 2).tolist())
