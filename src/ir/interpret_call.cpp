#include "ir/interpret_call.h"

#include <algorithm>
#include <span>
#include <utility>

#include "ir/calls.h"
#include "ir/interpreter.h"

namespace thor {
namespace {

using Arrays = std::vector<DenseBytes>;

std::vector<void*> addresses_of(std::span<DenseBytes> arrays) {
  std::vector<void*> addresses;
  for (DenseBytes& array : arrays) addresses.push_back(array.data());
  return addresses;
}

Arrays run(const Graph& body, std::span<void* const> inputs) {
  Arrays results;
  for (const Output& output : body.outputs()) results.emplace_back(body[output.node].type.bytes());
  interpret(body, inputs, addresses_of(results));
  return results;
}

Arrays allocate(const std::vector<TensorType>& types) {
  Arrays arrays;
  for (const TensorType& type : types) arrays.emplace_back(type.bytes());
  return arrays;
}

bool is_true(const DenseBytes& predicate) { return predicate[0] != std::byte{0}; }

Arrays loop(const CallAttrs& attrs, const LoopForm& form, Arrays operands) {
  const Graph& body = *attrs.bodies[0];
  Arrays results = allocate(attrs.results);
  for (Dim trip = 0; form.trips ? trip < *form.trips : is_true(operands[0]); ++trip) {
    Dim number = form.number_of(trip);
    std::vector<void*> inputs = addresses_of(operands);
    inputs.insert(inputs.begin(), &number);
    for (size_t k = form.carried; k < form.carried + form.sliced; ++k)
      inputs[k + 1] = operands[k].data() + number * body[body.inputs()[k + 1]].type.bytes();
    Arrays next = run(body, inputs);
    for (size_t k = 0; k < form.carried; ++k) operands[k] = std::move(next[k]);
    for (size_t k = form.carried; k < next.size(); ++k)
      std::ranges::copy(next[k], results[k].begin() + number * std::ssize(next[k]));
  }
  for (size_t k = 0; k < form.carried; ++k) results[k] = std::move(operands[k]);
  return results;
}

Arrays host_step(const Graph& graph, const Node& call, Arrays operands) {
  const auto& attrs = call.as<CallAttrs>();
  Arrays results = allocate(attrs.results);
  const auto describe = [](DenseBytes& bytes, const TensorType& type) {
    return HostArray{bytes.data(), type, row_major_strides(type.shape)};
  };
  std::vector<HostArray> inputs;
  std::vector<HostArray> outputs;
  for (size_t k = 0; k < operands.size(); ++k) inputs.push_back(describe(operands[k], graph[call.operands[k]].type));
  for (size_t k = 0; k < results.size(); ++k) outputs.push_back(describe(results[k], attrs.results[k]));
  attrs.function->call(inputs, outputs);
  return results;
}

}  // namespace

Arrays interpret_call(const Graph& graph, const Node& call, Arrays operands) {
  const auto& attrs = call.as<CallAttrs>();
  if (call.op == Op::Host) return host_step(graph, call, std::move(operands));
  if (call.op == Op::Loop) return loop(attrs, form_of(graph, call), std::move(operands));
  return run(*attrs.bodies[is_true(operands[0]) ? 0 : 1], addresses_of(std::span(operands).subspan(1)));
}

}  // namespace thor
