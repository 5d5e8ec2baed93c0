#include "weir/ops/fused/recurrence.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "weir/core/errors.h"
#include "weir/graph/builder.h"
#include "weir/graph/node.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/families.h"
#include "weir/ops/fused/recurrence_loop.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/op_rows.h"

namespace weir {
namespace {

using enum RecurrenceInputs::Position;

// A formula over `x`, `a` and `b`, through which NaN passes.
#define WEIR_FORMULA(formula) \
  [](double x, [[maybe_unused]] double a, [[maybe_unused]] double b) -> double { return formula; }

// The same from ops.
#define WEIR_OPS(formula) \
  [](const Output& x, [[maybe_unused]] double a, [[maybe_unused]] double b) { return formula; }

constexpr GateFunction kFunctions[] = {
    {"Affine", WEIR_FORMULA(a* x + b), WEIR_OPS(x* a + b), 1, 0},
    {"Elu", WEIR_FORMULA(x < 0 ? a * std::expm1(x) : x),
     WEIR_OPS(Select(Less(x, 0), Elu(x) * a, x)), 1},
    {"HardSigmoid", WEIR_FORMULA(std::clamp(a* x + b, 0.0, 1.0)),
     WEIR_OPS(ClipByValue(x* a + b, 0, 1)), 0.2F, 0.5F},
    {"LeakyRelu",
     WEIR_FORMULA(x < 0 ? a * x : x),
     WEIR_OPS(Select(Less(x, 0), x* a, x)),
     0.01F,
     {},
     true},
    {"Relu", WEIR_FORMULA(x < 0 ? 0 : x), WEIR_OPS(Relu(x)), {}, {}, true},
    {"ScaledTanh", WEIR_FORMULA(a* std::tanh(b* x)), WEIR_OPS(Tanh(x* b) * a), 1, 1},
    {"Sigmoid", WEIR_FORMULA(1 / (1 + std::exp(-x))), WEIR_OPS(Sigmoid(x)), {}, {}, true},
    {"Softplus",
     WEIR_FORMULA(std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)))),
     WEIR_OPS(Softplus(x)),
     {},
     {},
     true},
    {"Softsign", WEIR_FORMULA(x / (1 + std::abs(x))), WEIR_OPS(Softsign(x))},
    {"Tanh", WEIR_FORMULA(std::tanh(x)), WEIR_OPS(Tanh(x)), {}, {}, true},
    {"ThresholdedRelu", WEIR_FORMULA(x <= a ? 0 : x), WEIR_OPS(Select(LessEqual(x, a), 0, x)), 1},
};

#undef WEIR_FORMULA
#undef WEIR_OPS

template <Cell kCell>
Params Parse(AttrReader& attrs) {
  RecurrenceParams params{{.clip = attrs.Get<float>("clip"),
                           .reverse = attrs.Get<bool>("reverse"),
                           .input_forget = attrs.Get<bool>("input_forget"),
                           .linear_before_reset = attrs.Get<bool>("linear_before_reset")},
                          kCell};
  std::vector<std::string> usual = {"Sigmoid", "Tanh", "Tanh"};
  if (kCell != Cell::kLstm) usual.pop_back();
  if (kCell == Cell::kPlain) usual.erase(usual.begin());
  auto names = attrs.Get<std::vector<std::string>>("activations");
  auto alphas = attrs.Get<std::vector<float>>("alphas");
  auto betas = attrs.Get<std::vector<float>>("betas");
  if (names.empty()) names = usual;
  if (names.size() != usual.size()) {
    attrs.Fail("activations", absl::StrCat("must have ", Counted(usual.size(), "name")));
  }
  alphas.resize(names.size());
  betas.resize(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (FindGateFunction(names[i]) == nullptr) {
      attrs.Fail("activations", absl::StrCat("has '", names[i], "', which is no activation"));
    }
    params.activations.push_back({names[i], alphas[i], betas[i]});
  }
  return Params::Of(std::move(params));
}

Status Expect(const Inference& node, int input, std::string_view name, const Shape& wanted) {
  const Shape& shape = node.shape(input);
  const bool optional = input == kExtra || input == kLengths;
  if (shape.CompatibleWith(wanted) || (optional && shape.CompatibleWith({0}))) return {};
  return InvalidArgument("the ", name, " must have the shape ", wanted, ", not ", shape);
}

Status InferRecurrence(Inference& node) {
  const Cell cell = node.params<RecurrenceParams>().cell;
  WEIR_RETURN_IF_ERROR(Expect(node, kGates, "input", {kAny, kAny, kAny}));
  WEIR_RETURN_IF_ERROR(Expect(node, kWeights, "weights", {kAny, kAny}));
  const int64_t steps = node.shape(kGates)[0];
  Shape state = {node.shape(kGates)[1], node.shape(kWeights)[1]};
  WEIR_RETURN_IF_ERROR(Expect(node, kState, "initial state", state));
  WEIR_ASSIGN_OR_RETURN(state, Merge(state, node.shape(kState)));
  const int64_t batch = state[0], hidden = state[1];

  WEIR_ASSIGN_OR_RETURN(const int64_t width, MultiplySizes(hidden, GatesOf(cell)));
  const int64_t gates_alone = hidden == kAny ? kAny : width - hidden;
  WEIR_RETURN_IF_ERROR(Expect(node, kGates, "input", {steps, batch, width}));
  WEIR_RETURN_IF_ERROR(
      Expect(node, kWeights, "weights", {cell == Cell::kGru ? gates_alone : width, hidden}));
  WEIR_RETURN_IF_ERROR(Expect(node, kLengths, "lengths", {batch}));
  if (cell == Cell::kLstm) {
    WEIR_RETURN_IF_ERROR(Expect(node, kExtra, "peepholes", {gates_alone}));
    WEIR_RETURN_IF_ERROR(Expect(node, kOwn, "initial cells", state));
  } else if (cell == Cell::kGru) {
    WEIR_RETURN_IF_ERROR(Expect(node, kExtra, "candidate's bias", {hidden}));
    WEIR_RETURN_IF_ERROR(Expect(node, kOwn, "candidate's weights", {hidden, hidden}));
  }
  node.AddOutput(node.dtype(kGates), {steps, batch, hidden});
  node.AddOutput(node.dtype(kGates), state);
  if (cell == Cell::kLstm) node.AddOutput(node.dtype(kGates), state);
  return {};
}

template <Cell kCell>
constexpr OpDef RecurrenceOp(std::string_view name, std::string_view schema) {
  return {.name = name,
          .schema = {schema, kFloats},
          .parse = Parse<kCell>,
          .infer = InferRecurrence,
          .gradient = [](const Backward& op) { return Through(op, RecurrenceAsLoop); }};
}

// In the order of Cell.
#define WEIR_ATTRS                                                                           \
  "activations: [string] = [], alphas: [float] = [], betas: [float] = [], clip: float = 0, " \
  "reverse: bool = false, input_forget: bool = false, linear_before_reset: bool = false"

constexpr OpDef kRecurrenceOps[] = {
    RecurrenceOp<Cell::kPlain>("WeirRnn",
                               "gates: T, weights: T, state: T, extra: T, lengths: int32 -> "
                               "output: T, last_state: T; " WEIR_ATTRS),
    RecurrenceOp<Cell::kGru>("WeirGru",
                             "gates: T, weights: T, state: T, extra: T, lengths: int32, bias: T -> "
                             "output: T, last_state: T; " WEIR_ATTRS),
    RecurrenceOp<Cell::kLstm>("WeirLstm",
                              "gates: T, weights: T, state: T, extra: T, lengths: int32, cell: T "
                              "-> output: T, last_state: T, last_cell: T; " WEIR_ATTRS)};

}  // namespace

std::span<const OpDef> RecurrenceOps() { return kRecurrenceOps; }

const GateFunction* FindGateFunction(std::string_view name) {
  const auto* found = std::ranges::find_if(kFunctions, [&](const GateFunction& function) {
    return absl::EqualsIgnoreCase(function.name, name);
  });
  return found == std::end(kFunctions) ? nullptr : found;
}

std::vector<Output> Recurrence(Cell cell, const RecurrenceInputs& inputs,
                               const RecurrenceOptions& options) {
  const auto optional = [](const Output& input, DType dtype) {
    return GraphAccess::IsUnset(input) ? Input(Tensor::Zeros(dtype, {0})) : Input(input);
  };
  std::vector<Input> all = {inputs.gates, inputs.weights, inputs.state,
                            optional(inputs.extra, inputs.gates.dtype()),
                            optional(inputs.lengths, kInt32)};
  if (cell != Cell::kPlain) all.emplace_back(inputs.own);

  std::vector<std::string> names;
  std::vector<float> alphas, betas;
  for (const auto& [name, alpha, beta] : options.activations) {
    names.push_back(name);
    alphas.push_back(alpha);
    betas.push_back(beta);
  }
  Attrs attrs = {{"activations", names},
                 {"alphas", alphas},
                 {"betas", betas},
                 {"clip", options.clip},
                 {"reverse", options.reverse},
                 {"input_forget", options.input_forget},
                 {"linear_before_reset", options.linear_before_reset}};
  return AllOutputs(AddNode(kRecurrenceOps[static_cast<int>(cell)], all, std::move(attrs)),
                    cell == Cell::kLstm ? 3 : 2);
}

}  // namespace weir
