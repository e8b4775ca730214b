#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

namespace thor::cpu {

/// Tasks that may run in any order, on any threads.
class Work {
 public:
  /// Runs the tasks in [begin, end). No two calls that overlap in time have the same `thread`.
  virtual void run(int64_t begin, int64_t end, int thread) const noexcept = 0;

 protected:
  ~Work() = default;
};

/// Each thread starts on its own contiguous share of the tasks, so that a kernel finds in its cache what the one before
/// left there, and then helps with the other shares. A pool and its threads last until the process ends.
class ThreadPool {
 public:
  /// The pool of this process, with `thread_count()` threads. A forked child gets a new one.
  static ThreadPool& get();

  /// `threads` counts the caller. The others start at the first `run`.
  explicit ThreadPool(int threads) : shares_(threads) {}

  int threads() const { return static_cast<int>(shares_.size()); }

  /// Returns when every task has run. The caller works too, as thread 0, and alone while others have the workers.
  /// A signal handler of the host may end a long run by throwing, and no task is running once it has.
  void run(int64_t tasks, const Work& work);

 private:
  static constexpr int kCacheLinePair = 128;  // Processors fetch lines in pairs.

  /// A word that threads can wait on. They spin briefly before they sleep, so back-to-back kernels pay no wake-up.
  struct alignas(kCacheLinePair) Signal {
    std::atomic<uint32_t> value{0};
    std::atomic<int> sleepers{0};
    std::atomic<int> writers_core{-1};  ///< Where a thread that is due to change the value was last seen.

    void expect_this_thread();
    uint32_t wait_for_change(uint32_t old);
    void wake(int count);
  };

  struct alignas(kCacheLinePair) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  void start_workers();
  void serve(int thread);
  void run_with_workers(int64_t begin, int64_t end, const Work& work);
  void finish_round();
  void drain_shares(int thread);

  Signal round_;    ///< Counts the times that work was offered.
  Signal helpers_;  ///< How many workers are in the current work, plus `kOpen` while more may join.
  std::atomic<bool> taken_{false};

  // These are written by the caller that has taken the pool, while no worker can join.
  bool started_ = false;
  const Work* work_ = nullptr;
  int64_t smallest_piece_ = 1;
  std::vector<Share> shares_;
};

}  // namespace thor::cpu
