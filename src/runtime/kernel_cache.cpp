#include "runtime/kernel_cache.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>
#include <unordered_set>
#include <utility>

#include "runtime/background.h"
#include "runtime/code_table.h"
#include "runtime/disk_cache.h"
#include "runtime/fork_guard.h"
#include "runtime/host_hooks.h"
#include "runtime/interruption.h"
#include "runtime/profiler.h"
#include "runtime/progress.h"
#include "runtime/stats.h"
#include "runtime/stored_code.h"
#include "runtime/version.h"
#include "support/format.h"

namespace thor {
namespace {

using Codes = std::vector<std::shared_ptr<Code>>;

thread_local const StoredCode* stored_code = nullptr;

std::shared_ptr<Code> code_to_run(const Backend& backend, const std::string& source) {
  const std::optional<std::string> stored = stored_code ? stored_code->find(backend, source) : std::nullopt;
  return stored ? find_stored_code(*stored) : find_code(backend, source);
}

/// One for each stage that is not prebuilt, and then those of the kernels' bodies.
Codes codes_of(const Backend& backend, std::span<const PlannedKernel> kernels) {
  Codes codes;
  for (const PlannedKernel& kernel : kernels)
    for (const Stage& stage : kernel.schedule.stages)
      if (!stage.prebuilt) codes.push_back(code_to_run(backend, stage.source));
  for (const PlannedKernel& kernel : kernels)
    for (const auto& body : kernel.bodies)
      std::ranges::move(codes_of(*body->backend, body->kernels), std::back_inserter(codes));
  return codes;
}

/// The work of making some code ready, from the disk or from its source.
struct Build {
  Build(const Backend& backend, Codes codes) : backend(backend), codes(std::move(codes)) {}

  const Backend& backend;
  Codes codes;
  std::string identity = format("thor {} {} {}", version(), backend.name(), backend.compiler_identity());
  DiskCache disk;
  std::vector<std::optional<std::string>> disk_problems{codes.size()};

  void run(size_t number) {
    Code& code = *codes[number];
    const ForkGuard no_fork;
    const std::scoped_lock lock(code.mutex);
    if (code.ready) return;
    const std::string key = format("{}\n{}", identity, code.source);
    if (std::optional<std::string> stored = disk.read(key)) {
      code.binary = std::move(*stored);
      ++stats().disk_hits;
    } else {
      const Activity compiling("compile");
      code.binary = backend.compile(code.source);
      ++stats().compilations;
      disk_problems[number] = disk.write(key, code.binary);
    }
    code.ready = true;
  }
};

void warn_once_about_disk(const std::string& problem) {
  static std::atomic<bool> warned{false};
  if (warned.exchange(true) || !host_hooks().warn) return;
  host_hooks().warn(
      format("Thor cannot store kernels in its disk cache, so each process compiles them again: {}. Mend that, or set "
             "THOR_CACHE_DIR to a directory that only you can write to.",
             problem));
}

void make_ready(const Codes& codes, const Backend& backend) {
  Codes missing;
  std::unordered_set<const Code*> seen;
  for (const auto& code : codes)
    if (!code->ready && seen.insert(code.get()).second) missing.push_back(code);
  if (missing.empty()) return;
  // The longest go first, so that the threads finish together.
  std::ranges::sort(missing, std::greater(), [](const auto& code) { return code->source.size(); });

  const auto build = std::make_shared<Build>(backend, std::move(missing));
  Progress progress;
  progress.expect(build->codes.size());
  size_t counted = 0;
  run_in_background(
      build->codes.size(), [build](size_t number) { build->run(number); },
      [&](size_t finished) {
        progress.finish(finished - std::exchange(counted, finished));
        allow_interruption();
      });
  for (const std::optional<std::string>& problem : build->disk_problems)
    if (problem) warn_once_about_disk(*problem);
}

std::shared_ptr<const Function> load(Code& code, const std::string& name, Device& device) {
  const ForkGuard no_fork;
  const std::scoped_lock lock(code.mutex);
  // A graph that a user has captured may launch a GPU's kernel after Thor's last program for it has gone.
  if (!device.is_host()) code.pinned = true;
  std::shared_ptr<const Function>& function = code.loaded[&device];
  if (!function) function = device.load(code.binary, name);
  return function;
}

}  // namespace

StoredCode::StoredCode(Finder finder) : finder_(std::move(finder)), outer_(std::exchange(stored_code, this)) {}
StoredCode::~StoredCode() { stored_code = outer_; }

std::vector<std::string> machine_code(const Backend& backend, std::span<const std::string> sources) {
  Codes codes;
  for (const std::string& source : sources) codes.push_back(find_code(backend, source));
  make_ready(codes, backend);
  std::vector<std::string> binaries(codes.size());
  std::ranges::transform(codes, binaries.begin(), &Code::binary);
  return binaries;
}

void compile_kernels(const Backend& backend, std::span<const PlannedKernel> kernels) {
  make_ready(codes_of(backend, kernels), backend);
}

bool are_compiled(const Backend& backend, std::span<const PlannedKernel> kernels) {
  return std::ranges::all_of(codes_of(backend, kernels), [](const auto& code) { return code->ready.load(); });
}

std::vector<std::shared_ptr<const Function>> load_kernels(const Backend& backend,
                                                          std::span<const PlannedKernel> kernels, Device& device) {
  std::vector<std::shared_ptr<const Function>> functions;
  const Codes codes = codes_of(backend, kernels);
  make_ready(codes, backend);
  auto code = codes.begin();
  for (const PlannedKernel& kernel : kernels)
    for (const Stage& stage : kernel.schedule.stages)
      functions.push_back(stage.prebuilt ? stage.prebuilt->load(device) : load(**code++, stage.entry, device));
  return functions;
}

}  // namespace thor
