#include "runtime/kernel_cache.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <unordered_map>
#include <utility>

#include "runtime/disk_cache.h"
#include "runtime/fork_guard.h"
#include "runtime/host_hooks.h"
#include "runtime/stats.h"
#include "runtime/stored_code.h"
#include "runtime/system.h"
#include "runtime/version.h"
#include "support/format.h"

namespace thor {
namespace {

/// What the process knows about one source for one backend.
struct Entry {
  std::string_view source;
  std::mutex mutex;  ///< Held while the code is compiled, and to use `loaded`.
  std::atomic<bool> ready{false};
  std::string binary;  ///< Constant once `ready`.
  std::unordered_map<const Device*, std::shared_ptr<const Function>> loaded;
};

/// Entries are never destroyed, since other threads may still run their code while the process exits.
Entry& find_entry(const Backend& backend, const std::string& source) {
  const ForkGuard no_fork;
  static std::mutex mutex;
  static auto& entries = *new std::unordered_map<const Backend*, std::unordered_map<std::string, Entry>>;
  const std::scoped_lock lock(mutex);
  const auto [place, is_new] = entries[&backend].try_emplace(source);
  if (is_new) place->second.source = place->first;
  return place->second;
}

thread_local const StoredCode* stored_code = nullptr;

/// Stored code is known by its bytes, so that it can never stand for a source in another program.
Entry& stored_entry(std::string binary) {
  const ForkGuard no_fork;
  static std::mutex mutex;
  static auto& entries = *new std::unordered_map<std::string, Entry>;
  const std::scoped_lock lock(mutex);
  const auto [place, is_new] = entries.try_emplace(std::move(binary));
  if (is_new) {
    place->second.binary = place->first;
    place->second.ready = true;
  }
  return place->second;
}

Entry& entry_to_run(const Backend& backend, const std::string& source) {
  std::optional<std::string> stored = stored_code ? stored_code->find(backend, source) : std::nullopt;
  return stored ? stored_entry(*std::move(stored)) : find_entry(backend, source);
}

/// The work of making one entry ready. What goes wrong is kept for the calling thread to report.
struct Job {
  Entry* entry = nullptr;
  std::exception_ptr error;
  std::optional<std::string> disk_problem;
};

void run_job(Job& job, const Backend& backend, const DiskCache& disk, const std::string& identity) {
  Entry& entry = *job.entry;
  const ForkGuard no_fork;
  const std::scoped_lock lock(entry.mutex);
  if (entry.ready) return;
  const std::string key = format("{}\n{}", identity, entry.source);
  if (std::optional<std::string> stored = disk.read(key)) {
    entry.binary = std::move(*stored);
    ++stats().disk_hits;
  } else {
    entry.binary = backend.compile(entry.source);
    ++stats().compilations;
    job.disk_problem = disk.write(key, entry.binary);
  }
  entry.ready = true;
}

void run_jobs(std::vector<Job>& jobs, const Backend& backend) {
  const std::string identity = format("thor {} {} {}", version(), backend.name(), backend.compiler_identity());
  const DiskCache disk;
  std::atomic<size_t> next{0};
  const auto work = [&] {
    for (size_t index = next++; index < jobs.size(); index = next++) {
      try {
        run_job(jobs[index], backend, disk, identity);
      } catch (...) {
        jobs[index].error = std::current_exception();
      }
    }
  };
  const size_t threads = jobs.size() > 1 ? std::min<size_t>(jobs.size(), thread_count()) : 1;
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < threads) helpers.emplace_back(work);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the threads that did start do the work.
  }
  work();
}

void warn_once_about_disk(const std::string& problem) {
  static std::atomic<bool> warned{false};
  if (warned.exchange(true) || !host_hooks().warn) return;
  host_hooks().warn(format(
      "Thor's disk cache is not in use ({}), so each process compiles its kernels again. Set THOR_CACHE_DIR to a "
      "directory that you can write to.",
      problem));
}

void make_ready(std::span<Entry* const> entries, const Backend& backend) {
  std::vector<Job> jobs;
  for (Entry* const entry : entries)
    if (!entry->ready && std::ranges::find(jobs, entry, &Job::entry) == jobs.end()) jobs.push_back({.entry = entry});
  if (!jobs.empty()) run_jobs(jobs, backend);
  for (const Job& job : jobs) {
    if (job.error) std::rethrow_exception(job.error);
    if (job.disk_problem) warn_once_about_disk(*job.disk_problem);
  }
}

/// One for each stage that is not prebuilt.
std::vector<Entry*> entries_of(const Backend& backend, std::span<const PlannedKernel> kernels) {
  std::vector<Entry*> entries;
  for (const PlannedKernel& kernel : kernels)
    for (const Stage& stage : kernel.schedule.stages)
      if (!stage.prebuilt) entries.push_back(&entry_to_run(backend, stage.source));
  return entries;
}

std::shared_ptr<const Function> load(Entry& entry, const std::string& name, Device& device) {
  const ForkGuard no_fork;
  const std::scoped_lock lock(entry.mutex);
  std::shared_ptr<const Function>& function = entry.loaded[&device];
  if (!function) function = device.load(entry.binary, name);
  return function;
}

}  // namespace

StoredCode::StoredCode(Finder finder) : finder_(std::move(finder)), outer_(std::exchange(stored_code, this)) {}
StoredCode::~StoredCode() { stored_code = outer_; }

std::vector<std::string> machine_code(const Backend& backend, std::span<const std::string> sources) {
  std::vector<Entry*> entries;
  for (const std::string& source : sources) entries.push_back(&find_entry(backend, source));
  make_ready(entries, backend);
  std::vector<std::string> binaries(entries.size());
  std::ranges::transform(entries, binaries.begin(), &Entry::binary);
  return binaries;
}

void compile_kernels(const Backend& backend, std::span<const PlannedKernel> kernels) {
  make_ready(entries_of(backend, kernels), backend);
}

bool are_compiled(const Backend& backend, std::span<const PlannedKernel> kernels) {
  return std::ranges::all_of(entries_of(backend, kernels), [](const Entry* entry) { return entry->ready.load(); });
}

std::vector<std::shared_ptr<const Function>> load_kernels(const Backend& backend,
                                                          std::span<const PlannedKernel> kernels, Device& device) {
  std::vector<std::shared_ptr<const Function>> functions;
  const std::vector<Entry*> entries = entries_of(backend, kernels);
  make_ready(entries, backend);
  auto entry = entries.begin();
  for (const PlannedKernel& kernel : kernels)
    for (const Stage& stage : kernel.schedule.stages)
      functions.push_back(stage.prebuilt ? stage.prebuilt->load(device) : load(**entry++, stage.entry, device));
  return functions;
}

}  // namespace thor
