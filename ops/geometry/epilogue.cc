#include "weir/ops/geometry/epilogue.h"

#include <algorithm>

#include "weir/ops/elementwise.h"

namespace weir {
namespace {

struct NamedActivation {
  std::string_view op;
  Activation activation;
};

constexpr NamedActivation kActivations[] = {
    {"Relu", Activation::kRelu},
    {"Relu6", Activation::kRelu6},
    {"LeakyRelu", Activation::kLeakyRelu},
    {"Elu", Activation::kElu},
    {"Sigmoid", Activation::kSigmoid},
    {"Tanh", Activation::kTanh},
    {"_Swish", Activation::kSwish},
    {"WeirGelu", Activation::kGelu},
    {"WeirGeluTanh", Activation::kGeluTanh},
    {"_Saturate", Activation::kSaturate},
    {"_HardSwish", Activation::kHardSwish},
};

// Takes an addition to `result` into the epilogue, if its other term is a bias or a residual.
bool TakeAddition(const Problem& problem, const Operation& operation, int result,
                  Epilogue& epilogue) {
  const bool bias_add =
      operation.op == "BiasAdd" && operation.params.as<BiasAddOptions>().format == kNHWC;
  if (!bias_add && operation.op != "AddV2") return false;
  const int term = operation.inputs[operation.inputs[0] == result ? 1 : 0];
  const Shape& shape = problem.operands[result].shape;
  const Shape& term_shape = problem.operands[term].shape;
  if (term >= problem.num_inputs || problem.operands[operation.outputs[0]].shape != shape) {
    return false;
  }
  const int64_t channels = shape[shape.rank() - 1];
  const bool per_channel = term_shape.rank() > 0 && term_shape[term_shape.rank() - 1] == channels &&
                           term_shape.num_elements() == channels;
  if (per_channel && !epilogue.bias) {
    epilogue.bias = term;
  } else if (term_shape.num_elements() == shape.num_elements() && !epilogue.residual) {
    epilogue.residual = term;
  } else {
    return false;
  }
  return true;
}

}  // namespace

Activation ActivationOf(std::string_view op) {
  const auto* found = std::ranges::find(kActivations, op, &NamedActivation::op);
  return found == std::end(kActivations) ? Activation::kNone : found->activation;
}

std::optional<Epilogue> EpilogueOf(const Problem& problem, std::span<const Operation> operations) {
  Epilogue epilogue;
  int result = operations.front().outputs[0];
  for (const Operation& operation : operations.subspan(1)) {
    if (epilogue.activation != Activation::kNone) return std::nullopt;
    epilogue.activation = ActivationOf(operation.op);
    if (epilogue.activation == Activation::kLeakyRelu) {
      epilogue.alpha = operation.params.as<LeakyReluOptions>().alpha;
    }
    if (epilogue.activation == Activation::kNone &&
        !TakeAddition(problem, operation, result, epilogue)) {
      return std::nullopt;
    }
    result = operation.outputs[0];
  }
  return epilogue;
}

}  // namespace weir
