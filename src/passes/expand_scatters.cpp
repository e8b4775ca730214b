#include "passes/expand_scatters.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "fusion/kinds.h"
#include "ir/scatter_shapes.h"
#include "passes/rebuild.h"

namespace thor {
namespace {

constexpr Dim kMostSelects = 4;
/// Each pass over the sorted values combines this many runs.
constexpr Dim kRadix = 4;

/// A view in which axis `k` of `source` runs along `axes[k]` of `shape`, or is fixed at `fixed[k]` if that is negative.
NodeId spread(Graph& graph, NodeId source, const Shape& shape, const Axes& axes, const Shape& fixed = {}) {
  std::vector<AxisMap> maps(axes.size(), {0, std::vector<Dim>(shape.size())});
  for (size_t k = 0; k < axes.size(); ++k) {
    if (axes[k] >= 0) maps[k].steps[axes[k]] = 1;
    if (axes[k] < 0 && !fixed.empty()) maps[k].offset = fixed[k];
  }
  return graph.view(source, shape, std::move(maps));
}

Axes all_axes(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

NodeId positions_along(Graph& graph, const Shape& shape, int axis) {
  return spread(graph, graph.iota(shape[axis]), shape, {axis});
}

/// `index`, counted from the start and checked.
NodeId checked(Graph& graph, NodeId index, Dim extent) {
  return graph.gather(graph.iota(extent), {index}, {GatherAttrs::kIndexed});
}

/// `result` where `index` is in range, and `otherwise` elsewhere. A GPU runs on after a bad index, as if it were zero.
NodeId if_in_range(Graph& graph, NodeId index, Dim extent, NodeId result, Dim otherwise) {
  const Shape shape = graph[index].type.shape;
  const auto number = [&](Dim value) { return graph.constant(Scalar::from_int(DType::I64, value), shape); };
  const NodeId is_above_start = graph.elementwise(Op::LessEqual, {number(-extent), index});
  const NodeId is_below_end = graph.elementwise(Op::Less, {index, number(extent)});
  const NodeId is_in_range = graph.elementwise(Op::And, {is_above_start, is_below_end});
  return graph.elementwise(Op::Where, {is_in_range, result, number(otherwise)});
}

bool suits_selects(const Graph& graph, const Node& node) {
  const Axes& axes = node.as<ScatterAttrs>().value_axes;
  const auto indexed = std::ranges::count(axes, GatherAttrs::kIndexed);
  const bool has_diagonal = std::ssize(std::set(axes.begin(), axes.end())) - 1 != std::ssize(axes) - indexed;
  return graph[node.operands[0]].op == Op::Constant && most_collisions(graph, node) <= kMostSelects && !has_diagonal;
}

NodeId as_selects(Graph& graph, const Node& node, bool runs_on) {
  const auto& attrs = node.as<ScatterAttrs>();
  const Shape& shape = node.type.shape;
  const Shape extents = graph[node.operands[1]].type.shape;
  Axes runs_along(extents.size(), -1);
  std::vector<std::pair<NodeId, NodeId>> wanted;  // Each index, and the coordinate that it must equal.
  for (int axis = 0; axis < node.type.rank(); ++axis) {
    if (attrs.value_axes[axis] != GatherAttrs::kIndexed) {
      runs_along[attrs.value_axes[axis]] = axis;
    } else {
      const NodeId given = node.operands[2 + wanted.size()];
      NodeId index = checked(graph, given, shape[axis]);
      if (runs_on) index = if_in_range(graph, given, shape[axis], index, -1);
      wanted.emplace_back(index, positions_along(graph, shape, axis));
    }
  }

  NodeId result = node.operands[0];
  Shape turn(extents.size());
  for (Dim left = most_collisions(graph, node); left > 0; --left) {
    std::optional<NodeId> hit;
    for (const auto& [index, coordinate] : wanted) {
      const NodeId matches = graph.elementwise(Op::Equal, {spread(graph, index, shape, runs_along, turn), coordinate});
      hit = hit ? graph.elementwise(Op::And, {*hit, matches}) : matches;
    }
    NodeId value = spread(graph, node.operands[1], shape, runs_along, turn);
    if (attrs.combine) value = graph.elementwise(combiner(*attrs.combine), {result, value});
    result = graph.elementwise(Op::Where, {hit.value(), value, result});
    for (auto axis = std::ssize(turn) - 1; axis >= 0; --axis) {
      if (runs_along[axis] >= 0) continue;
      if (++turn[axis] < extents[axis]) break;
      turn[axis] = 0;
    }
  }
  return result;
}

/// False only if `id` is plainly a broadcast along `axis`.
bool may_vary(const Graph& graph, NodeId id, int axis) {
  while (graph[id].op == Op::Cast) id = graph[id].operands[0];
  if (graph[id].op != Op::View) return graph[id].op != Op::Constant;
  return std::ranges::any_of(graph[id].as<ViewAttrs>().source_axes,
                             [&](const AxisMap& map) { return map.steps[axis] != 0; });
}

/// For each node, whether it is an argument that gets overwritten, or a series of changes to one.
std::vector<bool> find_changed_arguments(const Graph& graph) {
  std::vector<bool> found(graph.size());
  for (const Output& output : graph.outputs())
    if (output.overwrites) found[graph.inputs()[*output.overwrites]] = true;
  for (NodeId id = 0; id < graph.size(); ++id)
    if (graph[id].op == Op::Update || graph[id].op == Op::Scatter) found[id] = found[graph[id].operands[0]];
  return found;
}

/// The planner gives such checks a kernel of their own, which runs before anything is written.
void check_indices_first(Graph& graph, Node& scatter) {
  auto index = scatter.operands.begin() + 2;
  for (int axis = 0; axis < scatter.type.rank(); ++axis) {
    if (scatter.as<ScatterAttrs>().value_axes[axis] != GatherAttrs::kIndexed) continue;
    const Shape shape = graph[*index].type.shape;
    Shape distinct = shape;
    for (int along = 0; along < std::ssize(shape); ++along)
      if (!may_vary(graph, *index, along)) distinct[along] = 1;
    const NodeId given = spread(graph, *index, distinct, all_axes(static_cast<int>(shape.size())));
    *index++ = graph.broadcast(checked(graph, given, scatter.type.shape[axis]), shape);
  }
}

/// Rewrites a scatter so that values which meet are equal. The colliding axes become one, along which they are sorted.
class SortedScatter {
 public:
  SortedScatter(Graph& graph, const Node& node)
      : graph_(graph), node_(node), colliding_(colliding_axes(graph, node)), axis_(colliding_[0]) {
    const Shape extents = graph[node.operands[1]].type.shape;
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if (axis == axis_) {
        order_.insert(order_.end(), colliding_.begin(), colliding_.end());
        shape_.push_back(most_collisions(graph, node));
        key_shape_.push_back(shape_.back());
      } else if (!collides(axis)) {
        order_.push_back(axis);
        shape_.push_back(extents[axis]);
        const auto varies = [&](NodeId index) { return may_vary(graph, index, axis); };
        key_shape_.push_back(std::ranges::any_of(std::span(node.operands).subspan(2), varies) ? extents[axis] : 1);
      }
    }
  }

  NodeId run() {
    ScatterAttrs attrs = node_.as<ScatterAttrs>();
    std::vector<NodeId> indices;
    NodeId key = number(0);
    for (int axis = 0; axis < node_.type.rank(); ++axis) {
      int& along = attrs.value_axes[axis];
      if (along != GatherAttrs::kIndexed) {
        along = joined_axis(along);
        continue;
      }
      const Dim extent = node_.type.shape[axis];
      const NodeId index = indices.emplace_back(joined(node_.operands[2 + indices.size()], key_shape_));
      key = apply(Op::Add, apply(Op::Multiply, key, number(extent)), checked(graph_, index, extent));
      key = if_in_range(graph_, index, extent, key, -1);  // It stays negative, so its values meet no good one's.
    }
    const NodeId order = graph_.sort(key, {.axis = axis_, .positions = true});
    key = take(key, order);
    for (NodeId& index : indices) index = widened(take(index, order));

    NodeId values = joined(node_.operands[1], shape_);
    const NodeId last = last_of_run(key);
    if (attrs.combine) {
      values = take(running_totals(take(values, widened(order)), key, combiner(*attrs.combine)), widened(last));
      values = apply(combiner(*attrs.combine), graph_.gather(node_.operands[0], indices, attrs.value_axes), values);
    } else {
      values = take(values, widened(take(order, last)));
    }
    return graph_.scatter(node_.operands[0], values, indices, {attrs.value_axes, std::nullopt});
  }

 private:
  bool collides(int axis) const { return std::ranges::count(colliding_, axis) > 0; }
  int joined_axis(int axis) const {
    return axis - static_cast<int>(std::ranges::count_if(colliding_, [&](int k) { return k > axis_ && k < axis; }));
  }
  NodeId apply(Op op, NodeId a, NodeId b) { return graph_.elementwise(op, {a, b}); }
  NodeId number(Dim value) { return graph_.constant(Scalar::from_int(DType::I64, value), key_shape_); }
  NodeId widened(NodeId id) { return graph_.broadcast(id, shape_); }

  /// An operand of the scatter, in `shape_` or `key_shape_`.
  NodeId joined(NodeId operand, const Shape& shape) {
    Shape permuted;
    Axes axes(order_.size());
    for (const int axis : order_) {
      axes[axis] = static_cast<int>(permuted.size());
      permuted.push_back(collides(axis) ? graph_[operand].type.shape[axis] : shape[joined_axis(axis)]);
    }
    return graph_.reshape(spread(graph_, operand, permuted, axes), shape);
  }

  NodeId take(NodeId source, NodeId positions) {
    Axes axes = all_axes(graph_[source].type.rank());
    axes[axis_] = GatherAttrs::kIndexed;
    return graph_.gather(source, {positions}, std::move(axes));
  }

  NodeId slice(NodeId source, Dim start, Dim length, Dim step = 1) {
    Shape shape = graph_[source].type.shape;
    shape[axis_] = length;
    std::vector<AxisMap> maps(shape.size(), {0, std::vector<Dim>(shape.size())});
    for (size_t axis = 0; axis < shape.size(); ++axis) maps[axis].steps[axis] = 1;
    maps[axis_].offset = start;
    maps[axis_].steps[axis_] = step;
    return graph_.view(source, std::move(shape), std::move(maps));
  }

  NodeId reversed(NodeId source) { return slice(source, shape_[axis_] - 1, shape_[axis_], -1); }

  /// Element `i` is `source[i - distance]`, or before that `filler`.
  NodeId shifted(NodeId source, Dim distance, Scalar filler) {
    Shape margin = graph_[source].type.shape;
    margin[axis_] = distance;
    const NodeId kept = slice(source, 0, shape_[axis_] - distance);
    return graph_.concat({graph_.constant(filler, std::move(margin)), kept}, axis_);
  }

  NodeId has_same_key(NodeId key, Dim distance) {
    return apply(Op::Equal, key, shifted(key, distance, Scalar::from_int(DType::I64, -1)));
  }

  /// For each sorted key, the position of the last that equals it.
  NodeId last_of_run(NodeId key) {
    const NodeId position = reversed(positions_along(graph_, key_shape_, axis_));
    const NodeId ends =
        graph_.elementwise(Op::Where, {has_same_key(reversed(key), 1), number(shape_[axis_]), position});
    return reversed(graph_.scan(ends, Reduction::Min, axis_));
  }

  /// Each value, combined with the earlier ones of its key.
  NodeId running_totals(NodeId values, NodeId key, Op op) {
    for (Dim reach = 1; reach < shape_[axis_]; reach *= kRadix) {
      const NodeId runs = values;
      for (Dim distance = reach; distance < std::min(kRadix * reach, shape_[axis_]); distance += reach) {
        const NodeId total = apply(op, shifted(runs, distance, {node_.type.dtype, 0}), values);
        values = graph_.elementwise(Op::Where, {widened(has_same_key(key, distance)), total, values});
      }
    }
    return values;
  }

  Graph& graph_;
  const Node& node_;
  Axes colliding_;
  int axis_;         // Where the colliding axes are joined.
  Axes order_;       // Of the values' axes, with the colliding ones side by side.
  Shape shape_;      // Of the values, once joined.
  Shape key_shape_;  // Likewise, but one along the axes that no index varies on.
};

}  // namespace

Graph expand_scatters(const Graph& graph, const CostModel& model) {
  const std::vector<bool> is_argument = find_changed_arguments(graph);
  return rebuild(graph, [&](Graph& rebuilt, Node node, NodeId original) {
    if (node.op != Op::Scatter) return rebuilt.append(std::move(node));
    if (suits_selects(rebuilt, node)) return as_selects(rebuilt, node, model.sorts_to_scatter);
    if (!applies_values_in_order(rebuilt, node, model)) return SortedScatter(rebuilt, node).run();
    // A GPU runs on after a bad index, and skips just its store.
    if (is_argument[original] && !model.sorts_to_scatter) check_indices_first(rebuilt, node);
    return rebuilt.append(std::move(node));
  });
}

}  // namespace thor
