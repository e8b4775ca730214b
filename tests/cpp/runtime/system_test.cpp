#include "runtime/system.h"

#include <sched.h>

#include "harness.h"
#include "sandbox.h"
#include "support/error.h"

namespace thor::testing {

TEST(the_tightest_limit_among_a_cgroup_and_its_ancestors_applies) {
  const TemporaryDirectory root;
  root.write("membership", "0::/outer/inner\n");
  root.write("cpu.max", "800000 100000\n");
  root.write("outer/cpu.max", "250000 100000\n");
  root.write("outer/memory.max", "max\n");
  root.write("outer/inner/cpu.max", "max 100000\n");
  root.write("outer/inner/memory.max", "4096\n");
  const CgroupLimits limits = cgroup_limits(root.path() + "/membership", root.path());
  CHECK(limits.cores == 3 && limits.bytes == 4096);
}

TEST(limits_are_read_from_the_first_version_of_cgroups) {
  const TemporaryDirectory root;
  root.write("membership", "5:cpuset:/\n4:cpu,cpuacct:/hidden/from/container\n3:memory:/\n");
  root.write("cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("memory/memory.limit_in_bytes", "8192\n");
  const CgroupLimits limits = cgroup_limits(root.path() + "/membership", root.path());
  CHECK(limits.cores == 1 && limits.bytes == 8192);

  root.write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  CHECK(!cgroup_limits(root.path() + "/membership", root.path()).cores);
}

TEST(the_thread_count_follows_the_affinity) {
  const Setting unset("THOR_NUM_THREADS", "");
  CHECK(succeeds_in_child([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof one, &one) == 0 && thread_count() == 1;
  }));
}

TEST(the_thread_setting_must_be_a_sensible_number) {
  const Setting good("THOR_NUM_THREADS", "7");
  CHECK_EQ(thread_count(), 7);
  for (const char* text : {"0", "-2", "two", "2.5", "4 ", "1025", "99999999999999999999"}) {
    const Setting bad("THOR_NUM_THREADS", text);
    CHECK_THROWS(ValueError, format("THOR_NUM_THREADS: '{}'", text), thread_count());
  }
}

}  // namespace thor::testing
