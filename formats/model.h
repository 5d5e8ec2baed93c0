// Loading models, and saving graphs in TensorFlow's GraphDef format.

#ifndef WEIR_FORMATS_MODEL_H_
#define WEIR_FORMATS_MODEL_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "weir/core/limits.h"
#include "weir/graph/graph.h"

namespace weir {

enum class GraphFormat : uint8_t {
  kBinary,  // .pb
  kText,    // .pbtxt
  kOnnx,    // .onnx, which can be loaded but not saved.
};

struct LoadOptions {
  // Of a SavedModel. By default it is "serving_default", or else the only one.
  std::string signature;
  Limits limits = {};
};

// A folder is a SavedModel, whose inputs and outputs are named by the signature's keys. A file is
// ONNX if its path ends in .onnx, a text GraphDef if it ends in .pbtxt, and otherwise binary: a
// GraphDef, or ONNX if its first byte says so. A node that is unsupported or malformed is an error
// only for a run that needs it. Calls of functions are inlined.
//
// The weights of a binary file are read when a run first needs them, so the graph keeps the file
// open. It may be deleted or replaced, as Save does, but overwriting it in place makes runs fail.
Result<Graph> Load(const std::filesystem::path& path);
Result<Graph> Load(const std::filesystem::path& path, const LoadOptions& options);
Result<Graph> LoadFromBytes(std::string_view bytes, GraphFormat format = GraphFormat::kBinary);
Result<Graph> LoadFromBytes(std::string_view bytes, GraphFormat format, const Limits& limits);

// A graph on which a builder has failed is not saved.
Status Save(const Graph& graph, const std::filesystem::path& path);
Result<std::string> SaveToBytes(const Graph& graph, GraphFormat format = GraphFormat::kBinary);

}  // namespace weir

#endif  // WEIR_FORMATS_MODEL_H_
