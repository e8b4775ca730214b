#include "passes/reduce_strength.h"

#include <cmath>
#include <optional>
#include <utility>

#include "passes/rebuild.h"

namespace thor {
namespace {

/// Larger divisors are usually extents, as in a mean, and would give some shapes a kernel of their own.
constexpr double kLargestFoldedDivisor = 4;

std::optional<NodeId> cheaper(Graph& graph, const Node& node) {
  if ((node.op != Op::Pow && node.op != Op::Divide) || graph[node.operands[1]].op != Op::Constant) return std::nullopt;
  const NodeId x = node.operands[0];
  const double k = graph[node.operands[1]].as<Scalar>().to_double();
  const auto number = [&](double value) {
    return graph.constant(Scalar::from_double(node.type.dtype, value), node.type.shape);
  };
  if (node.op == Op::Divide) {
    const bool folds = std::abs(k) == 2 || std::abs(k) == kLargestFoldedDivisor;
    return folds ? std::optional(graph.elementwise(Op::Multiply, {x, number(1 / k)})) : std::nullopt;
  }
  if (k == 0) return number(1);
  if (k == 1) return x;
  if (k == 2) return graph.elementwise(Op::Multiply, {x, x});
  if (k == 0.5) return graph.elementwise(Op::Sqrt, {x});
  if (k == -1 && is_float(node.type.dtype)) return graph.elementwise(Op::Divide, {number(1), x});
  return std::nullopt;
}

}  // namespace

Graph reduce_strength(const Graph& graph) {
  return rebuild(graph, [](Graph& rebuilt, Node node, NodeId) {
    const std::optional<NodeId> replacement = cheaper(rebuilt, node);
    return replacement ? *replacement : rebuilt.append(std::move(node));
  });
}

}  // namespace thor
