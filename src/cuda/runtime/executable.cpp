#include "cuda/runtime/executable.h"

#include <algorithm>
#include <array>

#include "cuda/runtime/copies.h"
#include "cuda/runtime/kernel.h"
#include "cuda/runtime/launch_graph.h"
#include "cuda/runtime/nvtx.h"
#include "runtime/stats.h"
#include "support/error.h"

namespace thor::cuda {

bool needs_parameter_table(const Step& step) {
  return takes_parameter_table(step.slots.size()) && dynamic_cast<const Kernel*>(step.function.get()) != nullptr;
}

void launch(Submission& work, const Step& step, const Frame& frame) {
  if (!needs_parameter_table(step)) return step.run(frame, work.stream().handle);
  std::vector<uint64_t> table;
  for (const Slot& slot : step.slots) table.push_back(slot.contents(frame));
  const std::array<uint64_t, 1> address{address_of(upload(work, table.data(), std::span(table).size_bytes())->data())};
  step.run_with(address, work.stream().handle);
}

Executable::Executable(const Plan& plan, Gpu& gpu) : steps_(plan, gpu) {
  for (const PlannedKernel& kernel : plan.kernels) waits_ |= std::ranges::any_of(kernel.schedule.stages, &Stage::waits);
  for (std::span<const Step> rest = steps_.all(); !rest.empty();) {
    const size_t kernels = std::ranges::find_if_not(rest, LaunchGraph::can_hold) - rest.begin();
    const std::span<const Step> steps = rest.first(std::max<size_t>(kernels, 1));
    const bool has_graph = !has_nvtx_profiler() && kernels > 1;  // A graph's kernels can have no ranges.
    segments_.push_back({steps, has_graph ? std::make_unique<LaunchGraph>(gpu, steps) : nullptr});
    rest = rest.subspan(steps.size());
  }
}

Executable::~Executable() = default;

void Executable::run(Submission& work, std::span<void* const> inputs, std::span<void* const> outputs,
                     Status* status) const {
  if (waits_ && work.is_captured()) {
    throw DeviceError("cuda",
                      "a CUDA graph cannot capture cond, while_loop or a step on the host, since the host must see "
                      "their data. Use where and loops of fixed length, or call the function outside the capture.");
  }
  Frame frame = steps_.frame(inputs, outputs);
  if (steps_.temporary_bytes() > 0) frame.temporaries = work.allocate(steps_.temporary_bytes())->data();
  if (checks_indices()) frame.status = status != nullptr ? status : work.stream().gpu->status();
  // A graph does not repay a single run, cannot be launched into a caller's capture, and hides its kernels' times.
  const bool uses_graphs = has_run_.exchange(true, std::memory_order_relaxed) && !work.is_captured() && !is_profiling();
  for (const auto& [steps, graph] : segments_) {
    if (graph && uses_graphs) {
      graph->launch(work.stream().handle, frame);
    } else {
      for (const Step& step : steps) launch(work, step, frame);
    }
    stats().launches.fetch_add(std::ssize(steps), std::memory_order_relaxed);
  }
}

}  // namespace thor::cuda
