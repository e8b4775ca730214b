// What threads share, used by many at once. The data here is plain and never atomic, so that ThreadSanitizer reports
// any ordering that the code under test fails to provide.

#include <algorithm>
#include <atomic>
#include <barrier>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <thread>
#include <vector>

#include "cpu/thread_pool.h"
#include "harness.h"
#include "reports.h"
#include "runtime/disk_cache.h"
#include "runtime/executable.h"
#include "runtime/host_memory.h"
#include "runtime/sharing.h"
#include "runtime/stored_code.h"
#include "sandbox.h"
#include "support/error.h"

namespace thor::testing {
namespace {

constexpr int kRacers = 6;

/// Whether `body(racer, round)` is always true. The racers start each round together.
template <typename Body>
bool always_in_a_race(int rounds, const Body& body) {
  std::barrier start(kRacers);
  std::vector<int> failures(kRacers);
  std::vector<std::jthread> racers(kRacers);
  for (int racer = 0; racer < kRacers; ++racer) {
    racers[racer] = std::jthread([&, racer] {
      for (int round = 0; round < rounds; ++round) {
        start.arrive_and_wait();
        failures[racer] += body(racer, round) ? 0 : 1;
      }
    });
  }
  racers.clear();
  return std::ranges::count(failures, 0) == kRacers;
}

/// Adds one to each value, and counts in memory that belongs to the thread's number, as scratch memory does.
struct Increment final : cpu::Work {
  mutable std::vector<int> values;
  mutable std::vector<int> tasks_of_thread;

  Increment(int tasks, int threads) : values(tasks), tasks_of_thread(threads) {}

  void run(int64_t begin, int64_t end, int thread) const noexcept override {
    for (int64_t task = begin; task < end; ++task, ++tasks_of_thread[thread]) ++values[task];
    std::this_thread::yield();  // Lets workers join on a machine with few cores.
  }
};

/// Its machine code is its source.
struct CountingBackend final : Backend {
  mutable std::atomic<int> compilations{0};

  std::string name() const override { return "counting"; }
  const CostModel& cost_model() const override { throw InternalError("unused"); }
  Schedule schedule(std::span<const kernel::Nest>, const CompileOptions&) const override { return {}; }
  Schedule scatter(const kernel::Nest&, const CompileOptions&) const override { return {}; }
  std::string emit(const kernel::Kernel&) const override { return {}; }
  std::string compiler_identity() const override { return name(); }
  std::string compile(std::string_view source) const override {
    if (source == "nonsense") throw InternalError("syntax error");
    compilations.fetch_add(1, std::memory_order_relaxed);
    std::this_thread::yield();
    return std::string(source);
  }
};

/// Adds the number that was its source to its result.
struct Addition final : Function {
  int amount = 0;

  void launch(const Launch&, std::span<const uint64_t> parameters, StreamHandle) const override {
    *reinterpret_cast<int*>(parameters[0]) += amount;
  }
};

struct AddingDevice final : Device {
  CountingBackend compiler;

  std::string name() const override { return "adding"; }
  std::string description() const override { return name(); }
  bool is_host() const override { return true; }
  const Backend& backend() const override { return compiler; }
  std::shared_ptr<const Function> load(std::string_view binary, const std::string&) override {
    auto function = std::make_shared<Addition>();
    function->amount = std::stoi(std::string(binary));
    return function;
  }

  Plan plan_of(const std::vector<std::string>& sources) const {
    Plan plan{.backend = &compiler, .buffers = {{PlannedBuffer::Role::Output}}, .peak_bytes = 1 << 18};
    for (const std::string& source : sources)
      plan.kernels.push_back({.schedule = {{{.source = source, .arguments = {{Argument::Kind::Buffer}}}}}});
    return plan;
  }

  int total_of(const std::vector<std::string>& sources) {
    int total = 0;
    void* const outputs[] = {&total};
    Executable(plan_of(sources), *this).run({}, outputs);
    return total;
  }
};

}  // namespace

// First, since ThreadSanitizer stops checking in a child of a process that has other threads.
TEST(a_race_between_the_pools_threads_is_reported) {
  struct Careless final : cpu::Work {
    mutable int shared = 0;
    mutable std::atomic<int> arrived{0};
    void run(int64_t, int64_t, int) const noexcept override {
      arrived.fetch_add(1, std::memory_order_relaxed);
      while (arrived.load(std::memory_order_relaxed) < 2) std::this_thread::yield();
      for (int step = 0; step < 100; ++step, std::this_thread::yield()) ++shared;
    }
  };
  CHECK(is_reported("data race", [] { (new cpu::ThreadPool(2))->run(2, Careless()); }));
}

TEST(callers_and_workers_see_each_others_writes) {
  cpu::ThreadPool& pool = *new cpu::ThreadPool(4);
  std::atomic<bool> was_helped{false};
  CHECK(always_in_a_race(60, [&](int racer, int round) {
    const int tasks = 2 + (round * kRacers + racer) % 97;
    const Increment work(tasks, pool.threads());
    for (int pass = 0; pass < 3; ++pass) pool.run(tasks, work);
    if (work.tasks_of_thread[0] < 3 * tasks) was_helped.store(true, std::memory_order_relaxed);
    return std::ranges::count(work.values, 3) == tasks &&
           std::reduce(work.tasks_of_thread.begin(), work.tasks_of_thread.end()) == 3 * tasks;
  }));
  CHECK(was_helped);
}

TEST(racing_threads_get_one_pool) {
  std::vector<const cpu::ThreadPool*> pools(kRacers);
  CHECK(always_in_a_race(1, [&](int racer, int) { return (pools[racer] = &cpu::ThreadPool::get())->threads() > 0; }));
  CHECK(std::ranges::count(pools, pools[0]) == kRacers);
}

TEST(a_block_of_host_memory_has_one_user_at_a_time) {
  CHECK(always_in_a_race(40, [](int racer, int round) {
    if (racer == 0 && round == 30) limit_host_pool(1 << 20);
    const HostPrefault prefault({racer == 1 ? size_t{2} << 20 : 0});
    bool kept = true;
    for (const size_t bytes : {size_t{100}, size_t{1} << 17, size_t{1} << 17, size_t{2} << 20}) {
      auto* const memory = static_cast<char*>(allocate_host(bytes));
      std::memset(memory, racer, 100);
      std::this_thread::yield();
      kept &= std::count(memory, memory + 100, racer) == 100;
      release_host(memory, bytes);
    }
    const HostPoolUsage usage = host_pool_usage();
    return kept && usage.idle_bytes <= usage.limit_bytes;
  }));
}

TEST(overlapping_plans_compile_each_source_once) {
  const TemporaryDirectory cache;
  const Setting setting("THOR_CACHE_DIR", cache.path());
  constexpr int kRounds = 25;
  AddingDevice& device = *new AddingDevice;
  const auto race = [](AddingDevice& target) {
    return always_in_a_race(kRounds, [&](int racer, int round) {
      const int own = round * kRacers + racer;
      const int next = round * kRacers + (racer + 1) % kRacers;
      const std::vector<std::string> sources{std::to_string(own), std::to_string(next), "0"};
      if (racer % 2 == 0 && machine_code(target.compiler, sources) != sources) return false;
      return target.total_of(sources) == own + next;
    });
  };
  CHECK(race(device));
  CHECK_EQ(device.compiler.compilations.load(), kRounds * kRacers);

  AddingDevice& later = *new AddingDevice;
  CHECK(race(later));
  CHECK_EQ(later.compiler.compilations.load(), 0);  // The disk had them all.
}

TEST(a_failed_compilation_and_stored_code_reach_only_their_own_threads) {
  const TemporaryDirectory cache;
  const Setting setting("THOR_CACHE_DIR", cache.path());
  AddingDevice& device = *new AddingDevice;
  CHECK(always_in_a_race(20, [&](int racer, int round) {
    const std::string source = std::to_string(round);
    if (racer % 3 == 0) return device.total_of({source}) == round;
    if (racer % 3 == 1) {
      const StoredCode stored([](const Backend&, const std::string& text) { return "-" + text; });
      return device.total_of({source}) == -round;
    }
    try {
      device.total_of({source, "nonsense"});
    } catch (const InternalError&) {
      return true;
    }
    return false;
  }));
}

TEST(an_entry_on_disk_is_whole_while_others_replace_it) {
  const TemporaryDirectory root;
  const DiskCache cache(root.path() + "/made/by/all");
  CHECK(always_in_a_race(40, [&](int racer, int round) {
    const std::string key = std::to_string(round % 3);
    const auto value_of = [](char writer) { return std::string(size_t{1000} * (writer + 1), writer); };
    if (cache.write(key, value_of(static_cast<char>(racer)))) return false;
    const std::optional<std::string> found = cache.read(key);
    return found && !found->empty() && *found == value_of(found->front());
  }));
}

}  // namespace thor::testing
