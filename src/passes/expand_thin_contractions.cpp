#include "passes/expand_thin_contractions.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/contraction_shapes.h"
#include "nest/transforms.h"
#include "passes/rebuild.h"

namespace thor {
namespace {

bool is_thin(const MatrixSizes& sizes) {
  const Dim narrower = std::min(sizes.left, sizes.right);
  return narrower == 1 || sizes.summed == 1 || std::max(narrower, sizes.summed) <= kernel::kShortExtent;
}

NodeId expand(Graph& graph, const Node& node) {
  const auto [result, summed] = contracted_shape(graph, node);
  Shape shape = result;
  shape.insert(shape.end(), summed.begin(), summed.end());
  const auto convert = [&](NodeId id, DType dtype) {
    return graph[id].type.dtype == dtype ? id : graph.cast(id, dtype);
  };
  const auto spread = [&](NodeId operand, const Axes& axes) {
    std::vector<AxisMap> maps(axes.size(), AxisMap{0, std::vector<Dim>(shape.size())});
    for (size_t k = 0; k < axes.size(); ++k) maps[k].steps[axes[k] < 0 ? node.type.rank() + ~axes[k] : axes[k]] = 1;
    return convert(graph.view(operand, shape, std::move(maps)), accumulator_of(node.type.dtype));
  };
  const auto& attrs = node.as<ContractAttrs>();
  const NodeId left = spread(node.operands[0], attrs.left_axes);
  const NodeId products = graph.elementwise(Op::Multiply, {left, spread(node.operands[1], attrs.right_axes)});
  Axes axes(summed.size());
  std::iota(axes.begin(), axes.end(), node.type.rank());
  return convert(graph.reduce(products, Reduction::Sum, std::move(axes)), node.type.dtype);
}

}  // namespace

Graph expand_thin_contractions(const Graph& graph) {
  return rebuild(graph, [](Graph& rebuilt, Node node, NodeId) {
    if (node.op == Op::Contract && is_thin(matrix_sizes(rebuilt, node))) return expand(rebuilt, node);
    return rebuilt.append(std::move(node));
  });
}

}  // namespace thor
