#include "runtime/temporaries.h"

#include <algorithm>
#include <map>
#include <new>
#include <set>

#include "support/arithmetic.h"

namespace thor {
namespace {

constexpr int64_t kAlignment = 256;  // What NVIDIA's libraries ask of a workspace.

/// The lowest offset at which `bytes` fit between the `live` spans, which map starts to ends.
int64_t first_fit(const std::map<int64_t, int64_t>& live, int64_t bytes) {
  int64_t offset = 0;
  for (const auto& [start, end] : live) {
    if (start - offset >= bytes) break;
    offset = end;
  }
  return offset;
}

}  // namespace

void place_temporaries(Plan& plan) {
  std::vector<size_t> last_use(plan.buffers.size());
  for (size_t step = 0; step < plan.kernels.size(); ++step)
    for (const auto* ids : {&plan.kernels[step].writes, &plan.kernels[step].reads})
      for (const BufferId id : *ids) last_use[id] = step;

  const auto is_temporary = [&](BufferId id) { return plan.buffers[id].role == PlannedBuffer::Role::Temporary; };
  std::set<BufferId> placed;  // Updates write a buffer again.
  std::map<int64_t, int64_t> live;
  const auto place = [&](int64_t bytes) {
    bytes = round_up(bytes, kAlignment);
    const int64_t offset = first_fit(live, bytes);
    if (__builtin_add_overflow(offset, bytes, &live[offset])) throw std::bad_alloc();
    plan.peak_bytes = std::max(plan.peak_bytes, offset + bytes);
    return offset;
  };
  for (size_t step = 0; step < plan.kernels.size(); ++step) {
    PlannedKernel& kernel = plan.kernels[step];
    for (const BufferId id : kernel.writes)
      if (is_temporary(id) && placed.insert(id).second) plan.buffers[id].place = place(plan.buffers[id].type.bytes());
    if (kernel.schedule.workspace_bytes > 0) {
      kernel.workspace_place = place(kernel.schedule.workspace_bytes);
      live.erase(kernel.workspace_place);
    }
    for (const auto* ids : {&kernel.writes, &kernel.reads})
      for (const BufferId id : *ids)
        if (is_temporary(id) && last_use[id] == step) live.erase(plan.buffers[id].place);
  }
}

}  // namespace thor
