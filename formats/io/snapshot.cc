#include "weir/formats/io/snapshot.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdlib>
#include <string>

#include "weir/core/disk_cache.h"

namespace weir {
namespace {

namespace fs = std::filesystem;

// File systems such as XFS and Btrfs share whole blocks between files, and then copy nothing.
constexpr size_t kBlockBytes = 4096;

size_t WholeBlocks(size_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes; }

bool IsOnDisk(const fs::path& folder) {
  struct statfs facts = {};
  return statfs(folder.c_str(), &facts) == 0 && facts.f_type != TMPFS_MAGIC &&
         facts.f_type != RAMFS_MAGIC;
}

Descriptor CreateUnnamed(const fs::path& folder) {
  Descriptor file(open(folder.c_str(), O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC, 0600));
  if (file.ok()) return file;
  std::string name = folder / "weir.XXXXXX";
  file = Descriptor(mkostemp(name.data(), O_CLOEXEC));
  return file.ok() && unlink(name.c_str()) == 0 ? std::move(file) : Descriptor();
}

// Writing past `ulimit -f` would raise a signal that ends the process.
bool MayGrowTo(size_t bytes) {
  rlimit limit = {};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

}  // namespace

std::optional<Snapshot> Snapshot::Create() {
  const char* const chosen = std::getenv("TMPDIR");
  for (const fs::path& folder :
       {fs::path(chosen ? chosen : ""), fs::path("/var/tmp"), fs::path("/tmp"), CacheFolder("")}) {
    if (!IsOnDisk(folder)) continue;
    if (Descriptor file = CreateUnnamed(folder); file.ok()) {
      return Snapshot(std::shared_ptr<InputFile>(new InputFile(folder, std::move(file))));
    }
  }
  return std::nullopt;
}

std::optional<FileRange> Snapshot::Add(const FileRange& source) {
  const InputFile& file = *source.file;
  const auto [entry, added] = starts_.emplace(file.identity(), end_);
  if (added) end_ += WholeBlocks(file.size());
  const size_t start = entry->second;
  const size_t first = source.offset / kBlockBytes * kBlockBytes;
  const size_t end = std::min(WholeBlocks(source.offset + source.count), file.size());
  if (!MayGrowTo(start + end) || !Copy(file, first, end - first, start + first))
    return std::nullopt;
  file_->size_ = std::max(file_->size_, start + end);
  return FileRange{file_, start + source.offset, source.count};
}

bool Snapshot::Copy(const InputFile& source, size_t offset, size_t count, size_t to) const {
  const Descriptor& copy = file_->descriptor_;
  if (lseek(copy.get(), static_cast<off_t>(to), SEEK_SET) < 0) return false;
  const size_t end = offset + count;
  // The kernel copies only within one file system. Old C libraries lack the function.
  while (offset < end) {
    auto from = static_cast<loff_t>(offset);
    const ssize_t copied = syscall(SYS_copy_file_range, source.descriptor_.get(), &from, copy.get(),
                                   nullptr, end - offset, 0);
    if (copied <= 0) break;
    offset += copied;
  }
  const auto write = [&](std::string_view piece) {
    return copy.Write(piece) ? Status() : SystemError("write");
  };
  return source.ReadPieces(offset, end - offset, nullptr, write).ok();
}

}  // namespace weir
