#include "weir/session/freeze.h"

#include <algorithm>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "weir/core/errors.h"
#include "weir/core/memory.h"
#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/session/compile/simplify.h"
#include "weir/session/run/initialize.h"
#include "weir/session/run/transaction.h"

namespace weir {
namespace {

// Turns each placeholder for a variable into a constant, with all the values from one instant.
Status ReplaceVariables(const WorkingGraph& working, StoreState& store) {
  const std::scoped_lock lock(store.mutex);
  for (const WorkingGraph::Variable& variable : working.variables) {
    const Node& source = *variable.source;
    if (variable.after.node != nullptr) {
      return source.Blame(InvalidArgument("the outputs write to it, so it cannot be frozen"));
    }
    const Tensor& value = store.Locked<VariableCell>(InfoOf(source).name).value;
    if (!value.ok()) return source.Blame(Error(StatusCode::kFailedPrecondition, "it has no value"));
    WEIR_RETURN_IF_ERROR(CheckFits(source, value, "its value in the store"));
    const Tensor on_host =
        value.device() == kCpu ? TensorAccess::ReadOnly(value) : value.CopyToHost();
    WEIR_RETURN_IF_ERROR(on_host.status());
    WEIR_RETURN_IF_ERROR(ReplaceByConstant(variable, Constant::Of(on_host)));
  }
  return {};
}

// A table that no run has filled keeps what it was loaded with.
Status KeepTableContents(const WorkingGraph& working, StoreState& store) {
  WEIR_ASSIGN_OR_RETURN(const auto tables, store.SnapshotTables());
  for (const Node* node : working.Order()) {
    if (node->op->resource.kind != StoredTable::kKind) continue;
    const auto found = tables.find(ResourceNameOf(node->source->name, node->attrs));
    if (found == tables.end()) continue;
    Node& table = node->graph->node(node->id);
    table.attrs[std::string(kTableKeysHint)] = Constant::Of(found->second.keys);
    table.attrs[std::string(kTableValuesHint)] = Constant::Of(found->second.values);
    WEIR_RETURN_IF_ERROR(ParseAttrs(table));
  }
  return {};
}

// In TensorFlow an op such as ResourceGather takes only a handle, so it is lowered to one that
// takes a tensor.
Status LowerReadersOfHandles(std::span<const Node* const> nodes) {
  for (const Node* ordered : nodes) {
    GraphState& graph = *ordered->graph;
    Node& node = graph.node(ordered->id);
    if (const Control* control = ControlOf(node)) {
      for (const FunctionPtr& function : control->functions) {
        WEIR_ASSIGN_OR_RETURN(const std::vector<const Node*> inner, NodesOf(*function));
        WEIR_RETURN_IF_ERROR(LowerReadersOfHandles(inner));
      }
    }
    if (node.inputs.empty() || node.outputs.size() != 1 || node.op->lower == nullptr) continue;
    if (!IsHandle(*node.inputs[0].node->source)) continue;
    graph.scopes.back().replacing = &node;
    const std::vector<Output> outputs = node.op->lower(node);
    if (outputs.empty()) continue;
    const Output& lowered = outputs[0];
    WEIR_RETURN_IF_ERROR(lowered.status());
    node.op = &kIdentityOp;
    node.op_name = kIdentityOp.name;
    node.attrs = {{"T", lowered.dtype()}};
    node.inputs = {GraphAccess::ValueOf(lowered)};
  }
  return {};
}

Status FoldMergedWeights(const WorkingGraph& working, Runtime& runtime) {
  WorkingGraph merged = {.graph = working.graph};
  for (const Node* node : working.Order()) {
    if (node->attrs.contains(kFoldHint)) merged.fetches.push_back({node});
  }
  const std::vector<Value> sums = merged.fetches;
  WEIR_RETURN_IF_ERROR(Simplify(merged, runtime));
  for (size_t i = 0; i < sums.size(); ++i) {
    const ConstantPtr value = merged.fetches[i].constant();
    if (value == nullptr) continue;  // It follows from an input.
    GraphAccess::State(working.graph)->node(sums[i].node->id).inputs.clear();
    WEIR_RETURN_IF_ERROR(ReplaceByConstant(sums[i], value));
  }
  return {};
}

// ONNX allows any name, and TensorFlow only these characters. In a function it has no '>' either.
std::string NameForTensorFlow(std::string name) {
  const auto is_illegal = [](char c) {
    return !absl::ascii_isalnum(c) && std::string_view("._-/").find(c) == std::string_view::npos;
  };
  std::ranges::replace_if(name, is_illegal, '_');
  name.erase(0, name.find_first_not_of("_-/"));
  return name.empty() ? "node" : name;
}

using Copies = absl::flat_hash_map<const Node*, const Node*>;

Result<FunctionPtr> Publish(const Function& working);

// Adds a node that has nothing left of the working graph or of the user's graph.
Status Publish(const Node& node, std::string name, GraphState& graph, Copies& copies) {
  Node copy = node;
  copy.source = nullptr;
  copy.origin = node.source->origin;
  copy.name = std::move(name);
  // A hint may name a node that is gone. Those of a custom gradient name none.
  std::erase_if(copy.attrs, [](const auto& attr) {
    const std::string& name = attr.first;
    return name.starts_with('_') && name != kMayRoundHint && name != kGradientTypeHint &&
           name != kTableKeysHint && name != kTableValuesHint && name != kModelPathHint &&
           !name.starts_with(kGradientHint);
  });
  for (Value& input : copy.inputs) input.node = copies.at(input.node);
  for (const Node*& control : copy.controls) control = copies.at(control);
  if (const Control* copied = ControlOf(node)) {
    Control control = *copied;
    for (FunctionPtr& function : control.functions) {
      WEIR_ASSIGN_OR_RETURN(function, Publish(*function));
    }
    SetControl(copy, std::move(control));
  }
  copies[&node] = &graph.Add(std::move(copy));
  return {};
}

Result<FunctionPtr> Publish(const Function& working) {
  auto function = std::make_shared<Function>(working.name);
  GraphState& graph = *GraphAccess::State(function->graph);
  Copies copies;
  for (const Value& parameter : working.parameters) {
    copies[parameter.node] = AddParameter(*function, parameter.operand()).node;
  }
  WEIR_ASSIGN_OR_RETURN(const std::vector<const Node*> nodes, NodesOf(working));
  for (const Node* node : nodes) {
    if (copies.contains(node)) continue;
    WEIR_RETURN_IF_ERROR(
        Publish(*node, graph.UniqueName(NameForTensorFlow(node->name)), graph, copies));
  }
  for (const auto& [node, index] : working.results)
    function->results.push_back({copies.at(node), index});
  for (const Node* effect : working.effects) function->effects.push_back(copies.at(effect));
  return function;
}

// Copies what the working graph needs to a graph in which the spec's names are free for it.
Result<Graph> Publish(const WorkingGraph& working, const FreezeSpec& spec) {
  Graph graph;
  GraphState& state = *GraphAccess::State(graph);
  Copies copies;
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    const Value feed = working.feeds[i];
    const Output input = Placeholder(graph, spec.inputs[i].name, feed.dtype(), feed.shape());
    WEIR_RETURN_IF_ERROR(input.status());
    const Node* copy = copies[feed.node] = GraphAccess::ValueOf(input).node;
    const Attrs& given = feed.node->source->attrs;
    if (const auto names = given.find(kSizeNamesHint); names != given.end())
      state.node(copy->id).attrs.insert(*names);
  }
  absl::flat_hash_set<std::string_view> reserved;
  for (const NamedTensor& output : spec.outputs) reserved.insert(output.name);

  for (const Node* node : working.Order()) {
    if (copies.contains(node)) continue;
    std::string name = state.UniqueName(NameForTensorFlow(node->name));
    while (reserved.contains(name)) name = state.UniqueName(absl::StrCat(name, "/value"));
    WEIR_RETURN_IF_ERROR(Publish(*node, std::move(name), state, copies));
  }

  std::vector<Output> checks;
  checks.reserve(working.kept.size() + 1);
  for (const Value& kept : working.kept) checks.push_back(Value{copies.at(kept.node)}.output());
  if (working.last_effect != nullptr)
    checks.push_back(Value{copies.at(working.last_effect)}.output());
  const ControlScope after(graph, checks);
  for (size_t i = 0; i < spec.outputs.size(); ++i) {
    const Value value{copies.at(working.fetches[i].node), working.fetches[i].index};
    WEIR_RETURN_IF_ERROR(Identity(value.output(), spec.outputs[i].name).status());
  }
  return graph;
}

Result<Graph> FreezeIn(const std::shared_ptr<Runtime>& runtime, const FreezeSpec& spec) {
  if (spec.outputs.empty()) return InvalidArgument("a frozen graph needs an output");
  Request request = {.freezes = true};
  for (const NamedTensor& input : spec.inputs) {
    WEIR_ASSIGN_OR_RETURN(request.feeds.emplace_back(), runtime->Resolve(input.tensor));
  }
  for (const NamedTensor& output : spec.outputs) {
    WEIR_ASSIGN_OR_RETURN(request.fetches.emplace_back(), runtime->Resolve(output.tensor));
  }
  WEIR_ASSIGN_OR_RETURN(WorkingGraph working, MakeWorkingGraph(request));
  WEIR_RETURN_IF_ERROR(InitializeAllVariables(runtime));
  WEIR_RETURN_IF_ERROR(ReplaceVariables(working, StoreState::Of(runtime->store())));
  WEIR_RETURN_IF_ERROR(KeepTableContents(working, StoreState::Of(runtime->store())));
  WEIR_RETURN_IF_ERROR(LowerReadersOfHandles(working.Order()));
  WEIR_RETURN_IF_ERROR(FoldMergedWeights(working, *runtime));
  // Keras has its outputs wait for every weight, which would keep one that nothing else reads.
  std::erase_if(working.kept, [](Value value) {
    while (value.node->Is("Identity")) value = value.node->inputs[0];
    return value.node->op == &kConstOp;
  });
  return Publish(working, spec);
}

}  // namespace

Result<Graph> Freeze(const Session& session, const FreezeSpec& spec) {
  const std::shared_ptr<Runtime>& runtime = SessionAccess::RuntimeOf(session);
  return Within(runtime->budget(), [&] { return FreezeIn(runtime, spec); });
}

}  // namespace weir
