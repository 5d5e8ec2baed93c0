#include "weir/core/os/control_groups.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

#include "absl/strings/str_split.h"

namespace weir {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

// No limit is written as "max" or -1.
int64_t ReadLimit(std::istream& text) {
  int64_t limit = 0;
  return text >> limit && limit > 0 ? limit : kUnlimited;
}

int64_t ReadLimit(const fs::path& file) {
  std::ifstream text(file);
  return ReadLimit(text);
}

int64_t WholeCores(int64_t quota, int64_t period) {
  return quota == kUnlimited || period == kUnlimited ? kUnlimited
                                                     : std::max<int64_t>(quota / period, 1);
}

bool Lists(std::string_view names, std::string_view name) {
  const std::vector<std::string_view> list = absl::StrSplit(names, ',');
  return std::ranges::count(list, name) != 0;
}

// A line of /proc/self/cgroup is "4:cpu,cpuacct:/group", or "0::/group" for version 2.
std::optional<fs::path> GroupOf(const fs::path& root, std::string_view controller) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && Lists(fields[1], controller)) return fields[2];
  }
  return std::nullopt;
}

}  // namespace

// A line of mountinfo has the group that is mounted as its fourth field and the folder as its
// fifth. It ends with the type, the source and the options, which name version 1's controllers.
std::vector<fs::path> ControlGroups::FoldersOf(std::string_view controller) const {
  const std::optional<fs::path> group = GroupOf(root_, controller);
  std::vector<fs::path> folders;
  std::ifstream mounts(root_ / "proc/self/mountinfo");
  for (std::string line; group && std::getline(mounts, line);) {
    const std::vector<std::string_view> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool has_controller = controller.empty()
                                    ? type == "cgroup2"
                                    : type == "cgroup" && Lists(fields.back(), controller);
    if (!has_controller) continue;
    const fs::path below = group->lexically_relative(fields[3]);
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root_ / fs::path(fields[4]).relative_path());
    for (const fs::path& name : below) folders.push_back(folders.back() / name);
  }
  return folders;
}

int64_t ControlGroups::MemoryBytes() const {
  int64_t least = kUnlimited;
  for (const fs::path& folder : FoldersOf("memory")) {
    least = std::min(least, ReadLimit(folder / "memory.limit_in_bytes"));
  }
  for (const fs::path& folder : FoldersOf("")) {
    least = std::min(least, ReadLimit(folder / "memory.max"));
  }
  return least;
}

int64_t ControlGroups::Cores() const {
  int64_t least = kUnlimited;
  for (const fs::path& folder : FoldersOf("cpu")) {
    least = std::min(least, WholeCores(ReadLimit(folder / "cpu.cfs_quota_us"),
                                       ReadLimit(folder / "cpu.cfs_period_us")));
  }
  for (const fs::path& folder : FoldersOf("")) {
    std::ifstream quota_and_period(folder / "cpu.max");
    const int64_t quota = ReadLimit(quota_and_period);
    least = std::min(least, WholeCores(quota, ReadLimit(quota_and_period)));
  }
  return least;
}

}  // namespace weir
