#pragma once

#include "accumulator.cuh"

namespace thor {

__device__ __forceinline__ f32 multiply_add(f32 a, f32 b, f32 c) { return fmaf(a, b, c); }
__device__ __forceinline__ f64 multiply_add(f64 a, f64 b, f64 c) { return fma(a, b, c); }
__device__ __forceinline__ u32 multiply_add(u32 a, u32 b, u32 c) { return a * b + c; }
__device__ __forceinline__ u64 multiply_add(u64 a, u64 b, u64 c) { return a * b + c; }

/// A warp's products of `T` at full precision. Each lane sums outer products in its registers, and reads shared memory
/// a chunk at a time. Integers wrap, so signed ones are taken as unsigned.
template <typename T>
struct Fma {
  using Element = T;
  using Sum = T;
  static constexpr Arithmetic kArithmetic{false, sizeof(T)};
  static constexpr int kChunk = kChunkBytes / sizeof(T);
  static constexpr int kLanesAcross = 8, kRowRun = kChunk, kColumnRun = kChunk;

  /// The eight lanes that are served together read one chunk each, from the same row or from rows a run apart.
  static __device__ constexpr u32 swizzle(u32 row, int /*row_bytes*/) { return row / kChunk % 8; }

  /// Adds the products of the lines of `left` from `row` with the lines of `right` from `column`.
  template <typename Sums, typename Left, typename Right>
  static __device__ __forceinline__ void multiply(Sums& sums, Left left, int row, Right right, int column) {
    const u32 left_origin = Left::place(row + Sums::first_row(), 0);
    const u32 right_origin = Right::place(column + Sums::first_column(), 0);
#pragma unroll 1
    for (int depth = 0; depth < Left::kDepth; depth += kChunk) {
      Square rows[Sums::kRows / kChunk];
#pragma unroll
      for (int i = 0; i < Sums::kRows; i += kChunk)
        rows[i / kChunk] = load(left, left_origin ^ Left::place(0, depth), Sums::row_step(i));
#pragma unroll
      for (int j = 0; j < Sums::kColumns; j += kChunk) {
        const Square columns = load(right, right_origin ^ Right::place(0, depth), Sums::column_step(j));
#pragma unroll
        for (int i = 0; i < Sums::kRows; i += kChunk) add_product(sums, i, j, rows[i / kChunk], columns);
      }
    }
  }

 private:
  /// A run of lines by a chunk of depth, which is whole chunks in either orientation.
  struct Square {
    T at[kChunk][kChunk];
  };

  template <typename Tile>
  static __device__ __forceinline__ Square load(Tile tile, u32 origin, int line) {
    using Chunk = Packet<T, kChunk>;
    Square square;
#pragma unroll
    for (int outer = 0; outer < kChunk; ++outer) {
      const Chunk chunk = Tile::kAlongDepth ? *tile.template at<Chunk>(origin, line + outer, 0)
                                            : *tile.template at<Chunk>(origin, line, outer);
#pragma unroll
      for (int inner = 0; inner < kChunk; ++inner)
        (Tile::kAlongDepth ? square.at[outer][inner] : square.at[inner][outer]) = chunk.at[inner];
    }
    return square;
  }

  template <typename Sums>
  static __device__ __forceinline__ void add_product(Sums& sums, int row, int column, const Square& rows,
                                                     const Square& columns) {
#pragma unroll
    for (int term = 0; term < kChunk * kChunk * kChunk; ++term) {
      const int depth = term / (kChunk * kChunk), i = term / kChunk % kChunk, j = term % kChunk;
      T& sum = sums.at[row + i][column + j];
      sum = multiply_add(rows.at[i][depth], columns.at[j][depth], sum);
    }
  }
};

}  // namespace thor
