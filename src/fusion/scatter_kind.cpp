#include <set>

#include "fusion/kinds.h"
#include "ir/scatter_shapes.h"

namespace thor {
namespace {

/// Up to this many values in a row, one GPU thread is quicker than a sort.
constexpr Dim kMostSerialValues = 64;
constexpr size_t kMostNodesSearched = 512;

}  // namespace

bool applies_values_in_order(const Graph& graph, const Node& scatter, const CostModel& model) {
  return !model.sorts_to_scatter || most_collisions(graph, scatter) <= kMostSerialValues;
}

bool reads_base(const Graph& graph, const Node& scatter, NodeId operand) {
  const NodeId base = scatter.operands[0];
  std::set<NodeId> pending{operand};
  for (size_t searched = 0; searched < kMostNodesSearched && !pending.empty() && *pending.rbegin() > base; ++searched) {
    const Node& node = graph[pending.extract(*pending.rbegin()).value()];
    pending.insert(node.operands.begin(), node.operands.end());
  }
  return pending.contains(base) && graph[base].op != Op::Constant;
}

Refusal check_beside_scatter(const Node& node) {
  if (node.op == Op::Reduce || node.op == Op::Scan || is_contraction(node.op))
    return refuse("its reader is a scatter, which takes values one by one");
  return std::nullopt;
}

}  // namespace thor
