// Load and LoadFromBytes, for any table of ops.

#ifndef WEIR_FORMATS_GRAPH_DEF_H_
#define WEIR_FORMATS_GRAPH_DEF_H_

#include <filesystem>
#include <string_view>

#include "weir/formats/model.h"
#include "weir/graph/op_def.h"

namespace weir {

Result<Graph> LoadGraphDef(const std::filesystem::path& path, const OpTable& ops);
Result<Graph> ParseGraphDef(std::string_view bytes, GraphFormat format, const OpTable& ops);

}  // namespace weir

#endif  // WEIR_FORMATS_GRAPH_DEF_H_
