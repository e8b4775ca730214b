#pragma once

#include "config.h"
#include "order.cuh"
#include "rows.cuh"
#include "sums.cuh"

// A stable sort of long rows, a byte of the key at a time from the lowest. Each pass counts the digits in each piece of
// each row, takes the running sums of the counts (scan.cuh), and moves the elements.

namespace thor {

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;

/// What both kernels of a pass take.
template <typename Bits>
struct RadixPass {
  Operand<const Bits> source;
  Rows rows;
  Pieces pieces;
  Order order;
  i64 shift;
  u32* counts;  ///< For each row, for each digit, for each piece.

  __device__ u32 digit(Bits bits) const { return order.key(bits) >> static_cast<u32>(shift) & (kDigits - 1); }
  /// Each thread looks after one digit.
  __device__ i64 own_count(const Piece& piece) const {
    return (i64{piece.group} * kDigits + threadIdx.x) * pieces.count + piece.number;
  }
};

template <typename Bits>
struct CountDigits {
  static constexpr int kThreads = kDigits;
  static constexpr int kBlocks = 4;
  using Arguments = RadixPass<Bits>;

  static __device__ void run(const Arguments& pass) {
    const Piece piece(pass.pieces, pass.rows);
    const Bits* const row = pass.source.data + locate(pass.rows, piece.group, pass.source, pass.source).source;
    __shared__ u32 counts[kDigits];
    counts[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 4
    for (i64 at = piece.begin + threadIdx.x; at < piece.end; at += kThreads)
      atomicAdd(&counts[pass.digit(__ldg(row + at * pass.source.step))], 1);
    __syncthreads();
    pass.counts[pass.own_count(piece)] = counts[threadIdx.x];
  }
};

/// Sorts each tile by digit in shared memory first, so that its stores are runs of neighbours.
template <typename Bits, typename Position>
struct MoveByDigit {
  static constexpr int kThreads = kDigits;
  static constexpr int kBlocks = 2;
  static constexpr int kWarps = kThreads / kWarpSize;
  static constexpr int kTile = kThreads * kRadixItems;

  struct Arguments {
    RadixPass<Bits> pass;
    const u64* ends;  ///< The running sums of each row's counts.
    Operand<void> target;
    i64 gives_positions;  ///< Whether `target` takes them, as int64, instead of the elements.
    /// Where each element was at first, in dense rows. The first pass has no old ones, the last has no new ones, and a
    /// sort of the elements alone has neither.
    const Position* old_positions;
    Position* new_positions;
  };

  static __device__ void run(const Arguments& arguments) {
    const auto& [pass, ends, target, gives_positions, old_positions, new_positions] = arguments;
    __shared__ u16 warp_counts[kWarps][kDigits];
    __shared__ i64 displacements[kDigits];  // From a place in the sorted tile to one in the sorted row.
    __shared__ Bits sorted[kTile];
    __shared__ u16 unsorted_places[kTile];

    const Piece piece(pass.pieces, pass.rows);
    const Origin origin = locate(pass.rows, piece.group, pass.source, target);
    const i64 dense_origin = piece.group * pass.rows.length;
    u16* const own_counts = warp_counts[threadIdx.x / kWarpSize];
    const u32 first_place = threadIdx.x / kWarpSize * kWarpSize * kRadixItems + threadIdx.x % kWarpSize;
    i64 next_of_digit = ends[pass.own_count(piece)] - pass.counts[pass.own_count(piece)];

    for (i64 begin = piece.begin; begin < piece.end; begin += kTile) {
      const u32 count = min(piece.end - begin, i64{kTile});
      Bits elements[kRadixItems] = {};
#pragma unroll
      for (int item = 0; item < kRadixItems; ++item) {
        const u32 place = first_place + item * kWarpSize;
        if (place < count) elements[item] = pass.source.data[origin.source + (begin + place) * pass.source.step];
      }
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) warp_counts[warp][threadIdx.x] = 0;
      __syncthreads();

      // Places beyond the row's end take the last digit, which leaves them where they are.
      u32 digits[kRadixItems];
      u32 ranks[kRadixItems];
#pragma unroll
      for (int item = 0; item < kRadixItems; ++item) {
        digits[item] = first_place + item * kWarpSize < count ? pass.digit(elements[item]) : kDigits - 1;
        ranks[item] = rank_in_warp(digits[item], own_counts);
      }
      __syncthreads();

      // Turn the counts into the place where each warp's elements with each digit begin.
      u32 total = 0;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) total += warp_counts[warp][threadIdx.x];
      u32 start = sum_over_team(total, kThreads).before;
      displacements[threadIdx.x] = next_of_digit - start;
      next_of_digit += total;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) {
        const u32 in_warp = warp_counts[warp][threadIdx.x];
        warp_counts[warp][threadIdx.x] = start;
        start += in_warp;
      }
      __syncthreads();

#pragma unroll
      for (int item = 0; item < kRadixItems; ++item) {
        const u32 place = own_counts[digits[item]] + ranks[item];
        sorted[place] = elements[item];
        unsorted_places[place] = first_place + item * kWarpSize;
      }
      __syncthreads();

#pragma unroll 2
      for (u32 place = threadIdx.x; place < count; place += kThreads) {
        const Bits element = sorted[place];
        const i64 from = begin + unsorted_places[place];
        const i64 to = displacements[pass.digit(element)] + place;
        const Position position = old_positions ? __ldg(old_positions + dense_origin + from) : from;
        if (new_positions) new_positions[dense_origin + to] = position;
        if (gives_positions) {
          static_cast<i64*>(target.data)[origin.target + to * target.step] = position;
        } else {
          static_cast<Bits*>(target.data)[origin.target + to * target.step] = element;
        }
      }
    }
  }

  /// How many elements with this digit the warp has met before this one. `counts` has those of its earlier calls.
  static __device__ u32 rank_in_warp(u32 digit, u16* counts) {
    u32 peers = kWholeWarp;
#pragma unroll
    for (int bit = 0; bit < kDigitBits; ++bit) {
      const bool is_set = digit >> bit & 1;
      peers &= __ballot_sync(kWholeWarp, is_set) ^ (is_set ? 0 : kWholeWarp);
    }
    const u32 lane = threadIdx.x % kWarpSize;
    const u32 rank = counts[digit] + __popc(peers & ((1u << lane) - 1));
    __syncwarp();
    if (peers >> lane == 1) counts[digit] = rank + 1;
    __syncwarp();
    return rank;
  }
};

}  // namespace thor
