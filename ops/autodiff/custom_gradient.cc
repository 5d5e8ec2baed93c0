#include "weir/ops/autodiff/custom_gradient.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/function.h"
#include "weir/graph/hints.h"
#include "weir/graph/order.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/user_op_table.h"

namespace weir {
namespace {

// A gradient function may use CustomGradient in its turn, even with itself.
constexpr int kHighestRecordedOrder = 4;

// The params of the IdentityN that CustomGradient adds. Its inputs are the ys and then the xs.
struct Custom {
  GradientFunction gradient;
  int num_ys;
};

std::vector<Output> CallCustom(const Backward& op) {
  const auto [gradient, num_ys] = op.params<Custom>();
  const std::vector<Output> dxs = CallUserGradient(op, num_ys, num_ys, gradient);
  std::vector<Output> gradients(num_ys);
  gradients.insert(gradients.end(), dxs.begin(), dxs.end());
  return gradients;
}

const OpDef& CustomOp() {
  static const OpDef op = [] {
    OpDef identity = kIdentityNOp;
    identity.gradient = CallCustom;
    return identity;
  }();
  return op;
}

// A function's parameters are independent, where one x may be computed from another. A gradient
// that is taken through that inside the function would miss it. So such a parameter is put behind a
// node that reads the others and that no gradient can pass. Returns those nodes.
std::vector<const Node*> BarDependencies(const std::vector<Output>& xs,
                                         std::vector<Output>& parameters) {
  std::vector<Value> values(xs.size());
  std::ranges::transform(xs, values.begin(), GraphAccess::ValueOf);
  const std::vector<Output> plain = parameters;
  std::vector<const Node*> bars;
  for (size_t i = 0; i < values.size(); ++i) {
    const int first = std::ranges::min(values, {}, [](Value x) { return x.node->id; }).node->id;
    absl::flat_hash_set<Value> sources;
    PostOrder({&values[i].node, 1}, [&](const Node& node, std::vector<const Node*>& needed) {
      sources.insert(node.inputs.begin(), node.inputs.end());
      if (node.id > first) InputsAndControls(node, needed);
    });
    std::vector<Input> inputs = {plain[i]};
    std::vector<DType> dtypes = {plain[i].dtype()};
    for (size_t j = 0; j < values.size(); ++j) {
      if (!sources.contains(values[j])) continue;
      inputs.emplace_back(plain[j]);
      dtypes.push_back(plain[j].dtype());
    }
    if (inputs.size() == 1) continue;
    parameters[i] = AddNode(kIdentityNOp, inputs,
                            {{"T", dtypes}, {std::string(kGradientTypeHint), std::string("None")}});
    if (parameters[i].ok()) bars.push_back(GraphAccess::ValueOf(parameters[i]).node);
  }
  return bars;
}

// The hints with the nodes that `gradient` makes, for a file. There are none if it fails, which
// Gradients will report.
Attrs Record(const std::vector<Output>& ys, const std::vector<Output>& xs,
             GradientFunction gradient) {
  static thread_local int order = 0;
  if (order == kHighestRecordedOrder) return {};
  ++order;
  const absl::Cleanup leave = [] { --order; };

  auto function = std::make_shared<Function>("gradient");
  const auto parameters_like = [&](const std::vector<Output>& values) {
    std::vector<Output> parameters(values.size());
    std::ranges::transform(values, parameters.begin(), [&](const Output& value) {
      return AddParameter(*function, {value.dtype(), value.shape()}).output();
    });
    return parameters;
  };
  GradientArgs args;
  args.dys = parameters_like(ys);
  args.ys = parameters_like(ys);
  args.xs = parameters_like(xs);
  const std::vector<const Node*> bars = BarDependencies(xs, args.xs);
  const auto dxs = WithoutThrowing([&]() -> Result<std::vector<Output>> { return gradient(args); });
  for (const Node* bar : bars)
    bar->graph->node(bar->id).attrs.erase(std::string(kGradientTypeHint));
  if (!dxs.ok() || dxs->size() > xs.size()) return {};

  std::vector<int64_t> targets;
  for (int64_t position = std::ssize(ys); const Output& dx : *dxs) {
    if (!GraphAccess::IsUnset(dx)) {
      const Value result = function->results.emplace_back(GraphAccess::ValueOf(dx));
      if (!dx.ok() || result.node->graph != GraphAccess::State(function->graph).get()) return {};
      targets.push_back(position);
    }
    ++position;
  }
  return {{std::string(kGradientHint), FunctionPtr(std::move(function))},
          {std::string(kGradientSeedsHint), std::ssize(ys)},
          {std::string(kGradientTargetsHint), std::move(targets)}};
}

// Adds the function's nodes to `graph`, and returns its results.
Result<std::vector<Output>> Inline(const Function& function, const Graph& graph,
                                   absl::FunctionRef<Output(int position)> argument) {
  WEIR_ASSIGN_OR_RETURN(const std::vector<const Node*> nodes, NodesOf(function));
  absl::flat_hash_map<const Node*, Value> copies;  // Of the nodes' first outputs.
  const auto copy_of = [&](Value value) {
    const Value first = copies.at(value.node);
    return Value{first.node, first.index + value.index}.output();
  };
  const auto copies_of = [&](std::span<const Node* const> controls) {
    std::vector<Output> outputs;
    for (const Node* control : controls) outputs.push_back(copy_of({control}));
    return outputs;
  };
  const auto add = [&](const Node& node) {
    const auto parameter = std::ranges::find(function.parameters, Value{&node});
    if (parameter != function.parameters.end()) {
      return argument(static_cast<int>(parameter - function.parameters.begin()));
    }
    if (node.op == nullptr) return Output(node.Blame(Unimplemented("it is an unsupported op")));
    if (!node.fault.ok()) return Output(node.Blame(node.fault));
    std::vector<Input> inputs;
    inputs.reserve(node.inputs.size());
    for (const Value& input : node.inputs) inputs.emplace_back(copy_of(input));
    const ControlScope after(graph, copies_of(node.controls));
    return AddNode(*node.op, inputs, node.attrs, {.graph = &graph, .params = node.params});
  };
  for (const Node* node : nodes) {
    const Output copy = add(*node);
    WEIR_RETURN_IF_ERROR(copy.status());
    copies[node] = GraphAccess::ValueOf(copy);
  }
  const ControlScope after(graph, copies_of(function.effects));
  std::vector<Output> results;
  results.reserve(function.results.size());
  for (const Value& result : function.results) results.push_back(Identity(copy_of(result)));
  return results;
}

Result<std::vector<Output>> ApplyRecorded(const Backward& op) {
  AttrReader attrs(op.node().attrs);
  if (!attrs.all().contains(kGradientHint)) {
    return InvalidArgument("its custom gradient '",
                           attrs.Optional<std::string>(kGradientTypeHint, ""),
                           "' was not saved with it");
  }
  const auto function = attrs.Get<FunctionPtr>(kGradientHint);
  const auto seeds = attrs.Get<int64_t>(kGradientSeedsHint);
  const auto targets = attrs.Get<std::vector<int64_t>>(kGradientTargetsHint);
  WEIR_RETURN_IF_ERROR(attrs.status());
  const int count = op.num_inputs(), parameters = static_cast<int>(function->parameters.size());
  const auto is_input = [&](int64_t position) { return 0 <= position && position < count; };
  if (op.num_outputs() != count || seeds < 0 || seeds > std::min(count, parameters) ||
      parameters - seeds > count || targets.size() != function->results.size() ||
      !std::ranges::all_of(targets, is_input)) {
    return InvalidArgument("its custom gradient does not give one tensor for each input");
  }
  const auto argument = [&](int position) {
    if (position < seeds) return op.dy(position);
    const int input = count - parameters + position;
    return input < seeds ? op.y(input) : op.x(input);
  };
  WEIR_ASSIGN_OR_RETURN(const std::vector<Output> results,
                        Inline(*function, GraphAccess::GraphOf(op.node()), argument));
  std::vector<Output> gradients(count);
  for (size_t i = 0; i < targets.size(); ++i) gradients[targets[i]] = results[i];
  return gradients;
}

std::vector<Output> RecordedGradient(const Backward& op) {
  const Result<std::vector<Output>> gradients = ApplyRecorded(op);
  return gradients.ok() ? *gradients : std::vector(op.num_inputs(), Output(gradients.status()));
}

// TensorFlow's swish has a custom gradient only to save memory, and it is in many frozen graphs,
// which have no gradient functions.
bool IsSwish(const Node& node) {
  if (node.op != &kIdentityNOp || node.inputs.size() < 2 || !node.inputs[0].node->Is("Mul")) {
    return false;
  }
  const std::vector<Value>& factors = node.inputs[0].node->inputs;
  return factors.size() == 2 && factors[0] == node.inputs[1] && factors[1].node->Is("Sigmoid");
}

}  // namespace

GradientRule RuleOf(const Node& node) {
  const auto type = AttrReader(node.attrs).Optional<std::string>(kGradientTypeHint, "");
  if (type.empty() || type == node.op_name || node.op == &CustomOp()) return node.op->gradient;
  if (node.attrs.contains(kGradientHint)) return RecordedGradient;
  if (IsSwish(node)) return node.op->gradient;
  // This is how TensorFlow 1 lets a gradient straight through an op such as Round.
  const bool straight =
      type == kIdentityOp.name && node.inputs.size() == 1 && node.outputs.size() == 1;
  return straight ? kIdentityOp.gradient : RecordedGradient;
}

std::vector<Output> CustomGradient(const std::vector<Output>& ys, const std::vector<Output>& xs,
                                   GradientFunction gradient, std::source_location here) {
  const int num_ys = static_cast<int>(ys.size());
  if (gradient == nullptr) {
    return std::vector(num_ys, Output(InvalidArgument("CustomGradient: the function is null")));
  }
  std::vector<Input> inputs;
  std::vector<DType> dtypes;
  for (const std::vector<Output>* list : {&ys, &xs}) {
    for (const Output& output : *list) {
      inputs.emplace_back(output);
      dtypes.push_back(output.dtype());
    }
  }
  Attrs attrs = std::ranges::count(dtypes, kUnknownDType) == 0 ? Record(ys, xs, gradient) : Attrs();
  attrs.insert({{"T", dtypes}, {std::string(kGradientTypeHint), std::string("CustomGradient")}});
  return AllOutputs(AddNode(CustomOp(), inputs, std::move(attrs),
                            {.here = here, .params = Params::Of(Custom{gradient, num_ys})}),
                    num_ys);
}

}  // namespace weir
