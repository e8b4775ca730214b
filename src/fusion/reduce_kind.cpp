#include <bit>
#include <utility>

#include "fusion/kinds.h"
#include "fusion/row_geometry.h"
#include "nest/transforms.h"
#include "support/arithmetic.h"

namespace thor {
namespace {

constexpr int kMaxReductions = 16;

}  // namespace

Refusal settle_rows_for(const FusionContext& context, Group& group, const Demand& demand) {
  if (group.rows_settled || demand.guard != kernel::kNoExpr) return std::nullopt;
  const LoopSet rows = demand.scope.empty() ? group.loops_of(demand) : demand.scope_base;
  const LoopSet inner = group.all_loops() & ~rows;
  if (inner == 0 || (std::has_single_bit(inner) && group.exprs.iterations(inner) <= kernel::kShortExtent))
    return std::nullopt;

  std::vector<RowAxis> axes;
  for (const LoopId loop : group.loops) axes.push_back({group.exprs.extent(loop), kernel::contains(inner, loop)});
  const TensorType& result = context.graph[group.stored[0].node].type;
  RowGeometry geometry = row_geometry(std::move(axes), size_of(result.dtype), result.bytes());
  geometry.length = saturated(static_cast<double>(geometry.length) * group.inner_work);
  if (Refusal refusal = check_rows(geometry, context.model)) return refusal;
  group.rows = rows;
  group.rows_settled = true;
  return std::nullopt;
}

Refusal check_reduction(const FusionContext& context, const Group& group, NodeId id, const Demand& demand) {
  const Node& node = context.graph[id];
  if (demand.guard != kernel::kNoExpr) return refuse("it is read as one piece of a larger array");
  if (group.reductions >= kMaxReductions ||
      group.exprs.loop_count() + std::ssize(node.as<ReduceAttrs>().axes) > kMaxPlannedLoops)
    return refuse("its reader has reached the cap of {} reductions", kMaxReductions);

  const Dim rows = group.exprs.iterations(group.rows);
  if (node.type.size() <= rows || !is_long_reduction(context.graph, node)) return std::nullopt;
  const double results = group.evaluations(demand, group.enclosing_loops(demand)) / static_cast<double>(rows);
  const double length = results * static_cast<double>(reduced_length(context.graph, node));
  return check_rows({.rows = rows, .length = saturated(length)}, context.model);
}

}  // namespace thor
