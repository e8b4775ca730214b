#include "runtime/plan.h"

#include <array>
#include <cmath>

#include "support/format.h"

namespace thor {
namespace {

/// `1.5 MB`, for `unit` "B".
std::string amount(int64_t count, std::string_view unit) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P", "E"};
  auto scaled = static_cast<double>(count);
  size_t prefix = 0;
  for (int64_t rest = count; rest >= 1000; rest /= 1000, ++prefix) scaled /= 1000;
  return format("{} {}{}", std::round(scaled * 10) / 10, kPrefixes[prefix], unit);
}

std::string list_buffers(const Plan& plan, const std::vector<BufferId>& ids) {
  std::vector<std::string> names;
  for (const BufferId id : ids) {
    const PlannedBuffer& buffer = plan.buffers[id];
    switch (buffer.role) {
      case PlannedBuffer::Role::Input: names.push_back(format("in{} {}", buffer.place, buffer.type)); break;
      case PlannedBuffer::Role::Output: names.push_back(format("out{} {}", buffer.place, buffer.type)); break;
      case PlannedBuffer::Role::Temporary: names.push_back(format("tmp{} {}", id, buffer.type)); break;
    }
  }
  return names.empty() ? "nothing" : join(names);
}

}  // namespace

std::string PlannedKernel::source() const {
  std::vector<std::string> sources;
  sources.reserve(schedule.stages.size());
  for (const Stage& stage : schedule.stages) sources.push_back(stage.source);
  return join(sources, "\n");
}

std::string to_string(const Plan& plan) {
  int64_t bytes_moved = 0;
  for (const PlannedKernel& kernel : plan.kernels) bytes_moved += kernel.bytes_moved;
  std::string text =
      format("plan for {}: {} kernel{}, {} moved, {} of temporaries", plan.backend->name(), plan.kernels.size(),
             plan.kernels.size() == 1 ? "" : "s", amount(bytes_moved, "B"), amount(plan.peak_bytes, "B"));
  int number = 0;
  for (const PlannedKernel& kernel : plan.kernels) {
    text += format("\n  kernel {}: {}, {} moved, {}", number++, kernel.kind, amount(kernel.bytes_moved, "B"),
                   amount(kernel.flops, "FLOP"));
    text += format("\n    fuses   {}", kernel.fused);
    if (!kernel.schedule.method.empty()) text += format("\n    runs as {}", kernel.schedule.method);
    text += format("\n    reads   {}", list_buffers(plan, kernel.reads));
    text += format("\n    writes  {}", list_buffers(plan, kernel.writes));
    if (!kernel.boundary.empty()) text += format("\n    ends at {}", kernel.boundary);
  }
  return text;
}

}  // namespace thor
