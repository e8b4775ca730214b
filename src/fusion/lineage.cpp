#include "fusion/lineage.h"

namespace thor {
namespace {

/// The elements that the updates from `base` to `id` replace. A scatter never needs a second copy, and counts as none.
Dim count_changed(const Graph& graph, NodeId id, NodeId base) {
  Dim changed = 0;
  for (; id != base && graph[id].op == Op::Update; id = graph[id].operands[0])
    changed += graph[graph[id].operands[1]].type.size();
  return changed;
}

}  // namespace

std::optional<NodeId> base_of(const Graph& graph, const Fusion& fusion, NodeId id) {
  if (graph[id].op == Op::Scatter) return graph[id].operands[0];
  for (NodeId next = id; graph[next].op == Op::Update;) {
    next = graph[next].operands[0];
    if (is_in_memory(graph[next])) return next;
    if (fusion.stored_by[next] == kNoGroup) continue;
    const bool is_loaded = fusion.stored_by[next] > fusion.stored_by[id] && !graph[next].operands.empty();
    return is_loaded ? std::optional(next) : std::nullopt;
  }
  return std::nullopt;
}

std::vector<std::optional<size_t>> find_homes(const Graph& graph, const Fusion& fusion) {
  std::vector<std::optional<size_t>> homes(graph.size());
  for (size_t position = graph.outputs().size(); position-- > 0;)
    if (const Output& output = graph.outputs()[position]; !is_unchanged(graph, output)) homes[output.node] = position;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const std::optional<NodeId> base = homes[id] ? base_of(graph, fusion, id) : std::nullopt;
    if (base && !homes[*base] && is_small_part(count_changed(graph, id, *base), graph[id].type))
      homes[*base] = homes[id];
  }
  return homes;
}

}  // namespace thor
