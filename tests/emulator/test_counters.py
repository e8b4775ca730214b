"""The counters, against figures worked out by hand."""

import emulator
import numpy as np
import pytest
from emulator.raw import DeviceArray, Module, architecture, compile_to_ptx

SOURCE = """
template <typename T>
__device__ void gather(const T* from, T* to, int start, int stride) {
  to[threadIdx.x] = from[start + threadIdx.x * stride];
}
extern "C" __global__ void gather4(const int* x, int* y, int start, int stride) { gather(x, y, start, stride); }
extern "C" __global__ void gather16(const int4* x, int4* y, int start, int stride) { gather(x, y, start, stride); }

template <typename T>
__device__ void stage(T* data, int stride) {
  extern __shared__ int4 raw[];
  T* shared = reinterpret_cast<T*>(raw);
  shared[threadIdx.x * stride] = data[0];
  __syncthreads();
  data[threadIdx.x] = shared[(threadIdx.x ^ 1) * stride];
}
extern "C" __global__ void stage1(char* data, int stride) { stage(data, stride); }
extern "C" __global__ void stage4(int* data, int stride) { stage(data, stride); }
extern "C" __global__ void stage8(double* data, int stride) { stage(data, stride); }
extern "C" __global__ void stage16(int4* data, int stride) { stage(data, stride); }

extern "C" __global__ void diverge(const int* from, int* to) {
  int value = threadIdx.x;
  for (int step = 0; step < 4; ++step) {
    if (__builtin_expect((threadIdx.x + step) % 3 == 0, 0)) {
      for (int more = from[0]; more < threadIdx.x; ++more) value = value * value + 1;
    }
    to[32 * step + threadIdx.x] = value;
  }
}
"""


def record(kernel, *arguments, shared=0):
    module = Module(compile_to_ptx(SOURCE, architecture()))
    with emulator.recording() as launches:
        module.launch(kernel, 1, 32, *arguments, shared=shared)
    (launch,) = launches
    return launch, {buffer.address: buffer for buffer in launch.buffers}


def zeros():
    return DeviceArray(np.zeros(4096, np.int32))


@pytest.mark.parametrize(
    ("width", "start", "stride", "sectors"),
    [
        (4, 0, 1, 4),
        (4, 1, 1, 5),
        (4, 0, 2, 8),
        (4, 0, 8, 32),
        (4, 0, 0, 1),
        (4, 31, -1, 4),
        (16, 0, 1, 16),
        (16, 0, 2, 32),
    ],
)
def test_sectors_are_counted_for_each_buffer(width, start, stride, sectors):
    source, target = zeros(), zeros()
    launch, buffers = record(f"gather{width}", source, target, np.int32(start), np.int32(stride))
    assert buffers[source.address].loads == emulator.Traffic(32 * width, 1, sectors, sectors)
    assert buffers[target.address].stores == emulator.Traffic(32 * width, 1, width, width)
    assert (launch.bytes, launch.sectors, launch.worst_bank_conflict) == (64 * width, sectors + width, 0)


@pytest.mark.parametrize(
    ("width", "stride", "ways", "extra_passes"),
    [
        (4, 1, 1, 0),
        (4, 0, 1, 0),  # One word, for all.
        (4, 2, 2, 1),
        (4, 32, 32, 31),
        (4, 33, 1, 0),
        (1, 1, 1, 0),
        (8, 1, 1, 0),  # Two phases of 16 lanes.
        (8, 2, 2, 2),
        (16, 1, 1, 0),  # Four phases of 8 lanes.
        (16, 8, 8, 28),
        (16, 9, 1, 0),
    ],
)
def test_bank_conflicts(width, stride, ways, extra_passes):
    launch, _ = record(f"stage{width}", zeros(), np.int32(stride), shared=8192)
    assert (launch.worst_bank_conflict, launch.bank_conflicts) == (ways, 2 * extra_passes)
    assert launch.shared_bytes == 2 * 32 * width


def test_lanes_that_diverged_store_together_again():
    source, target = zeros(), zeros()
    _, buffers = record("diverge", source, target)
    assert buffers[target.address].stores == emulator.Traffic(512, 4, 16, 16)
    assert (buffers[source.address].loads.sectors, buffers[source.address].loads.distinct_sectors) == (4, 1)
