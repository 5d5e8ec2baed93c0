// Makes every rank's store follow rank 0's.

#include <mutex>

#include "absl/strings/numbers.h"
#include "weir/core/errors.h"
#include "weir/graph/variable.h"
#include "weir/mpi/job.h"
#include "weir/mpi/survey.h"
#include "weir/ops/random.h"
#include "weir/session/run/initialize.h"

namespace weir::mpi {
namespace {

// 2^64 over the golden ratio. Its multiples are spread evenly over a stream, however many they are.
constexpr uint64_t kStreamSpacing = 0x9E3779B97F4A7C15;

Result<std::vector<VariableInfo>> SharedVariablesOf(const Graph& graph) {
  std::vector<VariableInfo> variables;
  std::vector<Fact> facts;
  for (const Output& output : Variables(graph)) {
    const auto& info = variables.emplace_back(InfoOf(*GraphAccess::ValueOf(output).node));
    const std::string text = absl::StrCat("'", info.name, "' as ", info.dtype, info.shape);
    facts.push_back({text, text});
  }
  WEIR_RETURN_IF_ERROR(CheckAlike("variables", facts));
  for (size_t i = 0; i < variables.size(); ++i) {
    if (variables[i].dtype != kString && variables[i].shape.known()) continue;
    return Unimplemented("a variable must have a known shape and no strings to be broadcast, but ",
                         "the graph has ", facts[i].text);
  }
  return variables;
}

// Gives each variable a value, and returns how far each random stream has got.
Result<Metadata> PrepareToSend(const std::shared_ptr<Runtime>& runtime,
                               std::span<const VariableInfo> variables) {
  WEIR_RETURN_IF_ERROR(InitializeAllVariables(runtime));
  for (const VariableInfo& variable : variables) {
    WEIR_RETURN_IF_ERROR(runtime->store().Get(variable.name).status().WithContext("on rank 0"));
  }
  StoreState& store = StoreState::Of(runtime->store());
  const std::scoped_lock lock(store.mutex);
  Metadata positions;
  for (const Node* node : RandomNodesOf(runtime->graph())) {
    positions[node->name] = absl::StrCat(store.Locked<RandomStream>(node->name).position.load());
  }
  return positions;
}

void PlaceStreams(const Runtime& runtime, const Metadata& positions) {
  StoreState& store = StoreState::Of(runtime.store());
  const std::scoped_lock lock(store.mutex);
  for (const Node* node : RandomNodesOf(runtime.graph())) {
    const auto found = positions.find(node->name);
    uint64_t position = 0;
    if (found == positions.end() || !absl::SimpleAtoi(found->second, &position)) continue;
    const auto& options = node->params.as<RandomOptions>();
    const bool starts_anywhere = position == 0 && options.seed == 0 && options.seed2 == 0;
    store.Locked<RandomStream>(node->name).position =
        starts_anywhere ? 0 : position + Rank() * kStreamSpacing;
  }
}

Status BroadcastOne(const VariableStore& store, const VariableInfo& variable) {
  Tensor buffer;
  if (Rank() == 0) {
    WEIR_ASSIGN_OR_RETURN(const Tensor value, store.Get(variable.name));
    buffer = value.CopyToHost();
  } else {
    buffer = Tensor::Uninitialized(variable.dtype, variable.shape);
  }
  const std::string label = absl::StrCat("the variable '", variable.name, "'");
  WEIR_ASSIGN_OR_RETURN(Delivery value,
                        Perform({Collective::Kind::kBroadcast, label, std::move(buffer)}));
  return Rank() == 0 ? Status() : store.Set(variable.name, std::move(value.data));
}

}  // namespace

Status BroadcastVariables(const Session& session) {
  if (Size() == 1) return CheckJoined();
  const std::shared_ptr<Runtime>& runtime = SessionAccess::RuntimeOf(session);
  WEIR_ASSIGN_OR_RETURN(const std::vector<VariableInfo> variables,
                        SharedVariablesOf(runtime->graph()));
  WEIR_ASSIGN_OR_RETURN(
      const Metadata positions,
      FromFirstRank("random streams",
                    Rank() == 0 ? PrepareToSend(runtime, variables) : Metadata()));
  for (const VariableInfo& variable : variables) {
    WEIR_RETURN_IF_ERROR(BroadcastOne(session.store(), variable));
  }
  if (Rank() != 0) PlaceStreams(*runtime, positions);
  return {};
}

Result<Metadata> RestoreCheckpoint(const Session& session, const std::filesystem::path& path,
                                   const RestoreOptions& options) {
  WEIR_RETURN_IF_ERROR(CheckJoined());
  WEIR_ASSIGN_OR_RETURN(
      Metadata metadata,
      FromFirstRank("checkpoints",
                    Rank() == 0 ? weir::RestoreCheckpoint(session, path, options) : Metadata()));
  WEIR_RETURN_IF_ERROR(BroadcastVariables(session));
  return metadata;
}

}  // namespace weir::mpi
