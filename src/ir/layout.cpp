#include "ir/layout.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace thor {
namespace {

Layout of_view(const Node& node, const Layout& source) {
  Layout layout{Strides(node.type.rank()), std::min(source.footprint, node.type.bytes())};
  const std::vector<AxisMap>& maps = node.as<ViewAttrs>().source_axes;
  for (size_t from = 0; from < maps.size(); ++from)
    for (int axis = 0; axis < node.type.rank(); ++axis)
      layout.strides[axis] += maps[from].steps[axis] * source.strides[from];
  return layout;
}

/// For operands of the node's rank: follows the largest, and the others where that one is broadcast.
Layout of_operands(const Node& node, const std::vector<Layout>& layouts) {
  Layout layout = layouts[std::ranges::max(node.operands, {}, [&](NodeId id) { return layouts[id].footprint; })];
  for (const NodeId operand : node.operands)
    for (int axis = 0; axis < node.type.rank(); ++axis)
      if (layout.strides[axis] == 0) layout.strides[axis] = layouts[operand].strides[axis];
  return layout;
}

Layout of_reduction(const Node& node, const Layout& source) {
  const ReduceAttrs& attrs = node.as<ReduceAttrs>();
  Layout kept;
  for (int axis = 0; axis < std::ssize(source.strides); ++axis) {
    const bool stays = attrs.chunk > 0 && axis == attrs.axes[0];
    if (stays || std::ranges::find(attrs.axes, axis) == attrs.axes.end()) kept.strides.push_back(source.strides[axis]);
  }
  return {dense_strides(node.type.shape, kept.order()), std::min(source.footprint, node.type.bytes())};
}

/// Channels go last if they do in the input, or if the weight's filters lie side by side, ready to take the lanes.
Layout of_convolution(const Node& node, const std::vector<Layout>& layouts) {
  const Strides& input = layouts[node.operands[0]].strides;
  const Strides& weight = layouts[node.operands[1]].strides;
  Axes order(node.type.rank());
  std::iota(order.begin(), order.end(), 0);
  if ((input[1] == 1 && input.back() > 1) || (weight[0] == 1 && weight[1] > 1))
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return {dense_strides(node.type.shape, order), node.type.bytes()};
}

Layout of_node(const Node& node, const std::vector<Layout>& layouts) {
  switch (node.op) {
    case Op::Input: return {node.as<InputAttrs>().strides, node.type.bytes()};
    case Op::Constant:
    case Op::Iota: return {Strides(node.type.rank())};
    case Op::View: return of_view(node, layouts[node.operands[0]]);
    case Op::Reshape: return {row_major_strides(node.type.shape), layouts[node.operands[0]].footprint};
    case Op::Branch:
    case Op::Loop:
    case Op::Host:
    case Op::Result:
    case Op::Sort:
    case Op::Contract:
    case Op::Attention:
    case Op::LogSumExp:
    case Op::Chain:
    case Op::Gather: return {row_major_strides(node.type.shape), node.type.bytes()};
    case Op::Convolve: return of_convolution(node, layouts);
    case Op::Scatter: return {dense_strides(node.type.shape, layouts[node.operands[0]].order()), node.type.bytes()};
    case Op::Reduce: return of_reduction(node, layouts[node.operands[0]]);
    default: return of_operands(node, layouts);
  }
}

}  // namespace

Axes Layout::order() const {
  Strides keys = strides;
  std::ranges::replace(keys, 0, std::numeric_limits<Dim>::max());
  return memory_order(keys);
}

std::vector<Layout> estimate_layouts(const Graph& graph) {
  std::vector<Layout> layouts;
  layouts.reserve(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) layouts.push_back(of_node(graph[id], layouts));
  return layouts;
}

}  // namespace thor
