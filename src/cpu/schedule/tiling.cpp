#include "cpu/schedule/tiling.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace thor::cpu {
namespace {

/// The additions in one task: enough to hide finding its place, and few enough to balance the threads.
constexpr double kTaskCost = 1 << 17;
/// The side of a tile that is read along one axis and written along the other.
constexpr Dim kTransposeBlock = 64;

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

}  // namespace

Tiling choose_tiling(const Nest& nest, std::optional<LoopId> vector_row, int step) {
  Tiling tiling{nest.rows};
  Dim budget = std::max<Dim>(1, static_cast<Dim>(kTaskCost / row_cost(nest)));
  const auto tile = [&](LoopId loop, Dim block) {
    block = std::clamp<Dim>(block, 1, nest.exprs.extent(loop));
    budget /= block;
    std::erase(tiling.outer, loop);
    tiling.tiled.insert(tiling.tiled.begin(), {loop, block});
    tiling.tasks *= ceil_div(nest.exprs.extent(loop), block);
  };
  const std::optional<LoopId> transposed = vector_row ? transposed_row(nest, *vector_row) : std::nullopt;
  if (transposed) {
    const Dim short_side = std::min(kTransposeBlock, nest.exprs.extent(*transposed));
    tile(*vector_row, round_up(std::min(budget, kTransposeBlock * kTransposeBlock / short_side), step));
    tile(*transposed, budget);
  } else {
    if (vector_row) tile(*vector_row, round_up(budget, step));
    if (!tiling.outer.empty()) tile(tiling.outer.back(), budget);
  }
  tiling.tasks *= nest.exprs.iterations(kernel::loop_set(tiling.outer));
  return tiling;
}

}  // namespace thor::cpu
