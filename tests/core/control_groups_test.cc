#include "weir/core/os/control_groups.h"

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "weir/tests/core/fake_root.h"

namespace weir {
namespace {

ControlGroups With(const std::map<std::string, std::string>& files) {
  return ControlGroups(FakeRoot(files));
}

TEST(ControlGroups, Version1BindsAServiceByItsOwnGroupAndItsParents) {
  const ControlGroups groups = With({
      {"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/a/b\n3:memory:/a/b\n0::/a/b\n"},
      {"proc/self/mountinfo",
       "30 25 0:26 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw\n"
       "31 25 0:27 / /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,memory\n"
       "32 25 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"},
      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
      {"sys/fs/cgroup/memory/a/memory.limit_in_bytes", "2000\n"},
      {"sys/fs/cgroup/memory/a/b/memory.limit_in_bytes", "1000\n"},
      {"sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_quota_us", "350000\n"},
      {"sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_period_us", "100000\n"},
      {"sys/fs/cgroup/cpu,cpuacct/a/b/cpu.cfs_quota_us", "-1\n"},
      {"sys/fs/cgroup/cpu,cpuacct/a/b/cpu.cfs_period_us", "100000\n"},
  });
  EXPECT_EQ(groups.MemoryBytes(), 1000);
  EXPECT_EQ(groups.Cores(), 3);
}

TEST(ControlGroups, AContainerMountsOnlyItsOwnGroup) {
  const ControlGroups groups = With({
      {"proc/self/cgroup", "3:memory:/docker/7f/worker\n"},
      {"proc/self/mountinfo",
       "31 25 0:27 /docker/7f /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"},
      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "2000\n"},
      {"sys/fs/cgroup/memory/worker/memory.limit_in_bytes", "500\n"},
  });
  EXPECT_EQ(groups.MemoryBytes(), 500);
  EXPECT_EQ(groups.Cores(), INT64_MAX);
}

TEST(ControlGroups, Version2) {
  const ControlGroups groups = With({
      {"proc/self/cgroup", "0::/a/b\n"},
      {"proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup rw shared:5 - cgroup2 cgroup2 rw\n"},
      {"sys/fs/cgroup/a/memory.max", "3000\n"},
      {"sys/fs/cgroup/a/cpu.max", "max 100000\n"},
      {"sys/fs/cgroup/a/b/memory.max", "max\n"},
      {"sys/fs/cgroup/a/b/cpu.max", "50000 100000\n"},
  });
  EXPECT_EQ(groups.MemoryBytes(), 3000);
  EXPECT_EQ(groups.Cores(), 1);
}

}  // namespace
}  // namespace weir
