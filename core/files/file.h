// Reading and writing files. Errors give the system's reason, and leave the path to the caller.

#ifndef WEIR_CORE_FILES_FILE_H_
#define WEIR_CORE_FILES_FILE_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tuple>

#include "absl/functional/function_ref.h"
#include "weir/core/os/descriptor.h"
#include "weir/core/os/replace_file.h"
#include "weir/core/status.h"

namespace weir {

// An open regular file, which any number of threads may read at once.
class InputFile {
 public:
  // What two paths to one file share: its device, its inode and its size.
  using Identity = std::tuple<uint64_t, uint64_t, size_t>;

  static Result<std::shared_ptr<const InputFile>> Open(const std::filesystem::path& path);

  // A file that `model` names by a path from its own folder. Once links are followed, it must lie
  // in that folder or below it.
  static Result<std::shared_ptr<const InputFile>> OpenBeside(const std::filesystem::path& model,
                                                             const std::filesystem::path& location);

  const std::filesystem::path& path() const { return path_; }
  size_t size() const { return size_; }  // When it was opened.
  const Identity& identity() const { return identity_; }

  // Checks that the file has these bytes, before memory is set aside for them.
  Status CheckRange(size_t offset, size_t count) const;

  Status Read(size_t offset, size_t count, void* to) const;
  Result<std::string> Read(size_t offset, size_t count) const;

  // Hands the bytes to `visit` in pieces that fit the cache, and are whole pages but for the last.
  // They also go to `to`, unless it is null.
  Status ReadPieces(size_t offset, size_t count, void* to,
                    absl::FunctionRef<Status(std::string_view piece)> visit) const;

  // Enough of the first bytes to tell what kind of file it is.
  Result<std::string> ReadStart() const;

 private:
  friend class Snapshot;

  InputFile(std::filesystem::path path, Descriptor descriptor)
      : path_(std::move(path)), descriptor_(std::move(descriptor)) {}

  std::filesystem::path path_;
  Descriptor descriptor_;
  size_t size_ = 0;
  Identity identity_;
};

struct FileRange {
  std::shared_ptr<const InputFile> file;
  size_t offset = 0;
  size_t count = 0;
};

bool HasExtension(const std::filesystem::path& path, std::string_view extension);  // In any case.

// A clone that was made without Git LFS has a few lines of text in the place of each large file.
Status CheckNotLfsPointer(std::string_view start);

// "cannot <action> it", with the reason that errno gives.
Status SystemError(std::string_view action);

// An integer as a file holds it, which is little-endian, as the processor is.
std::string_view BytesOf(const std::integral auto& integer) {
  return {reinterpret_cast<const char*>(&integer), sizeof(integer)};
}

// As ReplaceFile.
Status WriteFile(const std::filesystem::path& path, std::span<const std::string_view> pieces,
                 Durability durability = Durability::kCached);

}  // namespace weir

#endif  // WEIR_CORE_FILES_FILE_H_
