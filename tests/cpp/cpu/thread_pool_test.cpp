#include "cpu/thread_pool.h"

#include <algorithm>
#include <thread>

#include "harness.h"
#include "sandbox.h"

namespace thor::testing {
namespace {

using cpu::ThreadPool;

struct Tally final : cpu::Work {
  mutable std::vector<std::atomic<int>> runs;
  mutable std::vector<std::atomic<bool>> busy;
  mutable std::atomic<bool> shared_a_thread_number{false};

  Tally(int64_t tasks, int threads) : runs(tasks), busy(threads) {}

  void run(int64_t begin, int64_t end, int thread) const noexcept override {
    if (busy.at(thread).exchange(true)) shared_a_thread_number = true;
    for (int64_t task = begin; task < end; ++task) ++runs.at(task);
    busy[thread] = false;
  }
};

bool runs_each_task_once(ThreadPool& pool, int64_t tasks) {
  const Tally tally(tasks, pool.threads());
  pool.run(tasks, tally);
  return !tally.shared_a_thread_number && std::ranges::all_of(tally.runs, [](int runs) { return runs == 1; });
}

/// Has a task for each thread, and none can end until all have begun.
bool all_threads_meet(ThreadPool& pool) {
  struct Meeting final : cpu::Work {
    int expected = 0;
    mutable std::atomic<int> arrived{0};
    void run(int64_t, int64_t, int) const noexcept override {
      for (++arrived; arrived < expected;) std::this_thread::yield();
    }
  } meeting;
  meeting.expected = pool.threads();
  pool.run(pool.threads(), meeting);
  return meeting.arrived == pool.threads();
}

}  // namespace

TEST(every_task_runs_once) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool& pool = *new ThreadPool(threads);
    for (int64_t tasks = 0; tasks < 100; ++tasks) CHECK(runs_each_task_once(pool, tasks));
    CHECK(runs_each_task_once(pool, 100'003));
  }
}

TEST(many_callers_share_one_pool) {
  ThreadPool& pool = *new ThreadPool(3);
  std::atomic<int> right{0};
  const auto call = [&] {
    for (int round = 0; round < 100; ++round) right += runs_each_task_once(pool, 1000 + round) ? 1 : 0;
  };
  std::vector<std::jthread> callers(8);
  for (std::jthread& caller : callers) caller = std::jthread(call);
  callers.clear();
  CHECK_EQ(right.load(), 800);
}

TEST(a_forked_child_has_workers_of_its_own_that_wake_from_sleep) {
  CHECK(runs_each_task_once(ThreadPool::get(), 1000));
  const Setting threads("THOR_NUM_THREADS", "4");
  CHECK(succeeds_in_child([] {
    const bool first = all_threads_meet(ThreadPool::get());
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return first && all_threads_meet(ThreadPool::get()) && ThreadPool::get().threads() == 4;
  }));
}

}  // namespace thor::testing
