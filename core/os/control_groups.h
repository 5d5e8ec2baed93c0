#ifndef WEIR_CORE_OS_CONTROL_GROUPS_H_
#define WEIR_CORE_OS_CONTROL_GROUPS_H_

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

namespace weir {

// The limits that Linux's control groups, of version 1 or 2, put on this process. A group is bound
// by each of its parents too. Where there is no limit, the answer is the largest int64_t.
class ControlGroups {
 public:
  // `root` is where to find /proc, and the mounts that it lists.
  explicit ControlGroups(std::filesystem::path root = "/") : root_(std::move(root)) {}

  int64_t MemoryBytes() const;

  // The whole cores in its quota of CPU time, and at least 1.
  int64_t Cores() const;

 private:
  // The folders of its group and of the parents that are mounted, for a controller of version 1.
  // The empty name stands for version 2.
  std::vector<std::filesystem::path> FoldersOf(std::string_view controller) const;

  std::filesystem::path root_;
};

}  // namespace weir

#endif  // WEIR_CORE_OS_CONTROL_GROUPS_H_
