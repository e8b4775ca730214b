#include "fusion/operand_demands.h"

#include <algorithm>
#include <span>

#include "ir/calls.h"
#include "ir/contraction_shapes.h"
#include "support/arithmetic.h"

namespace thor {
namespace {

using Demands = std::vector<std::pair<NodeId, Demand>>;

/// Says how much of the source of `view` is reached by `read`, which so far speaks of the view.
void narrow_to_view(Demand& read, const Node& view, const Shape& source) {
  const uint64_t given = read.complete ? ~uint64_t{0} : read.whole_axes;
  read.whole_axes = 0;
  if (view.op == Op::Reshape || given == 0) return;
  read.complete = true;
  uint64_t unused = given;
  for (size_t from = 0; from < source.size(); ++from) {
    if (source[from] == 1) continue;
    const std::vector<Dim>& steps = view.as<ViewAttrs>().source_axes[from].steps;
    const auto axis = std::ranges::find_if(steps, [](Dim step) { return step != 0; }) - steps.begin();
    if (axis == view.type.rank() || (unused >> axis & 1) == 0 || view.type.shape[axis] != source[from]) {
      read.complete = false;
      continue;
    }
    unused &= ~(uint64_t{1} << axis);
    read.whole_axes |= uint64_t{1} << from;
  }
}

/// Stands for the value of an index array: it has the right loops, and differs from read to read.
Index unknown_index(Expressions& exprs, NodeId node, const Demand& demand, Dim extent) {
  kernel::Expr value{.kind = kernel::ExprKind::Position};
  uint64_t identity = node;
  for (const Index& coordinate : demand.at) {
    identity = hash_combine(identity, coordinate.hash());
    for (const kernel::Term& term : coordinate.terms) value.index = value.index + Index::of(term.expr);
  }
  value.number = static_cast<int64_t>(identity);
  return exprs.checked(exprs.add(std::move(value)), extent, demand.guard);
}

Demands of_pieces(const Graph& graph, Group& group, const Node& node, const Demand& demand) {
  Demands demands;
  for (Piece& piece : pieces_of(group.exprs, graph, node, demand.at)) {
    Demand read = demand;
    read.at = std::move(piece.at);
    read.guard = group.exprs.both(demand.guard, piece.condition);
    const std::optional<bool> live = group.exprs.truth(read.guard);
    if (live == false) continue;
    if (live == true) read.guard = kernel::kNoExpr;
    if (read.guard != demand.guard)
      read.share *= static_cast<double>(graph[piece.node].type.size()) / static_cast<double>(node.type.size());
    // What an update covers of its base is never computed.
    read.complete &= node.op == Op::Concat || !demands.empty();
    read.whole_axes = 0;
    demands.emplace_back(piece.node, std::move(read));
  }
  return demands;
}

Demands of_gather(const Graph& graph, Group& group, const Node& node, const Demand& demand) {
  Demands demands;
  Coordinates indices;
  for (const Dim extent : gathered_extents(graph, node)) {
    const NodeId operand = node.operands[indices.size() + 1];
    indices.push_back(unknown_index(group.exprs, operand, demand, extent));
    demands.emplace_back(operand, demand);
  }
  Demand& read = demands.emplace_back(node.operands[0], demand).second;
  read.at = source_of_gather(node, demand.at, indices);
  read.whole_axes = 0;
  read.complete = false;
  return demands;
}

/// Whether `id` is an index, checked by a gather from all the positions.
bool is_check(const Graph& graph, NodeId id) {
  const Node& node = graph[graph[id].op == Op::View ? graph[id].operands[0] : id];
  return node.op == Op::Gather && graph[node.operands[0]].op == Op::Iota;
}

/// `demand` walks the values.
Demands of_scatter(const Graph& graph, const Node& node, Demand demand) {
  const Demand whole{.group = demand.group, .zone = Zone::Memory};
  demand.zone = Zone::Operand;
  Demands demands{{node.operands[0], whole}};
  for (const NodeId operand : std::span(node.operands).subspan(1)) {
    Demand& read = demands.emplace_back(operand, reads_base(graph, node, operand) ? whole : demand).second;
    if (is_check(graph, operand)) read.complete = false;  // So that it is stored.
  }
  return demands;
}

Demand of_reduction(const FusionContext& context, Group& group, const Node& node, Demand demand) {
  const NodeId operand = node.operands[0];
  ReductionSource source =
      source_of_reduction(group.exprs, context.graph, node, context.layouts[operand], demand.at, group.rows);
  if (demand.scope.empty()) demand.scope_base = group.loops_of(demand);
  if (const ReduceAttrs& attrs = node.as<ReduceAttrs>(); attrs.chunk > 0) {
    const Dim extent = context.graph[operand].type.shape[attrs.axes[0]];
    demand.share *= static_cast<double>(extent) / static_cast<double>(round_up(extent, attrs.chunk));
  }
  demand.at = std::move(source.at);
  demand.whole_axes = 0;
  demand.scope.insert(demand.scope.end(), source.ranges.begin(), source.ranges.end());
  return demand;
}

Demands of_contraction(const FusionContext& context, Group& group, const Node& node, const Demand& demand) {
  ContractionSources sources =
      sources_of_contraction(group.exprs, context.graph, node, context.layouts, demand.at, group.rows);
  const auto read = [&](Coordinates at, Dim other_side, Zone zone) {
    Demand operand = demand;
    operand.at = std::move(at);
    operand.zone = zone;
    operand.whole_axes = 0;
    operand.scope_base = group.rows;
    operand.scope.insert(operand.scope.end(), sources.ranges.begin(), sources.ranges.end());
    // An element serves a whole tile of the other side.
    const Dim tile = context.model.contraction_tile;
    const Dim repeats = tile == 0 || zone == Zone::Score ? 1 : ceil_div(other_side, tile);
    operand.share *= static_cast<double>(repeats) / static_cast<double>(other_side);
    return operand;
  };
  const MatrixSizes sizes = matrix_sizes(context.graph, node);
  return {{node.operands[0], read(sources.left, sizes.right, node.op == Op::Contract ? Zone::Operand : Zone::Score)},
          {node.operands[1], read(sources.right, sizes.left, Zone::Operand)}};
}

Demands of_call(const Graph& graph, const Node& node, const Demand& demand) {
  Demands demands;
  for (size_t k = 0; k < node.operands.size(); ++k)
    if (is_passed_in_memory(graph, node, k))
      demands.emplace_back(node.operands[k], Demand{.group = demand.group, .zone = Zone::Memory});
  return demands;
}

}  // namespace

Demands operand_demands(const FusionContext& context, Group& group, NodeId id, const Demand& demand) {
  const Graph& graph = context.graph;
  const Node& node = graph[id];
  switch (node.op) {
    case Op::View:
    case Op::Reshape: {
      Demand read = demand;
      read.at = source_of_view(group.exprs, graph, node, demand.at);
      narrow_to_view(read, node, graph[node.operands[0]].type.shape);
      return {{node.operands[0], std::move(read)}};
    }
    case Op::Concat:
    case Op::Update: return of_pieces(graph, group, node, demand);
    case Op::Gather: return of_gather(graph, group, node, demand);
    case Op::Scatter: return of_scatter(graph, node, demand);
    case Op::Reduce: return {{node.operands[0], of_reduction(context, group, node, demand)}};
    case Op::Contract:
    case Op::Chain:
    case Op::Attention: return of_contraction(context, group, node, demand);
    case Op::Branch:
    case Op::Loop:
    case Op::Host: return of_call(graph, node, demand);
    default: {
      const Demand read = fuses_nothing(node.op) ? Demand{.group = demand.group, .zone = Zone::Memory} : demand;
      Demands demands;
      for (const NodeId operand : node.operands) demands.emplace_back(operand, read);
      return demands;
    }
  }
}

}  // namespace thor
