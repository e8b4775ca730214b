#pragma once

#include "sums.cuh"
#include "tile.cuh"

namespace thor {

/// Running sums of `In`, as `Out`. A block walks along its rows a tile at a time. Rows that are cut into pieces take
/// three launches: the pieces' totals, the running sums of those, and the scan itself. So the order of additions is
/// fixed, which it is not when blocks look back at whichever neighbours have finished.
template <typename In, typename Out>
struct Scan {
  static constexpr int kThreads = 256;
  static constexpr int kBlocks = 3;
  using Sum = Wide<Out>;

  struct Arguments {
    Operand<const In> source;
    Operand<Out> target;  ///< If its data is null, the launch only writes `totals`.
    Rows rows;
    Tiling tiling;
    Pieces pieces;
    Sum* totals;  ///< For each row, for each piece.
  };

  static __device__ void run(const Arguments& arguments) {
    const auto& [source, target, rows, tiling, pieces, totals] = arguments;
    const Piece piece(pieces, rows);
    const Tile tile(tiling, rows, piece.group, source, target);
    Sum* const slots = dynamic_shared<Sum>();
    Sum* const own = slots + tile.first_slot();
    const i64 own_total = tile.row() * pieces.count + piece.number;

    Total<Sum> carry(target.data && piece.number > 0 && tile.has_row() ? totals[own_total - 1] : nothing<Sum>());
    for (i64 begin = piece.begin; begin < piece.end; begin += tile.width()) {
      const u32 count = min(piece.end - begin, i64{tile.width()});
      tile.load(slots, source, begin, count, nothing<Sum>(), [](In x) { return static_cast<Sum>(widen(x)); });
      __syncthreads();

      Sum running[kTileItems];
#pragma unroll
      for (int item = 0; item < kTileItems; ++item) running[item] = item == 0 ? own[0] : running[item - 1] + own[item];
      const TeamSums<Sum> team = sum_over_team(running[kTileItems - 1], tile.team_size());
      if (target.data) {
        const Sum before = carry.get() + team.before;
#pragma unroll
        for (int item = 0; item < kTileItems; ++item) own[item] = before + running[item];
        __syncthreads();
        tile.store(target.data, target.step, begin, count,
                   [=](u32 row, u32 position) { return narrow<Out>(slots[row + position]); });
      }
      carry.add(team.all);
      __syncthreads();
    }
    if (!target.data && tile.has_row() && tile.member() == 0) totals[own_total] = carry.get();
  }
};

}  // namespace thor
