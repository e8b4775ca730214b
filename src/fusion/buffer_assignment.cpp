#include "fusion/buffer_assignment.h"

#include <limits>
#include <utility>

#include "fusion/lineage.h"

namespace thor {
namespace {

// Higher groups run earlier, so these two come before the first and after the last.
constexpr GroupId kUnused = std::numeric_limits<GroupId>::max();
constexpr GroupId kKept = kNoGroup;

}  // namespace

BufferAssignment::BufferAssignment(const Graph& graph, const Fusion& fusion)
    : graph_(graph), fusion_(fusion), inputs_(graph.size()), stored_(graph.size()), homes_(find_homes(graph, fusion)) {
  for (const NodeId id : graph.inputs()) {
    const InputAttrs& attrs = graph[id].as<InputAttrs>();
    inputs_[id] = {add_buffer(Role::Input, attrs.position, graph[id].type), attrs.strides,
                   attrs.passing == Passing::AlignedPointer};
  }
  for (const Output& output : graph.outputs()) {
    const auto position = static_cast<int64_t>(destinations_.size());
    destinations_.push_back(output.overwrites ? inputs_[graph.inputs()[*output.overwrites]]
                                              : Placement{add_buffer(Role::Output, position, graph[output.node].type),
                                                          output.strides, true});
    if (is_unchanged(graph_, output)) continue;
    first_output_.emplace(output.node, position);
    if (!output.overwrites) continue;
    const GroupId reader = fusion.last_reader[graph.inputs()[*output.overwrites]];
    last_use_[destinations_.back().buffer] = reader == kNoGroup ? kUnused : reader;
  }
}

std::vector<NodeId> BufferAssignment::place(GroupId id) {
  std::vector<NodeId> tenants;
  for (const StoredNode& stored : fusion_.groups[id].stored) {
    const std::optional<Placement> vacancy = vacancy_for(stored.node, id);
    stored_[stored.node] = vacancy ? *vacancy : temporary(stored.node);
    last_use_[stored_[stored.node].buffer] = kKept;
    if (vacancy) tenants.push_back(stored.node);
  }
  return tenants;
}

void BufferAssignment::evict(NodeId tenant, GroupId id) {
  last_use_[stored_[tenant].buffer] = id;
  stored_[tenant] = temporary(tenant);
}

void BufferAssignment::place_apart(NodeId id) {
  const auto position = first_output_.find(id);
  const bool is_fresh_output = position != first_output_.end() && !graph_.outputs()[position->second].overwrites;
  stored_[id] = is_fresh_output ? destinations_[position->second] : temporary(id, fusion_.layouts[id].order());
}

bool BufferAssignment::take_over(NodeId result, const StoredArray& operand, GroupId id) {
  if (operand.buffer < 0 || last_use_[operand.buffer] < id || !operand.aligned ||
      operand.strides != row_major_strides(operand.type.shape))
    return false;
  const auto position = first_output_.find(result);
  const bool suits = position != first_output_.end() ? destinations_[position->second].buffer == operand.buffer
                                                     : buffers_[operand.buffer].role != Role::Output;
  if (!suits) return false;
  stored_[result] = {operand.buffer, operand.strides, true};
  last_use_[operand.buffer] = kKept;
  return true;
}

void BufferAssignment::place_nowhere(NodeId id) { stored_[id] = {.strides = row_major_strides(graph_[id].type.shape)}; }

void BufferAssignment::release(GroupId id) {
  for (const StoredNode& stored : fusion_.groups[id].stored)
    if (!first_output_.contains(stored.node)) last_use_[stored_[stored.node].buffer] = fusion_.last_reader[stored.node];
}

BufferId BufferAssignment::add_buffer(Role role, int64_t place, TensorType type) {
  buffers_.push_back({role, place, std::move(type)});
  last_use_.push_back(role == Role::Output ? kUnused : kKept);
  return static_cast<BufferId>(buffers_.size()) - 1;
}

Placement BufferAssignment::temporary(NodeId node, const Axes& order) {
  return {add_temporary(graph_[node].type), dense_strides(graph_[node].type.shape, order), true,
          graph_[node].op == Op::Reduce};
}

/// In the order of the output that it will be copied to, if there is one.
Placement BufferAssignment::temporary(NodeId node) {
  const std::optional<size_t> home = homes_[node];
  return temporary(node, home ? memory_order(destinations_[*home].strides) : fusion_.layouts[node].order());
}

/// A buffer that `node` would best lie in, and that nothing reads after group `id`.
std::optional<Placement> BufferAssignment::vacancy_for(NodeId node, GroupId id) const {
  const auto is_vacated = [&](const Placement& place) { return last_use_[place.buffer] >= id; };
  if (const auto home = homes_[node]; home && is_vacated(destinations_[*home])) return destinations_[*home];
  const std::optional<NodeId> base = base_of(graph_, fusion_, node);
  if (!base || !is_vacated(placement_of(*base))) return std::nullopt;
  // An output must be safe from the copies at the end.
  const Role role = buffers_[placement_of(*base).buffer].role;
  const bool is_ours = role == Role::Temporary || (role == Role::Input && !first_output_.contains(node));
  return is_ours ? std::optional(placement_of(*base)) : std::nullopt;
}

}  // namespace thor
