"""The emulator against kernels that others wrote for real GPUs: they must give right answers and trip no check."""

import re
from pathlib import Path

import emulator
import ml_dtypes
import numpy as np
import pytest
import scipy.special
from emulator.raw import DeviceArray, Module, architecture, compile_to_ptx, include_option

CUB_SOURCE = """
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>

template <cub::BlockScanAlgorithm kAlgorithm, typename T>
__device__ void scan(T* data) {
  using Scan = cub::BlockScan<T, 160, kAlgorithm>;
  __shared__ typename Scan::TempStorage storage;
  T(&mine)[3] = reinterpret_cast<T(*)[3]>(data)[blockIdx.x * 160 + threadIdx.x];
  T items[3] = {mine[0], mine[1], mine[2]};
  Scan(storage).InclusiveSum(items, items);
  for (int i = 0; i < 3; ++i) mine[i] = items[i];
}
extern "C" __global__ void raking_scan(int* data) { scan<cub::BLOCK_SCAN_RAKING>(data); }
extern "C" __global__ void warp_scan(long long* data) { scan<cub::BLOCK_SCAN_WARP_SCANS>(data); }

extern "C" __global__ void radix_sort(float* all_keys, int* all_origins) {
  using Sort = cub::BlockRadixSort<float, 128, 4, int>;
  __shared__ Sort::TempStorage storage;
  const int first = (blockIdx.x * 128 + threadIdx.x) * 4;
  float keys[4];
  int origins[4];
  for (int i = 0; i < 4; ++i) keys[i] = all_keys[first + i], origins[i] = threadIdx.x * 4 + i;
  Sort(storage).Sort(keys, origins);
  for (int i = 0; i < 4; ++i) all_keys[first + i] = keys[i], all_origins[first + i] = origins[i];
}
"""


def cub():
    headers = (
        include_option("nvidia-cuda-cccl-cu12", "nvidia/cuda_cccl/include"),
        include_option("nvidia-cuda-runtime-cu12", "nvidia/cuda_runtime/include"),
    )
    return Module(compile_to_ptx(CUB_SOURCE, architecture(), headers))


@pytest.mark.parametrize(("kernel", "dtype"), [("raking_scan", np.int32), ("warp_scan", np.int64)])
def test_cub_block_scan(kernel, dtype, rng):
    values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (3, 480), dtype)
    data = DeviceArray(values)
    cub().launch(kernel, 3, 160, data)
    np.testing.assert_array_equal(data.numpy(), values.cumsum(1, dtype))


def test_cub_block_radix_sort(rng):
    values = rng.standard_normal((3, 512), np.float32).round(1)
    keys, origins = DeviceArray(values), DeviceArray(np.zeros(values.shape, np.int32))
    cub().launch("radix_sort", 3, 128, keys, origins)
    np.testing.assert_array_equal(keys.numpy(), np.sort(values))
    np.testing.assert_array_equal(origins.numpy(), np.argsort(values, kind="stable"))


def launch_triton(file, kernel, grid, *arguments):
    ptx = (Path(__file__).parent / "triton_ptx" / f"{file}.ptx").read_text()
    # Triton's PTX says which GPU it is for, and the emulator runs any on any once that is out of the way.
    ptx = re.sub(r"\.target \w+", f".target sm_{architecture()}", ptx)
    with emulator.driver_version(13040), emulator.recording() as launches:
        shared = int(re.search(r"dynamic shared bytes: (\d+)", ptx)[1])
        Module(ptx).launch(kernel, grid, 128, *arguments, 0, 0, shared=shared)  # Triton adds two scratch pointers.
    return launches[0]


@pytest.mark.parametrize("sm", [89, 120])
def test_triton_softmax(sm, rng):
    x = 5 * rng.standard_normal((7, 333), np.float32)
    out = DeviceArray(np.zeros_like(x))
    launch_triton(f"softmax_sm{sm}", "softmax", 7, DeviceArray(x), out, np.int32(333))
    np.testing.assert_allclose(out.numpy(), scipy.special.softmax(x.astype(np.float64), 1), rtol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "sm"),
    [
        (np.float16, 89),
        (np.float16, 120),
        (ml_dtypes.bfloat16, 89),
        (np.float32, 89),
        (ml_dtypes.float8_e4m3fn, 89),
        (ml_dtypes.float8_e5m2, 89),
        (np.int8, 89),
    ],
)
def test_triton_matmul_agrees_on_the_fragment_layouts(dtype, sm, rng):
    rows, columns, depth = 45, 48, 144  # Ragged tiles make `cp.async` fill with zeros.
    a, b = (rng.integers(-7, 8, shape).astype(np.float32) for shape in [(rows, depth), (depth, columns)])
    stored_b = b if dtype == np.float16 else b.T
    out = DeviceArray(np.zeros((rows, columns), np.int32 if dtype == np.int8 else np.float32))
    operands = DeviceArray(a.astype(dtype)), DeviceArray(stored_b.astype(dtype)), out
    file = f"matmul_{np.dtype(dtype).name}_sm{sm}"
    launch = launch_triton(file, "matmul", (2, 2), *operands, *np.int32([rows, columns, depth]))
    np.testing.assert_array_equal(out.numpy(), a @ b)  # Small whole numbers are exact in every one of these types.
    assert launch.matrix_instructions > 0
