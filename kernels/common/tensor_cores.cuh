#pragma once

#include "accumulator.cuh"

namespace thor {

/// `mma.sync` on 16 by 8 sums and two chunks of depth: m16n8k16 for halves, m16n8k8 for float32 rounded to TF32.
template <typename T>
struct Mma;

#define THOR_MMA(shape_and_types)                                                                              \
  static __device__ __forceinline__ void multiply(const u32* a, const u32* b, f32* upper, f32* lower) {        \
    asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])                                       \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));                                   \
  }

template <>
struct Mma<f16> {
  using Element = u16;
  THOR_MMA("m16n8k16.row.col.f32.f16.f16.f32")
  static __device__ __forceinline__ u32 pack(const f32* pair) {
    u32 packed;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(pair[1]), "f"(pair[0]));
    return packed;
  }
};

template <>
struct Mma<bf16> {
  using Element = u16;
  THOR_MMA("m16n8k16.row.col.f32.bf16.bf16.f32")
  static __device__ __forceinline__ u32 pack(const f32* pair) {
    u32 packed;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(pair[1]), "f"(pair[0]));
    return packed;
  }
};

template <>
struct Mma<f32> {
  using Element = f32;
  THOR_MMA("m16n8k8.row.col.f32.tf32.tf32.f32")
};

#undef THOR_MMA

/// A warp's products of `T` on tensor cores, summed in float32.
template <typename T>
struct TensorCores {
  using Element = typename Mma<T>::Element;
  using Sum = f32;
  static constexpr Arithmetic kArithmetic{true, sizeof(Element)};
  static constexpr int kLanesAcross = 4, kRowRun = 1, kColumnRun = 2;

  /// `ldmatrix` reads one chunk from each of eight rows, which this sends to eight different groups of banks. Where
  /// rows are long, four neighbouring ones also get different pairs of chunks, which suits accesses by (row, lane).
  static __device__ constexpr u32 swizzle(u32 row, int row_bytes) {
    return row_bytes < 128 ? row / 2 % 4 : row % 4 * 2 + row / 4 % 2;
  }

  /// Adds the products of the lines of `left` from `row` with the lines of `right` from `column`.
  template <typename Sums, typename Left, typename Right>
  static __device__ __forceinline__ void multiply(Sums& sums, Left left, int row, Right right, int column) {
#pragma unroll
    for (int depth = 0; depth < Left::kDepth; depth += kStep) {
      u32 fragments[Sums::kRows / 2][4];
#pragma unroll
      for (int i = 0; i < Sums::kRows / 2; ++i) load<true>(fragments[i], left, row, 16 * i, depth);
      multiply_step(sums, fragments, right, column, depth);
    }
  }

  /// Adds the product of `weights`, rounded to halves, with `right`. Two neighbouring 16 by 8 tiles of sums have the
  /// layout of one left fragment, so nothing moves between lanes.
  template <typename Sums, typename Weights, typename Right>
  static __device__ __forceinline__ void multiply(Sums& sums, const Weights& weights, Right right) {
#pragma unroll
    for (int depth = 0; depth < Right::kDepth; depth += kStep) {
      u32 fragments[Sums::kRows / 2][4];
#pragma unroll
      for (int i = 0; i < Sums::kRows / 2; ++i) {
#pragma unroll
        for (int part = 0; part < 4; ++part)
          fragments[i][part] = Mma<T>::pack(&weights.at[2 * i + part % 2][depth / 4 + part / 2 * 2]);
      }
      multiply_step(sums, fragments, right, 0, depth);
    }
  }

 private:
  static constexpr int kChunk = kChunkBytes / sizeof(Element);
  static constexpr int kStep = 2 * kChunk;

  template <typename Sums, typename Right>
  static __device__ __forceinline__ void multiply_step(Sums& sums, const u32 (&left)[Sums::kRows / 2][4], Right right,
                                                       int column, int depth) {
#pragma unroll
    for (int j = 0; j < Sums::kColumns; j += 4) {
      u32 pair[4];
      load<false>(pair, right, column, 4 * j, depth);
#pragma unroll
      for (int i = 0; i < Sums::kRows; i += 2) {
        Mma<T>::multiply(left[i / 2], pair, &sums.at[i][j], &sums.at[i + 1][j]);
        Mma<T>::multiply(left[i / 2], pair + 2, &sums.at[i][j + 2], &sums.at[i + 1][j + 2]);
      }
    }
  }

  /// Loads 16 lines by one step of depth as four parts, each of 8 lines by one chunk. A left fragment takes its parts
  /// lines first; a pair of right fragments takes them depth first.
  template <bool kIsLeft, typename Tile>
  static __device__ __forceinline__ void load(u32 (&parts)[4], Tile tile, int first_line, int line, int depth) {
    const auto line_of = [](u32 part) { return (kIsLeft ? part % 2 : part / 2) * 8; };
    const auto depth_of = [](u32 part) { return (kIsLeft ? part / 2 : part % 2) * kChunk; };
    const u32 lane = threadIdx.x % kWarpSize;
    if constexpr (Tile::kAlongDepth) {
      const u32 origin = Tile::place(first_line + line_of(lane / 8) + lane % 8, depth_of(lane / 8));
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
                   : "r"(shared_address(tile.template at<char>(origin, line, depth)))
                   : "memory");
    } else if constexpr (sizeof(Element) == 2) {
      const u32 origin = Tile::place(first_line + line_of(lane / 8), depth_of(lane / 8) + lane % 8);
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
                   : "r"(shared_address(tile.template at<char>(origin, line, depth)))
                   : "memory");
    } else {  // `ldmatrix` transposes only 16-bit elements.
      const u32 origin = Tile::place(first_line + lane / 4, lane % 4);
#pragma unroll
      for (int part = 0; part < 4; ++part)
        parts[part] = *tile.template at<u32>(origin, line + line_of(part), depth + depth_of(part));
    }
    if constexpr (sizeof(Element) == 4) {
#pragma unroll
      for (u32& part : parts) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(part) : "f"(__uint_as_float(part)));
    }
  }
};

}  // namespace thor
