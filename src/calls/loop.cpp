#include <algorithm>

#include "calls/call.h"
#include "calls/machine.h"
#include "ir/calls.h"
#include "runtime/interruption.h"
#include "support/arithmetic.h"
#include "support/format.h"

namespace thor::calls {
namespace {

/// An input of the body that moves along an array, a row each trip.
struct Walk {
  size_t array;  ///< An operand if it is sliced, or a result if it is stacked.
  int64_t row_bytes;
};

/// A carry that cannot be updated in place, and alternates between its result and a place in the workspace.
struct Swap {
  size_t carry;
  int64_t spare;
  int64_t bytes;
  bool starts_in_spare;  ///< So that the last of an odd number of trips writes the result.
};

/// The step's inputs are the trip's number, the operands, and a row of each stack. Its first outputs are the carries.
struct Loop {
  Signature signature;
  LoopForm form;
  std::vector<Walk> slices;
  std::vector<Walk> stacks;
  std::vector<Swap> swaps;
  std::shared_ptr<const Plan> start;  ///< Copies the first carries.
  std::shared_ptr<const Plan> step;
};

class LoadedLoop final : public Function {
 public:
  LoadedLoop(const Loop& loop, Device& device)
      : loop_(loop), machine_(Machine::of(device)), start_(*loop.start, device), step_(*loop.step, device) {}

  void launch(const Launch& /*launch*/, std::span<const uint64_t> parameters, StreamHandle stream) const override {
    Invocation call(loop_.signature, parameters);
    const LoopForm& form = loop_.form;
    Dim number = 0;
    std::pmr::vector<void*> inputs(1 + call.operands().size() + loop_.stacks.size(), &number, call.arena());
    std::ranges::copy(call.operands(), inputs.begin() + 1);
    const std::span<void*> carries = std::span(inputs).subspan(1, form.carried);
    std::ranges::copy(call.results().first(form.carried), carries.begin());
    std::pmr::vector<void*> spares(form.carried, call.arena());
    for (const Swap& swap : loop_.swaps) spares[swap.carry] = call.workspace() + swap.spare;
    for (const Swap& swap : loop_.swaps)
      if (swap.starts_in_spare) std::swap(carries[swap.carry], spares[swap.carry]);

    machine_->run(start_, call.frame(start_, call.operands(), carries), stream);
    const Frame frame = call.frame(step_, inputs, spares);
    InterruptionTimer interruptions;
    for (Dim trip = 0; form.trips ? trip < *form.trips : machine_->is_true(carries[0], call.status(), stream); ++trip) {
      interruptions.poll();
      number = form.number_of(trip);
      point_at_rows(call, number, inputs);
      machine_->run(step_, frame, stream);
      for (const Swap& swap : loop_.swaps) std::swap(carries[swap.carry], spares[swap.carry]);
    }
    for (const Swap& swap : loop_.swaps)
      if (void* const result = call.results()[swap.carry]; carries[swap.carry] != result)
        machine_->copy(result, carries[swap.carry], swap.bytes, stream);
  }

 private:
  void point_at_rows(const Invocation& call, Dim number, std::span<void*> inputs) const {
    const auto row = [&](void* array, const Walk& walk) {
      return static_cast<std::byte*>(array) + number * walk.row_bytes;
    };
    for (const Walk& walk : loop_.slices) inputs[1 + walk.array] = row(call.operands()[walk.array], walk);
    auto next = inputs.last(loop_.stacks.size()).begin();
    for (const Walk& walk : loop_.stacks) *next++ = row(call.results()[walk.array], walk);
  }

  Loop loop_;
  std::unique_ptr<const Machine> machine_;
  Steps start_;
  Steps step_;
};

int64_t row_bytes(const StoredArray& array) { return array.strides[0] * size_of(array.type.dtype); }

Binding row_of(const StoredArray& array, std::optional<Scalar> constant = std::nullopt) {
  const bool aligned = array.aligned && row_bytes(array) % 16 == 0;
  return {
      {array.strides.begin() + 1, array.strides.end()}, aligned ? Passing::AlignedPointer : Passing::Pointer, constant};
}

Graph start_graph(const CallPlanner& planner, const LoopForm& form) {
  Graph graph;
  for (size_t k = 0; k < form.carried; ++k) {
    const StoredArray& carry = planner.results()[k];
    const Binding first = planner.binding(k);
    const NodeId input = graph.input(carry.type, first.strides, first.passing);
    if (planner.overwritten_by(k)) {
      graph.overwrite_input(static_cast<int>(k), input);
    } else {
      graph.add_output(first.constant ? graph.constant(*first.constant, carry.type.shape) : input, carry.strides);
    }
  }
  return graph;
}

Graph step_graph(const CallPlanner& planner, const Loop& loop) {
  std::vector<Binding> bindings{{.passing = Passing::Value}};
  for (size_t k = 0; k < planner.operands().size(); ++k)
    bindings.push_back(k < loop.form.carried ? Binding{planner.results()[k].strides} : planner.binding(k));
  for (const Walk& walk : loop.slices)
    bindings[1 + walk.array] = row_of(planner.operands()[walk.array], bindings[1 + walk.array].constant);

  auto [graph, results] = BoundBody(*planner.attrs().bodies[0], bindings);
  for (size_t k = 0; k < loop.form.carried; ++k) {
    if (std::ranges::count(loop.swaps, k, &Swap::carry) > 0) {
      graph.add_output(results[k], planner.results()[k].strides);
    } else {
      graph.overwrite_input(static_cast<int>(1 + k), results[k]);
    }
  }
  for (const Walk& walk : loop.stacks) {
    const Binding row = row_of(planner.results()[walk.array]);
    graph.input(graph[results[walk.array]].type, row.strides, row.passing);
    graph.overwrite_input(static_cast<int>(graph.inputs().size()) - 1, results[walk.array]);
  }
  return std::move(graph);
}

/// Whether `plan` computes all of an input's new value elsewhere, and then copies it over the input.
bool copies_back(const Plan& plan, size_t input) {
  return std::ranges::any_of(plan.kernels, [&](const PlannedKernel& kernel) {
    if (kernel.reads.size() != 1 || kernel.writes.size() != 1 || kernel.flops > 0) return false;
    const PlannedBuffer& from = plan.buffers[kernel.reads[0]];
    const PlannedBuffer& to = plan.buffers[kernel.writes[0]];
    return from.role == PlannedBuffer::Role::Temporary && to.role == PlannedBuffer::Role::Input &&
           std::cmp_equal(to.place, input) && from.type == to.type;
  });
}

std::string describe(const Loop& loop) {
  const LoopForm& form = loop.form;
  return format("{}; carries: {} in place, {} in alternating buffers",
                form.trips ? format("{} trips", *form.trips) : "trips while its condition holds",
                form.carried - loop.swaps.size(), loop.swaps.size());
}

}  // namespace

void plan_loop(CallPlanner planner, PlannedKernel& kernel) {
  Loop loop{Signature(planner), form_of(planner.graph(), planner.node())};
  const LoopForm& form = loop.form;
  const std::span<const StoredArray> results = planner.results();
  for (size_t k = 0; k < form.carried; ++k) planner.make_room_for(k);
  for (size_t k = form.carried; k < form.carried + form.sliced; ++k)
    loop.slices.push_back({k, planner.operands()[k].buffer < 0 ? 0 : row_bytes(planner.operands()[k])});
  for (size_t k = form.carried; k < results.size(); ++k)
    if (results[k].buffer >= 0) loop.stacks.push_back({k, row_bytes(results[k])});

  loop.start = planner.plan(start_graph(planner, form));
  loop.step = planner.plan(step_graph(planner, loop));
  for (size_t k = 0; k < form.carried; ++k)
    if (const int64_t bytes = results[k].type.bytes(); copies_back(*loop.step, 1 + k))
      loop.swaps.push_back(
          {k, planner.reserve(bytes), bytes, form.trips.value_or(0) % 2 == 1 && !planner.overwritten_by(k)});
  if (!loop.swaps.empty()) loop.step = planner.plan(step_graph(planner, loop));

  const auto total = [&](int64_t (*cost)(const Plan&)) {
    const auto trips = static_cast<double>(form.trips.value_or(1));
    return saturated(static_cast<double>(cost(*loop.start)) + trips * static_cast<double>(cost(*loop.step)));
  };
  kernel.bytes_moved = total(bytes_moved);
  kernel.flops = total(flops);
  kernel.bodies = {loop.start, loop.step};
  kernel.schedule.method = describe(loop);
  const bool waits = !form.trips;
  std::move(planner).finish(kernel, loader_of<LoadedLoop>(std::move(loop)), waits);
}

}  // namespace thor::calls
