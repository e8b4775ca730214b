#include "passes/separate_outputs.h"

#include <set>
#include <utility>

namespace thor {

Graph separate_outputs(const Graph& graph) {
  Graph separated;
  for (NodeId id = 0; id < graph.size(); ++id) separated.append(graph[id]);
  std::set<NodeId> returned;
  for (Output output : graph.outputs()) {
    const Node& node = graph[output.node];
    separated.set_origin(node.origin);
    if (!output.overwrites && is_elementwise(node.op) && !returned.insert(output.node).second)
      output.node = separated.reshape(output.node, node.type.shape);
    separated.append(std::move(output));
  }
  return separated;
}

}  // namespace thor
