#include "weir/core/os/replace_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "weir/core/os/descriptor.h"
#include "weir/core/os/interrupts.h"

namespace weir {
namespace {

namespace fs = std::filesystem;

std::error_code LastError() { return {errno, std::generic_category()}; }

bool WriteAll(const Descriptor& file, std::span<const std::string_view> pieces) {
  return std::ranges::all_of(pieces, [&](std::string_view piece) { return file.Write(piece); });
}

// Some file systems cannot sync, most often a folder. There is then no more to be done.
bool Sync(const Descriptor& file) {
  return fsync(file.get()) == 0 || errno == EINVAL || errno == ENOTSUP || errno == ENOSYS;
}

bool IsNamed(const Descriptor& file, const fs::path& name) {
  struct stat own = {}, named = {};
  return fstat(file.get(), &own) == 0 && lstat(name.c_str(), &named) == 0 &&
         own.st_dev == named.st_dev && own.st_ino == named.st_ino;
}

// A writer locks its draft, and the lock ends with the process.
void RemoveIfAbandoned(const fs::path& name) {
  const Descriptor file(open(name.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (file.ok() && flock(file.get(), LOCK_EX | LOCK_NB) == 0 && IsNamed(file, name)) {
    unlink(name.c_str());
  }
}

// A new file, which is to take the place of `target`.
class Draft {
 public:
  explicit Draft(fs::path target) : target_(std::move(target)) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (!name_.empty() && IsNamed(file_, name_)) unlink(name_.c_str());
  }

  const Descriptor& file() const { return file_; }

  bool Open(mode_t mode) {
    constexpr int kFlags = O_WRONLY | O_CLOEXEC;
    file_ = Descriptor(open(target_.parent_path().c_str(), kFlags | O_TMPFILE, mode));
    if (file_.ok() && access(Link().c_str(), F_OK) == 0) return Lock();
    return TakeName([&](const fs::path& name) {
      file_ = Descriptor(open(name.c_str(), kFlags | O_CREAT | O_EXCL, mode));
      if (!file_.ok()) return false;
      if (Lock() && IsNamed(file_, name)) return true;
      errno = EEXIST;  // Another writer took it for abandoned before it was locked.
      return false;
    });
  }

  // An unnamed file cannot replace another, so it has a name of its own for an instant.
  bool Publish() {
    const auto link = [&](const fs::path& name) {
      return linkat(AT_FDCWD, Link().c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    };
    // A network's file system reports a failed write when any descriptor of the file is closed.
    if (const int copy = fcntl(file_.get(), F_DUPFD_CLOEXEC, 0); copy >= 0 && close(copy) != 0) {
      return false;
    }
    if (name_.empty() && !TakeName(link)) return false;
    if (!IsNamed(file_, name_)) {  // Locks need not reach from one machine to another.
      errno = EBUSY;
      return false;
    }
    return rename(name_.c_str(), target_.c_str()) == 0;
  }

 private:
  std::string Link() const { return absl::StrCat("/proc/self/fd/", file_.get()); }

  // Where there are no locks, nobody removes a draft either.
  bool Lock() const { return flock(file_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

  // Each writer takes the first name that no living one has, and so clears up after the dead.
  bool TakeName(const auto& create) {
    constexpr size_t kLongestStem = 200;  // A name may have 255 bytes.
    const std::string stem = target_.filename().native().substr(0, kLongestStem);
    for (int number = 0;; ++number) {
      const fs::path name =
          target_.parent_path() / absl::StrCat(".", stem, ".weir", number, ".tmp");
      RemoveIfAbandoned(name);
      if (create(name)) {
        name_ = name;
        return true;
      }
      if (errno != EEXIST) return false;
    }
  }

  const fs::path target_;
  Descriptor file_;
  fs::path name_;
};

// As far as this user and the file system allow. The rest stays private.
void CopyPermissions(const fs::path& from, const struct stat& facts, const Descriptor& to) {
  constexpr const char* kAccessList = "system.posix_acl_access";
  const bool same_group = fchown(to.get(), facts.st_uid, facts.st_gid) == 0 ||
                          fchown(to.get(), static_cast<uid_t>(-1), facts.st_gid) == 0;
  std::string list(std::max<ssize_t>(getxattr(from.c_str(), kAccessList, nullptr, 0), 0), '\0');
  if (getxattr(from.c_str(), kAccessList, list.data(), list.size()) > 0) {
    fsetxattr(to.get(), kAccessList, list.data(), list.size(), 0);
  } else {
    fremovexattr(to.get(), kAccessList);  // The folder may have given it one.
  }
  fchmod(to.get(), facts.st_mode & (same_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

}  // namespace

std::error_code ReplaceFile(const fs::path& path, std::span<const std::string_view> pieces,
                            Durability durability) {
  // Renaming would replace a device such as /dev/null, or a link rather than its target.
  std::error_code error;
  if (fs::is_other(path, error)) {
    const Descriptor device(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return device.ok() && WriteAll(device, pieces) ? std::error_code() : LastError();
  }
  const fs::path target = fs::weakly_canonical("." / path, error);
  if (error) return error;

  const Uninterrupted whole;
  struct stat old = {};
  const bool replaces = stat(target.c_str(), &old) == 0;
  Draft draft(target);
  if (!draft.Open(replaces ? S_IRUSR | S_IWUSR : DEFFILEMODE) || !WriteAll(draft.file(), pieces)) {
    return LastError();
  }
  if (replaces) CopyPermissions(target, old, draft.file());
  if (durability == Durability::kCached) return draft.Publish() ? std::error_code() : LastError();
  if (!Sync(draft.file()) || !draft.Publish()) return LastError();

  // A new name is on the disk only when its folder is, which one may be allowed to write and not
  // read.
  const Descriptor folder(open(target.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return (folder.ok() ? Sync(folder) : errno == EACCES) ? std::error_code() : LastError();
}

}  // namespace weir
