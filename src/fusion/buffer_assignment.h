#pragma once

#include <map>
#include <optional>
#include <vector>

#include "fusion/lower.h"
#include "fusion/planner.h"
#include "runtime/plan.h"

namespace thor {

/// Decides where each stored node lies, one group at a time, in the order in which the groups run.
class BufferAssignment {
 public:
  BufferAssignment(const Graph& graph, const Fusion& fusion);

  /// Places what group `id` stores. Returns the *tenants*: the nodes that took a buffer which only this group still
  /// reads. Any that would spoil those reads must be evicted.
  std::vector<NodeId> place(GroupId id);
  /// Moves a tenant of group `id` to a temporary of its own.
  void evict(NodeId tenant, GroupId id);
  /// Places what a kernel that fuses nothing writes, which may overlap none of its operands.
  void place_apart(NodeId id);
  /// Keeps a `result` of the call that is group `id` where `operand` lies, if nothing later needs that.
  bool take_over(NodeId result, const StoredArray& operand, GroupId id);
  /// Gives `id` strides and no buffer, so that its group can be lowered to see what it reads.
  void place_nowhere(NodeId id);
  /// Lets later kernels take the buffers of what group `id` stores, once it has been read.
  void release(GroupId id);
  BufferId add_temporary(TensorType type) { return add_buffer(Role::Temporary, 0, std::move(type)); }

  // These two are indexed by `NodeId`.
  const std::vector<Placement>& inputs() const { return inputs_; }
  const std::vector<Placement>& stored() const { return stored_; }
  /// Where kernels read an input or a stored node.
  const Placement& placement_of(NodeId id) const { return is_in_memory(graph_[id]) ? inputs_[id] : stored_[id]; }
  /// Where an output must end up.
  const Placement& destination(size_t position) const { return destinations_[position]; }
  const std::vector<PlannedBuffer>& buffers() const { return buffers_; }

 private:
  using Role = PlannedBuffer::Role;

  BufferId add_buffer(Role role, int64_t place, TensorType type);
  Placement temporary(NodeId node, const Axes& order);
  Placement temporary(NodeId node);
  std::optional<Placement> vacancy_for(NodeId node, GroupId id) const;

  const Graph& graph_;
  const Fusion& fusion_;
  std::vector<PlannedBuffer> buffers_;
  std::vector<GroupId> last_use_;  // For each buffer, the last group that needs what it holds now.
  std::vector<Placement> inputs_;
  std::vector<Placement> stored_;
  std::vector<Placement> destinations_;  // Of each output.
  std::vector<std::optional<size_t>> homes_;
  std::map<NodeId, int64_t> first_output_;
};

}  // namespace thor
