#pragma once

#include "config.h"
#include "rows.cuh"

namespace thor {

/// A block holds a stretch of each of several rows in shared memory. A team of neighbouring threads works on each, and
/// each member has `kTileItems` consecutive elements.
struct Tiling {
  i64 team_bits;  ///< The logarithm of the team's size.
  i64 pitch;      ///< From one row to the next in shared memory.
  /// Whether neighbouring threads should load, or store, neighbouring rows rather than neighbouring elements of a row.
  i64 loads_across;
  i64 stores_across;
};

/// Moves elements between that arrangement and memory, with coalesced accesses along either axis.
class Tile {
 public:
  static constexpr int kMostRows = 256;

  /// Every thread of the block must make one. `group` picks the block's rows.
  template <typename Source, typename Target>
  __device__ Tile(const Tiling& tiling, const Rows& rows, u32 group, const Source& source, const Target& target)
      : team_bits_(tiling.team_bits),
        pitch_(tiling.pitch),
        row_bits_(31 - __clz(blockDim.x) - team_bits_),
        loads_across_(tiling.loads_across),
        stores_across_(tiling.stores_across),
        first_row_(i64{group} << row_bits_),
        rows_(min(rows.count - first_row_, i64{1} << row_bits_)) {
    if (threadIdx.x < rows_) {
      const Origin origin = locate(rows, first_row_ + threadIdx.x, source, target);
      origins(kSource)[threadIdx.x] = origin.source;
      origins(kTarget)[threadIdx.x] = origin.target;
    }
    __syncthreads();
  }

  __device__ u32 team_size() const { return 1u << team_bits_; }
  __device__ u32 width() const { return kTileItems << team_bits_; }
  __device__ u32 slots() const { return pitch_ << row_bits_; }

  // This thread's place.
  __device__ u32 member() const { return threadIdx.x & (team_size() - 1); }
  __device__ bool has_row() const { return team() < rows_; }
  __device__ i64 row() const { return first_row_ + team(); }
  __device__ u32 row_slot() const { return team() * pitch_; }
  __device__ u32 first_slot() const { return row_slot() + member() * kTileItems; }

  /// Fills `slots` with `convert` of the `count` elements of each row from `begin` on, and the rest with `filler`.
  template <typename Slot, typename T, typename Convert>
  __device__ void load(Slot* slots, const Operand<const T>& source, i64 begin, u32 count, Slot filler,
                       Convert convert) const {
    T elements[kTileItems] = {};
#pragma unroll
    for (int item = 0; item < kTileItems; ++item) {
      const Place at = place(item, loads_across_);
      if (at.row < rows_ && at.position < count)
        elements[item] = source.data[origins(kSource)[at.row] + (begin + at.position) * source.step];
    }
#pragma unroll
    for (int item = 0; item < kTileItems; ++item) {
      const Place at = place(item, loads_across_);
      slots[at.row * pitch_ + at.position] = at.position < count ? convert(elements[item]) : filler;
    }
  }

  /// Stores `count` elements of each row from `begin` on. `fetch` takes a row's first slot and a position.
  template <typename T, typename Fetch>
  __device__ void store(T* target, i64 step, i64 begin, u32 count, Fetch fetch) const {
#pragma unroll 3
    for (int item = 0; item < kTileItems; ++item) {
      const Place at = place(item, stores_across_);
      if (at.row < rows_ && at.position < count)
        target[origins(kTarget)[at.row] + (begin + at.position) * step] = fetch(at.row * pitch_, at.position);
    }
  }

 private:
  enum Side { kSource, kTarget };
  struct Place {
    u32 row;
    u32 position;
  };

  static __device__ i64* origins(Side side) {
    __shared__ i64 table[2][kMostRows];
    return table[side];
  }

  __device__ u32 team() const { return threadIdx.x >> team_bits_; }

  __device__ Place place(int item, bool across) const {
    const u32 element = item * blockDim.x + threadIdx.x;
    const u32 row = across ? element & ((1u << row_bits_) - 1) : element / kTileItems >> team_bits_;
    return {row, across ? element >> row_bits_ : element - row * width()};
  }

  u32 team_bits_;
  u32 pitch_;
  u32 row_bits_;
  bool loads_across_;
  bool stores_across_;
  i64 first_row_;
  u32 rows_;
};

}  // namespace thor
