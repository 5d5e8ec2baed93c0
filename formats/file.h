// Reading and writing files. Errors give the system's reason, and leave the path to the caller.

#ifndef WEIR_FORMATS_FILE_H_
#define WEIR_FORMATS_FILE_H_

#include <cstddef>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "weir/core/status.h"

namespace weir {

// An open regular file, which any number of threads may read at once.
class InputFile {
 public:
  static Result<std::shared_ptr<const InputFile>> Open(const std::filesystem::path& path);

  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  size_t size() const { return size_; }  // When it was opened.

  // Checks that the file has these bytes, before memory is set aside for them.
  Status CheckRange(size_t offset, size_t count) const;

  Status Read(size_t offset, size_t count, void* to) const;
  Result<std::string> Read(size_t offset, size_t count) const;

 private:
  InputFile(std::filesystem::path path, int descriptor)
      : path_(std::move(path)), descriptor_(descriptor) {}

  std::filesystem::path path_;
  int descriptor_;
  size_t size_ = 0;
};

// Writes `pieces` one after another. A regular file is replaced whole or not at all, and whoever
// has the old one open can still read it.
Status WriteFile(const std::filesystem::path& path, std::initializer_list<std::string_view> pieces);

}  // namespace weir

#endif  // WEIR_FORMATS_FILE_H_
