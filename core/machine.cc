#include "weir/core/machine.h"

#include <sched.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

namespace weir {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

// No limit is written as "max" or -1.
int64_t ReadLimit(std::istream& text) {
  int64_t limit = 0;
  return text >> limit && limit > 0 ? limit : kUnlimited;
}

// The whole cores in a quota of CPU time for each period.
int64_t ReadCores(std::istream& quota_text, std::istream& period_text) {
  const int64_t quota = ReadLimit(quota_text), period = ReadLimit(period_text);
  return quota == kUnlimited || period == kUnlimited ? kUnlimited
                                                     : std::max<int64_t>(quota / period, 1);
}

// In version 2 of control groups the process's own is on the line "0::/path", and each parent
// limits it too.
int64_t LeastInGroups(const char* file_name, int64_t (*read)(std::istream&)) {
  std::filesystem::path group;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::/")) group = line.substr(4);
  }
  for (int64_t least = kUnlimited;; group = group.parent_path()) {
    std::ifstream file("/sys/fs/cgroup" / group / file_name);
    least = std::min(least, read(file));
    if (!group.has_relative_path()) return least;
  }
}

}  // namespace

int UsableCores() {
  cpu_set_t allowed;
  const int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                            ? CPU_COUNT(&allowed)
                            : std::thread::hardware_concurrency();
  std::ifstream v1_quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  std::ifstream v1_period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  const int64_t v2 =
      LeastInGroups("cpu.max", [](std::istream& max) { return ReadCores(max, max); });
  return static_cast<int>(
      std::clamp<int64_t>(cores, 1, std::min(ReadCores(v1_quota, v1_period), v2)));
}

int64_t UsableMemory() {
  struct sysinfo machine = {};
  sysinfo(&machine);
  std::ifstream v1_limit("/sys/fs/cgroup/memory/memory.limit_in_bytes");
  return std::min({static_cast<int64_t>((machine.totalram + machine.totalswap) * machine.mem_unit),
                   ReadLimit(v1_limit), LeastInGroups("memory.max", ReadLimit)});
}

}  // namespace weir
