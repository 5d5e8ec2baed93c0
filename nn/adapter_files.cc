#include <set>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "weir/core/errors.h"
#include "weir/formats/checkpoint.h"
#include "weir/graph/hints.h"
#include "weir/graph/node.h"
#include "weir/graph/variable.h"
#include "weir/graph/variable_ops.h"
#include "weir/nn/lora.h"
#include "weir/session/runtime/runtime.h"

namespace weir::nn {
namespace {

constexpr char kBaseKey[] = "adapted_weights_crc32c";

const Graph& GraphIn(const Session& session) { return SessionAccess::RuntimeOf(session)->graph(); }

// Of all the weights that have adapters.
Result<std::string> BaseChecksum(const Session& session) {
  std::set<std::string> names;
  for (const Output& variable : Variables(GraphIn(session))) {
    names.insert(AttrReader(GraphAccess::ValueOf(variable).node->attrs)
                     .Optional<std::string>(kAdaptsHint, ""));
  }
  names.erase("");
  if (names.empty()) return InvalidArgument("the graph has no adapter. AddLora adds them.");
  absl::crc32c_t sum{0};
  for (const std::string& name : names) {
    WEIR_ASSIGN_OR_RETURN(const Plan plan,
                          session.Compile({.fetches = {GraphIn(session).Find(name)}}));
    WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> values, plan.Run({}));
    const Tensor weights = values[0].CopyToHost();
    WEIR_RETURN_IF_ERROR(weights.status());
    sum = absl::ExtendCrc32c(sum, {static_cast<const char*>(weights.data()), weights.num_bytes()});
  }
  return absl::StrCat(sum);
}

std::string StoredName(const Output& variable) {
  return InfoOf(*GraphAccess::ValueOf(variable).node).name;
}

Status CheckAdapters(const TensorFile& file, const Session& session) {
  const auto theirs = file.metadata.find(kBaseKey);
  if (theirs == file.metadata.end()) return InvalidArgument("it is not a file of adapters");
  WEIR_ASSIGN_OR_RETURN(const std::string ours, BaseChecksum(session));
  std::set<std::string> names;
  for (const Output& variable : TrainableVariables(GraphIn(session)))
    names.insert(StoredName(variable));
  for (const auto& [name, tensor] : file.tensors) {
    if (!names.contains(name))
      return InvalidArgument(
          "its adapters are for another model, or for other layers: the graph does not train '",
          name, "'");
  }
  if (theirs->second == ours) return {};
  return InvalidArgument(
      "its adapters are for another model, or for other layers: the weights that they adapt "
      "differ");
}

}  // namespace

Status SaveAdapters(const Session& session, const std::filesystem::path& path,
                    const Metadata& metadata) {
  TensorFile file = {.metadata = metadata};
  WEIR_ASSIGN_OR_RETURN(file.metadata[kBaseKey], BaseChecksum(session));
  const std::vector<Output> variables = TrainableVariables(GraphIn(session));
  WEIR_ASSIGN_OR_RETURN(const std::vector<Tensor> values, session.Run({}, variables));
  for (size_t i = 0; i < values.size(); ++i) file.tensors[StoredName(variables[i])] = values[i];
  return SaveSafetensors(file, path);
}

Result<Metadata> RestoreAdapters(const Session& session, const std::filesystem::path& path) {
  WEIR_ASSIGN_OR_RETURN(const TensorFile file, LoadSafetensors(path));
  WEIR_RETURN_IF_ERROR(CheckAdapters(file, session).WithContext(path.native()));
  WEIR_ASSIGN_OR_RETURN(
      Metadata metadata,
      RestoreCheckpoint(session, path, {.only = TrainableVariables(GraphIn(session))}));
  metadata.erase(kBaseKey);
  return metadata;
}

}  // namespace weir::nn
