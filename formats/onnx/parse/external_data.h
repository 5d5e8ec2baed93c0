#ifndef WEIR_FORMATS_ONNX_PARSE_EXTERNAL_DATA_H_
#define WEIR_FORMATS_ONNX_PARSE_EXTERNAL_DATA_H_

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "weir/core/constant.h"
#include "weir/formats/io/stored_constant.h"

namespace weir::onnx {

// The files in which a model keeps its tensors. They must lie in its folder or below it.
class ExternalData {
 public:
  // An empty path is that of a model in memory, which can have no such files.
  ExternalData(std::filesystem::path model, WeightReader& weights)
      : model_(std::move(model)), weights_(weights) {}

  // `entries` has a "location", and may have an "offset" and a "length".
  Result<ConstantPtr> Read(const std::map<std::string, std::string>& entries, DType dtype,
                           const Shape& shape);

 private:
  Status Open(const std::string& location);

  std::filesystem::path model_;
  WeightReader& weights_;
  // Only one is open at a time, as there may be one for each tensor.
  std::string location_;
  std::shared_ptr<const InputFile> file_;
};

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_PARSE_EXTERNAL_DATA_H_
