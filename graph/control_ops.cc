#include "weir/graph/control_ops.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "weir/core/errors.h"

namespace weir {
namespace {

using Kind = Control::Kind;

constexpr std::string_view kRecordedAttr = "weir_recorded";

Status CheckCounts(const Control& control, int num_inputs) {
  const int arguments = num_inputs - control.first_argument();
  for (int i = 0; i < std::ssize(control.functions); ++i) {
    const Function& function = *control.functions[i];
    if (std::ssize(function.parameters) != arguments) {
      return InvalidArgument("it has ", Counted(num_inputs, "input"), ", but '", function.name,
                             "' takes ", Counted(function.parameters.size(), "argument"));
    }
    const int results = !control.is_loop() ? control.num_outputs()
                        : i == 0           ? 1
                                           : arguments + control.recorded;
    if (function.fault.ok() && std::ssize(function.results) != results) {
      return InvalidArgument("'", function.name, "' has ",
                             Counted(function.results.size(), "result"), " but must have ",
                             results);
    }
  }
  return {};
}

std::vector<DType> DTypesOf(std::span<const Value> values) {
  std::vector<DType> dtypes(values.size());
  std::ranges::transform(values, dtypes.begin(), &Value::dtype);
  return dtypes;
}

Status CheckIndex(DType dtype, const Shape& shape) {
  if (dtype == kInt32 && shape.CompatibleWith({})) return {};
  return InvalidArgument("the index must be a scalar int32, not ", dtype, shape);
}

Result<bool> IsTrue(const Tensor& condition) {
  if (condition.shape().rank() != 0) return condition.num_elements() != 0;
  return VisitDType<kOrdered>(condition.dtype(), [&]<typename T>(std::type_identity<T>) {
    const T& value = *static_cast<const T*>(condition.data());
    if constexpr (std::same_as<T, std::string>) {
      return !value.empty();
    } else if constexpr (std::is_arithmetic_v<T>) {
      return value != T();
    } else {
      return static_cast<float>(value) != 0;
    }
  });
}

// A branch that cannot work with these arguments is an error only if it is taken, or if none can.
Result<std::vector<Operand>> InferBranches(const Control& control,
                                           std::span<const Operand> inputs) {
  const Operand& selector = inputs[0];
  if (control.kind == Kind::kCase) WEIR_RETURN_IF_ERROR(CheckIndex(selector.dtype, selector.shape));

  std::optional<std::vector<Operand>> outputs;
  Status error;
  for (const FunctionPtr& branch : control.functions) {
    const Result<std::vector<Operand>> results = InferCall(*branch, inputs.subspan(1));
    if (results.status().code() == StatusCode::kUnimplemented) return results.status();
    if (!results.ok()) {
      if (error.ok()) error = results.status();
      continue;
    }
    if (!outputs) outputs = *results;
    for (size_t i = 0; i < results->size(); ++i) {
      Operand& output = (*outputs)[i];
      const Operand& result = (*results)[i];
      if (output.dtype == kUnknownDType) output = result;
      if (result.dtype == kUnknownDType) continue;  // It has no value in this branch.
      if (result.dtype != output.dtype) {
        return InvalidArgument("result ", i, " is ", output.dtype, " in one branch but ",
                               result.dtype, " in another");
      }
      output.shape = EitherShape(output.shape, result.shape);
    }
  }
  if (!outputs) return error;
  return *std::move(outputs);
}

Params ParseTap(AttrReader& attrs) {
  Tap tap{.result = kPlaceholderOp.parse(attrs).as<Operand>()};
  for (const std::string& text : attrs.Get<std::vector<std::string>>("path")) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(' ', 1));
    Tap::Step& step = tap.path.emplace_back(0, parts.second);
    if (!absl::SimpleAtoi(parts.first, &step.function)) attrs.Fail("path", "is malformed");
  }
  if (tap.path.empty()) attrs.Fail("path", "is empty");
  return Params::Of(std::move(tap));
}

Status InferTap(Inference& node) {
  const Operand& result = node.params<Tap>().result;
  node.AddOutput(result.dtype, result.shape);
  return {};
}

constexpr OpDef kControlOps[] = {
    {.name = "WeirTap",
     .schema = Schema::Unchecked("call: T -> output: dtype; path: [string], shape: shape = ?"),
     .parse = ParseTap,
     .infer = InferTap,
     .no_gradient = "Weir has no second derivatives of If, Case and While"},
    {.name = "WeirNoValue",
     .schema = "-> output: variant",
     .infer =
         [](Inference& node) {
           node.AddOutput(kUnknownDType, Shape::UnknownRank());
           return Status();
         },
     .traits = {.dynamic = true},
     .apply = [](const Params&, std::span<Tensor>, std::span<Tensor>) { return Status(); }},
    {.name = "WeirHasValue",
     .schema = Schema::Unchecked("input: T -> output: bool"),
     .infer =
         [](Inference& node) {
           node.AddOutput(kBool, {});
           return Status();
         },
     .traits = {.dynamic = true},
     .no_gradient = "its result is a bool",
     .apply =
         [](const Params&, std::span<Tensor> inputs, std::span<Tensor> outputs) {
           outputs[0] = Tensor::Scalar(inputs[0].ok());
           return Status();
         }},
};

}  // namespace

constinit const OpDef& kTapOp = kControlOps[0];
constinit const OpDef& kNoValueOp = kControlOps[1];
constinit const OpDef& kHasValueOp = kControlOps[2];

std::span<const OpDef> CallOps() { return kControlOps; }

int Control::num_outputs() const {
  size_t count = is_loop() ? body().results.size() : 0;
  for (size_t i = 0; i < functions.size() && !is_loop(); ++i) {
    count = std::max(count, functions[i]->results.size());
  }
  return static_cast<int>(count);
}

absl::flat_hash_set<Value> ChangedInputs(const Node& node) {
  const Control* control = ControlOf(node);
  if (control == nullptr) {
    const auto written = node.inputs | std::views::take(node.op ? node.op->traits.writes : 0);
    return {written.begin(), written.end()};
  }
  absl::flat_hash_set<Value> changed;
  for (const FunctionPtr& function : control->functions) {
    absl::flat_hash_set<Value> inside;
    for (const Node* other : GraphAccess::State(function->graph)->nodes()) {
      inside.merge(ChangedInputs(*other));
    }
    for (int i = control->first_argument(); const Value& parameter : function->parameters) {
      if (inside.contains(parameter)) changed.insert(node.inputs[i]);
      ++i;
    }
  }
  return changed;
}

const Control* ControlOf(const Node& node) {
  if (node.op == nullptr || node.op->infer != InferControl || !node.fault.ok()) return nullptr;
  const auto& control = node.params.as<Control>();
  return CheckCounts(control, static_cast<int>(node.inputs.size())).ok() ? &control : nullptr;
}

Params ParseControl(AttrReader& attrs) {
  const auto function = [&](std::string_view name) { return attrs.Get<FunctionPtr>(name); };
  if (attrs.op().ends_with("If")) {
    return Params::Of(Control{Kind::kIf, {function("then_branch"), function("else_branch")}});
  }
  if (attrs.op().ends_with("Case")) {
    auto branches = attrs.Get<std::vector<FunctionPtr>>("branches");
    if (branches.empty()) attrs.Fail("branches", "is empty");
    return Params::Of(Control{Kind::kCase, std::move(branches)});
  }
  const auto recorded = attrs.Optional<int64_t>(kRecordedAttr, 0);
  if (!std::in_range<uint16_t>(recorded)) attrs.Fail(kRecordedAttr, "is out of range");
  return Params::Of(
      Control{Kind::kWhile, {function("cond"), function("body")}, static_cast<int>(recorded)});
}

Status InferControl(Inference& node) {
  const auto& control = node.params<Control>();
  WEIR_RETURN_IF_ERROR(CheckCounts(control, node.num_inputs()));
  std::vector<Operand> inputs;
  inputs.reserve(node.num_inputs());
  for (int i = 0; i < node.num_inputs(); ++i) {
    const Tensor* value = node.value(i);
    inputs.push_back({node.dtype(i), node.shape(i), value ? Constant::Of(*value) : nullptr});
  }
  WEIR_ASSIGN_OR_RETURN(
      const std::vector<Operand> outputs,
      control.is_loop() ? StateOf(control, std::move(inputs)) : InferBranches(control, inputs));
  for (const Operand& output : outputs) node.AddOutput(output.dtype, output.shape);
  for (int i = 0; i < control.recorded; ++i) node.AddOutput(kVariant, {});
  return {};
}

const OpDef& ControlOpFor(Kind kind, bool stateful) {
  static constexpr OpDef kRows[][2] = {{ControlOp("StatelessIf"), ControlOp("If")},
                                       {ControlOp("StatelessCase"), ControlOp("Case")},
                                       {ControlOp("StatelessWhile"), ControlOp("While")}};
  return kRows[static_cast<int>(kind)][stateful];
}

Attrs ControlAttrs(const Control& control, std::span<const Value> inputs) {
  const std::vector<FunctionPtr>& functions = control.functions;
  if (control.is_loop()) {
    Attrs attrs = {{"T", DTypesOf(inputs)}, {"cond", functions[0]}, {"body", functions[1]}};
    if (control.recorded != 0) attrs.emplace(kRecordedAttr, int64_t{control.recorded});
    return attrs;
  }
  std::vector<DType> outputs(control.num_outputs(), kUnknownDType);
  for (const FunctionPtr& branch : functions) {
    for (size_t i = 0; i < branch->results.size(); ++i) {
      if (outputs[i] == kUnknownDType) outputs[i] = branch->results[i].dtype();
    }
  }
  Attrs attrs = {{"Tin", DTypesOf(inputs.subspan(1))}, {"Tout", std::move(outputs)}};
  if (control.kind == Kind::kCase) {
    attrs["branches"] = functions;
  } else {
    attrs.insert({{"Tcond", inputs[0].dtype()},
                  {"then_branch", functions[0]},
                  {"else_branch", functions[1]}});
  }
  return attrs;
}

void SetControl(Node& node, Control control) {
  node.attrs = ControlAttrs(control, node.inputs);
  node.params = Params::Of(std::move(control));
}

Result<int> ChooseBranch(Kind kind, int count, const Tensor& selector) {
  if (!kAllDTypes.contains(selector.dtype())) return InvalidArgument("the condition is no tensor");
  if (selector.device() != kCpu) {
    const Tensor copy = selector.CopyToHost();
    return copy.ok() ? ChooseBranch(kind, count, copy) : copy.status();
  }
  if (kind != Kind::kCase) {
    WEIR_ASSIGN_OR_RETURN(const bool holds, IsTrue(selector));
    return holds ? 0 : 1;
  }
  WEIR_RETURN_IF_ERROR(CheckIndex(selector.dtype(), selector.shape()));
  const int32_t index = *static_cast<const int32_t*>(selector.data());
  return index >= 0 && index < count ? index : count - 1;
}

Result<bool> Widen(Operand& state, const Operand& next, int position) {
  if (next.dtype != state.dtype) {
    return InvalidArgument("value ", position, " of the state is ", state.dtype,
                           ", but the body makes it ", next.dtype);
  }
  const Shape shape = EitherShape(state.shape, next.shape);
  return std::exchange(state.shape, shape) != shape;
}

Result<std::vector<Operand>> StateOf(const Control& loop, std::vector<Operand> initial) {
  std::vector<Operand> state = std::move(initial);
  for (int i = 0; i < std::ssize(state); ++i) {
    if (!PassesThrough(loop.body(), i)) state[i].constant = nullptr;
  }
  for (bool widened = true; std::exchange(widened, false);) {
    WEIR_ASSIGN_OR_RETURN(const std::vector<Operand> next, InferCall(loop.body(), state));
    for (int i = 0; i < std::ssize(state); ++i) {
      WEIR_ASSIGN_OR_RETURN(const bool changed, Widen(state[i], next[i], i));
      widened |= changed;
    }
  }
  return state;
}

Attrs TapAttrs(const Tap& tap) {
  std::vector<std::string> path;
  path.reserve(tap.path.size());
  for (const auto& [function, value] : tap.path) path.push_back(absl::StrCat(function, " ", value));
  return {{"path", std::move(path)}, {"dtype", tap.result.dtype}, {"shape", tap.result.shape}};
}

}  // namespace weir
