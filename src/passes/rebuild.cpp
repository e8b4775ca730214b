#include "passes/rebuild.h"

#include <utility>

namespace thor {

Graph rebuild(const Graph& graph, const NodeRewrite& rewrite) {
  std::vector<bool> needed(graph.size());
  for (const Output& output : graph.outputs()) needed[output.node] = true;
  for (NodeId id = graph.size() - 1; id >= 0; --id)
    if (needed[id])
      for (const NodeId operand : graph[id].operands) needed[operand] = true;

  Graph rebuilt;
  std::vector<NodeId> new_ids(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].op == Op::Input) {
      new_ids[id] = rebuilt.append(graph[id]);
    } else if (needed[id]) {
      Node node = graph[id];
      for (NodeId& operand : node.operands) operand = new_ids[operand];
      rebuilt.set_origin(node.origin);
      new_ids[id] = rewrite(rebuilt, std::move(node), id);
    }
  }
  for (Output output : graph.outputs()) {
    output.node = new_ids[output.node];
    rebuilt.append(std::move(output));
  }
  return rebuilt;
}

NodeId converted(Graph& graph, NodeId id, DType dtype) {
  return graph[id].type.dtype == dtype ? id : graph.cast(id, dtype);
}

}  // namespace thor
