#include "runtime/steps.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/kernel_cache.h"
#include "runtime/progress.h"
#include "support/error.h"

namespace thor {
namespace {

constexpr size_t kSlotsOnStack = 256;
constexpr int64_t kBriefWork = int64_t{1} << 19;  // Bytes plus operations: some tens of microseconds.

bool has_little_work(const Plan& plan) {
  for (const PlannedKernel& kernel : plan.kernels)
    for (const Stage& stage : kernel.schedule.stages)
      if (stage.launch.parallel || stage.waits) return false;
  return bytes_moved(plan) <= kBriefWork - flops(plan);
}

Slot resolve(const Argument& argument, const PlannedKernel& kernel, const Plan& plan) {
  if (argument.kind == Argument::Kind::Workspace)
    return {.source = Slot::Source::Temporary, .value = kernel.workspace_place + argument.value};
  if (argument.kind == Argument::Kind::Literal) return {.source = Slot::Source::Literal, .value = argument.value};
  if (argument.kind == Argument::Kind::Status) return {.source = Slot::Source::Status};
  const PlannedBuffer& buffer = plan.buffers.at(argument.value);
  if (argument.kind == Argument::Kind::Scalar) {
    ensure(buffer.role == PlannedBuffer::Role::Input, "only an input can be passed by value");
    return {.source = Slot::Source::Scalar, .scalar_bytes = size_of(buffer.type.dtype), .value = buffer.place};
  }
  switch (buffer.role) {
    case PlannedBuffer::Role::Input: return {.source = Slot::Source::Input, .value = buffer.place};
    case PlannedBuffer::Role::Output: return {.source = Slot::Source::Output, .value = buffer.place};
    case PlannedBuffer::Role::Temporary: break;
  }
  return {.source = Slot::Source::Temporary, .value = buffer.place};
}

}  // namespace

void Status::check() const {
  if (failed != 0) throw IndexError("indexing", "index {} is out of bounds for an axis of size {}", index, extent);
}

uint64_t Slot::contents(const Frame& frame) const {
  switch (source) {
    case Source::Input: return reinterpret_cast<uintptr_t>(frame.inputs[value]);
    case Source::Output: return reinterpret_cast<uintptr_t>(frame.outputs[value]);
    case Source::Temporary: return reinterpret_cast<uintptr_t>(frame.temporaries + value);
    case Source::Status: return reinterpret_cast<uintptr_t>(frame.status);
    case Source::Scalar: {
      uint64_t bits = 0;
      std::memcpy(&bits, frame.inputs[value], scalar_bytes);
      return bits;
    }
    case Source::Literal: break;
  }
  return value;
}

void Step::run(const Frame& frame, StreamHandle stream) const {
  std::array<uint64_t, kSlotsOnStack> on_stack;
  std::vector<uint64_t> on_heap(slots.size() > kSlotsOnStack ? slots.size() : 0);
  uint64_t* parameters = on_heap.empty() ? on_stack.data() : on_heap.data();
  for (size_t index = 0; index < slots.size(); ++index) parameters[index] = slots[index].contents(frame);
  run_with({parameters, slots.size()}, stream);
}

void Step::run_with(std::span<const uint64_t> parameters, StreamHandle stream) const {
  if (!is_profiling()) [[likely]]
    return function->launch(launch, parameters, stream);
  time_launch(site, stream, [&] { function->launch(launch, parameters, stream); });
}

Steps::Steps(const Plan& plan, Device& device) : temporary_bytes_(plan.peak_bytes), is_brief_(has_little_work(plan)) {
  if (plan.backend != &device.backend()) {
    throw ValueError("run", "a plan for {} cannot run on {}, which is {}.", plan.backend->name(), device.name(),
                     device.backend().name());
  }
  const Progress progress;  // One line for the bodies too.
  const auto functions = load_kernels(*plan.backend, plan.kernels, device);
  auto function = functions.begin();
  for (const PlannedKernel& kernel : plan.kernels) {
    KernelSite site{plan.request, &device, static_cast<int>(&kernel - plan.kernels.data())};
    for (const Stage& stage : kernel.schedule.stages) {
      if (stage.launch.tasks > 0) {
        add(stage, kernel, *function, plan);
        steps_.back().site = site;
        site.is_first_stage = false;
      }
      ++function;
    }
  }
}

Frame Steps::frame(std::span<void* const> inputs, std::span<void* const> outputs) const {
  ensure(inputs.size() >= inputs_needed_ && outputs.size() >= outputs_needed_, "a run lacks some buffers");
  return {.inputs = inputs, .outputs = outputs};
}

void Steps::add(const Stage& stage, const PlannedKernel& kernel, std::shared_ptr<const Function> function,
                const Plan& plan) {
  Step& step = steps_.emplace_back(Step{.function = std::move(function), .launch = stage.launch});
  for (const Argument& argument : stage.arguments) {
    const Slot& slot = step.slots.emplace_back(resolve(argument, kernel, plan));
    const bool is_input = slot.source == Slot::Source::Input || slot.source == Slot::Source::Scalar;
    if (is_input) inputs_needed_ = std::max<size_t>(inputs_needed_, slot.value + 1);
    if (slot.source == Slot::Source::Output) outputs_needed_ = std::max<size_t>(outputs_needed_, slot.value + 1);
    if (slot.source == Slot::Source::Status) checks_indices_ = true;
  }
}

}  // namespace thor
