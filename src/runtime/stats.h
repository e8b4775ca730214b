#pragma once

#include <atomic>
#include <cstdint>

namespace thor {

/// Counters for the whole process.
struct Stats {
  std::atomic<int64_t> traces{0};
  std::atomic<int64_t> compilations{0};
  std::atomic<int64_t> disk_hits{0};
  std::atomic<int64_t> launches{0};
};

Stats& stats();

}  // namespace thor
