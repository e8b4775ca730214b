#include "passes/expand_thin_contractions.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/contraction_shapes.h"
#include "ir/layout.h"
#include "nest/transforms.h"
#include "passes/rebuild.h"

namespace thor {
namespace {

constexpr Dim kFewestStreamed = 64;

bool is_thin(const MatrixSizes& sizes) {
  const Dim narrower = std::min(sizes.left, sizes.right);
  return narrower == 1 || sizes.summed == 1 || std::max(narrower, sizes.summed) <= kernel::kShortExtent;
}

/// Whether it is a vector times a sizeable argument that is contiguous along the result.
bool weighs_rows(const Graph& graph, const Node& node, const std::vector<Layout>& layouts, const CostModel& model) {
  const MatrixSizes sizes = matrix_sizes(graph, node);
  if (std::min(sizes.left, sizes.right) != 1 ||
      std::min(sizes.summed, std::max(sizes.left, sizes.right)) < kFewestStreamed)
    return false;
  const auto& attrs = node.as<ContractAttrs>();
  NodeId matrix = node.operands[sizes.left == 1 ? 1 : 0];
  const Shape& shape = graph[matrix].type.shape;
  const Axes& labels = sizes.left == 1 ? attrs.right_axes : attrs.left_axes;
  Axes order = layouts[matrix].order();
  std::erase_if(order, [&](int axis) { return shape[axis] == 1; });
  const int inner = order.back();
  const Axes& vector_axes = sizes.left == 1 ? attrs.left_axes : attrs.right_axes;
  const auto is_shared = [&](int axis) { return std::ranges::count(vector_axes, labels[axis]) > 0; };
  if (layouts[matrix].strides[inner] != 1 || is_shared(inner)) return false;
  // Where the short rows of several matrices take turns in memory, a sum down all their columns reads them in order.
  const int next = order[order.size() - 2];
  if (is_shared(next) && labels[next] >= 0 && shape[inner] * size_of(node.type.dtype) < model.long_row_bytes)
    return false;
  while (graph[matrix].op == Op::View) matrix = graph[matrix].operands[0];
  return graph[matrix].op == Op::Input && !is_narrow_float(node.type.dtype);
}

NodeId expand(Graph& graph, const Node& node) {
  const auto [result, summed] = contracted_shape(graph, node);
  Shape shape = result;
  shape.insert(shape.end(), summed.begin(), summed.end());
  const auto spread = [&](NodeId operand, const Axes& axes) {
    std::vector<AxisMap> maps(axes.size(), AxisMap{0, std::vector<Dim>(shape.size())});
    for (size_t k = 0; k < axes.size(); ++k) maps[k].steps[axes[k] < 0 ? node.type.rank() + ~axes[k] : axes[k]] = 1;
    return converted(graph, graph.view(operand, shape, std::move(maps)), accumulator_of(node.type.dtype));
  };
  const auto& attrs = node.as<ContractAttrs>();
  const NodeId left = spread(node.operands[0], attrs.left_axes);
  const NodeId products = graph.elementwise(Op::Multiply, {left, spread(node.operands[1], attrs.right_axes)});
  Axes axes(summed.size());
  std::iota(axes.begin(), axes.end(), node.type.rank());
  return converted(graph, graph.reduce(products, Reduction::Sum, std::move(axes)), node.type.dtype);
}

}  // namespace

Graph expand_thin_contractions(const Graph& graph, const CostModel& model) {
  const std::vector<Layout> layouts = estimate_layouts(graph);
  return rebuild(graph, [&](Graph& rebuilt, Node node, NodeId original) {
    const bool stays = node.op != Op::Contract || !is_thin(matrix_sizes(rebuilt, node)) ||
                       (model.streams_matrix_rows && weighs_rows(graph, graph[original], layouts, model));
    return stays ? rebuilt.append(std::move(node)) : expand(rebuilt, node);
  });
}

}  // namespace thor
