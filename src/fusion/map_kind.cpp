#include <algorithm>
#include <cmath>
#include <ranges>

#include "fusion/kinds.h"
#include "nest/transforms.h"

namespace thor {
namespace {

// These bound compile time, the number of parameters, and the depth of recursion over a kernel.
constexpr int kMaxOperations = 256;
constexpr int kMaxLoads = 64;
/// With more, a kernel could not be cut into a section for each slice, and would visit the whole array.
constexpr int kMaxUpdates = 12;
/// Above this, a node is not copied within one kernel however small its array: copies of copies multiply.
constexpr double kMaxCopiedAdditions = 64;
/// This much arithmetic for each element hides behind the memory traffic.
constexpr double kFreeAdditions = 8;
/// Leaves room in 64 bits to multiply a coordinate by a stride.
constexpr Dim kMaxDividend = Dim{1} << 31;

bool varies_along(const Node& node, int axis) {
  const auto moves = [&](const AxisMap& map) { return map.steps[axis] != 0; };
  return node.type.shape[axis] > 1 &&
         (node.op != Op::View || std::ranges::any_of(node.as<ViewAttrs>().source_axes, moves));
}

}  // namespace

Refusal check_size(const Group& group) {
  if (group.operations >= kMaxOperations)
    return refuse("its reader has reached the cap of {} operations", kMaxOperations);
  if (group.loads >= kMaxLoads) return refuse("its reader has reached the cap of {} loads", kMaxLoads);
  return std::nullopt;
}

double count_evaluations(const FusionContext& context, const Group& group, const Node& node, const Demand& demand) {
  const LoopSet used = demand.scope.empty() ? group.loops_of(demand) : demand.scope_base;
  LoopSet loops = group.enclosing_loops(demand);
  if (node.op != Op::Reduce && demand.scope.empty()) {
    if (used == 0) return 1;
    if (context.model.hoists_invariants && loops == group.all_loops() && !group.rows_settled)
      for (auto loop = group.loops.rbegin(); !kernel::contains(used, *loop); ++loop) loops &= ~kernel::only(*loop);
  }
  // The iterations of one short loop run side by side, and share what does not depend on it.
  for (const LoopId loop : std::views::reverse(group.loops))
    if (kernel::contains(loops & ~group.loops_of(demand), loop) && group.exprs.extent(loop) <= kernel::kShortExtent)
      return group.evaluations(demand, loops & ~kernel::only(loop));
  return group.evaluations(demand, loops);
}

double arithmetic_bytes(double additions, const CostModel& model) {
  return std::max(additions - kFreeAdditions, 0.0) * model.bytes_per_addition;
}

Refusal check_recomputation(const FusionContext& context, const std::vector<Group>& groups, NodeId id,
                            const std::vector<Demand>& demands) {
  const Node& node = context.graph[id];
  const Summary& summary = context.summaries[id];
  const auto size = static_cast<double>(node.type.size());
  double evaluations = 0;
  double fetched = 0;  // Within one kernel, repeated reads come from the cache.
  bool copied = false;
  for (auto first = demands.begin(); first != demands.end();) {
    const auto last =
        std::find_if(first, demands.end(), [&](const Demand& other) { return other.group != first->group; });
    double in_group = 0;
    for (auto demand = first; demand != last; ++demand)
      in_group += count_evaluations(context, groups[first->group], node, *demand);
    copied |= last - first > 1 && in_group > size;
    evaluations += in_group;
    fetched += std::min(in_group, size);
    first = last;
  }
  const double arithmetic = arithmetic_bytes(summary.additions, context.model);
  const double recomputing = evaluations * arithmetic + fetched * summary.bytes;
  const double storing =
      context.model.launch_bytes + size * (arithmetic + summary.bytes) + (size + fetched) * size_of(node.type.dtype);
  const bool too_much_code = copied && summary.additions > kMaxCopiedAdditions && node.op != Op::Reduce;
  if (recomputing <= storing && !too_much_code) return std::nullopt;
  return refuse("storing it is cheaper than computing it {} times over",
                std::max<Dim>(2, std::llround(evaluations / size)));
}

Refusal check_update(const Graph& graph, const std::vector<Group>& groups, NodeId id,
                     const std::vector<Demand>& demands) {
  const Op base = graph[graph[id].operands[0]].op;
  if (demands.size() > 1 && (base == Op::Update || base == Op::Scatter))
    return refuse("it is one of a series of updates, and is read in {} ways", demands.size());
  for (const Demand& demand : demands) {
    const auto is_update = [&](NodeId member) { return graph[member].op == Op::Update; };
    if (std::ranges::count_if(groups[demand.group].members, is_update) >= kMaxUpdates)
      return refuse("its reader has reached the cap of {} updates", kMaxUpdates);
  }
  return std::nullopt;
}

Refusal check_gather(const Graph& graph, NodeId id, const std::vector<Demand>& demands) {
  // A field of each gathered record is enough to check every index.
  uint64_t needed = 0;
  for (const NodeId index : graph[id].operands | std::views::drop(1))
    for (int axis = 0; axis < graph[id].type.rank(); ++axis)
      if (varies_along(graph[index], axis)) needed |= uint64_t{1} << axis;
  const auto suffices = [&](const Demand& demand) {
    return demand.complete || (demand.whole_axes != 0 && (needed & ~demand.whole_axes) == 0);
  };
  if (std::ranges::any_of(demands, suffices)) return std::nullopt;
  return refuse("only part of it is read, but every index must be checked");
}

Refusal check_reshape(const Node& reshape, const Group& group, const Demand& demand) {
  // Each division that does not cancel multiplies the coefficients of the next, so a chain grows exponentially.
  const auto [low, high] = group.exprs.bounds(flatten(demand.at, row_major_strides(reshape.type.shape)));
  if (high - low <= std::max(kMaxDividend, reshape.type.size())) return std::nullopt;
  return refuse("it is read through too many other reshapes");
}

}  // namespace thor
