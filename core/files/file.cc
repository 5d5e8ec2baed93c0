#include "weir/core/files/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/strings/match.h"
#include "weir/core/budget.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

namespace fs = std::filesystem;

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

Status Failure(std::string_view action, std::error_code error) {
  const bool missing = error == std::errc::no_such_file_or_directory;
  return Error(missing ? StatusCode::kNotFound : StatusCode::kUnavailable, "cannot ", action,
               " it: ", error.message());
}

}  // namespace

Status SystemError(std::string_view action) {
  return Failure(action, {errno, std::generic_category()});
}

Result<std::shared_ptr<const InputFile>> InputFile::Open(const fs::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat facts = {};
  if (!descriptor.ok() || fstat(descriptor.get(), &facts) != 0) return SystemError("open");
  if (!S_ISREG(facts.st_mode)) return InvalidArgument("it is not a regular file");
  std::shared_ptr<InputFile> file(new InputFile(path, std::move(descriptor)));
  file->size_ = facts.st_size;
  file->identity_ = {facts.st_dev, facts.st_ino, file->size_};
  WEIR_RETURN_IF_ERROR(CheckFileBytes(file->size_));
  return file;
}

Result<std::shared_ptr<const InputFile>> InputFile::OpenBeside(const fs::path& model,
                                                               const fs::path& location) {
  if (location.native().find('\0') != std::string::npos) return InvalidArgument("it is not a path");
  const Status outside = InvalidArgument("it is outside the model's folder");
  if (location.has_root_path() || std::ranges::count(location, "..") != 0) return outside;
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model, error).parent_path(), error);
  const fs::path target = fs::weakly_canonical(folder / location, error);
  if (error) return Error(StatusCode::kUnavailable, "cannot open it: ", error.message());
  // A download cache links both the model and its data into one other folder.
  if (IsWithin(target, folder) || IsWithin(target, fs::canonical(model, error).parent_path())) {
    return Open(target);
  }
  return outside;
}

Status InputFile::CheckRange(size_t offset, size_t count) const {
  if (offset <= size_ && count <= size_ - offset) return {};
  return Error(StatusCode::kDataLoss, "it is truncated: it has ", Counted(size_, "byte"), ", but ",
               count, " more should follow byte ", offset);
}

Status InputFile::Read(size_t offset, size_t count, void* to) const {
  WEIR_RETURN_IF_ERROR(CheckRange(offset, count));
  for (size_t done = 0; done < count;) {
    const ssize_t got =
        pread(descriptor_.get(), static_cast<char*>(to) + done, count - done, offset + done);
    if (got == 0) return Error(StatusCode::kDataLoss, "it has shrunk since it was opened");
    if (got < 0 && errno != EINTR) return SystemError("read");
    if (got > 0) done += got;
  }
  return {};
}

Result<std::string> InputFile::Read(size_t offset, size_t count) const {
  WEIR_RETURN_IF_ERROR(CheckRange(offset, count));
  WEIR_RETURN_IF_ERROR(Charge::For(count).status());  // Only to see that there is room.
  std::string bytes(count, '\0');
  WEIR_RETURN_IF_ERROR(Read(offset, count, bytes.data()));
  return bytes;
}

Status InputFile::ReadPieces(size_t offset, size_t count, void* to,
                             absl::FunctionRef<Status(std::string_view)> visit) const {
  constexpr size_t kPieceBytes = 128 << 10;
  std::string scratch(to == nullptr ? std::min(count, kPieceBytes) : 0, '\0');
  for (size_t done = 0; done < count; done += kPieceBytes) {
    char* const piece = to == nullptr ? scratch.data() : static_cast<char*>(to) + done;
    const size_t size = std::min(kPieceBytes, count - done);
    WEIR_RETURN_IF_ERROR(Read(offset + done, size, piece));
    WEIR_RETURN_IF_ERROR(visit({piece, size}));
  }
  return {};
}

Result<std::string> InputFile::ReadStart() const { return Read(0, std::min<size_t>(size_, 64)); }

bool HasExtension(const fs::path& path, std::string_view extension) {
  return absl::EqualsIgnoreCase(path.extension().native(), extension);
}

Status CheckNotLfsPointer(std::string_view start) {
  if (!start.starts_with("version https://git-lfs.")) return {};
  return InvalidArgument("it is a Git LFS pointer, and not the file itself. Run `git lfs pull`.");
}

Status WriteFile(const fs::path& path, std::span<const std::string_view> pieces,
                 Durability durability) {
  const std::error_code error = ReplaceFile(path, pieces, durability);
  return error ? Failure("write", error) : Status();
}

}  // namespace weir
