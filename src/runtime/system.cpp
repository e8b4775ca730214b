#include "runtime/system.h"

#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>

#include "support/arithmetic.h"
#include "support/error.h"

namespace thor {
namespace {

constexpr int kMaxThreads = 1024;

/// The number that is word `position` of a file; zero if there is none, as when the word is `max`.
int64_t read_number(const std::string& path, int position = 0) {
  std::ifstream file(path);
  int64_t number = 0;
  for (int word = 0; word <= position; ++word) file >> number;
  return file ? number : 0;
}

void tighten(std::optional<int64_t>& limit, int64_t value) {
  if (value > 0) limit = std::min(limit.value_or(value), value);
}

int64_t quota_in_cores(int64_t quota, int64_t period) { return period > 0 ? ceil_div(quota, period) : 0; }

void apply_group(const std::string& mount, const std::string& controllers, const std::string& group,
                 CgroupLimits& limits) {
  const auto has = [&](const char* name) { return format(",{},", controllers).find(name) != std::string::npos; };
  const std::string folder = format("{}/{}{}/", mount, controllers, group);
  if (controllers.empty()) {
    tighten(limits.cores, quota_in_cores(read_number(folder + "cpu.max"), read_number(folder + "cpu.max", 1)));
    tighten(limits.bytes, read_number(folder + "memory.max"));
  }
  if (has(",cpu,")) {
    tighten(limits.cores,
            quota_in_cores(read_number(folder + "cpu.cfs_quota_us"), read_number(folder + "cpu.cfs_period_us")));
  }
  if (has(",memory,")) tighten(limits.bytes, read_number(folder + "memory.limit_in_bytes"));
}

int64_t allowed_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
}

}  // namespace

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

CgroupLimits cgroup_limits(const std::string& membership, const std::string& mount) {
  CgroupLimits limits;
  std::ifstream file(membership);
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, group)) {
    if (group == "/") group.clear();
    apply_group(mount, controllers, group, limits);
    for (size_t slash = group.rfind('/'); slash != std::string::npos; slash = group.rfind('/')) {
      group.resize(slash);
      apply_group(mount, controllers, group, limits);
    }
  }
  return limits;
}

int thread_count() {
  const std::string setting = environment("THOR_NUM_THREADS");
  if (setting.empty()) {
    const int64_t cores = std::min(allowed_cores(), cgroup_limits().cores.value_or(kMaxThreads));
    return static_cast<int>(std::clamp<int64_t>(cores, 1, kMaxThreads));
  }
  int count = 0;
  const char* end = setting.data() + setting.size();
  if (std::from_chars(setting.data(), end, count).ptr != end || count < 1 || count > kMaxThreads) {
    throw ValueError("THOR_NUM_THREADS", "'{}' is not a whole number from 1 to {}. Unset it to use every core.",
                     setting, kMaxThreads);
  }
  return count;
}

int64_t usable_memory() {
  const int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(physical, cgroup_limits().bytes.value_or(physical));
}

bool could_hold(int64_t more_bytes, int64_t claimed) {
  struct sysinfo machine{};
  const auto swap = static_cast<int64_t>(sysinfo(&machine) == 0 ? machine.totalswap * machine.mem_unit : 0);
  const int64_t private_pages = read_number("/proc/self/statm", 1) - read_number("/proc/self/statm", 2);
  return more_bytes <= usable_memory() + swap - std::max(claimed, private_pages * sysconf(_SC_PAGESIZE));
}

}  // namespace thor
