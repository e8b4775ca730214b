#include "passes/chain_contractions.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/contraction_shapes.h"
#include "passes/rebuild.h"

namespace thor {
namespace {

std::vector<bool> find_transients(const Graph& graph) {
  std::vector<bool> transient(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool inherits = is_elementwise(node.op) || node.op == Op::View || node.op == Op::Reshape;
    transient[id] =
        node.op == Op::Transient ||
        (inherits && std::ranges::any_of(node.operands, [&](NodeId operand) { return transient[operand]; }));
  }
  return transient;
}

/// The chain sums along the longest axis. A reduction after it takes the others, such as a group of heads.
NodeId chain(Graph& graph, NodeId weights, NodeId values, ContractAttrs attrs, DType dtype) {
  auto [shape, summed] = contracted_shape(attrs, graph[weights].type, graph[values].type);
  const auto longest = static_cast<int>(std::ranges::max_element(summed) - summed.begin());
  Axes others(summed.size() - 1);
  std::iota(others.begin(), others.end(), 0);
  summed.erase(summed.begin() + longest);
  shape.insert(shape.begin(), summed.begin(), summed.end());
  const auto relabelled = [&](int axis) {
    if (axis >= 0) return axis + static_cast<int>(others.size());
    return ~axis == longest ? ~0 : ~axis - (~axis > longest ? 1 : 0);
  };
  for (Axes* axes : {&attrs.left_axes, &attrs.right_axes}) std::ranges::transform(*axes, axes->begin(), relabelled);

  const DType wide = accumulator_of(dtype);
  NodeId sums = graph.append({Op::Chain,
                              {wide, std::move(shape)},
                              {converted(graph, weights, wide), converted(graph, values, wide)},
                              std::move(attrs)});
  if (!others.empty()) sums = graph.reduce(sums, Reduction::Sum, std::move(others));
  return converted(graph, sums, dtype);
}

NodeId chain_contraction(Graph& graph, Node node, int side) {
  const MatrixSizes sizes = matrix_sizes(graph, node);
  if (sizes.summed == 1 || (side == 0 ? sizes.left : sizes.right) == 1) return graph.append(std::move(node));
  ContractAttrs attrs = node.as<ContractAttrs>();
  if (side == 1) std::swap(attrs.left_axes, attrs.right_axes);
  return chain(graph, node.operands[side], node.operands[1 - side], std::move(attrs), node.type.dtype);
}

/// A sum along the queries or the keys, which are taken to be the two longest axes, is a contraction with ones.
NodeId chain_sum(Graph& graph, Node node) {
  const Axes& axes = node.as<ReduceAttrs>().axes;
  const Shape shape = graph[node.operands[0]].type.shape;
  ContractAttrs attrs;
  Shape summed;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const auto before = static_cast<int>(summed.size());
    if (std::ranges::count(axes, axis) == 0) {
      attrs.left_axes.push_back(axis - before);
    } else {
      attrs.left_axes.push_back(attrs.right_axes.emplace_back(~before));
      summed.push_back(shape[axis]);
    }
  }
  const Dim longest = summed.empty() ? 1 : std::ranges::max(summed);
  if (longest == 1 || std::ranges::count_if(node.type.shape, [&](Dim extent) { return extent > longest; }) > 1)
    return graph.append(std::move(node));
  const NodeId ones = graph.constant(Scalar::from_double(node.type.dtype, 1), std::move(summed));
  return chain(graph, node.operands[0], ones, std::move(attrs), node.type.dtype);
}

}  // namespace

Graph chain_contractions(const Graph& graph) {
  const std::vector<bool> transient = find_transients(graph);
  if (std::ranges::count(transient, true) == 0) return graph;
  return rebuild(graph, [&](Graph& rebuilt, Node node, NodeId id) {
    if (node.op == Op::Transient) return node.operands[0];
    const auto is_transient = [&](int k) { return is_float(node.type.dtype) && transient[graph[id].operands[k]]; };
    if (node.op == Op::Contract && is_transient(0) != is_transient(1)) {
      const int side = is_transient(0) ? 0 : 1;
      return chain_contraction(rebuilt, std::move(node), side);
    }
    if (node.op == Op::Reduce && node.as<ReduceAttrs>().kind == Reduction::Sum && is_transient(0))
      return chain_sum(rebuilt, std::move(node));
    return rebuilt.append(std::move(node));
  });
}

}  // namespace thor
