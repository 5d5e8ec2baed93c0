#ifndef WEIR_CORE_DISK_CACHE_H_
#define WEIR_CORE_DISK_CACHE_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "weir/core/status.h"

namespace weir {

// `name` in $WEIR_CACHE_DIR, $XDG_CACHE_HOME/weir or ~/.cache/weir. Empty if none of them is set.
std::filesystem::path CacheFolder(std::string_view name);

// Values that are slow to make, kept in a folder that any number of processes may share. Each is a
// file with its key, its checksum and itself. With an empty path nothing is kept.
class DiskCache {
 public:
  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // A file that is damaged, or that has another key, is a miss.
  std::optional<std::string> Read(std::string_view key) const;

  Status Write(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path folder_;
};

// The CRC-32C of `bytes`, in eight hexadecimal digits.
std::string ChecksumText(std::string_view bytes);

// Empty if the file cannot be read.
std::string ContentsOf(const std::filesystem::path& path);

}  // namespace weir

#endif  // WEIR_CORE_DISK_CACHE_H_
