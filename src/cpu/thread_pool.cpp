#include "cpu/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <exception>
#include <thread>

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

}  // namespace

uint32_t ThreadPool::Signal::wait_for_change(uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (true) {
    if (const uint32_t now = value.load(); now != old) return now;
    if (std::chrono::steady_clock::now() < deadline) {
      relax();
    } else {
      ++sleepers;
      syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, old, nullptr);
      --sleepers;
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
  if (threads() == 1 || tasks <= 1 || works_alone()) {
    if (tasks > 0) work.run(0, tasks, 0);
    return;
  }
  const int64_t piece = std::max<int64_t>(1, tasks / threads() / 4);
  for (int64_t begin = 0; begin < tasks; begin += piece) {
    if (!taken_.exchange(true, std::memory_order_acquire)) {
      run_with_workers(begin, tasks, work);
      taken_.store(false, std::memory_order_release);
      return;
    }
    work.run(begin, std::min(begin + piece, tasks), 0);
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
  ++round_.value;
  round_.wake(static_cast<int>(std::min<int64_t>(tasks, threads())) - 1);

  drain_shares(0);

  // A worker that has not joined by now is not waited for.
  for (uint32_t helpers = helpers_.value -= kOpen; helpers != 0;) helpers = helpers_.wait_for_change(helpers);
}

void ThreadPool::drain_shares(int thread) {
  for (int step = 0; step < threads(); ++step) {
    Share& share = shares_[(thread + step) % threads()];
    for (int64_t begin = share.next.load(std::memory_order_relaxed); begin < share.end;) {
      // Pieces shrink as a share runs out, so that the threads finish together.
      const int64_t end = std::min(share.end, begin + std::max(smallest_piece_, (share.end - begin) / 3));
      if (share.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) {
        work_->run(begin, end, thread);
        begin = end;
      }
    }
  }
}

}  // namespace thor::cpu
