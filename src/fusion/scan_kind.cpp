#include <algorithm>

#include "fusion/kinds.h"

namespace thor {
namespace {

/// Of the nodes upstream that are searched for a flipped scan.
constexpr size_t kMostSearched = 32;

/// The loops that pick the line which is scanned.
LoopSet line_loops(const Node& scan, const Group& group, Coordinates at) {
  at[scan.as<ScanAttrs>().axis] = {};
  return group.exprs.loops(at);
}

}  // namespace

Refusal check_scan(const Node& scan, const Group& group, const Demand& demand) {
  const int axis = scan.as<ScanAttrs>().axis;
  const std::optional<LoopId> loop = group.exprs.as_counter(demand.at[axis]);
  if (!loop || demand.guard != kernel::kNoExpr) return refuse("it is not read in order along axis {}", axis);

  const LoopSet lines = line_loops(scan, group, demand.at);
  const bool along_reduction = demand.scope.size() == 1 && demand.scope[0] == Range{*loop} && lines == group.rows &&
                               (demand.scope_base & ~group.rows) == 0;
  const bool along_result = demand.scope.empty() && lines == (group.all_loops() & ~kernel::only(*loop)) &&
                            (!group.rows_settled || lines == group.rows);
  if (along_reduction || along_result) return std::nullopt;
  return refuse("it runs along axis {}, and its reader's rows do not", axis);
}

std::optional<int> backward_axis(const Graph& graph, NodeId id) {
  std::vector<NodeId> found{id};
  for (size_t k = 0; k < std::min(found.size(), kMostSearched); ++k) {
    const Node& node = graph[found[k]];
    if (is_elementwise(node.op)) found.insert(found.end(), node.operands.begin(), node.operands.end());
    if (node.op != Op::View) continue;
    const Node& scan = graph[node.operands[0]];
    if (scan.op != Op::Scan || scan.type != node.type) continue;
    const int axis = scan.as<ScanAttrs>().axis;
    if (node.as<ViewAttrs>().source_axes[axis].steps[axis] == -1) return axis;
  }
  return std::nullopt;
}

void settle_rows_for_scan(const Node& scan, Group& group, const Demand& demand) {
  group.rows = line_loops(scan, group, demand.at);
  group.rows_settled = true;
}

}  // namespace thor
