#ifndef WEIR_FORMATS_ONNX_WRITE_SAVE_H_
#define WEIR_FORMATS_ONNX_WRITE_SAVE_H_

#include <filesystem>
#include <string>

#include "weir/graph/graph.h"
#include "weir/session/runtime/backend.h"

namespace weir::onnx::write {

// Protobuf cannot hold 2 GiB, and the nodes need some of that.
inline constexpr size_t kMostInlineBytes = (size_t{2} << 30) - (64 << 20);

Result<std::string> SaveBytes(const Graph& graph, const Backend& backend);

// If the weights have more than `most_inline_bytes`, the large ones go to "<path>.data".
Status SaveFile(const Graph& graph, const std::filesystem::path& path, const Backend& backend,
                size_t most_inline_bytes = kMostInlineBytes);

}  // namespace weir::onnx::write

#endif  // WEIR_FORMATS_ONNX_WRITE_SAVE_H_
