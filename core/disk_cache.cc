#include "weir/core/disk_cache.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "absl/crc/crc32c.h"
#include "absl/strings/strip.h"
#include "weir/core/errors.h"
#include "weir/core/os/replace_file.h"

namespace weir {

namespace fs = std::filesystem;

fs::path CacheFolder(std::string_view name) {
  for (const auto& [variable, below] :
       {std::pair{"WEIR_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "weir"}, {"HOME", ".cache/weir"}}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root != '\0') return fs::path(root) / below / name;
  }
  return {};
}

std::optional<std::string> DiskCache::Read(std::string_view key) const {
  constexpr size_t kChecksumDigits = 8;
  if (folder_.empty()) return std::nullopt;
  const std::string contents = ContentsOf(folder_ / ChecksumText(key));
  std::string_view rest = contents;
  if (!absl::ConsumePrefix(&rest, key) || rest.size() < kChecksumDigits) return std::nullopt;
  const std::string_view value = rest.substr(kChecksumDigits);
  if (!rest.starts_with(ChecksumText(value))) return std::nullopt;
  return std::string(value);
}

Status DiskCache::Write(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return NotFound("neither WEIR_CACHE_DIR nor HOME names a folder");
  std::error_code error;
  fs::create_directories(folder_, error);
  if (!error) {
    error = ReplaceFile(folder_ / ChecksumText(key), {{key, ChecksumText(value), value}},
                        Durability::kCached);
  }
  if (!error) return {};
  return Error(StatusCode::kUnavailable, "cannot write in ", folder_.string(), ": ",
               error.message());
}

std::string ChecksumText(std::string_view bytes) {
  const auto sum = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  return absl::StrCat(absl::Hex(sum, absl::kZeroPad8));
}

std::string ContentsOf(const fs::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(contents).str();
}

}  // namespace weir
