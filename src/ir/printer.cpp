#include "ir/printer.h"

#include <cstdlib>
#include <string_view>
#include <vector>

#include "ir/calls.h"
#include "support/format.h"

namespace thor {
namespace {

std::string node_name(NodeId id) { return format("%{}", id); }

std::string coordinate_name(size_t axis) {
  constexpr std::string_view kLetters = "ijklmn";
  return axis < kLetters.size() ? std::string(1, kLetters[axis]) : format("i{}", axis);
}

/// `(i, j, k)`
std::string coordinates(int rank) {
  std::vector<std::string> names(rank);
  for (int axis = 0; axis < rank; ++axis) names[axis] = coordinate_name(axis);
  return format("({})", join(names));
}

/// `2 * i - j + 3`
std::string affine_text(const AxisMap& map) {
  std::string text;
  const auto add_term = [&](bool negative, const std::string& magnitude) {
    if (!text.empty()) text += negative ? " - " : " + ";
    if (text.empty() && negative) text += '-';
    text += magnitude;
  };
  for (size_t axis = 0; axis < map.steps.size(); ++axis) {
    const Dim step = std::abs(map.steps[axis]);
    const std::string name = coordinate_name(axis);
    if (step != 0) add_term(map.steps[axis] < 0, step == 1 ? name : format("{} * {}", step, name));
  }
  if (map.offset != 0 || text.empty()) add_term(map.offset < 0, to_string(std::abs(map.offset)));
  return text;
}

std::string operand_list(const Node& node) {
  std::vector<std::string> names;
  names.reserve(node.operands.size());
  for (const NodeId operand : node.operands) names.push_back(node_name(operand));
  return join(names);
}

/// Row-major strides go without saying.
std::string strides_text(const Strides& strides, const Shape& shape) {
  return strides == row_major_strides(shape) ? "" : format(" strides {}", strides);
}

std::string input_text(const Node& node) {
  const auto& attrs = node.as<InputAttrs>();
  std::string text = format("input {}{}", attrs.position, strides_text(attrs.strides, node.type.shape));
  if (attrs.passing == Passing::AlignedPointer) text += " aligned";
  if (attrs.passing == Passing::Value) text += " by value";
  return text;
}

std::string view_text(const Node& node) {
  std::vector<std::string> source;
  for (const AxisMap& map : node.as<ViewAttrs>().source_axes) source.push_back(affine_text(map));
  return format("view {} {} -> ({})", operand_list(node), coordinates(node.type.rank()), join(source));
}

/// `(i, j) -> (%3, j)`, where the index arrays are the operands from `first_index` on.
std::string picking_text(const Node& node, const Axes& axes, size_t first_index, int rank) {
  std::vector<std::string> picked;
  picked.reserve(axes.size());
  for (const int axis : axes)
    picked.push_back(axis == GatherAttrs::kIndexed ? node_name(node.operands[first_index++]) : coordinate_name(axis));
  return format("{} -> ({})", coordinates(rank), join(picked));
}

std::string gather_text(const Node& node) {
  return format("gather {} {}", node_name(node.operands[0]),
                picking_text(node, node.as<GatherAttrs>().result_axes, 1, node.type.rank()));
}

std::string scatter_text(const Graph& graph, const Node& node) {
  const auto& attrs = node.as<ScatterAttrs>();
  return format("scatter {} into {} {}{}", node_name(node.operands[1]), node_name(node.operands[0]),
                picking_text(node, attrs.value_axes, 2, graph[node.operands[1]].type.rank()),
                attrs.combine ? format(" by {}", *attrs.combine) : "");
}

std::string reduce_text(const Node& node) {
  const auto& attrs = node.as<ReduceAttrs>();
  return format("reduce {} {} axes {}{}", attrs.kind, operand_list(node), attrs.axes,
                attrs.chunk > 0 ? format(" chunk {}", attrs.chunk) : "");
}

/// `contract %0 (i, s0), %1 (s0, j)`, where `s0` is summed.
std::string contract_text(const Node& node) {
  const auto operand = [&](int k, const Axes& axes) {
    std::vector<std::string> names;
    names.reserve(axes.size());
    for (const int axis : axes) names.push_back(axis < 0 ? format("s{}", ~axis) : coordinate_name(axis));
    return format("{} ({})", node_name(node.operands[k]), join(names));
  };
  const auto& attrs = node.as<ContractAttrs>();
  return format("{} {}, {}", node.op, operand(0, attrs.left_axes), operand(1, attrs.right_axes));
}

std::string sort_text(const Node& node) {
  const auto& attrs = node.as<SortAttrs>();
  return format("{} {} axis {}{}", attrs.positions ? "argsort" : "sort", operand_list(node), attrs.axis,
                attrs.descending ? " descending" : "");
}

std::string convolve_text(const Node& node) {
  const auto& attrs = node.as<ConvolveAttrs>();
  return format("convolve {} strides {} padding {} {} dilations {} groups {}", operand_list(node), attrs.strides,
                attrs.before, attrs.after, attrs.dilations, attrs.groups);
}

std::string call_text(const Graph& graph, const Node& node) {
  const auto& attrs = node.as<CallAttrs>();
  std::string text = format("{} {}", node.op, operand_list(node));
  if (attrs.function) text += format(" calls {}", attrs.function->name());
  if (attrs.trips) {
    const LoopForm form = form_of(graph, node);
    text += format(" trips {}{}", form.trips.value_or(0), form.reverse ? " reversed" : "");
  }
  for (const auto& body : attrs.bodies) {
    text += " {\n  ";
    for (const char letter : to_string(*body)) text += letter == '\n' ? "\n  " : std::string(1, letter);
    text.replace(text.size() - 2, 2, "}");
  }
  return text;
}

std::string definition(const Graph& graph, const Node& node) {
  switch (node.op) {
    case Op::Input: return input_text(node);
    case Op::Constant: return format("constant {}", node.as<Scalar>());
    case Op::Iota: return "iota";
    case Op::View: return view_text(node);
    case Op::Concat: return format("concat {} axis {}", operand_list(node), node.as<ConcatAttrs>().axis);
    case Op::Update:
      return format("update {} starts {} steps {}", operand_list(node), node.as<UpdateAttrs>().starts,
                    node.as<UpdateAttrs>().steps);
    case Op::Gather: return gather_text(node);
    case Op::Scatter: return scatter_text(graph, node);
    case Op::Reduce: return reduce_text(node);
    case Op::Scan:
      return format("scan {} {} axis {}", node.as<ScanAttrs>().kind, operand_list(node), node.as<ScanAttrs>().axis);
    case Op::Sort: return sort_text(node);
    case Op::Contract:
    case Op::Chain:
    case Op::Attention: return contract_text(node);
    case Op::LogSumExp: return format("log_sum_exp {} term {}", operand_list(node), node.as<ResultAttrs>().position);
    case Op::Convolve: return convolve_text(node);
    case Op::Branch:
    case Op::Loop:
    case Op::Host: return call_text(graph, node);
    case Op::Result: return format("result {} of {}", node.as<ResultAttrs>().position, operand_list(node));
    default: return format("{} {}", node.op, operand_list(node));
  }
}

}  // namespace

std::string to_string(const Graph& graph) {
  std::string text;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    text += format("{} = {} : {}\n", node_name(id), definition(graph, node),
                   is_call(node.op) ? join(node.as<CallAttrs>().results) : to_string(node.type));
  }
  for (const Output& output : graph.outputs())
    text += format("output {}{}\n", node_name(output.node),
                   output.overwrites ? format(" over input {}", *output.overwrites)
                                     : strides_text(output.strides, graph[output.node].type.shape));
  return text;
}

}  // namespace thor
