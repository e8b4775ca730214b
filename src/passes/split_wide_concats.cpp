#include "passes/split_wide_concats.h"

#include <algorithm>
#include <utility>

#include "passes/rebuild.h"

namespace thor {
namespace {

constexpr ptrdiff_t kMaxPieces = 24;

}  // namespace

Graph split_wide_concats(const Graph& graph) {
  return rebuild(graph, [](Graph& rebuilt, Node node, NodeId) {
    while (node.op == Op::Concat && std::ssize(node.operands) > kMaxPieces) {
      const std::vector<NodeId> pieces = std::exchange(node.operands, {});
      for (auto first = pieces.begin(); first != pieces.end();) {
        const auto last = first + std::min(kMaxPieces, pieces.end() - first);
        node.operands.push_back(rebuilt.concat({first, last}, node.as<ConcatAttrs>().axis));
        first = last;
      }
    }
    return rebuilt.append(std::move(node));
  });
}

}  // namespace thor
