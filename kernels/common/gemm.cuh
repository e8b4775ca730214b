#pragma once

#include "config.h"
#include "fma.cuh"
#include "matrix.cuh"
#include "tensor_cores.cuh"
#include "tile_loader.cuh"

namespace thor {

struct GemmShape {
  i64 batches, rows, columns, depth;
  /// If there are several splits, each sums `split_depth` terms into `partial_sums[split][batch][row][column]`.
  i64 splits, split_depth;
  void* partial_sums;

  template <typename Sum>
  __device__ __forceinline__ Sum* partial_sum(int split, int batch, int row, int column) const {
    return static_cast<Sum*>(partial_sums) +
           (((split * int(batches) + batch) * int(rows) + row) * int(columns) + column);
  }
};

/// `epilogue(left * right)` for each of a batch. A block takes one tile of the result, and streams the operands through
/// a ring of stages in shared memory: while it multiplies one, the others are in flight.
template <typename Math, bool kLarge, typename Left, typename Right, typename Epilogue>
struct Gemm {
  static constexpr GemmTile kTile = gemm_tile(kSharedBytesPerBlock, Math::kArithmetic, kLarge);
  static constexpr int kThreads = kTile.threads;
  static constexpr int kBlocks = kThreads > 128 ? 1 : 2;

  struct Arguments {
    GemmShape shape;
    Left left;
    Right right;
    Epilogue epilogue;
  };

  static __device__ __forceinline__ void run(const Arguments& arguments) {
    char* const shared = dynamic_shared<char>();
    const GemmShape& shape = arguments.shape;
    const Share share = share_of_block(shape);
    const int warp = threadIdx.x / kWarpSize;
    const int warp_row = warp / kWarpsAcross * kWarpRows, warp_column = warp % kWarpsAcross * kWarpColumns;

    Sums sums;
    multiply(arguments, share, shared, sums, warp_row, warp_column);

    sums.template drain<Epilogue::kLanes>(shared, [&](int row, int column, Sum* results) {
      row += share.row + warp_row;
      column += share.column + warp_column;
      const bool inside = (row < int(shape.rows)) & (column < int(shape.columns));
      if (shape.splits == 1) {
        arguments.epilogue.finish(share.batch, row, column, inside, results);
      } else if (inside) {
        using Part = Packet<Sum, Epilogue::kLanes>;
        *reinterpret_cast<Part*>(shape.partial_sum<Sum>(share.split, share.batch, row, column)) =
            *reinterpret_cast<Part*>(results);
      }
    });
  }

 private:
  static constexpr int kRows = kTile.rows, kColumns = kTile.columns, kDepth = kTile.depth, kStages = kTile.stages;
  static constexpr int kWarpRows = kTile.warp_rows, kWarpColumns = kTile.warp_columns;
  static constexpr int kWarpsAcross = kColumns / kWarpColumns;
  using Sum = typename Math::Sum;
  using Sums = Accumulator<Math, kWarpRows, kWarpColumns>;
  using LeftTile = SharedTile<Math, kRows, kDepth, Left::kAlongDepth>;
  using RightTile = SharedTile<Math, kColumns, kDepth, Right::kAlongDepth>;
  static constexpr int kStageBytes = LeftTile::kBytes + RightTile::kBytes;
  static_assert(kThreads / kWarpSize * kSlabRows * kWarpColumns * sizeof(Sum) <= kStages * kStageBytes);

  struct Share {
    int split, batch, row, column;
  };

  /// Consecutive blocks run down the columns of a band of a few tile rows. Those that run together then cover a
  /// squarish region, and find most of their operands in L2.
  static __device__ __forceinline__ Share share_of_block(const GemmShape& shape) {
    constexpr u32 kBandHeight = 8;
    const u32 down = (u32(shape.rows) + kRows - 1) / kRows, across = (u32(shape.columns) + kColumns - 1) / kColumns;
    const u32 matrix = blockIdx.x / (down * across), tile = blockIdx.x % (down * across);
    const u32 top = tile / (kBandHeight * across) * kBandHeight;
    const u32 height = min(kBandHeight, down - top), in_band = tile - top * across;
    return {int(matrix / u32(shape.batches)), int(matrix % u32(shape.batches)), int((top + in_band % height) * kRows),
            int(in_band / height * kColumns)};
  }

  static __device__ __forceinline__ void multiply(const Arguments& arguments, const Share& share, char* shared,
                                                  Sums& sums, int warp_row, int warp_column) {
    const GemmShape& shape = arguments.shape;
    const int begin = share.split * int(shape.split_depth);
    const int end = begin + min(int(shape.split_depth), int(shape.depth) - begin);
    const auto left_tile = [&](int stage) { return LeftTile{shared + stage * kStageBytes}; };
    const auto right_tile = [&](int stage) { return RightTile{shared + stage * kStageBytes + LeftTile::kBytes}; };
    const auto left_window = [&](int depth) { return Window{share.batch, share.row, int(shape.rows), depth, end}; };
    const auto right_window = [&](int depth) {
      return Window{share.batch, share.column, int(shape.columns), depth, end};
    };

    TileLoader<Left, LeftTile, kThreads> left;
    TileLoader<Right, RightTile, kThreads> right;
#pragma unroll 1
    for (int stage = 0; stage < kStages - 1; ++stage) {
      left.load(arguments.left, left_tile(stage), left_window(begin + stage * kDepth));
      right.load(arguments.right, right_tile(stage), right_window(begin + stage * kDepth));
      commit_copies();
    }

    // The last turns fetch zeros that nothing reads, which keeps the loop free of branches.
    int ready = 0, free = kStages - 1;
#pragma unroll 1
    for (int depth = begin; depth < end; depth += kDepth) {
      await_copies<kStages - 2>();
      left.start(arguments.left, left_tile(free), left_window(depth + (kStages - 1) * kDepth));
      right.start(arguments.right, right_tile(free), right_window(depth + (kStages - 1) * kDepth));
      commit_copies();
      Math::multiply(sums, left_tile(ready), warp_row, right_tile(ready), warp_column);
      left.finish(left_tile(free));
      right.finish(right_tile(free));
      free = ready;
      ready = ready + 1 == kStages ? 0 : ready + 1;
    }
    await_copies<0>();
  }
};

/// Follows a `Gemm` with several splits. It adds them in a fixed order, so the same inputs give the same bits.
template <typename Sum, typename Epilogue>
struct CombineSplits {
  static constexpr int kThreads = kCombiningThreads;
  static constexpr int kBlocks = 1;

  struct Arguments {
    GemmShape shape;
    Epilogue epilogue;
  };

  static __device__ __forceinline__ void run(const Arguments& arguments) {
    using Sums = Packet<Sum, Epilogue::kLanes>;
    const GemmShape& shape = arguments.shape;
    const u32 element = (blockIdx.x * kThreads + threadIdx.x) * Epilogue::kLanes;
    const u32 line = element / u32(shape.columns);
    const int batch = line / u32(shape.rows), row = line % u32(shape.rows), column = element % u32(shape.columns);
    if (batch >= shape.batches) return;
    Sums total{};
#pragma unroll 4
    for (int split = 0; split < int(shape.splits); ++split) {
      const Sums part = *reinterpret_cast<const Sums*>(shape.partial_sum<Sum>(split, batch, row, column));
#pragma unroll
      for (int lane = 0; lane < Epilogue::kLanes; ++lane) total.at[lane] += part.at[lane];
    }
    arguments.epilogue.finish(batch, row, column, true, total.at);
  }
};

}  // namespace thor
