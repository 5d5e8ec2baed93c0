// NumPy's .npz files, which are zip archives of .npy files.

#ifndef WEIR_FORMATS_NPZ_H_
#define WEIR_FORMATS_NPZ_H_

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weir/core/status.h"

namespace weir {

// The bytes of one .npy file, from the first on.
class NpyStream {
 public:
  // All of the file at `path`, unless that is an archive. Then it is the only array, or else the
  // one called `name`.
  static Result<std::unique_ptr<NpyStream>> Open(const std::filesystem::path& path,
                                                 std::string_view name);

  virtual ~NpyStream() = default;

  size_t left() const { return left_; }

  // Checks that there are this many bytes more, before memory is set aside for them.
  Status CheckLeft(size_t count) const;

  // The read that takes the last byte of an archive's array also tests the checksum.
  Status Read(size_t count, void* to);
  Result<std::string> Read(size_t count);

 protected:
  explicit NpyStream(size_t bytes) : left_(bytes) {}

 private:
  virtual Status Fill(size_t count, void* to) = 0;

  size_t left_;
};

// The names of an archive's arrays. Errors leave the path to the caller.
Result<std::vector<std::string>> ArraysInNpz(const std::filesystem::path& path);

}  // namespace weir

#endif  // WEIR_FORMATS_NPZ_H_
