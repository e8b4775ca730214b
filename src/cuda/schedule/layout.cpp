#include "cuda/schedule/layout.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>

#include "cuda/schedule/accesses.h"
#include "support/arithmetic.h"

namespace thor::cuda {

using namespace kernel;

namespace {

/// About half of what a large GPU holds at once, which is enough to keep its memory busy.
constexpr Dim kEnoughThreads = 128 * 1024;
/// Bounds, in additions, on the code that writing iterations out may produce.
constexpr int kMaxOverlappedCost = 512;
constexpr int kMaxResidentCost = 1536;
/// A block of 1,024 leaves each thread 64 registers, and one of 512 leaves 128.
constexpr int kMaxCostFor1024 = 64;
constexpr int kMaxCostFor512 = 192;
/// The elements of a row that a thread should hold, and the most that it may.
constexpr int kUsualResident = 16;
constexpr int kMaxResident = 32;
constexpr Dim kShortestTiled = 8;

int power_of_two(Dim wanted, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<Dim>(wanted, 1, most)));
}

/// How many groups of `lanes` neighbours along the last of `rows` there are.
Dim row_groups(const Nest& nest, const std::vector<LoopId>& rows, int lanes) {
  if (rows.empty()) return 1;
  return nest.exprs.iterations(loop_set(rows) & ~only(rows.back())) * ceil_div(nest.exprs.extent(rows.back()), lanes);
}

Layout map_layout(const Nest& nest, const std::vector<Access>& accesses) {
  MapLayout map;
  if (!nest.rows.empty()) {
    map.lanes = vector_lanes(nest, accesses, nest.rows.back());
    map.steps = std::min(overlapped_steps(nest, nest.rows.back(), map.lanes), map.lanes >= 4 ? 2 : 4);
  }
  return {map, kUsualBlockSize, ceil_div(row_groups(nest, nest.rows, map.lanes), Dim{kUsualBlockSize} * map.steps)};
}

std::optional<Layout> tile_layout(const Nest& nest, const std::vector<Access>& accesses) {
  const Expressions& exprs = nest.exprs;
  if (nest.rows.size() < 2 || exprs.extent(nest.rows.back()) < kShortestTiled) return std::nullopt;
  const LoopId store_loop = nest.rows.back();
  const auto runs_across = [&](const Access& access) {
    return access.load != kNoExpr && access.fastest && access.fastest != store_loop &&
           exprs.extent(*access.fastest) >= kShortestTiled &&
           std::abs(exprs.stride(access.index, store_loop).value_or(0)) >= kShortestTiled;
  };
  const auto first = std::ranges::find_if(accesses, runs_across);
  if (first == accesses.end()) return std::nullopt;

  TileLayout tile{.load_loop = *first->fastest};
  for (const Access& access : accesses)
    if (runs_across(access) && access.fastest == tile.load_loop) tile.staged.push_back(access.load);
  const Dim blocks = exprs.iterations(loop_set(nest.rows) & ~only(store_loop) & ~only(tile.load_loop)) *
                     ceil_div(exprs.extent(store_loop), kTileSize) * ceil_div(exprs.extent(tile.load_loop), kTileSize);
  return Layout{tile, kUsualBlockSize, blocks};
}

bool has_scan(const Nest& nest) {
  for (ExprId id = 0; id < nest.exprs.size(); ++id)
    if (nest.exprs[id].kind == ExprKind::Scan) return true;
  return false;
}

/// Of `loops`, the one that is fastest for the most bytes, or else the longest.
LoopId most_contiguous(const Nest& nest, const std::vector<Access>& accesses, const std::vector<LoopId>& loops) {
  return std::ranges::max(loops, {}, [&](LoopId loop) {
    double bytes = 0;
    for (const Access& access : accesses) bytes += access.fastest == loop ? access.bytes : 0;
    return std::pair(bytes, nest.exprs.extent(loop));
  });
}

/// Whether a row's elements may be needed again after a reduction over `loop`.
bool revisits(const Nest& nest, LoopId loop) {
  std::vector<bool> follows_reduction(nest.exprs.size());
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    follows_reduction[id] =
        (expr.kind == ExprKind::Reduce && expr.range.loop == loop) ||
        std::ranges::any_of(expr.dependencies(), [&](ExprId used) { return follows_reduction[used]; });
    if (follows_reduction[id] && contains(expr.loops, loop)) return true;
  }
  return false;
}

int largest_block(int cost, bool shares_kernel) {
  if (shares_kernel || cost > kMaxCostFor512) return kUsualBlockSize;
  return cost > kMaxCostFor1024 ? 512 : 1024;
}

Layout finish(const Nest& nest, const RowLayout& rows, int block_size) {
  return {rows, block_size, ceil_div(row_groups(nest, rows.rows, rows.row_lanes), block_size / rows.team_size)};
}

/// For rows that are contiguous in memory: part of a warp, a warp or a block for each.
Layout contiguous_layout(const Nest& nest, const std::vector<Access>& accesses, LoopId loop, bool shares_kernel) {
  RowLayout rows{.rows = nest.rows, .main_loop = loop};
  const int lanes = vector_lanes(nest, accesses, loop);
  const int cost = code_cost(nest, only(loop));
  const Dim groups = ceil_div(nest.exprs.extent(loop), lanes);
  const int largest = largest_block(code_cost(nest, ~LoopSet{0}), shares_kernel);

  // Enough members to read whole cache lines, and more if the row is long or the rows are few.
  const auto team_for = [&](int most_if_long, int most) {
    const int for_lines = std::min(power_of_two(groups, kWarpSize), std::max(kWarpSize / lanes, 8));
    const int for_length = power_of_two(ceil_div(groups * lanes, kUsualResident), std::min(most_if_long, most));
    const int for_occupancy = power_of_two(std::min(kEnoughThreads / nest.row_count(), groups / 2), most);
    return std::max({for_lines, for_length, for_occupancy});
  };

  rows.team_size = team_for(512, std::min(largest, 512));
  Dim steps = ceil_div(groups, rows.team_size);
  if (steps > 4) steps = round_up(steps, std::bit_ceil<uint64_t>(steps) / 4);  // So that more lengths share a kernel.
  const Dim held = steps * lanes;
  const bool fits = held <= kMaxResident && held * cost <= kMaxResidentCost;
  if (steps == 1 || (fits && revisits(nest, loop))) {
    rows.resident_steps = static_cast<int>(steps);
  } else {
    // A scan synchronises its team at every turn, which costs a warp no barrier.
    rows.team_size = team_for(has_scan(nest) ? kWarpSize : kUsualBlockSize, largest);
  }
  return finish(nest, rows, std::max(rows.team_size, kUsualBlockSize));
}

/// For rows that are strided in memory while `across` is contiguous: a thread for each, or a team if they are few.
Layout strided_layout(const Nest& nest, const std::vector<Access>& accesses, LoopId across, LoopId loop,
                      bool shares_kernel) {
  RowLayout rows{.rows = nest.rows, .interleaved = true, .main_loop = loop};
  std::erase(rows.rows, across);
  rows.rows.push_back(across);

  rows.row_lanes = vector_lanes(nest, accesses, across);
  while (rows.row_lanes > 1 && nest.row_count() / rows.row_lanes < kEnoughThreads) rows.row_lanes /= 2;

  // Eight neighbouring teams still fill a 32-byte sector.
  const int largest = std::min(largest_block(code_cost(nest, ~LoopSet{0}), shares_kernel), 512);
  if (!has_scan(nest))
    rows.team_size =
        power_of_two(std::min(kEnoughThreads / nest.row_count(), nest.exprs.extent(loop) / 8), largest / 8);
  return finish(nest, rows, std::clamp(rows.team_size * kWarpSize, kUsualBlockSize, largest));
}

Layout row_layout(const Nest& nest, const std::vector<Access>& accesses, const std::vector<LoopId>& inner,
                  bool shares_kernel) {
  std::vector<LoopId> all = inner;
  all.insert(all.end(), nest.rows.begin(), nest.rows.end());
  const LoopId contiguous = most_contiguous(nest, accesses, all);
  if (!contains(loop_set(nest.rows), contiguous)) return contiguous_layout(nest, accesses, contiguous, shares_kernel);

  const LoopId longest = std::ranges::max(inner, {}, [&](LoopId loop) { return nest.exprs.extent(loop); });
  // Only neighbouring threads can share a scan, and a few rows gain more from that than from coalescing.
  const bool too_few = nest.row_count() < (has_scan(nest) ? kEnoughThreads / 64 : 8);
  return too_few ? contiguous_layout(nest, accesses, longest, shares_kernel)
                 : strided_layout(nest, accesses, contiguous, longest, shares_kernel);
}

}  // namespace

Layout choose_layout(const Nest& nest, bool shares_kernel) {
  const std::vector<Access> accesses = accesses_of(nest);
  const std::vector<LoopId> inner = inner_loops(nest);
  if (!inner.empty()) return row_layout(nest, accesses, inner, shares_kernel);
  if (std::optional<Layout> tiled = tile_layout(nest, accesses)) return *std::move(tiled);
  return map_layout(nest, accesses);
}

int overlapped_steps(const Nest& nest, LoopId loop, int lanes) {
  const int affordable = kMaxOverlappedCost / (code_cost(nest, only(loop)) * lanes);
  return static_cast<int>(std::bit_floor<unsigned>(std::clamp(affordable, 1, std::clamp(16 / lanes, 1, 8))));
}

}  // namespace thor::cuda
