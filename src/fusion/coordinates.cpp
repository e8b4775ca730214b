#include "fusion/coordinates.h"

#include <algorithm>
#include <utility>

#include "ir/contraction_shapes.h"

namespace thor {
namespace {

/// An axis of extent one has only one coordinate, and saying so lets equal reads compare equal.
Coordinates settle(Coordinates at, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 1) at[axis] = {};
  return at;
}

ExprId within(Expressions& exprs, const Index& index, Dim extent) {
  const ExprId after_start = exprs.non_negative(index);
  return exprs.both(after_start, exprs.non_negative(index * -1 + (extent - 1)));
}

Piece updated_region(Expressions& exprs, const Graph& graph, const Node& update, const Coordinates& at) {
  const UpdateAttrs& attrs = update.as<UpdateAttrs>();
  const Shape& shape = graph[update.operands[1]].type.shape;
  Piece piece{update.operands[1]};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim step = attrs.steps[axis];
    const Index distance = at[axis] + -attrs.starts[axis];
    piece.at.push_back(exprs.quotient(distance, step));
    if (shape[axis] == update.type.shape[axis]) continue;
    piece.condition = exprs.both(piece.condition, within(exprs, distance, (shape[axis] - 1) * step + 1));
    piece.condition = exprs.both(piece.condition, exprs.non_negative(piece.at.back() * step - distance));
  }
  piece.at = settle(std::move(piece.at), shape);
  return piece;
}

LoopId free_loop(Expressions& exprs, Dim extent, LoopSet taken) {
  for (LoopId loop = 0; loop < exprs.loop_count(); ++loop)
    if (exprs.extent(loop) == extent && !kernel::contains(taken, loop)) return loop;
  return exprs.add_loop(extent);
}

}  // namespace

Coordinates source_of_view(Expressions& exprs, const Graph& graph, const Node& view, const Coordinates& at) {
  const Shape& shape = graph[view.operands[0]].type.shape;
  Coordinates source;
  if (view.op == Op::View) {
    for (const AxisMap& map : view.as<ViewAttrs>().source_axes) source.push_back(flatten(at, map.steps) + map.offset);
    return settle(std::move(source), shape);
  }
  const Index flat = flatten(at, row_major_strides(view.type.shape));
  const Strides strides = row_major_strides(shape);
  Index above;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    source.emplace_back();
    if (shape[axis] == 1) continue;
    Index position = exprs.quotient(flat, strides[axis]);
    source.back() = position - above * shape[axis];
    above = std::move(position);
  }
  return source;
}

std::vector<Piece> pieces_of(Expressions& exprs, const Graph& graph, const Node& node, const Coordinates& at) {
  if (node.op == Op::Update) return {{node.operands[0], at}, updated_region(exprs, graph, node, at)};
  const int axis = node.as<ConcatAttrs>().axis;
  std::vector<Piece> pieces;
  Coordinates shifted = at;
  for (const NodeId operand : node.operands) {
    const Shape& shape = graph[operand].type.shape;
    pieces.push_back({operand, settle(shifted, shape), within(exprs, shifted[axis], shape[axis])});
    shifted[axis].offset -= shape[axis];
  }
  return pieces;
}

Coordinates source_of_gather(const Node& gather, const Coordinates& at, const Coordinates& indices) {
  Coordinates source;
  auto index = indices.begin();
  for (const int axis : gather.as<GatherAttrs>().result_axes)
    source.push_back(axis == GatherAttrs::kIndexed ? *index++ : at[axis]);
  return source;
}

Shape gathered_extents(const Graph& graph, const Node& gather) {
  const Axes& axes = gather.as<GatherAttrs>().result_axes;
  Shape extents;
  for (size_t axis = 0; axis < axes.size(); ++axis)
    if (axes[axis] == GatherAttrs::kIndexed) extents.push_back(graph[gather.operands[0]].type.shape[axis]);
  return extents;
}

ContractionSources sources_of_contraction(Expressions& exprs, const Graph& graph, const Node& node,
                                          const std::vector<Layout>& layouts, const Coordinates& at, LoopSet reserved) {
  const auto& attrs = node.as<ContractAttrs>();
  const Shape extents = contracted_shape(graph, node).summed;
  // The sums run in the memory order of the operand with fewer elements to each sum: a convolution's weights.
  const MatrixSizes sizes = matrix_sizes(graph, node);
  const int leader = sizes.left <= sizes.right ? 0 : 1;

  ContractionSources sources;
  Coordinates summed(extents.size());
  LoopSet taken = reserved | exprs.loops(at);
  for (const int axis : layouts[node.operands[leader]].order()) {
    const int label = (leader == 0 ? attrs.left_axes : attrs.right_axes)[axis];
    if (label >= 0 || extents[~label] == 1) continue;
    const LoopId loop = sources.ranges.emplace_back(Range{free_loop(exprs, extents[~label], taken)}).loop;
    taken |= kernel::only(loop);
    summed[~label] = exprs.counter(loop);
  }
  for (const int axis : attrs.left_axes) sources.left.push_back(axis < 0 ? summed[~axis] : at[axis]);
  for (const int axis : attrs.right_axes) sources.right.push_back(axis < 0 ? summed[~axis] : at[axis]);
  return sources;
}

ReductionSource source_of_reduction(Expressions& exprs, const Graph& graph, const Node& reduce,
                                    const Layout& source_layout, const Coordinates& at, LoopSet reserved) {
  const ReduceAttrs& attrs = reduce.as<ReduceAttrs>();
  const Shape& shape = graph[reduce.operands[0]].type.shape;
  const auto is_reduced = [&](int axis) { return std::ranges::find(attrs.axes, axis) != attrs.axes.end(); };
  const auto is_chunked = [&](int axis) { return attrs.chunk > 0 && axis == attrs.axes[0]; };

  ReductionSource source;
  auto kept = at.begin();
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    source.at.push_back(is_chunked(axis) ? *kept++ * attrs.chunk : is_reduced(axis) ? Index{} : *kept++);

  LoopSet taken = reserved | exprs.loops(at);
  for (const int axis : source_layout.order()) {
    const Dim extent = is_chunked(axis) ? attrs.chunk : shape[axis];
    if (!is_reduced(axis) || extent == 1) continue;
    Range& range = source.ranges.emplace_back(Range{free_loop(exprs, extent, taken)});
    taken |= kernel::only(range.loop);
    if (is_chunked(axis)) range.limit = source.at[axis] * -1 + shape[axis];
    source.at[axis] = source.at[axis] + exprs.counter(range.loop);
  }
  return source;
}

}  // namespace thor
