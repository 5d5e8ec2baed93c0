// Reading a GraphDef, with any table of ops.

#ifndef WEIR_FORMATS_TENSORFLOW_GRAPH_DEF_H_
#define WEIR_FORMATS_TENSORFLOW_GRAPH_DEF_H_

#include <memory>
#include <string_view>

#include "weir/formats/io/stored_constant.h"
#include "weir/formats/model.h"
#include "weir/graph/op_def.h"

namespace weir {

// Errors do not name the file.
Result<Graph> LoadGraphDef(const std::shared_ptr<const InputFile>& file, WeightReader& weights,
                           const OpTable& ops);
Result<Graph> ParseGraphDef(std::string_view bytes, GraphFormat format, const OpTable& ops);

Result<std::string> SerializeGraphDef(const Graph& graph, GraphFormat format);

// By its extension.
GraphFormat FormatOf(const std::filesystem::path& path);

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_GRAPH_DEF_H_
