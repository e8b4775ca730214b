#include "fusion/marginal_cost.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <set>

namespace thor {
namespace {

constexpr int kMostNodes = 64;
/// Of those on one source, the latest that are searched. A reader that is missed only overstates a cost.
constexpr int kMostDemands = 256;

/// An array that is read to compute the node.
struct Source {
  NodeId node = 0;
  double bytes = 0;        ///< For each element of the node, as are all costs here.
  bool is_stored = false;  ///< Whatever is decided for the node. Otherwise the node could be its epilogue.
};

struct Upstream {
  double additions = 0;
  std::vector<Source> sources;
};

bool is_broadcast(const Graph& graph, const Node& node) {
  return node.op == Op::View && graph[node.operands[0]].type.size() < node.type.size();
}

std::optional<Upstream> find_upstream(const FusionContext& context, const std::vector<std::vector<Demand>>& pending,
                                      NodeId root) {
  const Graph& graph = context.graph;
  Upstream upstream;
  std::set<NodeId> reached{root};
  for (int visited = 0; !reached.empty(); ++visited) {
    if (visited == kMostNodes) return std::nullopt;
    const NodeId id = reached.extract(std::prev(reached.end())).value();
    const Node& node = graph[id];
    const Summary& summary = context.summaries[id];
    const double share = static_cast<double>(node.type.size()) / static_cast<double>(graph[root].type.size());
    const double bytes = size_of(node.type.dtype);
    const bool is_dear = summary.bytes + summary.additions * context.model.bytes_per_addition > bytes;
    const bool is_needed = node.op == Op::Input || (id != root && !pending[id].empty() && is_dear);
    if (is_needed || is_contraction(node.op) || is_long_reduction(graph, node)) {
      upstream.sources.push_back({id, share * bytes, is_needed});
    } else if (is_elementwise(node.op) || node.op == Op::Reduce || is_broadcast(graph, node)) {
      upstream.additions +=
          share * static_cast<double>(node.op == Op::Reduce ? reduced_length(graph, node) : info(node.op).cost);
      for (const NodeId operand : node.operands)
        if (graph[operand].op != Op::Constant) reached.insert(operand);
    } else {
      // Other views may read one array in several ways, which are not shared.
      upstream.additions += share * summary.additions;
      upstream.sources.push_back({id, share * summary.bytes, true});
    }
  }
  return upstream;
}

}  // namespace

bool is_cheap_to_repeat(const FusionContext& context, const std::vector<Group>& groups,
                        const std::vector<std::vector<Demand>>& pending, NodeId id,
                        const std::vector<Demand>& demands) {
  const Node& node = context.graph[id];
  if (!is_elementwise(node.op)) return false;
  std::map<GroupId, const Demand*> readers;
  double evaluations = 0;
  int transfers = 1;  // Of the node, if it is stored.
  for (const Demand& demand : demands) {
    const Group& group = groups[demand.group];
    // The passes over a row share their code, but reads of other elements copy it. That is allowed only for sums along
    // two axes, which the gradient of anything over pairs has.
    const Demand& first = *readers.emplace(demand.group, &demand).first->second;
    const bool is_copied = first.at != demand.at;
    const auto is_pair = [&] {
      return std::ranges::equal_range(demands, demand.group, std::greater<>(), &Demand::group).size() == 2;
    };
    if (is_copied && (!is_pair() || first.scope.empty() || demand.scope.empty())) return false;
    transfers += is_copied || &first == &demand ? 1 : 0;
    evaluations += count_evaluations(context, group, node, demand) / static_cast<double>(node.type.size());
  }
  const std::optional<Upstream> upstream = find_upstream(context, pending, id);
  if (!upstream) return false;

  const double arithmetic = arithmetic_bytes(upstream->additions, context.model);
  double repeating = evaluations * arithmetic;
  double storing = arithmetic + static_cast<double>(transfers * size_of(node.type.dtype));
  for (const Source& source : upstream->sources) {
    (source.is_stored ? storing : repeating) += source.bytes;
    std::set<GroupId> served;  // The readers that load the source anyway.
    for (const Demand& other : std::views::reverse(pending[source.node]) | std::views::take(kMostDemands))
      if (readers.contains(other.group)) served.insert(other.group);
    repeating += static_cast<double>(readers.size() - served.size()) * source.bytes;
  }
  return repeating < storing;
}

}  // namespace thor
