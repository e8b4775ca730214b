#include "fusion/program.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "fusion/lower.h"
#include "fusion/summary.h"
#include "fusion/traffic.h"

#include "nest/contraction.h"
#include "nest/transforms.h"
#include "support/arithmetic.h"

namespace thor {
namespace {

using kernel::Nest;
using Role = PlannedBuffer::Role;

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
  if (group.anchor) return to_string(graph[*group.anchor].op == Op::Convolve ? Op::Contract : graph[*group.anchor].op);
  for (const Op op : {Op::Scan, Op::Reduce})
    if (std::ranges::any_of(group.members, [&](NodeId id) { return graph[id].op == op; })) return to_string(op);
  return "map";
}

PlannedKernel describe(const Graph& graph, const Group& group) {
  std::vector<std::string> reasons;
  for (const StoredNode& stored : group.stored)
    if (!stored.reason.empty())
      reasons.push_back(
          format("{} {}: {}", operation_name(graph[stored.node]), graph[stored.node].type, stored.reason));
  return {.kind = kind_of(graph, group), .fused = list_operations(graph, group), .boundary = join(reasons, "; ")};
}

class ProgramLowering {
 public:
  ProgramLowering(const Graph& graph, const Fusion& fusion)
      : graph_(graph), fusion_(fusion), inputs_(graph.size()), stored_(graph.size()) {
    for (const NodeId id : graph.inputs()) {
      const InputAttrs& attrs = graph[id].as<InputAttrs>();
      inputs_[id] = {add_buffer(Role::Input, attrs.position, id), attrs.strides,
                     attrs.passing == Passing::AlignedPointer};
    }
    for (const Output& output : graph.outputs()) {
      const auto position = static_cast<int64_t>(destinations_.size());
      destinations_.push_back(output.overwrites
                                  ? inputs_[graph.inputs()[*output.overwrites]]
                                  : Placement{add_buffer(Role::Output, position, output.node), output.strides, true});
      if (!is_unchanged(graph_, output)) first_output_.emplace(output.node, position);
    }
  }

  LoweredProgram run() && {
    for (auto id = static_cast<GroupId>(fusion_.groups.size()) - 1; id >= 0; --id) {
      const Group& group = fusion_.groups[id];
      if (!group.anchor) {
        add_kernel(place_and_lower(id), describe(graph_, group));
      } else if (fuses_nothing(graph_[*group.anchor].op)) {
        add_prebuilt(*group.anchor, describe(graph_, group));
      } else {
        add_contraction(graph_[*group.anchor], place_and_lower(id), describe(graph_, group));
      }
    }
    for (size_t position = 0; position < destinations_.size(); ++position) copy_if_elsewhere(position);
    return std::move(program_);
  }

 private:
  BufferId add_buffer(Role role, int64_t place, NodeId node) {
    program_.buffers.push_back({role, place, graph_[node].type});
    return static_cast<BufferId>(program_.buffers.size()) - 1;
  }

  Placement temporary(NodeId node, const Axes& order) {
    return {add_buffer(Role::Temporary, 0, node), dense_strides(graph_[node].type.shape, order), true,
            graph_[node].op == Op::Reduce};
  }

  Nest place_and_lower(GroupId id) {
    std::vector<std::pair<NodeId, NodeId>> overwrites;  // Each node, and the input that it replaces.
    for (const StoredNode& stored : fusion_.groups[id].stored) {
      const auto position = first_output_.find(stored.node);
      if (position == first_output_.end()) {
        stored_[stored.node] = temporary(stored.node, fusion_.layouts[stored.node].order());
        continue;
      }
      stored_[stored.node] = destinations_[position->second];
      if (const auto input = graph_.outputs()[position->second].overwrites)
        overwrites.emplace_back(stored.node, graph_.inputs()[*input]);
    }
    Nest nest = lower(graph_, fusion_, id, inputs_, stored_);
    bool moved = false;
    for (const auto& [node, input] : overwrites) {
      const bool is_read_later = fusion_.last_reader[input] != kNoGroup && fusion_.last_reader[input] < id;
      if (!is_read_later && can_update_in_place(nest, inputs_[input].buffer)) continue;
      stored_[node] = temporary(node, memory_order(inputs_[input].strides));
      moved = true;
    }
    return moved ? lower(graph_, fusion_, id, inputs_, stored_) : nest;
  }

  void copy_if_elsewhere(size_t position) {
    const Output& output = graph_.outputs()[position];
    const TensorType& type = graph_[output.node].type;
    if (type.size() == 0 || is_unchanged(graph_, output) ||
        stored_[output.node].buffer == destinations_[position].buffer)
      return;
    add_kernel(lower_copy(type, stored_[output.node], destinations_[position]), {.kind = "map", .fused = "copy"});
  }

  void add_kernel(Nest nest, PlannedKernel description) {
    nest = merge_loops(split_divided_loops(merge_loops(std::move(nest))));
    std::vector<Nest> sections = cut_into_sections(std::move(nest));
    if (sections.empty()) return;
    for (Nest& section : sections) section = merge_loops(split_divided_loops(std::move(section)));
    count_traffic(sections, program_.buffers, description);
    program_.kernels.push_back({std::move(sections), std::move(description)});
  }

  void add_contraction(const Node& node, Nest nest, PlannedKernel description) {
    Nest merged = merge_loops(std::move(nest));
    Nest split = merge_loops(split_divided_loops(merged));
    const bool splits_keys = node.op == Op::Attention && !kernel::find_attention(split);
    std::vector<Nest> sections;
    sections.push_back(std::move(splits_keys ? merged : split));
    count_traffic(sections, program_.buffers, description);
    program_.kernels.push_back({std::move(sections), std::move(description), node});
  }

  void add_prebuilt(NodeId id, PlannedKernel description) {
    const auto position = first_output_.find(id);
    const bool is_fresh_output = position != first_output_.end() && !graph_.outputs()[position->second].overwrites;
    stored_[id] = is_fresh_output ? destinations_[position->second] : temporary(id, fusion_.layouts[id].order());

    const Node& node = graph_[id];
    std::vector<StoredArray> arrays;
    const auto add_array = [&](NodeId array, std::vector<BufferId>& ids) {
      const Placement& place = is_in_memory(graph_[array]) ? inputs_[array] : stored_[array];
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
  std::vector<Placement> inputs_;
  std::vector<Placement> stored_;
  std::vector<Placement> destinations_;  // Of each output.
  std::map<NodeId, int64_t> first_output_;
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
