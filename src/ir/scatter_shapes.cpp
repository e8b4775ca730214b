#include "ir/scatter_shapes.h"

#include <algorithm>

namespace thor {

Axes colliding_axes(const Graph& graph, const Node& scatter) {
  Axes axes;
  for (int axis = 0; axis < graph[scatter.operands[1]].type.rank(); ++axis)
    if (std::ranges::count(scatter.as<ScatterAttrs>().value_axes, axis) == 0) axes.push_back(axis);
  return axes;
}

Dim most_collisions(const Graph& graph, const Node& scatter) {
  Dim count = 1;
  for (const int axis : colliding_axes(graph, scatter)) count *= graph[scatter.operands[1]].type.shape[axis];
  return count;
}

}  // namespace thor
