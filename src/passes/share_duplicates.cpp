#include "passes/share_duplicates.h"

#include <unordered_map>
#include <utility>

#include "passes/rebuild.h"
#include "support/arithmetic.h"

namespace thor {
namespace {

uint64_t hash(const Node& node) {
  uint64_t seed = hash_combine(static_cast<uint64_t>(node.op), static_cast<uint64_t>(node.type.dtype));
  for (const NodeId operand : node.operands) seed = hash_combine(seed, operand);
  for (const Dim extent : node.type.shape) seed = hash_combine(seed, extent);
  if (node.op == Op::Constant) seed = hash_combine(seed, node.as<Scalar>().bits);
  if (node.op == Op::View)
    for (const AxisMap& map : node.as<ViewAttrs>().source_axes) seed = hash_combine(seed, map.offset);
  return seed;
}

}  // namespace

Graph share_duplicates(const Graph& graph) {
  std::unordered_multimap<uint64_t, NodeId> known;
  return rebuild(graph, [&](Graph& rebuilt, Node node, NodeId) {
    const uint64_t key = hash(node);
    const auto [first, last] = known.equal_range(key);
    for (auto entry = first; entry != last; ++entry)
      if (rebuilt[entry->second] == node) return entry->second;
    return known.emplace(key, rebuilt.append(std::move(node)))->second;
  });
}

}  // namespace thor
