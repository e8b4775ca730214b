#include "cpu/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <exception>
#include <thread>

#include "runtime/interruption.h"
#include "runtime/sharing.h"
#include "runtime/system.h"

namespace thor::cpu {
namespace {

constexpr uint32_t kOpen = 1U << 31;
constexpr std::chrono::microseconds kSpinTime{200};  // A few times what a wake-up costs.
constexpr int64_t kFinestSplit = 64;                 // No piece is less than this fraction of a share.

std::atomic<ThreadPool*> process_pool{nullptr};

// The workers do not exist in a child, so it abandons their pool.
[[maybe_unused]] const int kRegistered = pthread_atfork(nullptr, nullptr, [] { process_pool = nullptr; });

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

/// Runs one thread's pieces of some work, and keeps each short enough for the caller to be interrupted promptly.
class Pacer {
 public:
  Pacer(const Work& work, int thread) : work_(work), thread_(thread) {}

  int64_t longest_piece() const { return longest_piece_; }

  void run(int64_t begin, int64_t end) {
    if (thread_ == 0) interruptions_.poll();
    const std::chrono::nanoseconds start = coarse_time();
    work_.run(begin, end, thread_);
    // Growth is limited, since the first tasks may be the cheapest.
    const std::chrono::nanoseconds elapsed = std::max(coarse_time() - start, kPieceTime / kFastestGrowth);
    longest_piece_ = std::max<int64_t>(1, (end - begin) * (kPieceTime * kFastestGrowth / elapsed) / kFastestGrowth);
  }

 private:
  static constexpr std::chrono::nanoseconds kPieceTime = std::chrono::milliseconds(64);
  static constexpr int64_t kFastestGrowth = 32;

  const Work& work_;
  int thread_;
  int64_t longest_piece_ = 1;
  InterruptionTimer interruptions_;
};

}  // namespace

void ThreadPool::Signal::expect_this_thread() { writers_core.store(sched_getcpu(), std::memory_order_relaxed); }

uint32_t ThreadPool::Signal::wait_for_change(uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (true) {
    if (const uint32_t now = value.load(); now != old) return now;
    if (std::chrono::steady_clock::now() >= deadline) {
      ++sleepers;
      syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, old, nullptr);
      --sleepers;
    } else if (writers_core.load(std::memory_order_relaxed) == sched_getcpu()) {
      sched_yield();  // Linux often wakes a thread on its waker's core, where spinning would hold the waker up.
    } else {
      relax();
    }
  }
}

void ThreadPool::Signal::wake(int count) {
  if (sleepers.load() > 0) syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, count);
}

ThreadPool& ThreadPool::get() {
  if (process_pool.load() == nullptr) {
    auto* fresh = new ThreadPool(thread_count());
    if (ThreadPool* none = nullptr; !process_pool.compare_exchange_strong(none, fresh)) delete fresh;
  }
  return *process_pool.load();
}

void ThreadPool::run(int64_t tasks, const Work& work) {
  const bool is_shared = threads() > 1 && tasks > 1 && !works_alone();
  const int64_t piece = is_shared ? std::max<int64_t>(1, tasks / threads() / 4) : tasks;
  Pacer pacer(work, 0);
  for (int64_t begin = 0; begin < tasks;) {
    if (is_shared && !taken_.exchange(true, std::memory_order_acquire)) return run_with_workers(begin, tasks, work);
    const int64_t end = begin + std::min({piece, pacer.longest_piece(), tasks - begin});
    pacer.run(begin, end);
    begin = end;
  }
}

void ThreadPool::start_workers() {
  started_ = true;
  // Workers inherit the mask, so that signals go to the program's own threads. Faults stay reportable.
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  try {
    for (int thread = 1; thread < threads(); ++thread) std::thread(&ThreadPool::serve, this, thread).detach();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others take a missing worker's share.
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

void ThreadPool::serve(int thread) {
  pthread_setname_np(pthread_self(), "thor-worker");
  for (uint32_t round = 0;;) {
    round = round_.wait_for_change(round);
    uint32_t helpers = helpers_.value.load();
    while ((helpers & kOpen) != 0 && !helpers_.value.compare_exchange_weak(helpers, helpers + 1)) relax();
    if ((helpers & kOpen) == 0) continue;
    helpers_.expect_this_thread();
    drain_shares(thread);
    if (--helpers_.value == 0) helpers_.wake(1);
  }
}

void ThreadPool::run_with_workers(int64_t begin, int64_t end, const Work& work) {
  if (!started_) start_workers();
  const int64_t tasks = end - begin;
  work_ = &work;
  smallest_piece_ = std::max<int64_t>(1, tasks / threads() / kFinestSplit);
  for (int thread = 0; thread < threads(); ++thread) {
    shares_[thread].next.store(begin, std::memory_order_relaxed);
    begin += tasks / threads() + (thread < tasks % threads() ? 1 : 0);
    shares_[thread].end = begin;
  }
  helpers_.value = kOpen;
  round_.expect_this_thread();
  ++round_.value;
  round_.wake(static_cast<int>(std::min<int64_t>(tasks, threads())) - 1);

  try {
    drain_shares(0);
  } catch (...) {
    for (Share& share : shares_) share.next.store(share.end, std::memory_order_relaxed);
    finish_round();
    throw;
  }
  finish_round();
}

/// A worker that has not joined by now is not waited for.
void ThreadPool::finish_round() {
  for (uint32_t helpers = helpers_.value -= kOpen; helpers != 0;) helpers = helpers_.wait_for_change(helpers);
  taken_.store(false, std::memory_order_release);
}

void ThreadPool::drain_shares(int thread) {
  Pacer pacer(*work_, thread);
  for (int step = 0; step < threads(); ++step) {
    Share& share = shares_[(thread + step) % threads()];
    for (int64_t begin = share.next.load(std::memory_order_relaxed); begin < share.end;) {
      // Pieces shrink as a share runs out, so that the threads finish together.
      const int64_t piece = std::min(pacer.longest_piece(), std::max(smallest_piece_, (share.end - begin) / 3));
      const int64_t end = std::min(share.end, begin + piece);
      if (share.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) {
        pacer.run(begin, end);
        begin = end;
      }
    }
  }
}

}  // namespace thor::cpu
