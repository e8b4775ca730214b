#include "calls/call.h"

#include <algorithm>
#include <new>

#include "compiler.h"
#include "ir/calls.h"
#include "support/arithmetic.h"

namespace thor::calls {
namespace {

constexpr int64_t kAlignment = 256;
/// After the operands and the results come the workspace, the bodies' temporaries and the status.
constexpr size_t kTrailingParameters = 3;

bool is_by_value(const Graph& graph, const Node& call, size_t operand) {
  const Node& node = graph[call.operands[operand]];
  return node.op == Op::Input && node.type.rank() == 0 && !is_passed_in_memory(graph, call, operand);
}

}  // namespace

BoundBody::BoundBody(const Graph& body, std::span<const Binding> bindings) {
  std::vector<NodeId> ids(body.size());
  for (NodeId id = 0; id < body.size(); ++id) {
    Node node = body[id];
    if (node.op == Op::Input) {
      const Binding& binding = bindings[node.as<InputAttrs>().position];
      ids[id] = graph.input(node.type, binding.strides, binding.passing);
      if (binding.constant) ids[id] = graph.constant(*binding.constant, node.type.shape);
      continue;
    }
    for (NodeId& operand : node.operands) operand = ids[operand];
    ids[id] = graph.append(std::move(node));
  }
  for (const Output& output : body.outputs()) results.push_back(ids[output.node]);
}

CallPlanner::CallPlanner(const Graph& graph, const Node& call, std::span<const StoredArray> arrays,
                         const Backend& backend, const CompileOptions& options)
    : graph_(graph), call_(call), arrays_(arrays), backend_(backend), options_(options), arguments_(arrays.size()) {
  for (size_t k = 0; k < arrays.size(); ++k) {
    if (k < call.operands.size() && is_by_value(graph, call, k)) {
      arguments_[k] = {Argument::Kind::Scalar, arrays[k].buffer};
    } else if (arrays[k].buffer >= 0) {
      arguments_[k] = {Argument::Kind::Buffer, arrays[k].buffer};
    }
  }
}

Binding CallPlanner::binding(size_t operand) const {
  const StoredArray& array = arrays_[operand];
  if (is_by_value(graph_, call_, operand)) return {.passing = Passing::Value};
  Binding binding{array.strides, array.aligned ? Passing::AlignedPointer : Passing::Pointer};
  if (const Node& node = graph_[call_.operands[operand]]; node.op == Op::Constant) binding.constant = node.as<Scalar>();
  return binding;
}

std::optional<size_t> CallPlanner::overwritten_by(size_t result) const {
  const BufferId buffer = results()[result].buffer;
  const size_t operand = std::ranges::find(arrays_, buffer, &StoredArray::buffer) - arrays_.begin();
  return buffer >= 0 && operand < operands().size() ? std::optional(operand) : std::nullopt;
}

std::shared_ptr<const Plan> CallPlanner::plan(const Graph& body) const {
  return std::make_shared<const Plan>(make_plan(body, backend_, options_));
}

void CallPlanner::make_room_for(size_t result) {
  if (const StoredArray& array = results()[result]; array.buffer < 0 && array.type.size() > 0)
    arguments_[call_.operands.size() + result] = {Argument::Kind::Workspace, reserve(array.type.bytes())};
}

int64_t CallPlanner::reserve(int64_t bytes) {
  const int64_t offset = workspace_bytes_;
  if (__builtin_add_overflow(offset, round_up(bytes, kAlignment), &workspace_bytes_)) throw std::bad_alloc();
  return offset;
}

void CallPlanner::finish(PlannedKernel& kernel, std::shared_ptr<const Prebuilt> code, bool waits) && {
  Stage stage{.prebuilt = std::move(code), .arguments = std::move(arguments_), .waits = waits};
  int64_t peak_bytes = 0;
  for (const auto& body : kernel.bodies) {
    peak_bytes = std::max(peak_bytes, body->peak_bytes);
    for (const PlannedKernel& inner : body->kernels) {
      stage.source += inner.source();
      for (const Stage& nested : inner.schedule.stages) {
        stage.waits |= nested.waits;
        stage.launch.parallel |= nested.launch.parallel;
      }
    }
  }
  stage.arguments.push_back({Argument::Kind::Workspace, 0});
  stage.arguments.push_back({Argument::Kind::Workspace, reserve(peak_bytes)});
  stage.arguments.push_back({Argument::Kind::Status});
  kernel.schedule.stages.push_back(std::move(stage));
  kernel.schedule.workspace_bytes = workspace_bytes_;
}

Signature::Signature(const CallPlanner& planner) {
  for (size_t k = 0; k < planner.operands().size(); ++k)
    by_value.push_back(is_by_value(planner.graph(), planner.node(), k));
}

Invocation::Invocation(const Signature& signature, std::span<const uint64_t> parameters)
    : operand_count_(signature.by_value.size()), addresses_(&arena_) {
  const size_t arrays = parameters.size() - kTrailingParameters;
  addresses_.reserve(arrays);
  for (size_t k = 0; k < arrays; ++k) {
    const bool by_value = k < operand_count_ && signature.by_value[k];
    addresses_.push_back(by_value ? const_cast<uint64_t*>(&parameters[k]) : reinterpret_cast<void*>(parameters[k]));
  }
  workspace_ = reinterpret_cast<std::byte*>(parameters[arrays]);
  temporaries_ = reinterpret_cast<std::byte*>(parameters[arrays + 1]);
  status_ = reinterpret_cast<Status*>(parameters[arrays + 2]);
}

Frame Invocation::frame(const Steps& body, std::span<void* const> inputs, std::span<void* const> outputs) const {
  Frame frame = body.frame(inputs, outputs);
  frame.temporaries = temporaries_;
  frame.status = status_;
  return frame;
}

}  // namespace thor::calls
