#pragma once

// The tile sizes of GEMM and attention, as functions of the shared memory that a block may have. The templates and the
// schedules that launch them both read this file.

#ifdef __CUDACC__
#define THOR_CONSTEXPR __device__ constexpr
#else
#define THOR_CONSTEXPR constexpr
#endif

namespace thor {

/// The unit of `cp.async`, of a row of `ldmatrix` and of swizzling.
inline constexpr int kChunkBytes = 16;
/// A warp hands its sums to the epilogue this many rows at a time.
inline constexpr int kSlabRows = 16;
/// The block size of the stage that adds up the splits of a GEMM.
inline constexpr int kCombiningThreads = 128;
/// The keys that one block of `CheckKeys` takes.
inline constexpr int kCheckedKeys = 32;

/// What multiplies the tiles.
struct Arithmetic {
  bool tensor_cores;
  int element_bytes;

  THOR_CONSTEXPR int sum_bytes() const { return element_bytes < 4 ? 4 : element_bytes; }
  THOR_CONSTEXPR bool is_half() const { return element_bytes == 2; }
};

/// Two blocks on a multiprocessor fill each other's waits. The driver keeps 1 KiB beside each block.
THOR_CONSTEXPR int half_share(int shared_bytes) { return (shared_bytes - 1024) / 2; }

struct GemmTile {
  int rows, columns;            ///< Of the result, for a block.
  int warp_rows, warp_columns;  ///< Of the result, for a warp.
  int depth;                    ///< The terms of each sum that one stage of the pipeline holds.
  int stages;
  int threads;
  int shared_bytes;
};

THOR_CONSTEXPR GemmTile gemm_tile(int shared_bytes, Arithmetic arithmetic, bool large) {
  // A thread holds up to 128 registers of sums on tensor cores, and 64 beside the operands of FMAs.
  const bool wide = large && arithmetic.element_bytes < 8;
  GemmTile tile{};
  tile.rows = large ? 128 : 64;
  tile.columns = large && arithmetic.tensor_cores ? 128 : 64;
  tile.warp_rows = large && arithmetic.tensor_cores ? 64 : 32;
  tile.warp_columns = wide ? 64 : 32;
  tile.threads = 32 * (tile.rows / tile.warp_rows) * (tile.columns / tile.warp_columns);

  // Tensor cores get through a stage so fast that deeper ones, with fewer barriers, are worth their memory.
  const int lines = tile.rows + tile.columns;
  const int budget = half_share(shared_bytes);
  const int line_bytes = arithmetic.tensor_cores && 3 * lines * 128 <= budget ? 128 : 64;
  tile.depth = line_bytes / arithmetic.element_bytes;
  tile.stages = arithmetic.tensor_cores && 4 * lines * line_bytes <= budget ? 4 : 3;
  tile.shared_bytes = tile.stages * lines * line_bytes;
  return tile;
}

/// The power of two that a query, key or value of `length` elements is padded to. A longer one is taken in pieces.
THOR_CONSTEXPR int padded_head(int shared_bytes, Arithmetic arithmetic, int length) {
  const int widest = (shared_bytes >= 64 << 10 ? 512 : 256) / arithmetic.element_bytes;
  int padded = 32;
  while (padded < length && padded < widest) padded *= 2;
  return padded;
}

struct AttentionTile {
  int rows;  ///< Queries for a block.
  int keys;  ///< Keys for each turn of its loop.
  int warp_rows;
  int threads;
  int shared_bytes;
};

/// `depth` is the padded length of a query or key, and `width` that of a value. A generated score needs registers, and
/// its code is repeated for each score that a thread holds.
THOR_CONSTEXPR AttentionTile attention_tile(int shared_bytes, Arithmetic arithmetic, int depth, int width,
                                            bool has_plain_score) {
  const auto sized = [&](int rows, int keys) {
    // Weights of half precision go from one product to the next in registers.
    const int weights = arithmetic.is_half() ? 0 : rows * keys;
    const int working = ((rows + keys) * depth + keys * width + weights) * arithmetic.element_bytes;
    const int warp_rows = rows == 128 ? 32 : 16;
    const int slabs = rows / warp_rows * kSlabRows * width * arithmetic.sum_bytes();
    return AttentionTile{rows, keys, warp_rows, 32 * rows / warp_rows, working > slabs ? working : slabs};
  };
  const bool has_spare_registers = has_plain_score && arithmetic.is_half() && depth <= 64 && width <= 64;
  const AttentionTile choices[] = {sized(has_spare_registers ? 128 : 64, 64), sized(64, 64), sized(64, 32)};
  for (const AttentionTile& tile : choices)
    if (tile.shared_bytes <= half_share(shared_bytes)) return tile;
  return choices[2].shared_bytes <= shared_bytes ? choices[2] : sized(32, 32);
}

}  // namespace thor
