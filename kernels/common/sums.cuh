#pragma once

#include "kernel.cuh"

namespace thor {

/// A sum whose error does not grow with the number of terms.
template <typename T>
class Total {
 public:
  __device__ explicit Total(T start) : sum_(start) {}

  __device__ void add(T term) {
    const T sum = sum_ + term;
    if constexpr (kSame<T, f32> || kSame<T, f64>) {  // Knuth's two-sum.
      const T term_part = sum - sum_;
      error_ += (sum_ - (sum - term_part)) + (term - term_part);
    }
    sum_ = sum;
  }

  /// An infinite sum makes the error NaN, and adding an error of zero would lose the sign of a zero.
  __device__ T get() const { return error_ < 0 || error_ > 0 ? sum_ + error_ : sum_; }

 private:
  T sum_;
  T error_ = 0;
};

/// The one value that adding leaves every other as it is: -0.0, or an integer's 0.
template <typename T>
__device__ inline T nothing() {
  return -T{0};
}

template <typename T>
struct TeamSums {
  T before;  ///< Of the members before this one.
  T all;
};

/// Adds up `own` over each team of `size` neighbouring threads, a power of two, in a block of up to 256. The whole
/// block must call it, and pass a barrier before it does so again.
template <typename T>
__device__ inline TeamSums<T> sum_over_team(T own, u32 size) {
  const u32 lanes = min(size, kWarpSize);
  const u32 lane = threadIdx.x & (lanes - 1);
#pragma unroll 1
  for (u32 distance = 1; distance < lanes; distance *= 2) {
    const T earlier = __shfl_up_sync(kWholeWarp, own, distance);
    if (lane >= distance) own = earlier + own;
  }
  const T previous = __shfl_up_sync(kWholeWarp, own, 1);
  const T before = lane > 0 ? previous : nothing<T>();
  if (size <= kWarpSize) return {before, __shfl_sync(kWholeWarp, own, threadIdx.x | (lanes - 1))};

  __shared__ T warp_sums[256 / kWarpSize];
  const u32 warp = threadIdx.x / kWarpSize;
  if (lane == kWarpSize - 1) warp_sums[warp] = own;
  __syncthreads();
  TeamSums<T> sums = {before, nothing<T>()};
  const u32 first = (threadIdx.x & ~(size - 1)) / kWarpSize;
#pragma unroll 1
  for (u32 other = first; other < first + size / kWarpSize; ++other) {
    if (other == warp) sums.before = sums.all + before;
    sums.all += warp_sums[other];
  }
  return sums;
}

}  // namespace thor
