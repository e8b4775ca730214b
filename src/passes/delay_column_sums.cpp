#include "passes/delay_column_sums.h"

#include <algorithm>
#include <utility>

#include "fusion/row_geometry.h"
#include "fusion/summary.h"
#include "ir/layout.h"

namespace thor {
namespace {

/// Whether each node may take the memory of another, which all the readers of that should therefore precede.
std::vector<bool> find_overwriters(const Graph& graph) {
  std::vector<bool> overwrites(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id)
    overwrites[id] = graph[id].op == Op::Update || graph[id].op == Op::Scatter || is_call(graph[id].op);
  for (const Output& output : graph.outputs())
    if (output.overwrites) overwrites[output.node] = true;
  return overwrites;
}

std::vector<NodeId> new_order(const Graph& graph) {
  const std::vector<Layout> layouts = estimate_layouts(graph);
  const std::vector<bool> overwrites = find_overwriters(graph);
  std::vector<NodeId> order;
  std::vector<NodeId> delayed;
  std::vector<bool> is_delayed(graph.size());
  const auto catch_up = [&] {
    for (const NodeId id : std::exchange(delayed, {})) is_delayed[order.emplace_back(id)] = false;
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    Dim awaited = 0;  // The size of the largest operand that is delayed.
    for (const NodeId operand : node.operands)
      if (is_delayed[operand]) awaited = std::max(awaited, graph[operand].type.size());
    const bool is_needed = overwrites[id] || (awaited > 0 && node.type.size() > awaited);
    if (is_needed) catch_up();
    const bool sums_columns =
        is_long_reduction(graph, node) &&
        !row_geometry(graph[node.operands[0]].type, layouts[node.operands[0]], node.as<ReduceAttrs>().axes)
             .is_contiguous();
    is_delayed[id] = !is_needed && (awaited > 0 || sums_columns);
    (is_delayed[id] ? delayed : order).push_back(id);
  }
  catch_up();
  return order;
}

}  // namespace

Graph delay_column_sums(const Graph& graph) {
  Graph reordered;
  std::vector<NodeId> new_ids(graph.size());
  for (const NodeId id : new_order(graph)) {
    Node node = graph[id];
    for (NodeId& operand : node.operands) operand = new_ids[operand];
    new_ids[id] = reordered.append(std::move(node));
  }
  for (Output output : graph.outputs()) {
    output.node = new_ids[output.node];
    reordered.append(std::move(output));
  }
  return reordered;
}

}  // namespace thor
