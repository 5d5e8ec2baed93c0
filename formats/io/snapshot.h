#ifndef WEIR_FORMATS_IO_SNAPSHOT_H_
#define WEIR_FORMATS_IO_SNAPSHOT_H_

#include <cstddef>
#include <map>
#include <memory>
#include <optional>

#include "weir/core/files/file.h"

namespace weir {

// A private copy of parts of some files. It is one file with no name, so nobody can change it, and
// it is gone with its last reader. It is on a disk, where it takes none of the process's memory.
class Snapshot {
 public:
  // It is in the first of $TMPDIR, /var/tmp, /tmp and Weir's cache that is on a disk and can be
  // written. Nothing if none is.
  static std::optional<Snapshot> Create();

  // Copies these bytes, which `source` has. Nothing if that fails, as when the disk is full.
  std::optional<FileRange> Add(const FileRange& source);

 private:
  explicit Snapshot(std::shared_ptr<InputFile> file) : file_(std::move(file)) {}

  bool Copy(const InputFile& source, size_t offset, size_t count, size_t to) const;

  std::shared_ptr<InputFile> file_;
  // Each source has room for all of itself, most of it perhaps a hole. So however its tensors
  // overlap, the copy is no larger than it is.
  std::map<InputFile::Identity, size_t> starts_;
  size_t end_ = 0;
};

}  // namespace weir

#endif  // WEIR_FORMATS_IO_SNAPSHOT_H_
