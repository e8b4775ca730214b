#include "cpu/schedule/turning.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "cpu/schedule/reach.h"
#include "nest/reads.h"
#include "support/arithmetic.h"

namespace thor::cpu {
namespace {

using kernel::Expressions;
using kernel::ExprId;
using kernel::ExprKind;
using kernel::Index;
using kernel::LoopId;
using kernel::LoopSet;
using kernel::Nest;

/// Each is a loop of its own, which takes time to compile.
constexpr size_t kMostTurns = 8;
/// A run is turned if it is at most this many times as long as the part that is used.
constexpr Dim kSparsest = 4;
constexpr Dim kWidestGap = 8;

// A narrow block lets memory work while the previous one is computed. A wide one makes longer bursts along the vector
// row, for tiles that hop from row to row.
constexpr Dim kNarrowBlock = 64;
constexpr Dim kWideBlock = 256;
/// Only whole lines bypass the cache, so the ends of a tile's rows must be a small part of it.
constexpr Dim kWidestStreamedBlock = 1024;
constexpr Dim kFirstLevelBytes = 24 << 10;
constexpr Dim kSecondLevelBytes = 320 << 10;
/// The rows that share what is the same for all of them: enough to hide turning it.
constexpr Dim kSharingHeight = 64;
constexpr Dim kTallestTile = 256;
/// Enough for the widest strip that is transposed in registers.
constexpr Dim kShortestTile = 16;

/// Wider pieces would need more shuffles, and narrower ones more loads.
constexpr int kStripBytes = 32;
/// In instructions, besides its accesses and shuffles.
constexpr int kStripCost = 12;

/// A turn, while accesses are still joining it.
struct Run {
  Turn turn;
  Dim used = 0;  ///< Elements, counted once for each access.

  Dim end() const { return turn.start.offset + turn.width; }
};

/// What one access covers for an iteration of the rows, if it strides across `vector_row`.
std::optional<Run> run_of(const Nest& nest, LoopId vector_row, const Index& index, Turn turn) {
  const Expressions& exprs = nest.exprs;
  const Dim stride = exprs.stride(index, vector_row).value_or(0);
  if (!is_affine(exprs, index) || (stride >= -1 && stride <= kLongestShuffledStride)) return std::nullopt;
  Dim used = 1;
  turn.accesses = {index};
  turn.start.offset = index.offset;
  for (const kernel::Term& term : index.terms) {
    const LoopId loop = exprs[term.expr].range.loop;
    if (std::ranges::count(nest.rows, loop) > 0) {
      turn.start.terms.push_back(term);
    } else if (std::abs(term.coefficient) < std::abs(stride)) {
      const Dim reach = term.coefficient * (exprs.extent(loop) - 1);
      turn.start.offset += std::min<Dim>(reach, 0);
      turn.width += std::abs(reach);
      used *= exprs.extent(loop);
    } else if (!turn.line) {
      turn.start.terms.push_back(term);
      turn.line = loop;
      turn.lines = exprs.extent(loop);
    } else {
      return std::nullopt;
    }
  }
  return Run{std::move(turn), used};
}

bool joins(const Run& earlier, const Run& later) {
  const Turn& a = earlier.turn;
  const Turn& b = later.turn;
  return a.memory == b.memory && a.dtype == b.dtype && a.is_store == b.is_store && a.start.terms == b.start.terms &&
         b.start.offset - earlier.end() <= (a.is_store ? 0 : kWidestGap);
}

std::vector<Run> find_runs(const Nest& nest, LoopId vector_row) {
  const LoopSet limited = limited_loops(nest);
  std::vector<Run> singles;
  const auto add = [&](const Index& index, Turn turn) {
    if ((nest.exprs.loops(index) & limited) != 0) return;
    if (std::optional<Run> run = run_of(nest, vector_row, index, std::move(turn))) singles.push_back(*std::move(run));
  };
  for (ExprId id = 0; id < nest.exprs.size(); ++id) {
    const kernel::Expr& expr = nest.exprs[id];
    if (expr.kind == ExprKind::Load && expr.operands.empty()) add(expr.index, {expr.memory, expr.dtype});
  }
  for (const kernel::Store& store : nest.stores) add(store.index, {store.memory, nest.exprs[store.value].dtype, true});

  std::ranges::stable_sort(singles, {}, [](const Run& run) { return run.turn.start.offset; });
  std::vector<Run> runs;
  for (Run& single : singles) {
    const auto run = std::ranges::find_if(runs, [&](const Run& earlier) { return joins(earlier, single); });
    if (run == runs.end()) {
      runs.push_back(std::move(single));
      continue;
    }
    run->turn.width = std::max(run->end(), single.end()) - run->turn.start.offset;
    run->turn.accesses.push_back(single.turn.accesses[0]);
    run->used += single.used;
  }
  // A store would spoil the gaps.
  std::erase_if(runs, [](const Run& run) {
    return run.turn.is_store ? run.used != run.turn.width : run.used * kSparsest < run.turn.width;
  });
  return runs;
}

bool continues_along(const Nest& nest, const Turn& turn, LoopId row) {
  const Dim stride = std::abs(nest.exprs.stride(turn.start, row).value_or(0));
  return turn.is_store ? stride == turn.width : stride > 0 && stride <= std::max(turn.width, kSparsest);
}

/// A row along which some run goes on, or else the longest that some run does not depend on.
std::optional<LoopId> choose_down(const Nest& nest, LoopId vector_row, const std::vector<Run>& runs) {
  std::optional<LoopId> sharing;
  for (const LoopId row : std::views::reverse(nest.rows)) {
    if (row == vector_row) continue;
    for (const Run& run : runs) {
      if (run.turn.width < kShortestTile && continues_along(nest, run.turn, row)) return row;
      const bool is_longer = !sharing || nest.exprs.extent(row) > nest.exprs.extent(*sharing);
      if (nest.exprs.stride(run.turn.start, row) == 0 && is_longer) sharing = row;
    }
  }
  return sharing;
}

/// The scratch memory that one iteration of the vector row takes.
Dim bytes_for_a_row(const std::vector<Turn>& turns, Dim height) {
  Dim bytes = 0;
  for (const Turn& turn : turns) bytes += turn.length(height) * turn.lines * size_of(turn.dtype);
  return bytes;
}

void choose_sizes(Turning& turning, Dim down_extent, Reach reach) {
  const Dim fixed = bytes_for_a_row(turning.turns, 1);
  const Dim growth = bytes_for_a_row(turning.turns, 2) - fixed;
  turning.block = turning.down && fixed * kWideBlock <= kFirstLevelBytes ? kWideBlock : kNarrowBlock;
  if (!turning.down) return;
  if (reach == Reach::Streamed && turning.block == kWideBlock && growth > 0)
    turning.block =
        std::clamp((kSecondLevelBytes / kSharingHeight / growth) & -kWideBlock, kWideBlock, kWidestStreamedBlock);
  const Dim fitting = growth == 0 ? kSharingHeight : kSecondLevelBytes / turning.block / growth;
  turning.height = std::min(std::clamp(fitting & -kShortestTile, kShortestTile, kTallestTile), down_extent);
  turning.least_height = std::min(kShortestTile, down_extent);
}

void choose_strip(Turn& turn, Dim least_height, Isa isa, int lanes) {
  const auto widest = static_cast<uint64_t>(std::min<Dim>({kStripBytes / size_of(turn.dtype), lanes, kShortestTile}));
  const auto shortest = static_cast<uint64_t>(turn.length(least_height));
  // Only a tile that is the whole of its row is shorter than a strip, so then every run has this length.
  turn.is_masked = isa == Isa::Avx512 && shortest < widest && !std::has_single_bit(shortest);
  turn.strip = static_cast<int>(turn.is_masked ? std::bit_ceil(shortest) : std::min(std::bit_floor(shortest), widest));
}

}  // namespace

const Turn* Turning::find(const kernel::Memory& memory, const Index& index, bool is_store) const {
  const auto found = std::ranges::find_if(turns, [&](const Turn& turn) {
    return turn.memory == memory && turn.is_store == is_store && std::ranges::count(turn.accesses, index) > 0;
  });
  return found == turns.end() ? nullptr : &*found;
}

Turning plan_turning(const Nest& nest, LoopId vector_row, Isa isa, int lanes) {
  if (nest.exprs.extent(vector_row) < lanes) return {};
  std::vector<Run> runs = find_runs(nest, vector_row);
  Turning turning{.down = choose_down(nest, vector_row, runs)};
  Dim room = kSecondLevelBytes / kNarrowBlock;
  for (auto& [turn, used] : runs) {
    if (turning.down) {
      const Dim stride = nest.exprs.stride(turn.start, *turning.down).value_or(0);
      if (turn.width < kShortestTile && continues_along(nest, turn, *turning.down)) turn.continuation = stride;
      turn.spans_tile = stride == turn.continuation;
    }
    const Dim most = room / size_of(turn.dtype) / turn.lines;
    if (turn.length(2) < 2 || turn.length(kShortestTile) > most || turning.turns.size() == kMostTurns) continue;
    room -= turn.length(kShortestTile) * turn.lines * size_of(turn.dtype);
    turning.turns.push_back(std::move(turn));
  }
  if (std::ranges::none_of(turning.turns, &Turn::spans_tile)) turning.down.reset();
  choose_sizes(turning, turning.down ? nest.exprs.extent(*turning.down) : 1, reach_of(nest));

  for (Turn& turn : turning.turns) {
    choose_strip(turn, turning.least_height, isa, lanes);
    const Dim height = turn.spans_tile ? turning.height : 1;
    const Dim strips = ceil_div(turn.length(height), turn.strip) * turn.lines;
    const int shuffles = turn.strip * std::countr_zero(static_cast<unsigned>(turn.strip));
    turning.cost +=
        static_cast<double>(strips * (kStripCost + 3 * lanes + shuffles + turn.strip)) / static_cast<double>(height);
  }
  return turning;
}

}  // namespace thor::cpu
