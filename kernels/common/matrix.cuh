#pragma once

#include "tile_loader.cuh"

// The plain operand and the plain epilogue: a batch of strided matrices, aligned for the widest access.

namespace thor {

template <typename T, bool kIsAlongDepth>
struct Matrix {
  static constexpr bool kAlongDepth = kIsAlongDepth;
  static constexpr bool kCopied = true;
  static constexpr int kLanes = kChunkBytes / sizeof(T);

  const void* data;
  i64 offset, batch_stride, stride;

  __device__ __forceinline__ void locate(int batch, int line, int depth, bool inside, Location* location) const {
    *location = {offset + batch * batch_stride + (kAlongDepth ? line * stride + depth : depth * stride + line), inside};
  }
};

/// An epilogue takes `kLanes` consecutive sums at a time, which divides the number of columns, and stores what it makes
/// of them if they are `inside` the result.
template <typename T>
struct Result {
  static constexpr int kLanes = sizeof(T) == 8 ? 2 : 4;

  T* data;
  i64 offset, batch_stride, stride;

  template <typename Sum>
  __device__ __forceinline__ void finish(int batch, int row, int column, bool inside, Sum* sums) const {
    Packet<T, kLanes> results;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) results.at[lane] = narrow<T>(sums[lane]);
    if (inside)
      *reinterpret_cast<Packet<T, kLanes>*>(data + offset + batch * batch_stride + row * stride + column) = results;
  }
};

}  // namespace thor
