#include "fusion/summary.h"

#include <algorithm>

#include "fusion/row_geometry.h"
#include "nest/transforms.h"

namespace thor {
namespace {

/// Shared operands count once for each path to them, so costs can double at every level.
constexpr double kCostCeiling = 1e12;

Summary as_operand(const Graph& graph, NodeId id, Summary summary) {
  if (is_long_reduction(graph, graph[id]) || graph[id].op == Op::Scan) {
    summary.additions = 1;
    summary.bytes = size_of(graph[id].type.dtype);
  }
  return summary;
}

Summary summarise_node(const Graph& graph, const Node& node, const std::vector<Layout>& layouts,
                       const std::vector<Summary>& summaries) {
  if (node.op == Op::Input) {
    if (node.type.rank() == 0) return {};
    return {.additions = 1,
            .bytes = static_cast<double>(size_of(node.type.dtype)),
            .sources = uint64_t{1} << (node.as<InputAttrs>().position % 64)};
  }
  if (is_contraction(node.op) || fuses_nothing(node.op) || node.op == Op::Scatter || node.op == Op::Result)
    return {.additions = 1,
            .bytes = static_cast<double>(size_of(node.type.dtype)),
            .follows_anchor = is_contraction(node.op)};
  Summary summary{.additions = static_cast<double>(is_elementwise(node.op) ? info(node.op).cost : 0)};
  for (auto operand = node.operands.begin(); operand != node.operands.end(); ++operand) {
    if (std::find(node.operands.begin(), operand, *operand) != operand) continue;
    const Summary upstream = as_operand(graph, *operand, summaries[*operand]);
    const double share =
        static_cast<double>(graph[*operand].type.size()) / static_cast<double>(std::max<Dim>(node.type.size(), 1));
    summary.additions += upstream.additions;
    summary.bytes += upstream.bytes * std::min(share, 1.0);
    summary.rows |= upstream.rows;
    summary.sources |= upstream.sources;
    summary.follows_anchor |= upstream.follows_anchor && share == 1;
  }
  if (node.op == Op::Concat || node.op == Op::Update || node.op == Op::Gather) summary.additions += 2;
  if (node.op == Op::Reduce) {
    const auto length = static_cast<double>(reduced_length(graph, node));
    summary.additions = (summary.additions + 1) * length;
    summary.bytes *= length;
  }
  if (is_long_reduction(graph, node)) {
    const NodeId source = node.operands[0];
    const bool contiguous =
        row_geometry(graph[source].type, layouts[source], node.as<ReduceAttrs>().axes).is_contiguous();
    summary.rows = contiguous ? Summary::kContiguous : Summary::kStrided;
  }
  summary.additions = std::min(summary.additions, kCostCeiling);
  summary.bytes = std::min(summary.bytes, kCostCeiling);
  return summary;
}

}  // namespace

Dim reduced_length(const Graph& graph, const Node& reduce) {
  return graph[reduce.operands[0]].type.size() / std::max<Dim>(reduce.type.size(), 1);
}

bool is_long_reduction(const Graph& graph, const Node& node) {
  return node.op == Op::Reduce && reduced_length(graph, node) > kernel::kShortExtent;
}

std::vector<Summary> summarise(const Graph& graph, const std::vector<Layout>& layouts) {
  std::vector<Summary> summaries;
  summaries.reserve(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id)
    summaries.push_back(summarise_node(graph, graph[id], layouts, summaries));
  return summaries;
}

}  // namespace thor
