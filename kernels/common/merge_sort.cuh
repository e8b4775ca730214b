#pragma once

#include "order.cuh"
#include "tile.cuh"

namespace thor {

/// A stable sort of rows that fit in shared memory. Each thread sorts its own items in registers, and then the team
/// merges runs of doubling length, each member finding its part of the result by a binary search (Merge Path).
template <typename Bits>
struct MergeSort {
  static constexpr int kThreads = kLargestSortTeam;
  static constexpr int kBlocks = 1;
  using Key = Order::Key<Bits>;

  struct Arguments {
    Operand<const Bits> source;
    Operand<void> target;
    Rows rows;
    Tiling tiling;  ///< A whole row fits.
    Order order;
    i64 gives_positions;  ///< As int64, instead of the elements.
  };

  struct Entry {
    Key key;
    u32 position;
  };

  static __device__ void run(const Arguments& arguments) {
    const auto& [source, target, rows, tiling, order, gives_positions] = arguments;
    const Tile tile(tiling, rows, blockIdx.x, source, target);
    Key* const keys = dynamic_shared<Key>();
    u16* const positions = reinterpret_cast<u16*>(keys + tile.slots());
    const u32 length = rows.length;
    const u32 own = tile.first_slot();

    // The filler ties with the largest key at worst, and then stays behind it.
    tile.load(keys, source, 0, length, ~Key{0}, [&](Bits bits) { return arguments.order.key(bits); });
    __syncthreads();
    Entry entries[kTileItems];
#pragma unroll
    for (int item = 0; item < kTileItems; ++item) entries[item] = {keys[own + item], tile.member() * kTileItems + item};
    sort_in_registers(entries);

    for (u32 members = 1;; members *= 2) {
#pragma unroll
      for (int item = 0; item < kTileItems; ++item) {
        keys[own + item] = entries[item].key;
        positions[own + item] = entries[item].position;
      }
      __syncthreads();
      if (members == tile.team_size()) break;
      const u32 skipped = (tile.member() & (2 * members - 1)) * kTileItems;
      merge(entries, keys + own - skipped, positions + own - skipped, members * kTileItems, skipped);
      __syncthreads();
    }

    if (gives_positions) {
      tile.store(static_cast<i64*>(target.data), target.step, 0, length,
                 [=](u32 row, u32 at) { return positions[row + at]; });
      return;
    }
    // Keys have lost the signs of zeros and the payloads of NaNs, so fetch the elements again, now from the cache.
    tile.load(keys, source, 0, length, Key{0}, [](Bits bits) { return bits; });
    __syncthreads();
    tile.store(static_cast<Bits*>(target.data), target.step, 0, length,
               [=](u32 row, u32 at) { return keys[row + positions[row + at]]; });
  }

  /// Odd-even transposition, which only swaps neighbours and so is stable.
  static __device__ void sort_in_registers(Entry (&entries)[kTileItems]) {
#pragma unroll
    for (int round = 0; round < kTileItems; ++round) {
#pragma unroll
      for (int item = round % 2; item + 1 < kTileItems; item += 2) {
        const Entry first = entries[item];
        const Entry second = entries[item + 1];
        const bool swaps = second.key < first.key;
        entries[item] = swaps ? second : first;
        entries[item + 1] = swaps ? first : second;
      }
    }
  }

  /// The entries from `skipped` on in the merger of two adjacent runs of `run` entries each. The left run wins ties.
  static __device__ void merge(Entry (&entries)[kTileItems], const Key* keys, const u16* positions, u32 run,
                               u32 skipped) {
    u32 left = skipped > run ? skipped - run : 0;
    for (u32 most = min(skipped, run); left < most;) {
      const u32 middle = (left + most) / 2;
      if (keys[middle] <= keys[run + skipped - 1 - middle]) {
        left = middle + 1;
      } else {
        most = middle;
      }
    }
    u32 right = run + skipped - left;
    const u32 last = 2 * run - 1;
    Key left_key = keys[left];
    Key right_key = keys[min(right, last)];
#pragma unroll
    for (int item = 0; item < kTileItems; ++item) {
      const bool takes_left = right > last || (left < run && left_key <= right_key);
      const u32 taken = takes_left ? left++ : right++;
      entries[item] = {takes_left ? left_key : right_key, positions[taken]};
      const Key next = keys[min(taken + 1, last)];
      left_key = takes_left ? next : left_key;
      right_key = takes_left ? right_key : next;
    }
  }
};

}  // namespace thor
