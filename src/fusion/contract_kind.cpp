#include "fusion/kinds.h"
#include "ir/contraction_shapes.h"
#include "nest/rewriter.h"
#include "nest/transforms.h"

namespace thor {
namespace {

using kernel::ExprKind;

/// Whether the coordinates of `demand` are sums of counters, once the loops that they divide are split.
bool becomes_affine(const Group& group, const Demand& demand) {
  kernel::Nest reads{group.exprs, group.loops};
  const ExprId nothing = reads.exprs.literal({});
  for (const Index& coordinate : demand.at) reads.stores.push_back({{}, coordinate, nothing});
  const kernel::Nest split = split_divided_loops(compact(reads));
  for (ExprId id = 0; id < split.exprs.size(); ++id)
    if (split.exprs[id].kind == ExprKind::Quotient || split.exprs[id].kind == ExprKind::Checked) return false;
  return true;
}

LoopSet loops_along(const Group& group, const Demand& demand, const Axes& axes) {
  LoopSet loops = 0;
  for (const int axis : axes)
    if (axis >= 0) loops |= group.exprs.loops(demand.at[axis]);
  return loops;
}

Refusal check_score_product(const Graph& graph, const Group& group, const Node& node, const Demand& demand) {
  const bool is_chain = group.anchor && graph[*group.anchor].op == Op::Chain;
  if (node.op != Op::Contract || group.score_products >= (is_chain ? 2 : 1))
    return refuse("attention holds only one contraction of scores, and its gradients two");
  const auto varies_with_key = [&](const Axes& axes) {
    return kernel::contains(loops_along(group, demand, axes), demand.scope[0].loop);
  };
  const auto& attrs = node.as<ContractAttrs>();
  if (demand.scope.empty() || varies_with_key(attrs.left_axes) == varies_with_key(attrs.right_axes))
    return refuse("it is not a product of attention's queries and keys");
  return std::nullopt;
}

}  // namespace

Refusal check_contraction(const FusionContext& context, const Group& group, NodeId id, const Demand& demand) {
  const Node& node = context.graph[id];
  if (demand.zone == Zone::Operand) return refuse("it is an operand of another contraction");
  if (demand.guard != kernel::kNoExpr) return refuse("it is read as one piece of a larger array");
  if (!becomes_affine(group, demand)) return refuse("it is not read tile by tile");
  if (group.exprs.loop_count() + std::ssize(contracted_shape(context.graph, node).summed) > kMaxPlannedLoops)
    return refuse("its reader has too many axes");
  if (demand.zone == Zone::Score) return check_score_product(context.graph, group, node, demand);
  if (group.anchor) return refuse("its reader is built around another contraction");
  if (group.reductions > 0 || group.rows_settled) return refuse("its reader needs whole rows, and it comes in tiles");
  if (group.exprs.iterations(group.rows) > node.type.size() || group.loops_of(demand) != group.rows)
    return refuse("its reader would compute it more than once");
  return std::nullopt;
}

Refusal check_beside_contraction(const FusionContext& context, const Group& group, NodeId id, const Demand& demand) {
  if (!group.anchor) return std::nullopt;
  const Op op = context.graph[id].op;
  if (op == Op::Reduce || op == Op::Scan) return refuse("its reader is a contraction, which works in tiles");
  // Another kernel has to run first anyway. There each element is computed once, while its operands are at hand.
  const Summary& summary = context.summaries[id];
  if (demand.zone == Zone::Operand && is_elementwise(op) && (summary.follows_anchor || summary.rows != Summary::kNone))
    return refuse("it is an operand of a contraction, and the kernel before can finish it");
  return std::nullopt;
}

bool varies_with_each_score(const FusionContext& context, const Group& group, NodeId id, const Demand& demand) {
  if (demand.zone != Zone::Score || demand.scope.empty()) return false;
  return context.graph[id].type.size() > group.exprs.extent(demand.scope[0].loop);
}

}  // namespace thor
