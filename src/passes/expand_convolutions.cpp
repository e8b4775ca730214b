#include "passes/expand_convolutions.h"

#include <algorithm>
#include <utility>

#include "ir/layout.h"
#include "passes/rebuild.h"

namespace thor {
namespace {

NodeId padded(Graph& graph, NodeId source, int axis, Dim before, Dim after) {
  if (before == 0 && after == 0) return source;
  const auto zeros = [&](Dim width) {
    TensorType type = graph[source].type;
    type.shape[axis] = width;
    return graph.constant({type.dtype, 0}, type.shape);
  };
  std::vector<NodeId> pieces{source};
  if (before > 0) pieces.insert(pieces.begin(), zeros(before));
  if (after > 0) pieces.push_back(zeros(after));
  return graph.concat(std::move(pieces), axis);
}

/// An operand of the contraction: a view that grows one axis at a time.
class Operand {
 public:
  explicit Operand(int source_rank) : maps_(source_rank) {}

  /// `label` is as in `ContractAttrs`.
  void add(int label, Dim extent, int source_axis, Dim step = 1) {
    labels_.push_back(label);
    shape_.push_back(extent);
    for (AxisMap& map : maps_) map.steps.push_back(0);
    maps_[source_axis].steps.back() = step;
  }
  NodeId view_of(Graph& graph, NodeId source) const { return graph.view(source, shape_, maps_); }
  const Axes& labels() const { return labels_; }

 private:
  Axes labels_;
  Shape shape_;
  std::vector<AxisMap> maps_;
};

/// From `[batch, space..., channels]` to `[batch, channels, space...]`.
NodeId channels_first(Graph& graph, NodeId source, const Shape& shape) {
  Shape order = shape;
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  std::vector<AxisMap> maps(shape.size(), {0, std::vector<Dim>(shape.size())});
  for (size_t axis = 0; axis < shape.size(); ++axis) maps[axis].steps[axis] = 1;
  std::rotate(maps.begin() + 1, maps.begin() + 2, maps.end());
  return graph.view(graph.reshape(source, std::move(order)), shape, std::move(maps));
}

NodeId expand(Graph& graph, const Node& node, bool channels_last) {
  const auto& attrs = node.as<ConvolveAttrs>();
  const Shape& result = node.type.shape;
  const Shape weight = graph[node.operands[1]].type.shape;
  const int rank = node.type.rank();
  const Dim filters = weight[0] / attrs.groups;
  Operand windows(rank);
  Operand taps(rank);

  int next = 0;
  const auto add_space = [&] {
    for (int axis = 2; axis < rank; ++axis) windows.add(next++, result[axis], axis, attrs.strides[axis - 2]);
  };
  windows.add(next++, result[0], 0);
  if (channels_last) add_space();
  if (attrs.groups > 1) {
    windows.add(next, attrs.groups, 1, weight[1]);
    taps.add(next++, attrs.groups, 0, filters);
  }
  if (attrs.groups == 1 || filters > 1) taps.add(next++, filters, 0);
  if (!channels_last) add_space();
  for (int axis = 1; axis < rank; ++axis) {
    windows.add(~(axis - 1), weight[axis], axis, axis == 1 ? 1 : attrs.dilations[axis - 2]);
    taps.add(~(axis - 1), weight[axis], axis);
  }

  NodeId input = node.operands[0];
  for (int axis = 2; axis < rank; ++axis)
    input = padded(graph, input, axis, attrs.before[axis - 2], attrs.after[axis - 2]);
  const NodeId left = windows.view_of(graph, input);
  const NodeId right = taps.view_of(graph, node.operands[1]);
  const NodeId sums = graph.contract(left, right, windows.labels(), taps.labels());
  return channels_last ? channels_first(graph, sums, result) : graph.reshape(sums, result);
}

}  // namespace

Graph expand_convolutions(const Graph& graph, const ConvolutionTest& keeps) {
  const std::vector<Layout> layouts = estimate_layouts(graph);
  return rebuild(graph, [&](Graph& rebuilt, Node node, NodeId original) {
    const auto type = [&](int position) -> const TensorType& { return rebuilt[node.operands[position]].type; };
    const bool expands = node.op == Op::Convolve && !keeps(node.as<ConvolveAttrs>(), type(0), type(1));
    return expands ? expand(rebuilt, node, layouts[original].strides[1] == 1) : rebuilt.append(std::move(node));
  });
}

}  // namespace thor
