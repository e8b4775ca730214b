#include "runtime/profiler.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "runtime/device.h"
#include "runtime/fork_guard.h"
#include "support/error.h"

namespace thor {
namespace {

/// Each holds two of the driver's events, so the host waits for the oldest rather than run further ahead.
constexpr size_t kMostQueued = 4096;

int64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

uint64_t thread_id() { return syscall(SYS_gettid); }

/// One launch. On a GPU it has moments, and its times are known once those have passed.
struct Run {
  KernelSite site;
  std::optional<KernelSite> caller;
  uint64_t track = 0;
  int64_t start = 0;
  int64_t time = 0;
  std::shared_ptr<const Moment> before;
  std::shared_ptr<const Moment> after;
};

/// Ties a GPU's clock to the host's.
struct Anchor {
  std::shared_ptr<const Moment> moment;
  int64_t host_time = 0;
};

class Recorder {
 public:
  bool has_anchor(const Device* device) const { return anchors_.contains(device); }
  void anchor(const Device* device, const Anchor& anchor) { anchors_.emplace(device, anchor); }

  void add(const Run& run) {
    if (!run.after) {
      if (run.start >= start_) count(run);
    } else if (has_anchor(run.site.device)) {
      queued_.push_back(run);
      if (queued_.size() > kMostQueued) count_oldest();
    }
  }

  void add(const std::string& activity, int64_t start, int64_t end) {
    if (start >= start_) profile_.spans.push_back({-1, activity, thread_id(), start - start_, end - start});
  }

  Profile finish() && {
    while (!queued_.empty()) count_oldest();
    profile_.time = now() - start_;
    return std::move(profile_);
  }

 private:
  void count_oldest() {
    Run run = std::move(queued_.front());
    queued_.pop_front();
    run.after->wait();
    const Anchor& anchor = anchors_.at(run.site.device);
    run.start = anchor.host_time + anchor.moment->nanoseconds_until(*run.before);
    run.time = run.before->nanoseconds_until(*run.after);
    count(run);
  }

  void count(const Run& run) {
    const auto [place, is_new] =
        places_.try_emplace({run.site.request.get(), run.site.kernel}, static_cast<int>(profile_.totals.size()));
    if (is_new) profile_.totals.push_back({run.site, run.caller});
    Profile::Total& total = profile_.totals[place->second];
    total.runs += run.site.is_first_stage ? 1 : 0;
    total.time += run.time;
    if (++launches_ <= Profile::kMostSpans) {
      profile_.spans.push_back({place->second, {}, run.track, run.start - start_, run.time});
    } else {
      ++profile_.dropped_spans;
    }
  }

  int64_t start_ = now();
  Profile profile_;
  size_t launches_ = 0;
  std::map<std::pair<const PlanRequest*, int>, int> places_;
  std::map<const Device*, Anchor> anchors_;
  std::deque<Run> queued_;
};

struct Recorders {
  std::map<int64_t, Recorder> open;
  int64_t next_number = 0;
  GpuClock clock;
};

/// Never destroyed, since other threads may still launch while the process exits.
Recorders& recorders = *new Recorders;
std::mutex recorders_mutex;

template <typename Use>
auto with_recorders(const Use& use) {
  const ForkGuard no_fork;
  const std::scoped_lock lock(recorders_mutex);
  return use(recorders);
}

/// Also anchors the profiles that have not seen this GPU yet.
std::shared_ptr<const Moment> mark(Device& device, StreamHandle stream) {
  const auto [clock, is_anchored] = with_recorders([&](const Recorders& all) {
    bool anchored = true;
    for (const auto& [number, recorder] : all.open) anchored &= recorder.has_anchor(&device);
    return std::pair(all.clock, anchored);
  });
  std::shared_ptr<const Moment> moment = clock(device, stream);
  if (!moment || is_anchored) return moment;
  moment->wait();
  const Anchor anchor{moment, now()};
  with_recorders([&](Recorders& all) {
    for (auto& [number, recorder] : all.open) recorder.anchor(&device, anchor);
  });
  return clock(device, stream);
}

/// Makes a kernel the caller of those that this thread launches meanwhile.
class Calling {
 public:
  explicit Calling(const KernelSite& site) : outer_(std::exchange(innermost, &site)) {}
  ~Calling() { innermost = outer_; }
  Calling(const Calling&) = delete;
  Calling& operator=(const Calling&) = delete;

  std::optional<KernelSite> caller() const { return outer_ ? std::optional(*outer_) : std::nullopt; }

 private:
  static inline thread_local const KernelSite* innermost = nullptr;
  const KernelSite* outer_;
};

}  // namespace

std::atomic<int> open_profiles{0};

int64_t start_profile(GpuClock clock) {
  return with_recorders([&](Recorders& all) {
    all.clock = std::move(clock);
    all.open.try_emplace(all.next_number);
    ++open_profiles;
    return all.next_number++;
  });
}

Profile stop_profile(int64_t number) {
  auto entry = with_recorders([&](Recorders& all) { return all.open.extract(number); });
  ensure(!entry.empty(), "a profile was stopped twice");
  --open_profiles;
  return std::move(entry.mapped()).finish();
}

void time_launch(const KernelSite& site, StreamHandle stream, const std::function<void()>& launch) {
  const Calling calling(site);
  Run run{.site = site, .caller = calling.caller()};
  if (site.device->is_host()) {
    run.track = thread_id();
    run.start = now();
    launch();
    run.time = now() - run.start;
  } else {
    run.track = reinterpret_cast<uintptr_t>(stream);
    run.before = mark(*site.device, stream);
    launch();
    if (run.before) run.after = mark(*site.device, stream);
    if (!run.after) return;
  }
  with_recorders([&](Recorders& all) {
    for (auto& [number, recorder] : all.open) recorder.add(run);
  });
}

Activity::Activity(std::string name) : name_(std::move(name)), start_(now()) {}

Activity::~Activity() {
  if (!is_profiling()) return;
  const int64_t end = now();
  with_recorders([&](Recorders& all) {
    for (auto& [number, recorder] : all.open) recorder.add(name_, start_, end);
  });
}

}  // namespace thor
