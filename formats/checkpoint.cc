#include "weir/formats/checkpoint.h"

#include <mutex>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/strip.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/formats/checkpoint_tables.h"
#include "weir/graph/hints.h"
#include "weir/graph/names.h"
#include "weir/graph/variable.h"
#include "weir/session/run/initialize.h"

namespace weir {
namespace {

// Goes before the name of a random op's node. The builders allow no ':' in a variable's name.
constexpr std::string_view kStreamPrefix = "random:";

// The dtype and the shape that a restored tensor must have, by name.
using Wanted = std::map<std::string, Operand, std::less<>>;

Result<Wanted> WantedBy(const Runtime& runtime, const TensorRefs& variables) {
  Wanted wanted;
  for (const TensorRef& ref : variables) {
    WEIR_ASSIGN_OR_RETURN(const VariableInfo info, runtime.ResolveVariable(ref));
    wanted.emplace(info.name, Operand{info.dtype, info.shape});
  }
  return wanted;
}

// Whether the name is "<optimizer>/<variable>/<state>", for a variable that is not trainable.
bool IsStateOfFrozen(std::string_view name, const absl::flat_hash_set<std::string>& frozen) {
  const auto consume = [&](std::string_view state) { return absl::ConsumeSuffix(&name, state); };
  if (!consume("/m") && !consume("/v") && !consume("/velocity") && !consume("/sum")) return false;
  for (size_t slash = name.find('/'); slash != name.npos; slash = name.find('/', slash + 1)) {
    if (frozen.contains(name.substr(slash + 1))) return true;
  }
  return false;
}

// What else a whole checkpoint may have: random streams, the variables of other graphs that share
// the store, and an optimiser's state for a weight that was trained then and is frozen now.
Status WantTheRest(const TensorFile& file, const Graph& graph, const StoreState& store,
                   Wanted& wanted) {
  absl::flat_hash_set<std::string> frozen;
  for (const Output& variable : Variables(graph)) {
    const VariableInfo info = InfoOf(*GraphAccess::ValueOf(variable).node);
    if (!info.trainable) frozen.insert(LegalName(info.name));
  }
  for (const auto& [name, tensor] : file.tensors) {
    if (name.starts_with(kStreamPrefix)) {
      wanted.emplace(name, Operand{kInt64});
    } else if (const Tensor* value = store.ValueOf(name)) {
      wanted.emplace(name, Operand{value->dtype(), value->shape()});
    } else if (IsStateOfFrozen(name, frozen)) {
      wanted.emplace(name, Operand{tensor.dtype(), tensor.shape()});
    } else if (!wanted.contains(name)) {
      return InvalidArgument("it has '", name, "', but the graph has no such variable. ",
                             "RestoreOptions::only restores a part.");
    }
  }
  return {};
}

Status CheckHas(const TensorFile& file, const Wanted& wanted) {
  for (const auto& [name, type] : wanted) {
    const auto found = file.tensors.find(name);
    if (found == file.tensors.end()) return NotFound("it has no value for '", name, "'");
    const Tensor& tensor = found->second;
    if (tensor.dtype() == type.dtype && tensor.shape().CompatibleWith(type.shape)) continue;
    return InvalidArgument("it has ", tensor.dtype(), tensor.shape(), " for '", name,
                           "', which is ", type.dtype, type.shape);
  }
  return {};
}

// A file need not have master weights. The next step replaces zeros by the weights' own values.
Status AddMissingMasters(const Graph& graph, TensorFile& file) {
  for (const Output& variable : Variables(graph)) {
    const Node& node = *GraphAccess::ValueOf(variable).node;
    if (!node.attrs.contains(kMasterHint) || file.tensors.contains(InfoOf(node).name)) continue;
    Tensor& zeros = file.tensors[InfoOf(node).name];
    WEIR_RETURN_IF_ERROR((zeros = Tensor::Zeros(variable.dtype(), variable.shape())).status());
  }
  return {};
}

Status Restore(const Runtime& runtime, TensorFile& file, const RestoreOptions& options) {
  WEIR_RETURN_IF_ERROR(AddMissingMasters(runtime.graph(), file));
  WEIR_ASSIGN_OR_RETURN(Wanted wanted,
                        WantedBy(runtime, options.only.value_or(Variables(runtime.graph()))));
  WEIR_ASSIGN_OR_RETURN(SavedTables tables,
                        options.only ? SavedTables() : TakeTables(runtime.graph(), file));
  StoreState& store = StoreState::Of(runtime.store());
  Turn turn;
  WEIR_RETURN_IF_ERROR(turn.Take(store.writers));
  const std::scoped_lock lock(store.mutex);
  WEIR_RETURN_IF_ERROR(CheckHas(file, wanted));
  if (!options.only) {
    WEIR_RETURN_IF_ERROR(WantTheRest(file, runtime.graph(), store, wanted));
    WEIR_RETURN_IF_ERROR(CheckHas(file, wanted));
    for (const auto& [node, stream] : store.All<RandomStream>()) stream->position = 0;
    RestoreTables(std::move(tables), store);
  }
  for (const auto& [name, type] : wanted) {
    Tensor& tensor = file.tensors[name];
    if (std::string_view node = name; !options.only && absl::ConsumePrefix(&node, kStreamPrefix)) {
      store.Locked<RandomStream>(node).position = *static_cast<const uint64_t*>(tensor.data());
    } else {
      store.Locked<VariableCell>(name).value = std::move(tensor);
    }
  }
  return {};
}

}  // namespace

Status SaveCheckpoint(const Session& session, const std::filesystem::path& path,
                      const Metadata& metadata) {
  WEIR_RETURN_IF_ERROR(InitializeAllVariables(SessionAccess::RuntimeOf(session)));
  TensorFile file{.metadata = metadata};
  {
    StoreState& store = StoreState::Of(session.store());
    // Only between two steps do the random streams go with the weights.
    Turn turn;
    if (!store.writers.IncludeThisThread()) WEIR_RETURN_IF_ERROR(turn.Take(store.writers));
    WEIR_RETURN_IF_ERROR(AddTables(store, file));
    const std::scoped_lock lock(store.mutex);
    for (const auto& [name, cell] : store.All<VariableCell>()) {
      if (cell->value.ok()) file.tensors.emplace(name, TensorAccess::ReadOnly(cell->value));
    }
    for (const auto& [node, stream] : store.All<RandomStream>()) {
      const auto position = static_cast<int64_t>(stream->position.load());
      if (position != 0) file.tensors[absl::StrCat(kStreamPrefix, node)] = Tensor::Scalar(position);
    }
  }
  // A file without it could never be restored, and must not replace one that can.
  for (const Output& variable : Variables(SessionAccess::RuntimeOf(session)->graph())) {
    const Node& node = *GraphAccess::ValueOf(variable).node;
    if (file.tensors.contains(InfoOf(node).name)) continue;
    return node.Blame(Error(StatusCode::kFailedPrecondition, "it has no value to save"));
  }
  return SaveSafetensors(file, path);
}

Result<Metadata> RestoreCheckpoint(const Session& session, const std::filesystem::path& path,
                                   const RestoreOptions& options) {
  WEIR_ASSIGN_OR_RETURN(TensorFile file, LoadSafetensors(path));
  WEIR_RETURN_IF_ERROR(
      Restore(*SessionAccess::RuntimeOf(session), file, options).WithContext(path.native()));
  return std::move(file.metadata);
}

}  // namespace weir
