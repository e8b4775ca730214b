#include "runtime/executable.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <vector>

#include "runtime/allocation.h"
#include "runtime/host_memory.h"
#include "runtime/kernel_cache.h"
#include "runtime/stats.h"
#include "support/error.h"

namespace thor {
namespace {

constexpr size_t kSlotsOnStack = 256;
constexpr int64_t kBriefWork = int64_t{1} << 19;  // Bytes plus operations: some tens of microseconds.

/// What `Opcode::Fault` writes.
struct Status {
  int64_t failed = 0;
  int64_t index = 0;
  int64_t extent = 0;

  void check() const {
    if (failed != 0) throw IndexError("take", "index {} is out of bounds for an axis of size {}", index, extent);
  }
};

/// The memory of one run.
struct Frame {
  std::span<void* const> inputs;
  std::span<void* const> outputs;
  std::byte* temporaries = nullptr;
  void* status = nullptr;
};

/// An `Argument` with its buffer looked up.
struct Slot {
  enum class Source : uint8_t { Literal, Input, Output, Temporary, Scalar, Status };
  Source source = Source::Literal;
  int scalar_bytes = 0;
  int64_t value = 0;  ///< The bits of a literal, or a buffer's place.
};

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

uint64_t contents(const Slot& slot, const Frame& frame) {
  switch (slot.source) {
    case Slot::Source::Input: return reinterpret_cast<uintptr_t>(frame.inputs[slot.value]);
    case Slot::Source::Output: return reinterpret_cast<uintptr_t>(frame.outputs[slot.value]);
    case Slot::Source::Temporary: return reinterpret_cast<uintptr_t>(frame.temporaries + slot.value);
    case Slot::Source::Status: return reinterpret_cast<uintptr_t>(frame.status);
    case Slot::Source::Scalar: {
      uint64_t bits = 0;
      std::memcpy(&bits, frame.inputs[slot.value], slot.scalar_bytes);
      return bits;
    }
    case Slot::Source::Literal: break;
  }
  return slot.value;
}

/// One launch of a kernel.
struct Step {
  std::shared_ptr<const Function> function;
  Launch launch;
  std::vector<Slot> slots;

  void run(const Frame& frame) const {
    std::array<uint64_t, kSlotsOnStack> on_stack;
    std::vector<uint64_t> on_heap(slots.size() > kSlotsOnStack ? slots.size() : 0);
    uint64_t* parameters = on_heap.empty() ? on_stack.data() : on_heap.data();
    for (size_t index = 0; index < slots.size(); ++index) parameters[index] = contents(slots[index], frame);
    function->launch(launch, {parameters, slots.size()});
    stats().launches.fetch_add(1, std::memory_order_relaxed);
  }
};

bool has_little_work(const Plan& plan) {
  int64_t work = 0;
  for (const PlannedKernel& kernel : plan.kernels) {
    for (const Stage& stage : kernel.schedule.stages)
      if (stage.launch.parallel) return false;
    work += kernel.bytes_moved + kernel.flops;
  }
  return work <= kBriefWork;
}

/// The bytes of each block that a run will need.
std::vector<size_t> allocations_of(const Plan& plan) {
  std::vector<size_t> sizes = {static_cast<size_t>(plan.peak_bytes)};
  for (const PlannedBuffer& buffer : plan.buffers) {
    if (buffer.role == PlannedBuffer::Role::Output) sizes.push_back(buffer.type.bytes());
  }
  return sizes;
}

}  // namespace

struct Executable::State {
  Device& device;
  size_t temporary_bytes = 0;
  bool on_host = false;
  bool brief = false;
  bool checks_indices = false;
  size_t inputs_needed = 0;
  size_t outputs_needed = 0;
  std::vector<Step> steps;

  void add_step(const Stage& stage, const PlannedKernel& kernel, std::shared_ptr<const Function> function,
                const Plan& plan) {
    Step& step = steps.emplace_back(Step{.function = std::move(function), .launch = stage.launch});
    for (const Argument& argument : stage.arguments) {
      const Slot& slot = step.slots.emplace_back(resolve(argument, kernel, plan));
      const bool is_input = slot.source == Slot::Source::Input || slot.source == Slot::Source::Scalar;
      if (is_input) inputs_needed = std::max<size_t>(inputs_needed, slot.value + 1);
      if (slot.source == Slot::Source::Output) outputs_needed = std::max<size_t>(outputs_needed, slot.value + 1);
      if (slot.source == Slot::Source::Status) checks_indices = true;
    }
  }

  /// Stops at the first kernel that meets a bad index.
  void run_with_status_on_host(Frame frame) const {
    Status status;
    frame.status = &status;
    for (const Step& step : steps) {
      step.run(frame);
      status.check();
    }
  }

  /// Waits for the device once, after the last kernel.
  void run_with_status_on_device(Frame frame) const {
    Status status;
    const Allocation remote(device, sizeof status);
    frame.status = remote.data();
    device.upload(remote.data(), &status, sizeof status);
    for (const Step& step : steps) step.run(frame);
    device.download(&status, remote.data(), sizeof status);
    status.check();
  }
};

void compile(const Plan& plan) { compile_kernels(*plan.backend, plan.kernels); }

Executable::Executable(const Plan& plan, Device& device)
    : state_(new State{.device = device,
                       .temporary_bytes = static_cast<size_t>(plan.peak_bytes),
                       .on_host = device.is_host(),
                       .brief = device.is_host() && has_little_work(plan)}) {
  if (plan.backend != &device.backend()) {
    throw ValueError("run", "a plan for {} cannot run on {}, which is {}.", plan.backend->name(), device.name(),
                     device.backend().name());
  }
  // The compiler leaves other cores idle, and a first run's page faults can take as long as it does.
  std::optional<HostPrefault> prefault;
  if (device.is_host() && !are_compiled(*plan.backend, plan.kernels)) prefault.emplace(allocations_of(plan));
  const auto functions = load_kernels(*plan.backend, plan.kernels, device);
  auto function = functions.begin();
  for (const PlannedKernel& kernel : plan.kernels) {
    for (const Stage& stage : kernel.schedule.stages) {
      if (stage.launch.tasks > 0) state_->add_step(stage, kernel, *function, plan);
      ++function;
    }
  }
}

Executable::~Executable() = default;

void Executable::run(std::span<void* const> inputs, std::span<void* const> outputs) const {
  const State& state = *state_;
  ensure(inputs.size() >= state.inputs_needed && outputs.size() >= state.outputs_needed, "a run lacks some buffers");
  const Allocation temporaries(state.device, state.temporary_bytes);
  const Frame frame{.inputs = inputs, .outputs = outputs, .temporaries = temporaries.data()};
  if (state.checks_indices && !state.on_host) {
    state.run_with_status_on_device(frame);
  } else {
    state.run_with_status_on_host(frame);
  }
}

bool Executable::is_brief() const { return state_->brief; }

}  // namespace thor
