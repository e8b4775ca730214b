#include "passes/fold_views.h"

#include <optional>
#include <utility>

#include "passes/rebuild.h"

namespace thor {
namespace {

ViewAttrs compose(const ViewAttrs& inner, const ViewAttrs& outer, int rank) {
  ViewAttrs composed;
  for (const AxisMap& source : inner.source_axes) {
    AxisMap& map = composed.source_axes.emplace_back(AxisMap{source.offset, std::vector<Dim>(rank)});
    for (size_t middle = 0; middle < source.steps.size(); ++middle) {
      const AxisMap& step = outer.source_axes[middle];
      map.offset += source.steps[middle] * step.offset;
      for (int axis = 0; axis < rank; ++axis) map.steps[axis] += source.steps[middle] * step.steps[axis];
    }
  }
  return composed;
}

/// A reshape that only adds or drops axes of extent one is a view.
std::optional<ViewAttrs> as_view(const Shape& from, const Shape& to) {
  ViewAttrs view;
  size_t axis = 0;
  for (const Dim extent : from) {
    AxisMap& map = view.source_axes.emplace_back(AxisMap{0, std::vector<Dim>(to.size())});
    if (extent == 1) continue;
    while (axis < to.size() && to[axis] == 1) ++axis;
    if (axis == to.size() || to[axis] != extent) return std::nullopt;
    map.steps[axis++] = 1;
  }
  return view;
}

NodeId fold(Graph& graph, Node node) {
  if (node.op == Op::Reshape) {
    if (graph[node.operands[0]].op == Op::Reshape) node.operands = graph[node.operands[0]].operands;
    std::optional<ViewAttrs> view = as_view(graph[node.operands[0]].type.shape, node.type.shape);
    if (!view) return graph.append(std::move(node));
    node.op = Op::View;
    node.attrs = std::move(*view);
  }
  if (const Node& source = graph[node.operands[0]]; source.op == Op::View) {
    node.attrs = compose(source.as<ViewAttrs>(), node.as<ViewAttrs>(), node.type.rank());
    node.operands = source.operands;
  }
  // A step along an axis of extent one is never taken; clearing it lets equal views compare equal.
  const Shape& shape = node.type.shape;
  for (AxisMap& map : std::get<ViewAttrs>(node.attrs).source_axes)
    for (size_t axis = 0; axis < shape.size(); ++axis)
      if (shape[axis] == 1) map.steps[axis] = 0;
  const bool is_identity = graph[node.operands[0]].type == node.type && node.as<ViewAttrs>() == as_view(shape, shape);
  return is_identity ? node.operands[0] : graph.append(std::move(node));
}

}  // namespace

Graph fold_views(const Graph& graph) {
  return rebuild(graph, [](Graph& rebuilt, Node node, NodeId) {
    const bool is_view = node.op == Op::View || node.op == Op::Reshape;
    return is_view ? fold(rebuilt, std::move(node)) : rebuilt.append(std::move(node));
  });
}

}  // namespace thor
