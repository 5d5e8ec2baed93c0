#ifndef WEIR_FORMATS_LOAD_H_
#define WEIR_FORMATS_LOAD_H_

#include <filesystem>

#include "weir/formats/model.h"
#include "weir/graph/op_def.h"
#include "weir/session/runtime/backend.h"

namespace weir {

// Load, for any table of ops. It tells the format, or else what the path holds and what to do.
Result<Graph> LoadModel(const std::filesystem::path& path, const LoadOptions& options,
                        const OpTable& ops, const Backend& backend);

// Likewise LoadFromBytes.
Result<Graph> ParseModel(std::string_view bytes, GraphFormat format, const Limits& limits,
                         const OpTable& ops, const Backend& backend);

// Whether Load takes a file that begins with `start` for an ONNX model.
bool IsOnnx(const std::filesystem::path& path, std::string_view start);

}  // namespace weir

#endif  // WEIR_FORMATS_LOAD_H_
