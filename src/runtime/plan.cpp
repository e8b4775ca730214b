#include "runtime/plan.h"

#include <array>
#include <cmath>
#include <limits>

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

int64_t total(const Plan& plan, int64_t PlannedKernel::* cost) {
  int64_t sum = 0;
  for (const PlannedKernel& kernel : plan.kernels)
    if (__builtin_add_overflow(sum, kernel.*cost, &sum)) return std::numeric_limits<int64_t>::max();
  return sum;
}

/// `margin` starts each line.
std::string list_kernels(const Plan& plan, const std::string& margin) {
  std::string text;
  int number = 0;
  for (const PlannedKernel& kernel : plan.kernels) {
    text += format("{}kernel {}: {}, {} moved, {}", margin, number++, kernel.kind, amount(kernel.bytes_moved, "B"),
                   amount(kernel.flops, "FLOP"));
    if (kernel.bodies.empty()) text += format("{}  fuses   {}", margin, kernel.fused);
    if (!kernel.schedule.method.empty()) text += format("{}  runs as {}", margin, kernel.schedule.method);
    text += format("{}  reads   {}", margin, list_buffers(plan, kernel.reads));
    text += format("{}  writes  {}", margin, list_buffers(plan, kernel.writes));
    if (!kernel.boundary.empty()) text += format("{}  ends at {}", margin, kernel.boundary);
    const auto titles = kernel.kind == "loop" ? std::array{"first", "each trip"} : std::array{"if true", "if false"};
    for (size_t k = 0; k < kernel.bodies.size(); ++k)
      text += format("{}  {}:{}", margin, titles.at(k), list_kernels(*kernel.bodies[k], margin + "    "));
  }
  return text;
}

}  // namespace

std::string PlannedKernel::source() const {
  std::vector<std::string> sources;
  sources.reserve(schedule.stages.size());
  for (const Stage& stage : schedule.stages) sources.push_back(stage.source);
  return join(sources, "\n");
}

int64_t bytes_moved(const Plan& plan) { return total(plan, &PlannedKernel::bytes_moved); }

int64_t flops(const Plan& plan) { return total(plan, &PlannedKernel::flops); }

std::string to_string(const Plan& plan) {
  return format("plan for {}: {} kernel{}, {} moved, {} of temporaries{}", plan.backend->name(), plan.kernels.size(),
                plan.kernels.size() == 1 ? "" : "s", amount(bytes_moved(plan), "B"), amount(plan.peak_bytes, "B"),
                list_kernels(plan, "\n  "));
}

}  // namespace thor
