#include "cpu/schedule/tiling.h"

#include <algorithm>
#include <utility>

#include "nest/reads.h"
#include "support/arithmetic.h"

namespace thor::cpu {
namespace {

/// The additions in one task: enough to hide finding its place, and few enough to balance the threads.
constexpr double kTaskCost = 1 << 17;
/// The side of a tile that is read along one axis and written along the other.
constexpr Dim kGatheredTileSide = 64;

// Columns are summed a row at a time if they are this long, their elements this far apart, and too many for the cache.
constexpr Dim kShortestStreamedColumn = 8;
constexpr Dim kLongestStreamedColumn = 128;
constexpr Dim kShortestStreamedStrideBytes = 1024;
constexpr Dim kFewestStreamedBytes = 2 << 20;
/// The columns that a task then takes. Their totals should stay near the first-level cache.
constexpr Dim kStreamedColumns = 4096;
/// A scan's tasks cannot share a column, so each takes fewer.
constexpr Dim kScanningTasks = 8;
constexpr Dim kFewestScannedColumns = 256;
/// In additions: what is the same down a column is then computed again for each row.
constexpr int kMostRepeatedCost = 12;

/// The row along which an access runs that strides across `vector_row`.
std::optional<LoopId> transposed_row(const Nest& nest, LoopId vector_row) {
  std::vector<const kernel::Index*> accesses;
  for (ExprId id = 0; id < nest.exprs.size(); ++id)
    if (nest.exprs[id].kind == kernel::ExprKind::Load) accesses.push_back(&nest.exprs[id].index);
  for (const kernel::Store& store : nest.stores) accesses.push_back(&store.index);
  for (const kernel::Index* index : accesses) {
    const Dim across = std::abs(nest.exprs.stride(*index, vector_row).value_or(0));
    for (const LoopId row : nest.rows) {
      const Dim along = std::abs(nest.exprs.stride(*index, row).value_or(0));
      if (along > 0 && along <= kLongestShuffledStride && across > kLongestShuffledStride) return row;
    }
  }
  return std::nullopt;
}

bool walks_far_apart(const Nest& nest, const kernel::Expr& expr, LoopId down, LoopId across) {
  const Dim bytes = size_of(expr.dtype);
  return expr.kind == kernel::ExprKind::Load && nest.exprs.stride(expr.index, across) == 1 &&
         std::abs(nest.exprs.stride(expr.index, down).value_or(0)) * bytes >= kShortestStreamedStrideBytes &&
         nest.exprs.iterations(expr.loops) >= kFewestStreamedBytes / bytes;
}

/// All the reductions of `nest`, if they can share one pass down the columns that `across` counts, and it would pay.
std::vector<ExprId> reductions_to_stream(const Nest& nest, LoopId across) {
  const kernel::Expressions& exprs = nest.exprs;
  std::vector<ExprId> reductions;
  std::vector<ExprId> roots;
  for (ExprId id = 0; id < exprs.size(); ++id) {
    const kernel::Expr& expr = exprs[id];
    if (expr.kind == kernel::ExprKind::Scan || expr.memory.written) return {};
    if (expr.kind != kernel::ExprKind::Reduce) continue;
    reductions.push_back(id);
    roots.push_back(expr.operands[0]);
    const bool is_plain = !finds_position(expr.reduction) && size_of(expr.dtype) >= 4;
    if (!is_plain || expr.range != exprs[reductions[0]].range || expr.loops != kernel::loop_set(nest.rows)) return {};
  }
  if (reductions.empty()) return {};
  const kernel::Range& range = exprs[reductions[0]].range;
  if (exprs.extent(range.loop) < kShortestStreamedColumn || exprs.extent(range.loop) > kLongestStreamedColumn)
    return {};
  for (const kernel::Store& store : nest.stores) {
    if (!store.loops.empty() && store.loops != std::vector{range}) return {};
    if (!store.loops.empty()) roots.push_back(store.value);
  }

  bool pays = false;
  int repeated = 0;
  for (const ExprId id : reachable(exprs, roots)) {
    const kernel::Expr& expr = exprs[id];
    if (expr.kind == kernel::ExprKind::Reduce) return {};
    pays |= walks_far_apart(nest, expr, range.loop, across);
    if (kernel::contains(expr.loops, across) && !kernel::contains(expr.loops, range.loop)) repeated += own_cost(expr);
  }
  return pays && repeated <= kMostRepeatedCost ? reductions : std::vector<ExprId>{};
}

/// Likewise all the scans, if there is no reduction.
std::vector<ExprId> scans_to_stream(const Nest& nest, LoopId across) {
  const kernel::Expressions& exprs = nest.exprs;
  const std::vector<kernel::Range>& loops = nest.stores[0].loops;
  if (loops.size() != 1 || loops[0].limit || group_stores(nest).size() != 1 ||
      exprs.extent(loops[0].loop) < kShortestStreamedColumn)
    return {};
  std::vector<ExprId> scans;
  bool pays = false;
  for (ExprId id = 0; id < exprs.size(); ++id) {
    const kernel::Expr& expr = exprs[id];
    if (expr.kind == kernel::ExprKind::Reduce) return {};
    pays |= walks_far_apart(nest, expr, loops[0].loop, across);
    if (expr.kind != kernel::ExprKind::Scan) continue;
    if (expr.range != loops[0] || !kernel::contains(expr.loops, across)) return {};
    scans.push_back(id);
  }
  return pays ? scans : std::vector<ExprId>{};
}

}  // namespace

Tiling choose_tiling(const Nest& nest, const Vectorization& vectorization, int step) {
  const std::optional<LoopId> vector_row = vectorization.vector_row();
  Tiling tiling{nest.rows};
  Dim budget = std::max<Dim>(1, static_cast<Dim>(kTaskCost / row_cost(nest)));
  const auto tile = [&](LoopId loop, Dim block, Dim least = 1) {
    block = std::clamp<Dim>(block, 1, nest.exprs.extent(loop));
    budget /= block;
    std::erase(tiling.outer, loop);
    const TiledLoop tiled{loop, block, least, (nest.exprs.extent(loop) - least) / block + 1};
    tiling.tiled.insert(tiling.tiled.begin(), tiled);
    tiling.tasks *= tiled.count;
  };
  const Turning& turning = vectorization.turning();
  const bool turns = vector_row && !turning.turns.empty();
  std::optional<LoopId> transposed;
  std::vector<ExprId> scans;
  if (vector_row && !turns) transposed = transposed_row(nest, *vector_row);
  if (vector_row && !turns && !transposed) {
    tiling.streamed = reductions_to_stream(nest, *vector_row);
    scans = scans_to_stream(nest, *vector_row);
  }
  // A last vector that moves back must stay within its task.
  const Dim shortest = vector_row && vectorization.overlaps({*vector_row}) ? vectorization.lanes() : 1;
  if (vector_row && !scans.empty()) {
    tiling.streamed = std::move(scans);
    const Dim share = nest.exprs.extent(*vector_row) / kScanningTasks;
    tile(*vector_row, round_up(std::clamp(share, kFewestScannedColumns, kStreamedColumns / 4), step));
  } else if (turns && turning.down) {
    tiling.is_transposing = true;
    tile(*vector_row, turning.block, vectorization.lanes());
    tile(*turning.down, turning.height, turning.least_height);
  } else if (turns) {
    tile(*vector_row, round_up(budget, turning.block), vectorization.lanes());
    if (!tiling.outer.empty()) tile(tiling.outer.back(), budget);
  } else if (vector_row && transposed) {
    tiling.is_transposing = true;
    // A gather revisits each cache line for every row of the tile, so its tile must fit the first-level cache.
    const Dim height = std::min(kGatheredTileSide, nest.exprs.extent(*transposed));
    tile(*vector_row,
         round_up(std::clamp<Dim>(budget / height, 1, kGatheredTileSide * kGatheredTileSide / height), step), shortest);
    tile(*transposed, budget);
  } else if (vector_row && !tiling.streamed.empty()) {
    const Dim width = nest.exprs.extent(*vector_row);
    budget = std::max<Dim>(kStreamedColumns / std::ssize(tiling.streamed), kStreamedColumns / 4);
    tile(*vector_row, round_up(ceil_div(width, ceil_div(width, budget)), step));
    // Short rows that follow each other in memory are read as one.
    const bool is_narrow = width * size_of(nest.exprs[tiling.streamed[0]].dtype) < kShortestStreamedStrideBytes;
    if (is_narrow && !tiling.outer.empty() && !kernel::contains(ragged_rows(nest), tiling.outer.back()))
      tile(tiling.outer.back(), budget);
  } else {
    if (vector_row) tile(*vector_row, round_up(budget, step), shortest);
    if (!tiling.outer.empty()) tile(tiling.outer.back(), budget);
  }
  tiling.tasks *= nest.exprs.iterations(kernel::loop_set(tiling.outer));
  return tiling;
}

}  // namespace thor::cpu
