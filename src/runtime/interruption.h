#pragma once

#include <chrono>
#include <ctime>

namespace thor {

/// Good to a few milliseconds, and far cheaper to read than `steady_clock`.
inline std::chrono::nanoseconds coarse_time() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

/// Lets a waiting `fork` or exit happen, and the embedding language handle its signals, which may throw. The thread
/// must hold no lock.
void allow_interruption();

/// Calls `allow_interruption` ten times a second during one piece of work. Shorter work is thus never left half done.
class InterruptionTimer {
 public:
  /// The first call starts the timer.
  void poll() {
    const std::chrono::nanoseconds now = coarse_time();
    if (now < due_) return;
    if (due_.count() != 0) allow_interruption();
    due_ = now + kInterval;
  }

 private:
  static constexpr std::chrono::milliseconds kInterval{100};

  std::chrono::nanoseconds due_{0};
};

}  // namespace thor
