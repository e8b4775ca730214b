#include "passes/fold_constants.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/evaluate.h"
#include "passes/rebuild.h"

namespace thor {
namespace {

/// Kernels and the reference agree to the bit on these.
bool is_exact(const Node& node, DType operand) {
  if (node.op == Op::Cast) return !is_float(operand) || !is_integer(node.type.dtype);  // It may be out of range.
  return node.op == Op::Negative || node.op == Op::Add || node.op == Op::Subtract || node.op == Op::Multiply ||
         node.op == Op::Divide || node.op == Op::Sqrt || info(node.op).result == ResultRule::Bool;
}

std::optional<Scalar> constant_value(const Graph& graph, const Node& node) {
  if (node.type.size() == 0) return Scalar{node.type.dtype, 0};
  if (node.op == Op::Reduce && graph[node.operands[0]].type.size() == 0)
    return identity(node.as<ReduceAttrs>().kind, node.type.dtype);
  if ((node.op == Op::Contract || node.op == Op::Convolve) && graph[node.operands[1]].type.size() == 0)
    return Scalar{node.type.dtype, 0};
  std::vector<Scalar> operands;
  for (const NodeId operand : node.operands) {
    if (graph[operand].op != Op::Constant) return std::nullopt;
    operands.push_back(graph[operand].as<Scalar>());
  }
  if (node.op == Op::View || node.op == Op::Reshape) return operands[0];
  if (is_elementwise(node.op) && is_exact(node, operands[0].dtype)) return evaluate(node.op, node.type.dtype, operands);
  return std::nullopt;
}

/// The operand that `node` equals, if any.
std::optional<NodeId> passed_through(const Graph& graph, const Node& node) {
  const auto type = [&](int k) -> const TensorType& { return graph[node.operands[k]].type; };
  switch (node.op) {
    case Op::Cast:
    case Op::Concat:
      if (type(0) == node.type) return node.operands[0];
      break;
    case Op::Scan:
      if (node.type.shape[node.as<ScanAttrs>().axis] == 1) return node.operands[0];
      break;
    case Op::Scatter:
      if (type(1).size() == 0) return node.operands[0];
      break;
    case Op::Update:
      if (type(1).size() == 0) return node.operands[0];
      if (type(1) == node.type) return node.operands[1];
      break;
    default: break;
  }
  return std::nullopt;
}

}  // namespace

Graph fold_constants(const Graph& graph) {
  return rebuild(graph, [](Graph& rebuilt, Node node, NodeId) {
    if (const std::optional<Scalar> value = constant_value(rebuilt, node))
      return rebuilt.constant(*value, node.type.shape);
    if (node.op == Op::Concat)
      std::erase_if(node.operands, [&](NodeId piece) { return rebuilt[piece].type.size() == 0; });
    if (const std::optional<NodeId> same = passed_through(rebuilt, node)) return *same;
    return rebuilt.append(std::move(node));
  });
}

}  // namespace thor
