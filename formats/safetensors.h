// Named tensors in the safetensors format, which Python's `safetensors` package reads and writes.

#ifndef WEIR_FORMATS_SAFETENSORS_H_
#define WEIR_FORMATS_SAFETENSORS_H_

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "weir/core/tensor.h"

namespace [[gnu::visibility("default")]] weir {

using Metadata = std::map<std::string, std::string, std::less<>>;

struct TensorFile {
  std::map<std::string, Tensor, std::less<>> tensors;  // Of any dtype but kString.
  Metadata metadata;                                   // Keys that start with "weir." are reserved.
};

// Replaces the file whole or not at all, and returns once it is on the disk. It adds a format
// version and a checksum. The same contents give the same bytes.
Status SaveSafetensors(const TensorFile& contents, const std::filesystem::path& path);

// Checks the version and the checksum, if the file has them.
Result<TensorFile> LoadSafetensors(const std::filesystem::path& path);

}  // namespace weir

#endif  // WEIR_FORMATS_SAFETENSORS_H_
