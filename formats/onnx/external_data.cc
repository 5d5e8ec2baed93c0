#include "weir/formats/onnx/external_data.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/formats/stored_constant.h"

namespace weir::onnx {
namespace {

namespace fs = std::filesystem;

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

// The path that `location` leads to, once links are followed.
Result<fs::path> Resolve(const fs::path& model, const fs::path& location) {
  const Status outside = InvalidArgument("it is outside the model's folder");
  if (location.has_root_path() || std::ranges::count(location, "..") != 0) return outside;
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model, error).parent_path(), error);
  fs::path target = fs::weakly_canonical(folder / location, error);
  if (error) return Error(StatusCode::kUnavailable, "cannot open it: ", error.message());
  // A download cache links both the model and its data into one other folder.
  if (IsWithin(target, folder) || IsWithin(target, fs::canonical(model, error).parent_path())) {
    return target;
  }
  return outside;
}

Result<size_t> NumberIn(const std::map<std::string, std::string>& entries, const std::string& key,
                        size_t fallback) {
  const auto found = entries.find(key);
  if (found == entries.end() || absl::SimpleAtoi(found->second, &fallback)) return fallback;
  return InvalidArgument("the ", key, " '", found->second, "' is not a number of bytes");
}

}  // namespace

Result<std::shared_ptr<const InputFile>> ExternalData::Open(const std::string& location) {
  if (model_.empty()) return InvalidArgument("bytes have no folder. Load the model from its file.");
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  if (location.find('\0') != std::string::npos) return InvalidArgument("it is not a path");
  WEIR_ASSIGN_OR_RETURN(const fs::path path, Resolve(model_, location));
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file, InputFile::Open(path));
  WEIR_ASSIGN_OR_RETURN(const std::string start, file->ReadStart());
  WEIR_RETURN_IF_ERROR(CheckNotLfsPointer(start));
  return files_[location] = file;
}

Result<ConstantPtr> ExternalData::Read(const std::map<std::string, std::string>& entries,
                                       DType dtype, const Shape& shape) {
  const auto location = entries.find("location");
  if (location == entries.end()) return InvalidArgument("its external data has no location");
  const auto read = [&]() -> Result<ConstantPtr> {
    WEIR_ASSIGN_OR_RETURN(std::shared_ptr<const InputFile> file, Open(location->second));
    WEIR_ASSIGN_OR_RETURN(const size_t size, ByteSize(dtype, shape));
    WEIR_ASSIGN_OR_RETURN(const size_t offset, NumberIn(entries, "offset", 0));
    WEIR_ASSIGN_OR_RETURN(const size_t length, NumberIn(entries, "length", size));
    return ConstantInFile(std::move(file), offset, length, dtype, shape);
  };
  Result<ConstantPtr> constant = read();
  if (constant.ok()) return constant;
  return constant.status().WithContext(absl::StrCat("its data file '", location->second, "'"));
}

}  // namespace weir::onnx
