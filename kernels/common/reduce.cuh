#pragma once

#include "rows.cuh"
#include "sums.cuh"

namespace thor {

struct Add {
  template <typename T>
  static __device__ T combine(T a, T b) {
    return a + b;
  }
};

// As in NumPy, a NaN wins.
struct Maximum {
  template <typename T>
  static __device__ T combine(T a, T b) {
    return a > b || a != a ? a : b;
  }
};
struct Minimum {
  template <typename T>
  static __device__ T combine(T a, T b) {
    return a < b || a != a ? a : b;
  }
};

/// The final stage of a split reduction: combines each row of partial results, of which there are at most 2^31.
template <typename Operation, typename In, typename Out>
struct Reduce {
  static constexpr int kThreads = 1024;
  static constexpr int kBlocks = 1;

  struct Arguments {
    Operand<const In> source;
    Operand<Out> target;
    Rows rows;
    i64 team_bits;  ///< The logarithm of the number of threads that share a row.
    i64 across;     ///< Whether neighbouring threads take neighbouring rows.
  };

  static __device__ void run(const Arguments& arguments) {
    const auto& [source, target, rows, team_bits, across] = arguments;
    const u32 team_size = 1u << team_bits;
    const u32 teams = blockDim.x >> team_bits;
    const u32 spacing = across ? teams : 1;  // Between the members of a team.
    const u32 member = threadIdx.x / spacing & (team_size - 1);
    const i64 row = i64{blockIdx.x} * teams + (across ? threadIdx.x & (teams - 1) : threadIdx.x >> team_bits);

    // Threads beyond the last row repeat it, so that all reach the barriers.
    const Origin origin = locate(rows, min(row, rows.count - 1), source, target);
    In value = combine_every(source.data + origin.source, source.step, member, team_size, rows.length);

    __shared__ In exchange[kThreads];
#pragma unroll 1
    for (u32 distance = spacing * team_size / 2; distance >= spacing; distance /= 2) {
      if (distance < kWarpSize) {
        value = Operation::combine(value, static_cast<In>(__shfl_xor_sync(kWholeWarp, value, distance)));
        continue;
      }
      exchange[threadIdx.x] = value;
      __syncthreads();
      value = Operation::combine(value, exchange[threadIdx.x ^ distance]);
      __syncthreads();
    }
    if (member == 0 && row < rows.count) target.data[origin.target] = narrow<Out>(value);
  }

  static __device__ In combine_every(const In* row, i64 step, u32 first, u32 every, u32 length) {
    if constexpr (kSame<Operation, Add>) {
      Total<In> total(0);
#pragma unroll 4
      for (u32 at = first; at < length; at += every) total.add(row[at * step]);
      return total.get();
    } else {
      In extreme = row[0];
#pragma unroll 4
      for (u32 at = first; at < length; at += every) extreme = Operation::combine(extreme, row[at * step]);
      return extreme;
    }
  }
};

}  // namespace thor
