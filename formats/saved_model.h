#ifndef WEIR_FORMATS_SAVED_MODEL_H_
#define WEIR_FORMATS_SAVED_MODEL_H_

#include <filesystem>
#include <string_view>

#include "weir/graph/graph.h"
#include "weir/graph/op_def.h"

namespace weir {

inline constexpr std::string_view kSavedModelFile = "saved_model.pb";

// The graph of one signature, or of the default one if `key` is empty. Errors do not name `folder`.
Result<Graph> LoadSavedModel(const std::filesystem::path& folder, std::string_view key,
                             const OpTable& ops);

}  // namespace weir

#endif  // WEIR_FORMATS_SAVED_MODEL_H_
