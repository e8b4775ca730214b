#include <bit>
#include <utility>

#include "fusion/kinds.h"
#include "fusion/row_geometry.h"
#include "nest/transforms.h"
#include "support/arithmetic.h"

namespace thor {
namespace {

constexpr int kMaxReductions = 16;
/// To store the totals of rows this long adds little to reading them.
constexpr Dim kShortestStoredRow = 32;

/// Short rows that are read out of their order in memory are no better than the elements of a column.
Refusal check_order_of_rows(const FusionContext& context, const Group& group, NodeId id, const Demand& demand) {
  const Node& node = context.graph[id];
  const TensorType& source = context.graph[node.operands[0]].type;
  const Dim length = reduced_length(context.graph, node);
  const Dim row_bytes = length * size_of(source.dtype);
  const bool is_all_read = context.layouts[node.operands[0]].footprint >= source.bytes();
  if (!is_all_read || context.summaries[id].rows != Summary::kContiguous || length < kShortestStoredRow ||
      row_bytes >= context.model.long_row_bytes)
    return std::nullopt;
  std::vector<RowAxis> axes;
  for (const int axis : context.layouts[id].order()) {
    const LoopSet inner = group.exprs.loops(demand.at[axis]) & ~group.rows;
    axes.push_back({inner != 0 ? group.exprs.iterations(inner) : node.type.shape[axis], inner != 0});
  }
  return check_columns(row_geometry(std::move(axes), static_cast<int>(row_bytes), source.bytes()), context.model);
}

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
  if (Refusal refusal = check_order_of_rows(context, group, id, demand)) return refusal;
  const double results = group.evaluations(demand, group.enclosing_loops(demand)) / static_cast<double>(rows);
  const double length = results * static_cast<double>(reduced_length(context.graph, node));
  return check_rows({.rows = rows, .length = saturated(length)}, context.model);
}

}  // namespace thor
