#include "fusion/program.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <utility>

#include "fusion/buffer_assignment.h"
#include "fusion/in_place.h"
#include "fusion/lineage.h"
#include "fusion/lower.h"
#include "fusion/summary.h"
#include "fusion/traffic.h"
#include "ir/calls.h"
#include "nest/contraction.h"
#include "nest/transforms.h"
#include "support/arithmetic.h"

namespace thor {
namespace {

using kernel::Nest;

std::string operation_name(const Node& node) {
  if (node.op == Op::Reduce) return to_string(node.as<ReduceAttrs>().kind);
  if (node.op == Op::Scan) return "cumulative_" + to_string(node.as<ScanAttrs>().kind);
  return to_string(node.op);
}

/// `max, subtract, multiply x3`, in order of first appearance.
std::string list_operations(const Graph& graph, const Group& group) {
  std::vector<std::string> names;
  std::map<std::string, int> counts;
  for (const NodeId id : std::views::reverse(group.members)) {
    if (graph[id].op == Op::View || graph[id].op == Op::Input) continue;
    if (std::string name = operation_name(graph[id]); ++counts[name] == 1) names.push_back(std::move(name));
  }
  for (std::string& name : names)
    if (counts[name] > 1) name = format("{} x{}", name, counts[name]);
  return names.empty() ? "copy" : join(names);
}

std::string kind_of(const Graph& graph, const Group& group) {
  if (group.anchor && graph[*group.anchor].op == Op::Chain) return to_string(Op::Attention);
  if (group.anchor) return to_string(graph[*group.anchor].op == Op::Convolve ? Op::Contract : graph[*group.anchor].op);
  for (const Op op : {Op::Scan, Op::Reduce})
    if (std::ranges::any_of(group.members, [&](NodeId id) { return graph[id].op == op; })) return to_string(op);
  return "map";
}

std::vector<PlannedOperation> operations_of(const Graph& graph, const Group& group) {
  std::map<NodeId, PlannedOperation> operations;
  const auto add = [&](NodeId id) -> PlannedOperation& {
    return operations[id] = {operation_name(graph[id]), graph[id].type, graph[id].origin};
  };
  for (const NodeId id : group.members)
    if (graph[id].op != Op::View && !graph[id].operands.empty()) add(id);
  for (const StoredNode& stored : group.stored) {
    PlannedOperation& operation = add(stored.node);
    operation.is_stored = true;
    operation.reason = stored.reason;
  }
  std::vector<PlannedOperation> ordered;
  ordered.reserve(operations.size());
  for (auto& [id, operation] : operations) ordered.push_back(std::move(operation));
  return ordered;
}

PlannedKernel describe(const Graph& graph, const Group& group) {
  std::vector<std::string> reasons;
  for (const StoredNode& stored : group.stored)
    if (!stored.reason.empty())
      reasons.push_back(
          format("{} {}: {}", operation_name(graph[stored.node]), graph[stored.node].type, stored.reason));
  return {.kind = kind_of(graph, group),
          .fused = list_operations(graph, group),
          .boundary = join(reasons, "; "),
          .operations = operations_of(graph, group)};
}

std::vector<Nest> sections_of(const Nest& nest) {
  std::vector<Nest> sections = cut_into_sections(merge_loops(split_divided_loops(merge_loops(nest))));
  for (Nest& section : sections) section = merge_loops(split_divided_loops(std::move(section)));
  return sections;
}

class ProgramLowering {
 public:
  ProgramLowering(const Graph& graph, const Fusion& fusion) : graph_(graph), fusion_(fusion), buffers_(graph, fusion) {}

  LoweredProgram run() && {
    for (auto id = static_cast<GroupId>(fusion_.groups.size()) - 1; id >= 0; --id) {
      const Group& group = fusion_.groups[id];
      if (!group.anchor) {
        add_loops(id);
      } else if (is_call(graph_[*group.anchor].op)) {
        add_call(id, *group.anchor);
      } else if (fuses_nothing(graph_[*group.anchor].op)) {
        add_prebuilt(*group.anchor, describe(graph_, group));
      } else if (graph_[*group.anchor].op == Op::Scatter) {
        add_scatter(id, *group.anchor);
      } else {
        add_contraction(id, graph_[*group.anchor]);
      }
      buffers_.release(id);
    }
    for (size_t position = 0; position < graph_.outputs().size(); ++position)
      if (const Output& output = graph_.outputs()[position]; !is_unchanged(graph_, output))
        add_copy(graph_[output.node].type, stored(output.node), buffers_.destination(position));
    program_.buffers = buffers_.buffers();
    return std::move(program_);
  }

 private:
  const Placement& stored(NodeId id) const { return buffers_.stored()[id]; }
  Nest lower_group(GroupId id) const { return lower(graph_, fusion_, id, buffers_.inputs(), buffers_.stored()); }

  void add_loops(GroupId id) {
    std::vector<NodeId> tenants = buffers_.place(id);
    while (true) {
      const Nest nest = lower_group(id);
      std::vector<Nest> sections = sections_of(nest);
      std::vector<NodeId> clashing;
      std::ranges::copy_if(tenants, std::back_inserter(clashing), [&](NodeId node) {
        return !can_update_in_place(nest, stored(node).buffer) && !can_update_in_place(sections, stored(node).buffer);
      });
      const auto is_large = [&](NodeId node) {
        return !is_small_part(count_stored(sections, stored(node).buffer), graph_[node].type);
      };
      const auto large = std::ranges::find_if(clashing, is_large);
      if (large == clashing.end())
        return add_staged(std::move(sections), clashing, describe(graph_, fusion_.groups[id]));
      buffers_.evict(*large, id);
      std::erase(tenants, *large);
    }
  }

  /// The stores of the `clashing` nodes go through temporaries.
  void add_staged(std::vector<Nest> sections, const std::vector<NodeId>& clashing, PlannedKernel description) {
    std::vector<Nest> moves;
    for (const NodeId node : clashing) {
      const BufferId buffer = stored(node).buffer;
      const BufferId staging = buffers_.add_temporary({graph_[node].type.dtype, {count_stored(sections, buffer)}});
      std::ranges::move(stage_stores(sections, buffer, staging), std::back_inserter(moves));
      description.boundary = "an update reads other elements of the slice that it replaces";
    }
    add_kernel(std::move(sections), std::move(description));
    add_kernel(std::move(moves), {.kind = "map", .fused = "copy"});
  }

  void add_scatter(GroupId id, NodeId node) {
    buffers_.place_nowhere(node);
    const Nest unplaced = lower_group(id);
    if (!buffers_.place(id).empty() && loads_from(unplaced, stored(node).buffer)) buffers_.evict(node, id);
    add_copy(graph_[node].type, buffers_.placement_of(graph_[node].operands[0]), stored(node));
    add_kernel({merge_loops(split_divided_loops(merge_loops(lower_group(id))))}, describe(graph_, fusion_.groups[id]),
               graph_[node]);
  }

  void add_copy(const TensorType& type, const Placement& from, const Placement& to) {
    if (type.size() > 0 && from.buffer != to.buffer)
      add_kernel(sections_of(lower_copy(type, from, to)), {.kind = "map", .fused = "copy"});
  }

  void add_kernel(std::vector<Nest> sections, PlannedKernel description, const Node& anchor = {}) {
    if (sections.empty()) return;
    count_traffic(sections, buffers_.buffers(), description);
    program_.kernels.push_back({std::move(sections), std::move(description), anchor});
  }

  void add_contraction(GroupId id, const Node& node) {
    const std::vector<NodeId> tenants = buffers_.place(id);
    Nest nest = lower_group(id);
    bool moved = false;
    for (const NodeId tenant : tenants) {
      if (can_update_in_place(nest, stored(tenant).buffer)) continue;
      buffers_.evict(tenant, id);
      moved = true;
    }
    const Nest merged = merge_loops(moved ? lower_group(id) : std::move(nest));
    const Nest split = merge_loops(split_divided_loops(merged));
    const bool splits_keys = node.op != Op::Contract && !kernel::find_attention(split);
    add_kernel({splits_keys ? merged : split}, describe(graph_, fusion_.groups[id]), node);
  }

  void add_call(GroupId id, NodeId call) {
    const Node& node = graph_[call];
    PlannedKernel description = describe(graph_, fusion_.groups[id]);
    std::vector<StoredArray> arrays;
    const auto locate = [](StoredArray& array, const Placement& place, std::vector<BufferId>& ids) {
      array = {place.buffer, array.type, place.strides, place.aligned};
      if (std::ranges::count(ids, place.buffer) == 0) ids.push_back(place.buffer);
    };
    const auto add_array = [&](const TensorType& type) {
      arrays.push_back({.type = type, .strides = row_major_strides(type.shape), .aligned = true});
    };
    for (size_t k = 0; k < node.operands.size(); ++k) {
      const NodeId operand = node.operands[k];
      const bool in_memory = is_passed_in_memory(graph_, node, k);
      add_array(graph_[operand].type);
      if (in_memory && !is_in_memory(graph_[operand])) {
        locate(arrays.back(), stored(operand), description.reads);
      } else if (graph_[operand].op == Op::Input) {
        locate(arrays.back(), buffers_.inputs()[operand], description.reads);
      }
    }
    for (const TensorType& type : node.as<CallAttrs>().results) add_array(type);
    for (const StoredNode& entry : fusion_.groups[id].stored) {
      const NodeId result = entry.node;
      const size_t position = graph_[result].as<ResultAttrs>().position;
      const std::optional<size_t> origin = origin_of(graph_, node, position);
      const bool is_unshared = origin && std::ranges::count(arrays, arrays[*origin].buffer, &StoredArray::buffer) == 1;
      if (!is_unshared || !buffers_.take_over(result, arrays[*origin], id)) buffers_.place_apart(result);
      locate(arrays[node.operands.size() + position], stored(result), description.writes);
    }
    program_.kernels.push_back({{}, std::move(description), node, std::move(arrays)});
  }

  void add_prebuilt(NodeId id, PlannedKernel description) {
    buffers_.place_apart(id);
    const Node& node = graph_[id];
    std::vector<StoredArray> arrays;
    const auto add_array = [&](NodeId array, std::vector<BufferId>& ids) {
      const Placement& place = buffers_.placement_of(array);
      arrays.push_back({place.buffer, graph_[array].type, place.strides, place.aligned});
      ids.push_back(place.buffer);
      description.bytes_moved += graph_[array].type.bytes();
    };
    for (const NodeId operand : node.operands) add_array(operand, description.reads);
    add_array(id, description.writes);
    if (node.op == Op::Convolve) {
      const Dim terms = arrays[1].type.size() / arrays[1].type.shape[0];
      description.flops = saturated(2 * static_cast<double>(node.type.size()) * static_cast<double>(terms));
    }
    program_.kernels.push_back({{}, std::move(description), node, std::move(arrays)});
  }

  const Graph& graph_;
  const Fusion& fusion_;
  BufferAssignment buffers_;
  LoweredProgram program_;
};

}  // namespace

LoweredProgram lower_program(const Graph& graph, const Fusion& fusion) { return ProgramLowering(graph, fusion).run(); }

std::string to_string(const LoweredProgram& program) {
  std::string text;
  for (const LoweredKernel& kernel : program.kernels) {
    text += format("{} kernel\n", kernel.description.kind);
    for (const Nest& section : kernel.sections) text += to_string(section);
  }
  return text;
}

}  // namespace thor
