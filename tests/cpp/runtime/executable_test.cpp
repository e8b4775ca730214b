#include "runtime/executable.h"

#include <atomic>
#include <cstring>
#include <thread>

#include "harness.h"
#include "sandbox.h"
#include "support/error.h"

namespace thor::testing {
namespace {

using Kind = Argument::Kind;
using Role = PlannedBuffer::Role;

/// Its machine code is its source.
struct EchoBackend final : Backend {
  std::string identity = "echo 1";
  mutable std::atomic<int> compilations{0};

  std::string name() const override { return "echo"; }
  const CostModel& cost_model() const override { throw InternalError("unused"); }
  Schedule schedule(std::span<const kernel::Nest>, const CompileOptions&) const override { return {}; }
  Schedule scatter(const kernel::Nest&, const CompileOptions&) const override { return {}; }
  std::string emit(const kernel::Kernel&) const override { return {}; }
  std::string compiler_identity() const override { return identity; }
  std::string compile(std::string_view source) const override {
    ++compilations;
    if (source == "nonsense") throw InternalError("syntax error");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // So that other threads arrive meanwhile.
    return std::string(source);
  }
};

/// `fault` records a bad index. Any other kernel writes the sum of its other parameters to the first.
struct EchoFunction final : Function {
  bool faults = false;

  void launch(const Launch&, std::span<const uint64_t> parameters, StreamHandle) const override {
    auto* result = reinterpret_cast<uint64_t*>(parameters[0]);
    if (faults) {
      CHECK(result[0] == 0);
      result[0] = 1;
      std::memcpy(result + 1, &parameters[1], 2 * sizeof(uint64_t));
      return;
    }
    *result = 0;
    for (const uint64_t parameter : parameters.subspan(1)) *result += parameter;
  }
};

struct EchoDevice final : Device {
  EchoBackend echo;
  std::atomic<int> loads{0};

  /// Devices live for ever.
  static EchoDevice& make() { return *new EchoDevice; }

  std::string name() const override { return "echo"; }
  std::string description() const override { return name(); }
  bool is_host() const override { return true; }
  const Backend& backend() const override { return echo; }
  std::shared_ptr<const Function> load(std::string_view binary, const std::string&) override {
    ++loads;
    auto function = std::make_shared<EchoFunction>();
    function->faults = binary == "fault";
    return function;
  }

  Plan plan_of(const std::vector<std::string>& sources) const {
    Plan plan{.backend = &echo};
    for (const std::string& source : sources) plan.kernels.push_back({.schedule = {{{.source = source}}}});
    return plan;
  }
};

struct EmptyCache {
  TemporaryDirectory root;
  Setting setting{"THOR_CACHE_DIR", root.path()};
};

}  // namespace

TEST(each_kind_of_argument_reaches_its_slot) {
  const EmptyCache cache;
  EchoDevice& device = EchoDevice::make();
  Plan plan = device.plan_of({"sum", "sum", "sum", "sum"});
  plan.buffers = {{Role::Input, 1, {DType::U16}}, {Role::Temporary, 64}, {Role::Output, 0}, {Role::Output, 1},
                  {Role::Temporary, 0},           {Role::Output, 2}};
  plan.peak_bytes = 128;
  plan.kernels[0].schedule.stages[0].arguments = {{Kind::Buffer, 2}, {Kind::Scalar, 0}};
  plan.kernels[0].schedule.stages[0].arguments.resize(1002, {Kind::Literal, 3});  // More than fit on the stack.
  plan.kernels[1].schedule.stages[0].arguments = {{Kind::Buffer, 3}, {Kind::Buffer, 1}, {Kind::Buffer, 0}};
  plan.kernels[2].schedule.stages[0].arguments = {{Kind::Buffer, 2}};
  plan.kernels[2].schedule.stages[0].launch.tasks = 0;
  plan.kernels[3].schedule.stages[0].arguments = {{Kind::Buffer, 5}, {Kind::Buffer, 4}};

  uint16_t scalar[] = {7, 0xFFFF, 0xFFFF, 0xFFFF};
  uint64_t results[3] = {};
  void* const inputs[] = {nullptr, scalar};
  void* const outputs[] = {&results[0], &results[1], &results[2]};
  Executable(plan, device).run(inputs, outputs);
  CHECK_EQ(results[0], 3007U);
  CHECK_EQ(results[1], results[2] + 64 + reinterpret_cast<uintptr_t>(scalar));
  CHECK_THROWS(InternalError, "lacks some buffers", Executable(plan, device).run(inputs, {}));
}

TEST(a_bad_index_is_reported_on_every_run) {
  const EmptyCache cache;
  EchoDevice& device = EchoDevice::make();
  Plan plan = device.plan_of({"fault"});
  plan.kernels[0].schedule.stages[0].arguments = {{Kind::Status}, {Kind::Literal, -4}, {Kind::Literal, 3}};
  const Executable executable(plan, device);
  for (int run = 0; run < 2; ++run)
    CHECK_THROWS(IndexError, "index -4 is out of bounds for an axis of size 3", executable.run({}, {}));
}

TEST(racing_threads_compile_and_load_each_source_once) {
  const EmptyCache cache;
  EchoDevice& device = EchoDevice::make();
  {
    std::vector<std::jthread> threads(8);
    for (auto& thread : threads)
      thread = std::jthread([&] { Executable(device.plan_of({"a", "b", "a", "c"}), device); });
  }
  CHECK_EQ(device.echo.compilations.load(), 3);
  CHECK_EQ(device.loads.load(), 3);
}

TEST(a_child_forked_during_a_compilation_can_use_that_kernel) {
  const EmptyCache cache;
  const EchoDevice& device = EchoDevice::make();
  const std::jthread compiler([&] { compile(device.plan_of({"a"})); });
  while (device.echo.compilations == 0) std::this_thread::yield();
  CHECK(succeeds_in_child([&] {
    compile(device.plan_of({"a", "b"}));
    return device.echo.compilations == 2;
  }));
}

TEST(a_failed_compilation_reaches_the_caller_each_time) {
  const EmptyCache cache;
  const Plan plan = EchoDevice::make().plan_of({"a", "nonsense", "b"});
  for (int attempt = 0; attempt < 2; ++attempt) CHECK_THROWS(InternalError, "syntax error", compile(plan));
}

TEST(the_disk_serves_only_the_same_compiler) {
  const EmptyCache cache;
  const auto compilations_by = [](const char* identity) {
    EchoDevice& device = EchoDevice::make();
    device.echo.identity = identity;
    compile(device.plan_of({"a"}));
    return device.echo.compilations.load();
  };
  CHECK_EQ(compilations_by("echo 1"), 1);
  CHECK_EQ(compilations_by("echo 1"), 0);
  CHECK_EQ(compilations_by("echo 2"), 1);
}

TEST(only_a_little_serial_work_on_the_host_is_brief) {
  const EmptyCache cache;
  EchoDevice& device = EchoDevice::make();
  Plan plan = device.plan_of({"a"});
  CHECK(Executable(plan, device).is_brief());
  plan.kernels[0].flops = 100'000'000;
  CHECK(!Executable(plan, device).is_brief());
}

TEST(a_plan_for_another_target_is_refused) {
  CHECK_THROWS(ValueError, "cannot run on", Executable(EchoDevice::make().plan_of({}), EchoDevice::make()));
}

}  // namespace thor::testing
