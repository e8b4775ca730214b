#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace thor {

/// Empty if the variable is not set.
std::string environment(const char* name);

/// `THOR_NUM_THREADS`, or else the cores that this process may use, given its affinity and its cgroup's quota.
int thread_count();

/// The machine's memory in bytes, or its cgroup's limit if that is less.
int64_t usable_memory();

/// Whether this process could fill that many more bytes, if it had the machine or its cgroup to itself. `claimed` is
/// what it is known to have, filled or not. Linux would grant more, and kill the process when it wrote to them.
bool could_hold(int64_t more_bytes, int64_t claimed);

/// The tightest limits on a control group and its ancestors, in either version of cgroups.
struct CgroupLimits {
  std::optional<int64_t> cores;  ///< Rounded up.
  std::optional<int64_t> bytes;
};
CgroupLimits cgroup_limits(const std::string& membership = "/proc/self/cgroup",
                           const std::string& mount = "/sys/fs/cgroup");

}  // namespace thor
