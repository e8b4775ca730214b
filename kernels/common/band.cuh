#pragma once

#include "shared_tile.cuh"

namespace thor {

/// The keys that a mask leaves a query: from `begin + begin_slope * query`, up to but not including the like `end`.
struct Band {
  i64 begin, begin_slope, end, end_slope;
  /// A mask that adds minus infinity excludes only finite keys. `CheckKeys` has then left this many verdicts for each
  /// of the batch.
  i64 verdict_count;
  const u32* verdicts;

  /// Whether keys may be skipped.
  __device__ __forceinline__ bool holds(int batch) const {
    bool spoilt = false;
#pragma unroll 1
    for (int piece = threadIdx.x % kWarpSize; piece < int(verdict_count); piece += kWarpSize)
      spoilt |= verdicts[batch * verdict_count + piece] != 0;
    return !__any_sync(kWholeWarp, spoilt);
  }

  // The schedule makes sure that these do not overflow, even in the rows that pad the last tile.
  __device__ __forceinline__ int begin_of(int query) const { return int(begin) + int(begin_slope) * query; }
  __device__ __forceinline__ int end_of(int query) const { return int(end) + int(end_slope) * query; }
};

/// The plain filter. A generated one stands for masks that are no band, and has
///   void keeps(int batch, int query, int key, bool inside, bool* result)
struct Unfiltered {
  i64 unused;
};

/// Records whether any of each `kCheckedKeys` keys is infinite or NaN. `Key` is a computed operand of `T`.
template <typename T, typename Key>
struct CheckKeys {
  static constexpr int kThreads = kWarpSize;
  static constexpr int kBlocks = 1;

  struct Arguments {
    i64 keys, depth, verdict_count;
    u32* verdicts;
    Key key;
  };

  static __device__ __forceinline__ void run(const Arguments& arguments) {
    const int batch = blockIdx.x / u32(arguments.verdict_count);
    const int first = blockIdx.x % u32(arguments.verdict_count) * kCheckedKeys;
    const u32 depth = arguments.depth, row_length = Key::kAlongDepth ? depth : kCheckedKeys;
    bool spoilt = false;
#pragma unroll 4
    for (u32 element = threadIdx.x * Key::kLanes; element < kCheckedKeys * depth; element += kThreads * Key::kLanes) {
      const int row = element / row_length, column = element % row_length;
      const int key = first + (Key::kAlongDepth ? row : column);
      T values[Key::kLanes];
      arguments.key.compute(batch, key, Key::kAlongDepth ? column : row, key < arguments.keys, values);
#pragma unroll
      for (const T value : values) spoilt |= value - value != 0;
    }
    spoilt = __any_sync(kWholeWarp, spoilt);
    if (threadIdx.x == 0) arguments.verdicts[blockIdx.x] = spoilt;
  }
};

}  // namespace thor
