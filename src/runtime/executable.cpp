#include "runtime/executable.h"

#include <optional>
#include <vector>

#include "runtime/allocation.h"
#include "runtime/host_memory.h"
#include "runtime/interruption.h"
#include "runtime/kernel_cache.h"
#include "runtime/stats.h"

namespace thor {
namespace {

/// The bytes of each block that a run will need.
std::vector<size_t> allocations_of(const Plan& plan) {
  std::vector<size_t> sizes = {static_cast<size_t>(plan.peak_bytes)};
  for (const PlannedBuffer& buffer : plan.buffers) {
    if (buffer.role == PlannedBuffer::Role::Output) sizes.push_back(buffer.type.bytes());
  }
  return sizes;
}

Steps load(const Plan& plan, Device& device) {
  // The compiler leaves other cores idle, and a first run's page faults can take as long as it does.
  std::optional<HostPrefault> prefault;
  if (!are_compiled(*plan.backend, plan.kernels)) prefault.emplace(allocations_of(plan));
  return {plan, device};
}

}  // namespace

void compile(const Plan& plan) { compile_kernels(*plan.backend, plan.kernels); }

Executable::Executable(const Plan& plan, Device& device) : steps_(load(plan, device)) {}

void Executable::run(std::span<void* const> inputs, std::span<void* const> outputs) const {
  Frame frame = steps_.frame(inputs, outputs);
  const Allocation temporaries(steps_.temporary_bytes());
  Status status;
  frame.temporaries = temporaries.data();
  frame.status = &status;
  InterruptionTimer interruptions;
  for (const Step& step : steps_.all()) {
    if (!is_brief()) interruptions.poll();
    step.run(frame, nullptr);
    stats().launches.fetch_add(1, std::memory_order_relaxed);
    status.check();
  }
}

}  // namespace thor
