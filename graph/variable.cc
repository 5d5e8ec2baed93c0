#include "weir/graph/variable.h"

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
  return Params::Of(VariableInfo{attrs.Get<std::string>("shared_name"), declared.dtype,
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

constexpr OpDef VariableOp(std::string_view name, std::string_view schema) {
  return {.name = name,
          .schema = Schema::Unchecked(schema),
          .parse = ParseVariable,
          .infer = InferVariable};
}

constexpr OpDef FlagOp(std::string_view name, std::string_view schema) {
  return {.name = name,
          .schema = Schema::Unchecked(schema),
          .infer = InferFlag,
          .no_gradient = "its result is a bool"};
}

constexpr OpDef kVariableOps[] = {
    VariableOp("VariableV2",
               "-> ref: dtype&; shape: shape, container: string = '', shared_name: string = ''"),
    VariableOp(
        "VarHandleOp",
        "-> resource: resource; container: string = '', shared_name: string = '', debug_name: "
        "string = '', dtype: type, shape: shape, allowed_devices: [string] = []"),
    FlagOp("IsVariableInitialized", "ref: dtype& -> is_initialized: bool"),
    FlagOp("VarIsInitializedOp", "resource: resource -> is_initialized: bool"),
    {.name = "ReadVariableOp",
     .schema = {"resource: resource<dtype> -> value: dtype", kAllDTypes},
     .infer = InferLikeInput,
     .lower = [](const Node& node) { return std::vector{node.input(0)}; },
     .gradient = [](const Backward& op) { return std::vector{op.dy()}; }},
};

}  // namespace

std::span<const OpDef> VariableOps() { return kVariableOps; }

bool IsVariable(const Node& node) { return node.op != nullptr && node.op->infer == InferVariable; }

bool IsHandle(const Node& node) { return node.op == &kVariableOps[1]; }

bool AsksIfInitialized(const Node& node) {
  return node.op == &kVariableOps[2] || node.op == &kVariableOps[3];
}

VariableInfo InfoOf(const Node& variable) {
  VariableInfo info = variable.params.as<VariableInfo>();
  if (info.name.empty()) info.name = variable.name;
  return info;
}

Output Variable(const Graph& graph, std::string_view name, const Input& initial_value,
                const VariableOptions& options) {
  const NodeOptions node{name, &graph, GraphAccess::Location(initial_value)};
  if (name.empty())
    return FailNode(kVariableOps[0], InvalidArgument("a variable needs a name"), node);

  // A variable is there before any run, so it waits for nothing and is in no branch.
  const NameScope unordered(graph, "");
  GraphAccess::State(graph)->scopes.back().controls.clear();
  GraphAccess::State(graph)->scopes.back().body = 0;

  const Output* given = GraphAccess::OutputOf(initial_value);
  Output value = given != nullptr ? *given : Const(graph, initial_value);
  if (!value.ok()) return value;
  if (GraphAccess::ValueOf(value).node->graph != GraphAccess::State(graph).get()) {
    return FailNode(kVariableOps[0], InvalidArgument("the initial value is in another graph"),
                    node);
  }
  return AddNode(kVariableOps[0], {},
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
