#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/stream_handle.h"

namespace thor {

class Device;
struct PlanRequest;

/// The kernel that a step belongs to. Its description is not kept, since the plan can be made again.
struct KernelSite {
  std::shared_ptr<const PlanRequest> request;
  Device* device = nullptr;
  int kernel = 0;
  bool is_first_stage = true;
};

/// A point in the work of a GPU's stream.
class Moment {
 public:
  virtual ~Moment() = default;
  virtual void wait() const = 0;
  virtual int64_t nanoseconds_until(const Moment& later) const = 0;  ///< Both have passed.
};

/// Marks the end of the work that is queued so far. Gives nothing if that is only being captured.
using GpuClock = std::function<std::shared_ptr<const Moment>(Device&, StreamHandle)>;

/// What every thread did between `start_profile` and `stop_profile`. Times are in nanoseconds from the start.
struct Profile {
  static constexpr size_t kMostSpans = 200'000;

  struct Total {
    KernelSite site;
    std::optional<KernelSite> caller;  ///< The loop or branch whose body it is in.
    int64_t runs = 0;
    int64_t time = 0;
  };
  struct Span {
    int total = -1;  ///< The kernel's place in `totals`, or else it is an `Activity`.
    std::string name;
    uint64_t track = 0;  ///< The thread's id, or a GPU's stream.
    int64_t start = 0;
    int64_t time = 0;
  };

  std::vector<Total> totals;
  std::vector<Span> spans;    ///< Every activity, and the first `kMostSpans` launches.
  int64_t dropped_spans = 0;  ///< These still count in `totals`.
  int64_t time = 0;
};

/// Any number of profiles may be open at once. Stopping one waits for the GPU work that it saw.
int64_t start_profile(GpuClock clock);
Profile stop_profile(int64_t number);

extern std::atomic<int> open_profiles;
inline bool is_profiling() { return open_profiles.load(std::memory_order_relaxed) > 0; }

/// Runs `launch`, and tells the open profiles how long its work took.
void time_launch(const KernelSite& site, StreamHandle stream, const std::function<void()>& launch);

/// A scope of work other than a kernel's, such as a trace or a compilation.
class Activity {
 public:
  explicit Activity(std::string name);
  ~Activity();
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;

 private:
  std::string name_;
  int64_t start_;
};

}  // namespace thor
