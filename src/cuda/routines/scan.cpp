#include "cuda/routines/scan.h"

#include <algorithm>

#include "cuda/schedule/layout.h"
#include "ir/op.h"
#include "support/arithmetic.h"
#include "support/format.h"

namespace thor::cuda {
namespace {

constexpr int kBlockSize = 256;
/// A row of this many tiles is done before two more launches could start.
constexpr Dim kMostSerialTiles = 8;

Tiling tile_for_scan(const StridedRows& rows, const Tuning& tuning) {
  const int side_by_side = rows_side_by_side(rows, kWarpSize);
  const int team_size = threads_for(ceil_div(rows.along.extent, tuning.tile_items), kBlockSize / side_by_side);
  return tile_rows(rows, team_size, kBlockSize, tuning);
}

}  // namespace

void add_scan(Schedule& schedule, const Architecture& gpu, const RowArrays& arrays, DType in, DType out) {
  const Tuning& tuning = gpu.tuning();
  const StridedRows& rows = arrays.rows;
  const Tiling tiling = tile_for_scan(rows, tuning);
  const Dim groups = ceil_div(rows.count(), tiling.rows());
  const Dim tile = Dim{tiling.team_size} * tuning.tile_items;
  // Cutting rows reads them twice, so it is only for when multiprocessors would stand idle.
  const bool cuts = groups < tuning.multiprocessors && rows.along.extent > kMostSerialTiles * tile;
  const Pieces pieces = cut_row(rows.along.extent, tile, cuts ? 2 * tuning.enough_threads / kBlockSize / groups : 1);

  const DType sum = accumulator_of(out);
  const Argument totals = pieces.count > 1 ? reserve(schedule, rows.count() * pieces.count * size_of(sum)) : Argument{};
  const auto launch = [&](const RowArrays& used) {
    schedule.stages.push_back(gpu.stage(
        {"scan.cuh", format("Scan<{}, {}>", template_type(in), template_type(out))},
        ArgumentList().source(used).target(used).rows(used).add(tiling).add(pieces).add(totals).slots(),
        {.tasks = groups * pieces.count, .block_size = kBlockSize, .shared_bytes = tiling.slots() * size_of(sum)}));
  };
  if (pieces.count > 1) {
    launch({.source = arrays.source, .rows = rows});
    add_scan(schedule, gpu, {totals, totals, dense_rows(rows.count(), pieces.count)}, sum, sum);
  }
  launch(arrays);
}

}  // namespace thor::cuda
