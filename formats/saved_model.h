#ifndef WEIR_FORMATS_SAVED_MODEL_H_
#define WEIR_FORMATS_SAVED_MODEL_H_

#include <filesystem>
#include <string_view>
#include <vector>

#include "weir/graph/graph.h"
#include "weir/graph/import.h"
#include "weir/graph/op_def.h"

namespace weir {

namespace proto {
class MetaGraph;
class SavedModel;
}  // namespace proto

inline constexpr std::string_view kSavedModelFile = "saved_model.pb";

// The graph of one signature, or of the default one if `key` is empty. Errors do not name `folder`.
Result<Graph> LoadSavedModel(const std::filesystem::path& folder, std::string_view key,
                             const OpTable& ops);

// The folder's saved_model.pb, which has a meta graph at least. Errors do not name the file.
Result<proto::SavedModel> ReadSavedModel(const std::filesystem::path& folder);

// Gives the variables their saved values as initial ones. `nodes` are all those of `meta`, with
// their calls inlined, and each keeps its name.
Result<std::vector<NodeRecord>> RestoreVariables(std::vector<NodeRecord> nodes,
                                                 const proto::MetaGraph& meta,
                                                 const std::filesystem::path& folder);

}  // namespace weir

#endif  // WEIR_FORMATS_SAVED_MODEL_H_
