#include "runtime/temporaries.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <new>
#include <set>

#include "support/arithmetic.h"

namespace thor {
namespace {

constexpr int64_t kAlignment = 256;  // What NVIDIA's libraries ask of a workspace.

/// Hands out the lowest span that fits. It searches only the gaps, which stay few however many spans are live.
class Arena {
 public:
  int64_t take(int64_t bytes) {
    if (bytes == 0) return 0;
    const auto gap = std::ranges::find_if(gaps_, [&](const auto& span) { return span.second - span.first >= bytes; });
    if (gap == gaps_.end()) throw std::bad_alloc();
    const auto [start, end] = *gap;
    gaps_.erase(gap);
    if (start + bytes < end) gaps_.emplace(start + bytes, end);
    peak_ = std::max(peak_, start + bytes);
    return start;
  }

  void give_back(int64_t start, int64_t bytes) {
    if (bytes == 0) return;
    int64_t end = start + bytes;
    if (const auto after = gaps_.extract(end)) end = after.mapped();
    const auto next = gaps_.upper_bound(start);
    const bool joins_previous = next != gaps_.begin() && std::prev(next)->second == start;
    gaps_[joins_previous ? std::prev(next)->first : start] = end;
  }

  int64_t peak() const { return peak_; }

 private:
  std::map<int64_t, int64_t> gaps_{{0, std::numeric_limits<int64_t>::max()}};  // From starts to ends.
  int64_t peak_ = 0;
};

int64_t padded(int64_t bytes) {
  if (bytes > std::numeric_limits<int64_t>::max() - kAlignment) throw std::bad_alloc();
  return round_up(bytes, kAlignment);
}

}  // namespace

void place_temporaries(Plan& plan) {
  std::vector<size_t> last_use(plan.buffers.size());
  for (size_t step = 0; step < plan.kernels.size(); ++step)
    for (const auto* ids : {&plan.kernels[step].writes, &plan.kernels[step].reads})
      for (const BufferId id : *ids) last_use[id] = step;

  const auto is_temporary = [&](BufferId id) { return plan.buffers[id].role == PlannedBuffer::Role::Temporary; };
  const auto bytes_of = [&](BufferId id) { return padded(plan.buffers[id].type.bytes()); };
  std::set<BufferId> live;  // Updates write a buffer again.
  Arena arena;
  for (size_t step = 0; step < plan.kernels.size(); ++step) {
    PlannedKernel& kernel = plan.kernels[step];
    for (const BufferId id : kernel.writes)
      if (is_temporary(id) && live.insert(id).second) plan.buffers[id].place = arena.take(bytes_of(id));
    if (const int64_t bytes = padded(kernel.schedule.workspace_bytes); bytes > 0) {
      kernel.workspace_place = arena.take(bytes);
      arena.give_back(kernel.workspace_place, bytes);
    }
    for (const auto* ids : {&kernel.writes, &kernel.reads})
      for (const BufferId id : *ids)
        if (last_use[id] == step && live.erase(id) > 0) arena.give_back(plan.buffers[id].place, bytes_of(id));
  }
  plan.peak_bytes = arena.peak();
}

}  // namespace thor
