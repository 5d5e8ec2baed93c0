// Constants, placeholders, identities and groups.

#include "weir/core/errors.h"
#include "weir/graph/backward.h"
#include "weir/graph/builder.h"
#include "weir/graph/graph.h"
#include "weir/graph/node.h"

namespace weir {
namespace {

Params ParseConst(AttrReader& attrs) {
  auto value = attrs.Get<ConstantPtr>("value");
  if (value != nullptr && attrs.Optional("dtype", value->dtype()) != value->dtype()) {
    attrs.Fail("dtype", absl::StrCat("does not match the value, which is ", value->dtype()));
  }
  return Params::Of(std::move(value));
}

Status InferConst(Inference& node) {
  node.AddOutput(node.params<ConstantPtr>());
  return {};
}

Params ParsePlaceholder(AttrReader& attrs) {
  const Operand declared{attrs.Get<DType>("dtype"), attrs.Optional("shape", Shape::UnknownRank())};
  if (!kAllValues.contains(declared.dtype)) attrs.Fail("dtype", "is not a known dtype");
  if (std::ranges::any_of(declared.shape, [](int64_t size) { return size < kAny; })) {
    attrs.Fail("shape", absl::StrCat("has a negative size: ", declared.shape));
  }
  return Params::Of(declared);
}

Status InferPlaceholder(Inference& node) {
  const auto& declared = node.params<Operand>();
  node.AddOutput(declared.dtype, declared.shape);
  return {};
}

Status InferPlaceholderWithDefault(Inference& node) {
  const Shape& declared = node.params<Operand>().shape;
  if (!declared.CompatibleWith(node.shape(0))) {
    return InvalidArgument("the default does not have the shape ", declared);
  }
  node.AddOutput(node.dtype(0), declared);
  return {};
}

Status InferIdentityN(Inference& node) {
  for (int i = 0; i < node.num_inputs(); ++i) node.AddOutput(node.dtype(i), node.shape(i));
  return {};
}

std::vector<Output> LowerToInputs(const Node& node) {
  std::vector<Output> outputs;
  outputs.reserve(node.inputs.size());
  for (const Value& input : node.inputs) outputs.push_back(input.output());
  return outputs;
}

std::vector<Output> PassGradients(const Backward& op) {
  std::vector<Output> gradients(op.num_inputs());
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.reached(i)) gradients[i] = op.dy(i);
  }
  return gradients;
}

}  // namespace

constexpr OpDef kConstOp = {.name = "Const",
                            .schema = "-> output: dtype; value: tensor",
                            .parse = ParseConst,
                            .infer = InferConst};

constexpr OpDef kPlaceholderOp = {.name = "Placeholder",
                                  .schema = "-> output: dtype; shape: shape = ?",
                                  .parse = ParsePlaceholder,
                                  .infer = InferPlaceholder};

constexpr OpDef kPlaceholderWithDefaultOp = {
    .name = "PlaceholderWithDefault",
    .schema = {"input: dtype -> output: dtype; shape: shape", kAllDTypes},
    .parse = ParsePlaceholder,
    .infer = InferPlaceholderWithDefault,
    .lower = LowerToInputs,
    .gradient = PassGradients};

constexpr OpDef kIdentityOp = {.name = "Identity",
                               .schema = {"input: T -> output: T", kAllValues},
                               .infer = InferLikeInput,
                               .lower = LowerToInputs,
                               .gradient = PassGradients};

constexpr OpDef kIdentityNOp = {.name = "IdentityN",
                                .schema = Schema::Unchecked("input: T... -> output: T..."),
                                .infer = InferIdentityN,
                                .lower = LowerToInputs,
                                .gradient = PassGradients};

constexpr OpDef kNoOp = {
    .name = "NoOp", .schema = "->", .infer = [](Inference&) { return Status(); }};

Output Placeholder(const Graph& graph, std::string_view name, DType dtype, const Shape& shape,
                   std::source_location here) {
  const NameScope outside_any_branch(graph, "");
  GraphAccess::State(graph)->scopes.back().body = 0;
  return AddNode(kPlaceholderOp, {}, {{"dtype", dtype}, {"shape", shape}}, {name, &graph, here});
}

Output PlaceholderWithDefault(const Graph& graph, std::string_view name, const Input& value,
                              const Shape& shape) {
  return AddNode(kPlaceholderWithDefaultOp, {value}, {{"shape", shape}}, {name, &graph});
}

Output Const(const Graph& graph, const Input& value, std::string_view name) {
  Result<Attrs> attrs = ConstAttrs(value);
  const NodeOptions options{name, &graph, GraphAccess::Location(value)};
  return attrs.ok() ? AddNode(kConstOp, {}, std::move(*attrs), options)
                    : FailNode(kConstOp, attrs.status(), options);
}

Output Identity(const Input& x, std::string_view name) {
  return AddNode(kIdentityOp, {x}, {}, {name});
}

Output Group(const Graph& graph, const std::vector<Output>& dependencies, std::string_view name,
             std::source_location here) {
  const ControlScope scope(graph, dependencies);
  return AddNode(kNoOp, {}, {}, {name, &graph, here});
}

}  // namespace weir
