#include "passes/split_reductions.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <ranges>
#include <span>
#include <utility>

#include "fusion/row_geometry.h"
#include "ir/layout.h"
#include "passes/rebuild.h"

namespace thor {
namespace {

/// How many elements each piece should cover. Sums over pairs of points read little, so pieces of the usual size would
/// leave partial results that grow with the square of the input.
Dim piece_elements(const TensorType& type, const Layout& layout, const RowGeometry& geometry, const CostModel& model) {
  constexpr Dim kSlightBytes = Dim{64} << 20;
  const Dim usual = geometry.is_contiguous()
                        ? model.chunk_elements
                        : std::max(model.shortest_column_chunk, model.chunk_elements / geometry.width);
  const auto fewest = static_cast<uint64_t>(type.bytes() / std::max(kSlightBytes, layout.footprint));
  return std::max(usual, static_cast<Dim>(std::bit_ceil(fewest)));
}

/// The first stage takes the innermost reduced axes whole, and the next in runs, until it has `target` elements.
std::optional<ReduceAttrs> first_stage(const ReduceAttrs& whole, const Shape& shape, const Layout& layout, Dim target) {
  ReduceAttrs stage{whole.kind};
  const Axes order = layout.order();
  for (const int axis : std::views::reverse(order)) {
    if (std::ranges::find(whole.axes, axis) == whole.axes.end()) continue;
    if (shape[axis] > target && target < 2) return stage;
    stage.axes.insert(stage.axes.begin(), axis);
    if (shape[axis] > target) {
      stage.chunk = target;
      return stage;
    }
    target /= shape[axis];
  }
  return std::nullopt;
}

/// Where the axes that are still to be reduced lie in the result of `stage`.
Axes remaining_axes(const ReduceAttrs& whole, const ReduceAttrs& stage) {
  const auto dropped = std::span(stage.axes).subspan(stage.chunk > 0 ? 1 : 0);
  Axes remaining;
  for (const int axis : whole.axes)
    if (std::ranges::find(dropped, axis) == dropped.end())
      remaining.push_back(axis -
                          static_cast<int>(std::ranges::count_if(dropped, [&](int other) { return other < axis; })));
  return remaining;
}

/// The best run's start, plus the position of the best element within it.
NodeId split_search(Graph& graph, NodeId source, const ReduceAttrs& stage) {
  const int axis = stage.axes[0];
  const Reduction extreme = stage.kind == Reduction::ArgMax ? Reduction::Max : Reduction::Min;
  const NodeId values = graph.reduce(source, extreme, {axis}, stage.chunk);
  const NodeId positions = graph.reduce(source, stage.kind, {axis}, stage.chunk);
  const NodeId run = graph.reduce(values, stage.kind, {axis});
  Axes result_axes(graph[run].type.rank());
  std::iota(result_axes.begin(), result_axes.end(), 0);
  result_axes.insert(result_axes.begin() + axis, GatherAttrs::kIndexed);
  const NodeId within = graph.gather(positions, {run}, std::move(result_axes));
  const NodeId length = graph.constant(Scalar::from_int(DType::I64, stage.chunk), graph[run].type.shape);
  return graph.elementwise(Op::Add, {graph.elementwise(Op::Multiply, {run, length}), within});
}

}  // namespace

Graph split_reductions(const Graph& graph, const CostModel& model) {
  const std::vector<Layout> layouts = estimate_layouts(graph);
  return rebuild(graph, [&](Graph& rebuilt, Node node, NodeId original) {
    if (node.op != Op::Reduce || node.as<ReduceAttrs>().chunk > 0) return rebuilt.append(std::move(node));
    const ReduceAttrs& whole = node.as<ReduceAttrs>();
    const NodeId old_source = graph[original].operands[0];
    const RowGeometry geometry = row_geometry(graph[old_source].type, layouts[old_source], whole.axes);
    const Dim target = piece_elements(graph[old_source].type, layouts[old_source], geometry, model);
    const std::optional<ReduceAttrs> stage =
        first_stage(whole, graph[old_source].type.shape, layouts[old_source], target);
    if (!stage || !check_rows(geometry, model)) return rebuilt.append(std::move(node));
    if (finds_position(whole.kind)) return split_search(rebuilt, node.operands[0], *stage);
    const NodeId partial = rebuilt.reduce(node.operands[0], whole.kind, stage->axes, stage->chunk);
    return rebuilt.reduce(partial, whole.kind, remaining_axes(whole, *stage));
  });
}

}  // namespace thor
