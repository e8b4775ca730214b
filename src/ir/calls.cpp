#include "ir/calls.h"

#include <cstdlib>
#include <utility>

#include "support/error.h"

namespace thor {
namespace {

using Types = std::vector<TensorType>;

const TensorType kPredicate{DType::Bool, {}};

Types types_of(const Graph& graph, std::span<const NodeId> ids) {
  Types types;
  for (const NodeId id : ids) types.push_back(graph.type_of(id));
  return types;
}

/// The types of the outputs of `body`, which must take `inputs`.
Types check_body(std::string_view operation, const Graph& body, const Types& inputs) {
  if (const Types taken = types_of(body, body.inputs()); taken != inputs)
    throw TypeError(operation, "its body takes ({}), but is given ({}).", join(taken), join(inputs));
  bool is_plain = true;
  for (const NodeId id : body.inputs())
    is_plain &=
        body[id].as<InputAttrs>().strides == row_major_strides(body[id].type.shape) || body[id].type.size() == 0;
  Types results;
  for (const Output& output : body.outputs()) {
    const TensorType& type = results.emplace_back(body[output.node].type);
    is_plain &= !output.overwrites && (output.strides == row_major_strides(type.shape) || type.size() == 0);
  }
  if (!is_plain) throw ValueError(operation, "a body must be row-major, and overwrite nothing.");
  return results;
}

std::vector<NodeId> add_call(Graph& graph, Op op, std::vector<NodeId> operands, const CallAttrs& attrs) {
  const NodeId call = graph.append({op, kPredicate, std::move(operands), attrs});
  std::vector<NodeId> results;
  for (const TensorType& type : attrs.results)
    results.push_back(graph.append({Op::Result, type, {call}, ResultAttrs{static_cast<int>(results.size())}}));
  return results;
}

/// The position of the input that node `id` is, or that it is a series of updates to.
std::optional<size_t> updated_input(const Graph& body, NodeId id) {
  while (body[id].op != Op::Input) {
    const Node& node = body[id];
    if (node.op == Op::Update || node.op == Op::Scatter) {
      id = node.operands[0];
      continue;
    }
    if (node.op != Op::Result) return std::nullopt;
    const Node& call = body[node.operands[0]];
    const std::optional<size_t> origin = origin_of(body, call, node.as<ResultAttrs>().position);
    if (!origin) return std::nullopt;
    id = call.operands[*origin];
  }
  return body[id].as<InputAttrs>().position;
}

std::shared_ptr<const Graph> shared(Graph graph) { return std::make_shared<const Graph>(std::move(graph)); }

}  // namespace

std::vector<NodeId> add_branch(Graph& graph, std::vector<NodeId> operands, Graph if_true, Graph if_false) {
  if (operands.empty() || graph.type_of(operands[0]) != kPredicate)
    throw TypeError("branch", "its first operand must be {}.", kPredicate);
  const Types inputs = types_of(graph, std::span(operands).subspan(1));
  const Types results = check_body("branch", if_true, inputs);
  if (const Types others = check_body("branch", if_false, inputs); others != results)
    throw TypeError("branch", "one side gives ({}), and the other ({}).", join(results), join(others));
  return add_call(graph, Op::Branch, std::move(operands),
                  {.bodies = {shared(std::move(if_true)), shared(std::move(if_false))}, .results = results});
}

std::vector<NodeId> add_loop(Graph& graph, std::vector<NodeId> operands, Graph body, const LoopForm& form) {
  Types inputs = types_of(graph, operands);
  if (form.carried + form.sliced > inputs.size() || form.carried > body.outputs().size() || form.trips.value_or(0) < 0)
    throw ValueError("loop", "its counts do not fit its operands and its body.");
  const bool has_rows = form.sliced > 0 || body.outputs().size() > form.carried;
  if (!form.trips && (has_rows || form.carried == 0 || inputs[0] != kPredicate))
    throw TypeError("loop", "with no count, it must carry a {} first, and neither slice nor stack.", kPredicate);
  for (TensorType& type : std::span(inputs).subspan(form.carried, form.sliced)) {
    if (type.rank() == 0 || type.shape[0] != form.trips)
      throw ValueError("loop", "{} lacks a row for each trip.", type);
    type.shape.erase(type.shape.begin());
  }
  inputs.insert(inputs.begin(), {DType::I64, {}});
  Types results = check_body("loop", body, inputs);
  for (size_t k = 0; k < results.size(); ++k) {
    if (k >= form.carried) {
      results[k].shape.insert(results[k].shape.begin(), form.trips.value_or(0));
    } else if (results[k] != inputs[k + 1]) {
      throw TypeError("loop", "carry {} starts as {}, but becomes {}.", k, inputs[k + 1], results[k]);
    }
  }
  CallAttrs attrs{.bodies = {shared(std::move(body))}, .results = std::move(results), .trips = form.trips};
  if (form.trips && form.reverse) attrs.trips = -*form.trips;
  return add_call(graph, Op::Loop, std::move(operands), attrs);
}

/// What is sliced or stacked has one more axis outside the body than in it.
LoopForm form_of(const Graph& graph, const Node& loop) {
  const auto& attrs = loop.as<CallAttrs>();
  const Graph& body = *attrs.bodies[0];
  LoopForm form;
  for (size_t k = 0; k < attrs.results.size(); ++k)
    form.carried += attrs.results[k] == body[body.outputs()[k].node].type ? 1 : 0;
  for (size_t k = 0; k < loop.operands.size(); ++k)
    form.sliced += graph[loop.operands[k]].type == body[body.inputs()[k + 1]].type ? 0 : 1;
  if (attrs.trips) form.trips = std::abs(*attrs.trips);
  form.reverse = attrs.trips.value_or(0) < 0;
  return form;
}

std::vector<NodeId> add_host_step(Graph& graph, std::vector<NodeId> operands,
                                  std::shared_ptr<const HostFunction> function, std::vector<TensorType> results) {
  for (const NodeId operand : operands) graph.type_of(operand);
  return add_call(graph, Op::Host, std::move(operands),
                  {.function = std::move(function), .results = std::move(results)});
}

std::optional<size_t> origin_of(const Graph& graph, const Node& call, size_t result) {
  if (call.op == Op::Loop) return result < form_of(graph, call).carried ? std::optional(result) : std::nullopt;
  for (const auto& side : call.as<CallAttrs>().bodies)
    if (const std::optional<size_t> input = updated_input(*side, side->outputs()[result].node)) return *input + 1;
  return std::nullopt;
}

bool is_passed_in_memory(const Graph& graph, const Node& call, size_t operand) {
  const Node& node = graph[call.operands[operand]];
  if (node.type.size() == 0) return false;
  if (call.op == Op::Host || (call.op == Op::Branch && operand == 0)) return true;
  return node.op != Op::Constant && (node.op != Op::Input || node.as<InputAttrs>().passing != Passing::Value);
}

}  // namespace thor
