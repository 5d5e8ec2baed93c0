// Loading models, and saving graphs as TensorFlow's GraphDef or as ONNX.

#ifndef WEIR_FORMATS_MODEL_H_
#define WEIR_FORMATS_MODEL_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "weir/core/limits.h"
#include "weir/graph/graph.h"

namespace [[gnu::visibility("default")]] weir {

enum class GraphFormat : uint8_t {
  kBinary,  // .pb
  kText,    // .pbtxt
  kOnnx,    // .onnx
};

struct LoadOptions {
  // Of a SavedModel. By default it is "serving_default", or else the only one.
  std::string signature;
  Limits limits = {};
  // Leaves large weights in the model's files until a run needs them, which spares copying them.
  // The files must then stay as they are, and it is that run which finds damage or a change.
  bool lazy_weights = false;
};

// A folder is a SavedModel, whose inputs and outputs are named by the signature's keys. A file is
// ONNX if its path ends in .onnx or its first byte says so, and otherwise a GraphDef, binary or
// text. A node that is unsupported or malformed is an error only for a run that needs it. Calls of
// functions are inlined. Once it has returned, the graph does not depend on the files.
Result<Graph> Load(const std::filesystem::path& path);
Result<Graph> Load(const std::filesystem::path& path, const LoadOptions& options);
Result<Graph> LoadFromBytes(std::string_view bytes, GraphFormat format = GraphFormat::kBinary);
Result<Graph> LoadFromBytes(std::string_view bytes, GraphFormat format, const Limits& limits);

// A graph on which a builder has failed is not saved. As ONNX it must have no variables, and only
// what leads to its outputs() is written. Weights that near 2 GiB then go to "<path>.data".
Status Save(const Graph& graph, const std::filesystem::path& path);
Result<std::string> SaveToBytes(const Graph& graph, GraphFormat format = GraphFormat::kBinary);

}  // namespace weir

#endif  // WEIR_FORMATS_MODEL_H_
