#include "weir/formats/onnx/parse/external_data.h"

#include "absl/strings/numbers.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"

namespace weir::onnx {
namespace {

Result<size_t> NumberIn(const std::map<std::string, std::string>& entries, const std::string& key,
                        size_t fallback) {
  const auto found = entries.find(key);
  if (found == entries.end() || absl::SimpleAtoi(found->second, &fallback)) return fallback;
  return InvalidArgument("the ", key, " '", found->second, "' is not a number of bytes");
}

}  // namespace

Status ExternalData::Open(const std::string& location) {
  if (model_.empty()) return InvalidArgument("bytes have no folder. Load the model from its file.");
  if (file_ != nullptr && location == location_) return {};
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<const InputFile> file,
                        InputFile::OpenBeside(model_, location));
  WEIR_ASSIGN_OR_RETURN(const std::string start, file->ReadStart());
  WEIR_RETURN_IF_ERROR(CheckNotLfsPointer(start));
  location_ = location;
  file_ = file;
  return {};
}

Result<ConstantPtr> ExternalData::Read(const std::map<std::string, std::string>& entries,
                                       DType dtype, const Shape& shape) {
  const auto location = entries.find("location");
  if (location == entries.end()) return InvalidArgument("its external data has no location");
  const auto read = [&]() -> Result<ConstantPtr> {
    WEIR_RETURN_IF_ERROR(Open(location->second));
    WEIR_ASSIGN_OR_RETURN(const size_t size, ByteSize(dtype, shape));
    WEIR_ASSIGN_OR_RETURN(const size_t offset, NumberIn(entries, "offset", 0));
    WEIR_ASSIGN_OR_RETURN(const size_t length, NumberIn(entries, "length", size));
    return weights_.Read({file_, offset, length}, dtype, shape);
  };
  Result<ConstantPtr> constant = read();
  if (constant.ok()) return constant;
  return constant.status().WithContext(absl::StrCat("its data file '", location->second, "'"));
}

}  // namespace weir::onnx
