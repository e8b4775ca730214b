#pragma once

#include "shared_tile.cuh"

namespace thor {

/// A warp's `kWarpRows` by `kWarpColumns` sums, in registers. `Math` lays the lanes out as a grid, `kLanesAcross` wide.
/// Each lane holds `kRowRun` by `kColumnRun` neighbouring sums, and that pattern repeats to cover the tile.
template <typename Math, int kWarpRows, int kWarpColumns>
struct Accumulator {
  using Sum = typename Math::Sum;
  static constexpr int kLanesAcross = Math::kLanesAcross;
  static constexpr int kLanesDown = kWarpSize / kLanesAcross;
  static constexpr int kRows = kWarpRows / kLanesDown;  ///< For one lane, as is the next.
  static constexpr int kColumns = kWarpColumns / kLanesAcross;

  Sum at[kRows][kColumns] = {};

  /// `at[i][j]` is in row `first_row() + row_step(i)` and column `first_column() + column_step(j)`.
  static __device__ __forceinline__ int first_row() { return threadIdx.x % kWarpSize / kLanesAcross * Math::kRowRun; }
  static __device__ __forceinline__ int first_column() { return threadIdx.x % kLanesAcross * Math::kColumnRun; }
  static __device__ constexpr int row_step(int i) { return spread(i, Math::kRowRun, kLanesDown); }
  static __device__ constexpr int column_step(int j) { return spread(j, Math::kColumnRun, kLanesAcross); }

  /// Combines `value` over the lanes that share a row. Each gets the same bits.
  template <typename Combine>
  static __device__ __forceinline__ Sum across_row(Sum value, Combine combine) {
#pragma unroll
    for (int distance = 1; distance < kLanesAcross; distance *= 2)
      value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
    return value;
  }

  /// Fills `tile` with the first rows.
  template <typename Tile>
  __device__ __forceinline__ void write(Tile tile) const {
    using Run = Packet<Sum, Math::kColumnRun>;
    const u32 origin = Tile::place(first_row(), first_column());
#pragma unroll
    for (int i = 0; i < Tile::kLines / kLanesDown; ++i) {
#pragma unroll
      for (int j = 0; j < kColumns; j += Math::kColumnRun) {
        Run run;
#pragma unroll
        for (int k = 0; k < Math::kColumnRun; ++k) run.at[k] = at[i][j + k];
        store_shared(tile.template at<Run>(origin, row_step(i), column_step(j)), run);
      }
    }
  }

  /// Calls `consume(row, column, sums)` for every `kLanes` consecutive sums, with neighbouring lanes at neighbouring
  /// columns. They pass through the warp's own slab of `shared`, which also lets a long epilogue stay in a loop.
  template <int kLanes, typename Consume>
  __device__ __forceinline__ void drain(char* shared, Consume consume) {
    using Slab = SharedTile<SlabLayout, kSlabRows, kWarpColumns, true>;
    const Slab slab{shared + threadIdx.x / kWarpSize * Slab::kBytes};
#pragma unroll 1
    for (int first = 0; first < kWarpRows; first += kSlabRows) {
      write(slab);
      move_up<kSlabRows / kLanesDown>();
      __syncwarp();
#pragma unroll 2
      for (u32 turn = 0; turn < kSlabRows * kWarpColumns / (kWarpSize * kLanes); ++turn) {
        const u32 element = (turn * kWarpSize + threadIdx.x % kWarpSize) * kLanes;
        const u32 row = element / kWarpColumns, column = element % kWarpColumns;
        Packet<Sum, kLanes> sums = *slab.template at<Packet<Sum, kLanes>>(Slab::place(row, column), 0, 0);
        consume(first + int(row), int(column), sums.at);
      }
      __syncwarp();
    }
  }

 private:
  struct SlabLayout : Math {
    using Element = Sum;
  };

  /// Registers cannot be indexed by a loop's counter, so the next rows come to the top instead.
  template <int kDistance>
  __device__ __forceinline__ void move_up() {
#pragma unroll
    for (int i = kDistance; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kColumns; ++j) at[i - kDistance][j] = at[i][j];
    }
  }

  static __device__ constexpr int spread(int index, int run, int lanes) {
    return index / run * run * lanes + index % run;
  }
};

}  // namespace thor
