#include "weir/graph/variable.h"

#include <algorithm>

#include "weir/core/errors.h"
#include "weir/graph/backward.h"
#include "weir/graph/builder.h"
#include "weir/graph/hints.h"
#include "weir/graph/variable_ops.h"

namespace weir {
namespace {

Params ParseVariable(AttrReader& attrs) {
  const auto declared = kPlaceholderOp.parse(attrs).as<Operand>();
  if (declared.dtype == kVariant) attrs.Fail("dtype", "is variant, but a variable holds a tensor");
  return Params::Of(VariableInfo{attrs.Optional<std::string>("shared_name", ""), declared.dtype,
                                 declared.shape, attrs.Optional<std::string>(kInitialValueHint, ""),
                                 attrs.Optional(kTrainableHint, true),
                                 attrs.Optional(kSeldomWrittenHint, false)});
}

Status InferVariable(Inference& node) {
  const auto& info = node.params<VariableInfo>();
  node.AddOutput(info.dtype, info.shape);
  return {};
}

Status InferFlag(Inference& node) {
  node.AddOutput(kBool, {});
  return {};
}

constexpr OpDef VariableOp(std::string_view name) {
  return {.name = name, .arity = 0, .parse = ParseVariable, .infer = InferVariable};
}

constexpr OpDef FlagOp(std::string_view name) {
  return {.name = name, .infer = InferFlag, .no_gradient = "its result is a bool"};
}

constexpr OpDef kOps[] = {
    VariableOp("VariableV2"),
    VariableOp("VarHandleOp"),
    FlagOp("IsVariableInitialized"),
    FlagOp("VarIsInitializedOp"),
    {.name = "ReadVariableOp",
     .types = {{{"dtype", kAllDTypes, {0, 0}}}},
     .infer = InferLikeInput,
     .lower = [](const Node& node) { return std::vector{node.input(0)}; },
     .gradient = [](const Backward& op) { return std::vector{op.dy()}; }},
};

}  // namespace

std::span<const OpDef> VariableOps() { return kOps; }

bool IsVariable(const Node& node) { return node.op != nullptr && node.op->infer == InferVariable; }

bool IsHandle(const Node& node) { return node.op == &kOps[1]; }

bool AsksIfInitialized(const Node& node) { return node.op == &kOps[2] || node.op == &kOps[3]; }

VariableInfo InfoOf(const Node& variable) {
  VariableInfo info = variable.params.as<VariableInfo>();
  if (info.name.empty()) info.name = variable.name;
  return info;
}

Output Variable(const Graph& graph, std::string_view name, const Input& initial_value,
                const VariableOptions& options) {
  const NodeOptions node{name, &graph, GraphAccess::Location(initial_value)};
  if (name.empty()) return FailNode(kOps[0], InvalidArgument("a variable needs a name"), node);

  // A variable is there before any run, so it waits for nothing and is in no branch.
  const NameScope unordered(graph, "");
  GraphAccess::State(graph)->scopes.back().controls.clear();
  GraphAccess::State(graph)->scopes.back().body = 0;

  const Output* given = GraphAccess::OutputOf(initial_value);
  Output value = given != nullptr ? *given : Const(graph, initial_value);
  if (!value.ok()) return value;
  if (GraphAccess::ValueOf(value).node->graph != GraphAccess::State(graph).get()) {
    return FailNode(kOps[0], InvalidArgument("the initial value is in another graph"), node);
  }
  return AddNode(kOps[0], {},
                 {{"dtype", value.dtype()},
                  {"shape", value.shape()},
                  {std::string(kInitialValueHint), value.name()},
                  {std::string(kTrainableHint), options.trainable}},
                 node);
}

std::vector<Output> Variables(const Graph& graph) {
  std::vector<Output> variables;
  for (const Node* node : GraphAccess::State(graph)->nodes()) {
    if (IsVariable(*node) && node->inferred) variables.push_back(Value{node}.output());
  }
  return variables;
}

std::vector<Output> TrainableVariables(const Graph& graph) {
  std::vector<Output> variables = Variables(graph);
  std::erase_if(variables, [](const Output& variable) {
    return !kFloats.contains(variable.dtype()) ||
           !InfoOf(*GraphAccess::ValueOf(variable).node).trainable;
  });
  return variables;
}

}  // namespace weir
