#pragma once

#include "accumulator.cuh"

namespace thor {

template <typename T>
__device__ __forceinline__ T minus_infinity() {
  return T(__uint_as_float(0xff800000u));
}

/// `exp(x)` for `x <= 0`, to a small absolute error.
__device__ __forceinline__ f32 decay(f32 x) {
  f32 y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x * 1.44269504f));
  return y;
}
__device__ __forceinline__ f64 decay(f64 x) { return exp(x); }

/// The softmax of rows whose scores arrive a tile at a time. Weights are taken relative to the greatest score so far,
/// and what has been summed is rescaled when that grows. As in the plain formula, a row comes out NaN if it has a score
/// that is NaN or infinite upwards, or none above minus infinity.
template <typename Scores>
class OnlineSoftmax {
 public:
  using Sum = typename Scores::Sum;

  __device__ __forceinline__ OnlineSoftmax() {
#pragma unroll
    for (Sum& peak : peaks_) peak = minus_infinity<Sum>();
  }

  /// Turns `scores` into weights, and brings `sums` of earlier weighted values to the same scale.
  template <typename Sums>
  __device__ __forceinline__ void weigh(Scores& scores, Sums& sums) {
    const auto greater = [](Sum a, Sum b) { return fmax(a, b); };
#pragma unroll
    for (int i = 0; i < Scores::kRows; ++i) {
      Sum peak = peaks_[i];
#pragma unroll
      for (const Sum score : scores.at[i]) peak = greater(peak, score);
      peak = Scores::across_row(peak, greater);
      const Sum origin = peak == minus_infinity<Sum>() ? 0 : peak;  // Later keys may yet be unmasked.
      const Sum scale = decay(peaks_[i] - origin);
      peaks_[i] = peak;

      Sum total = 0;
#pragma unroll
      for (Sum& score : scores.at[i]) total += score = decay(score - origin);
      totals_[i] = fma(totals_[i], scale, total);
#pragma unroll
      for (Sum& sum : sums.at[i]) sum *= scale;
    }
  }

  /// Also calls `record(row, {peak, total})` for each of this lane's rows.
  template <typename Sums, typename Record>
  __device__ __forceinline__ void normalise(Sums& sums, Record record) const {
#pragma unroll
    for (int i = 0; i < Scores::kRows; ++i) {
      Sum statistics[] = {peaks_[i], Scores::across_row(totals_[i], [](Sum a, Sum b) { return a + b; })};
      const Sum scale = 1 / statistics[1];
      record(Scores::first_row() + Scores::row_step(i), statistics);
#pragma unroll
      for (Sum& sum : sums.at[i]) sum *= scale;
    }
  }

 private:
  Sum peaks_[Scores::kRows];
  Sum totals_[Scores::kRows] = {};  ///< Of this lane's weights: lanes are added up only at the end.
};

}  // namespace thor
