#include "weir/formats/save.h"

#include "weir/core/budget.h"
#include "weir/core/errors.h"
#include "weir/core/files/file.h"
#include "weir/formats/onnx/write/save.h"
#include "weir/formats/tensorflow/graph_def.h"

namespace weir {

Status SaveModel(const Graph& graph, const std::filesystem::path& path, const Backend& backend) {
  const auto save = [&]() -> Status {
    if (FormatOf(path) == GraphFormat::kOnnx) return onnx::write::SaveFile(graph, path, backend);
    WEIR_ASSIGN_OR_RETURN(const std::string bytes, SerializeGraphDef(graph, FormatOf(path)));
    return WriteFile(path, {{bytes}});
  };
  return UnlessOutOfMemory(save).WithContext(path.native());
}

Result<std::string> SerializeModel(const Graph& graph, GraphFormat format, const Backend& backend) {
  return UnlessOutOfMemory([&] {
    return format == GraphFormat::kOnnx ? onnx::write::SaveBytes(graph, backend)
                                        : SerializeGraphDef(graph, format);
  });
}

}  // namespace weir
