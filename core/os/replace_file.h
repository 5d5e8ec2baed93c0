#ifndef WEIR_CORE_OS_REPLACE_FILE_H_
#define WEIR_CORE_OS_REPLACE_FILE_H_

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>

namespace weir {

// With kOnDisk the file survives a loss of power once the call has returned.
enum class Durability : uint8_t { kCached, kOnDisk };

// Writes `pieces` one after another. A regular file is replaced whole or not at all, it keeps its
// permissions, and whoever has the old one open can still read it. A kill leaves nothing behind if
// the file system has unnamed files, and otherwise a file that the next call for `path` removes.
std::error_code ReplaceFile(const std::filesystem::path& path,
                            std::span<const std::string_view> pieces, Durability durability);

}  // namespace weir

#endif  // WEIR_CORE_OS_REPLACE_FILE_H_
