#include "cuda/schedule/layout.h"

#include <algorithm>
#include <bit>
#include <map>

#include "support/arithmetic.h"

namespace thor::cuda {

using namespace kernel;

namespace {

/// Bounds, in additions, on the code that writing iterations out may produce.
constexpr int kMaxOverlappedCost = 512;
constexpr int kMaxResidentCost = 1536;
/// A bound on the loads that overlapped steps keep in registers.
constexpr int kMaxHeldBytes = 176;
/// A block of 1,024 leaves each thread 64 registers, and one of 512 leaves 128.
constexpr int kMaxCostFor1024 = 64;
constexpr int kMaxCostFor512 = 192;

/// How many vectors along the last of `rows` there are.
Dim vector_count(const Nest& nest, const std::vector<LoopId>& rows, const Vectors& vectors) {
  if (rows.empty()) return 1;
  return nest.exprs.iterations(loop_set(rows) & ~only(rows.back())) *
         ceil_div(vectors.span(nest.exprs.extent(rows.back())), vectors.lanes);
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

class LayoutChooser {
 public:
  LayoutChooser(const Nest& nest, const Tuning& tuning, bool shares_kernel)
      : nest_(nest), tuning_(tuning), shares_kernel_(shares_kernel), accesses_(accesses_of(nest)) {}

  Layout choose() const {
    const std::vector<LoopId> inner = inner_loops(nest_);
    if (!inner.empty()) return row_layout(inner);
    if (std::optional<Layout> tiled = tile_layout(nest_, accesses_, tuning_)) return *std::move(tiled);
    return map_layout();
  }

 private:
  Dim extent(LoopId loop) const { return nest_.exprs.extent(loop); }
  Dim threads_for_each_row() const { return tuning_.enough_threads / nest_.row_count(); }

  int largest_block() const {
    const int cost = code_cost(nest_, ~loop_set(nest_.rows));
    if (shares_kernel_ || cost > kMaxCostFor512) return kUsualBlockSize;
    return cost > kMaxCostFor1024 ? 512 : 1024;
  }

  Layout map_layout() const {
    MapLayout map;
    if (!nest_.rows.empty()) map.vectors = choose_vectors(nest_, accesses_, nest_.rows.back());
    const Dim count = vector_count(nest_, nest_.rows, map.vectors);
    // A small map takes as long as its launch, so it gets the code that is quickest to compile.
    if (count >= tuning_.enough_threads / 8)
      map.steps = overlapped_steps(nest_, accesses_, nest_.rows.back(), map.vectors.lanes, tuning_.bytes_in_flight);
    return {map, ceil_div(count, Dim{kUsualBlockSize} * map.steps)};
  }

  Layout row_layout(const std::vector<LoopId>& inner) const {
    std::vector<LoopId> all = inner;
    all.insert(all.end(), nest_.rows.begin(), nest_.rows.end());
    const LoopId contiguous = most_contiguous(nest_, accesses_, all);
    if (!contains(loop_set(nest_.rows), contiguous)) return contiguous_layout(contiguous);

    const LoopId longest = std::ranges::max(inner, {}, [&](LoopId loop) { return extent(loop); });
    // Only neighbouring threads can share a scan, and a few long rows gain more from that than from coalescing.
    const bool needs_neighbours = has_scan(nest_) && threads_for_each_row() > 64 && extent(longest) >= 256;
    return needs_neighbours || nest_.row_count() < 8 ? contiguous_layout(longest) : strided_layout(contiguous, longest);
  }

  /// For rows that are contiguous in memory: part of a warp, a warp or a block for each.
  Layout contiguous_layout(LoopId loop) const {
    const Vectors vectors = choose_vectors(nest_, accesses_, loop);
    const Dim count = ceil_div(vectors.span(extent(loop)), vectors.lanes);
    const int usual_steps = std::max(1, tuning_.usual_resident / vectors.lanes);
    const int for_whole_lines = std::min(power_of_two(count, kWarpSize), std::max(kWarpSize / vectors.lanes, 8));
    const auto team_of = [&](Dim wanted) {
      if (wanted <= kWarpSize) return std::max(for_whole_lines, power_of_two(wanted, kWarpSize));
      return shares_kernel_ ? kUsualBlockSize : static_cast<int>(round_up(wanted, kWarpSize));
    };

    if (count <= for_whole_lines) return neighbours(loop, for_whole_lines, 1, kUsualBlockSize);
    if (revisits(nest_, loop)) {
      const int largest = std::min(largest_block(), tuning_.largest_team);
      const int affordable = std::min(tuning_.max_resident, kMaxResidentCost / code_cost(nest_, only(loop)));
      const auto most_steps = static_cast<int>(std::bit_floor<unsigned>(std::max(1, affordable / vectors.lanes)));
      const int team = team_of(std::min<Dim>(ceil_div(count, std::min(usual_steps, most_steps)), largest));
      if (const Dim steps = ceil_div(count, team); steps <= most_steps)
        return neighbours(loop, team, power_of_two(steps, most_steps), largest);
      // The fewer rows are under way at once, the likelier the next pass is to find its row in the cache.
      return neighbours(loop, team_of(std::min<Dim>(ceil_div(count, usual_steps), largest_block())), 0,
                        largest_block());
    }
    // A scan synchronises its team at every turn, which costs a warp no barrier.
    const Dim for_length = std::min<Dim>(ceil_div(count, usual_steps), has_scan(nest_) ? kWarpSize : kUsualBlockSize);
    const auto spare = static_cast<Dim>(std::bit_floor<uint64_t>(threads_for_each_row()));
    const Dim for_occupancy = std::min<Dim>({spare, ceil_div(count, usual_steps), largest_block()});
    return neighbours(loop, team_of(std::max(for_length, for_occupancy)), 0, largest_block());
  }

  Layout neighbours(LoopId loop, int team_size, int resident_steps, int largest_team) const {
    const RowLayout rows{
        .rows = nest_.rows, .team_size = team_size, .main_loop = loop, .resident_steps = resident_steps};
    if (team_size > kWarpSize) return {rows, nest_.row_count(), team_size, largest_team};
    return {rows, ceil_div(nest_.row_count(), kUsualBlockSize / team_size)};
  }

  /// For rows that are strided in memory while `across` is contiguous: a thread for each, or a team if they are few.
  Layout strided_layout(LoopId across, LoopId loop) const {
    RowLayout rows{.rows = nest_.rows, .interleaved = true, .main_loop = loop};
    std::erase(rows.rows, across);
    rows.rows.push_back(across);

    rows.row_lanes = aligned_lanes(nest_, accesses_, across);
    while (rows.row_lanes > 1 && nest_.row_count() / rows.row_lanes < tuning_.enough_threads) rows.row_lanes /= 2;

    // Eight neighbouring teams still fill a 32-byte sector.
    const int largest = std::min(largest_block(), 512);
    if (!has_scan(nest_))
      rows.team_size = power_of_two(std::min(threads_for_each_row(), extent(loop) / 8), largest / 8);
    const int block_size = std::clamp(rows.team_size * kWarpSize, kUsualBlockSize, largest);
    const Dim teams = vector_count(nest_, rows.rows, {rows.row_lanes});
    return {rows, ceil_div(teams, block_size / rows.team_size), block_size, block_size};
  }

  const Nest& nest_;
  const Tuning& tuning_;
  bool shares_kernel_;
  std::vector<Access> accesses_;
};

}  // namespace

Layout choose_layout(const Nest& nest, const Tuning& tuning, bool shares_kernel) {
  return LayoutChooser(nest, tuning, shares_kernel).choose();
}

int overlapped_steps(const Nest& nest, const std::vector<Access>& accesses, LoopId loop, int lanes, int bytes) {
  // Loads from one buffer, such as a stencil's, are taken to fetch the same memory.
  std::map<int32_t, int> fetched;
  int held = 1;
  for (const Access& access : accesses) {
    if (access.store || !access.is_streamed || nest.exprs.stride(access.index, loop) == 0) continue;
    fetched[access.memory.id] = lanes * size_of(access.dtype) * std::max(1, static_cast<int>(access.bundle.size()));
    held += lanes * size_of(access.dtype);
  }
  int in_flight = 0;
  for (const auto& [buffer, count] : fetched) in_flight += count;
  const int affordable = std::min(kMaxOverlappedCost / (code_cost(nest, only(loop)) * lanes), kMaxHeldBytes / held);
  const auto most = static_cast<int>(std::bit_floor<unsigned>(std::clamp(affordable, 1, 8)));
  return power_of_two(ceil_div(bytes, in_flight > 0 ? in_flight : kWidestAccessBytes), most);
}

int power_of_two(Dim wanted, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<Dim>(wanted, 1, most)));
}

}  // namespace thor::cuda
