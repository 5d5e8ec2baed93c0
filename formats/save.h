#ifndef WEIR_FORMATS_SAVE_H_
#define WEIR_FORMATS_SAVE_H_

#include <filesystem>
#include <string>

#include "weir/formats/model.h"
#include "weir/session/runtime/backend.h"

namespace weir {

// Save and SaveToBytes. The backend works out constants for ONNX.
Status SaveModel(const Graph& graph, const std::filesystem::path& path, const Backend& backend);
Result<std::string> SerializeModel(const Graph& graph, GraphFormat format, const Backend& backend);

}  // namespace weir

#endif  // WEIR_FORMATS_SAVE_H_
