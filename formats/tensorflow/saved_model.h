#ifndef WEIR_FORMATS_TENSORFLOW_SAVED_MODEL_H_
#define WEIR_FORMATS_TENSORFLOW_SAVED_MODEL_H_

#include <filesystem>
#include <string_view>
#include <vector>

#include "weir/graph/graph.h"
#include "weir/graph/import.h"
#include "weir/graph/op_def.h"
#include "weir/session/runtime/backend.h"

namespace weir {

class WeightReader;

namespace proto {
class MetaGraph;
class SavedModel;
}  // namespace proto

inline constexpr std::string_view kSavedModelFile = "saved_model.pb";
inline constexpr std::string_view kSavedModelTextFile = "saved_model.pbtxt";

// The first of those two that the folder has, or an empty path.
std::filesystem::path SavedModelFileIn(const std::filesystem::path& folder);

// The graph of one signature, or of the default one if `key` is empty. `model` is one of those two
// files. Errors do not name its folder.
Result<Graph> LoadSavedModel(const std::filesystem::path& model, std::string_view key,
                             WeightReader& weights, const OpTable& ops, const Backend& backend);

// The folder's model, which has a meta graph at least. Errors do not name the file.
Result<proto::SavedModel> ReadSavedModel(const std::filesystem::path& folder);

// Gives the variables their saved values as initial ones. `nodes` are all those of `meta`, with
// their calls inlined, and each keeps its name.
Result<std::vector<NodeRecord>> RestoreVariables(std::vector<NodeRecord> nodes,
                                                 const proto::MetaGraph& meta,
                                                 const std::filesystem::path& folder,
                                                 const OpTable& ops, const Backend& backend);

}  // namespace weir

#endif  // WEIR_FORMATS_TENSORFLOW_SAVED_MODEL_H_
