#include "cuda/runtime/executable.h"

#include <algorithm>
#include <array>

#include "cuda/runtime/copies.h"
#include "cuda/runtime/kernel.h"
#include "cuda/runtime/launch_graph.h"
#include "runtime/stats.h"

namespace thor::cuda {
namespace {

void launch(Submission& work, const Step& step, const Frame& frame) {
  if (!takes_parameter_table(step.slots.size())) return step.run(frame, work.stream().handle);
  std::vector<uint64_t> table;
  for (const Slot& slot : step.slots) table.push_back(slot.contents(frame));
  const std::array<uint64_t, 1> address{address_of(upload(work, table.data(), std::span(table).size_bytes())->data())};
  step.function->launch(step.launch, address, work.stream().handle);
}

}  // namespace

Executable::Executable(const Plan& plan, Gpu& gpu) : steps_(plan, gpu) {
  for (std::span<const Step> rest = steps_.all(); !rest.empty();) {
    const size_t kernels = std::ranges::find_if_not(rest, LaunchGraph::can_hold) - rest.begin();
    const std::span<const Step> steps = rest.first(std::max<size_t>(kernels, 1));
    segments_.push_back({steps, kernels > 1 ? std::make_unique<LaunchGraph>(gpu, steps) : nullptr});
    rest = rest.subspan(steps.size());
  }
}

Executable::~Executable() = default;

void Executable::run(Submission& work, std::span<void* const> inputs, std::span<void* const> outputs,
                     Status* status) const {
  Frame frame = steps_.frame(inputs, outputs);
  if (steps_.temporary_bytes() > 0) frame.temporaries = work.allocate(steps_.temporary_bytes())->data();
  if (checks_indices()) frame.status = status != nullptr ? status : work.stream().gpu->status();
  // A graph does not repay a single run, and cannot be launched into a caller's capture.
  const bool uses_graphs = has_run_.exchange(true, std::memory_order_relaxed) && !work.is_captured();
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
