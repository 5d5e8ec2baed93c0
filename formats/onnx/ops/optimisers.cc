// One step of an optimiser, as a function from the old weights and state to the new.

#include <array>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"

namespace weir::onnx {
namespace {

// The inputs are the rate and the count of steps, then the weights, their gradients, and each of
// `kStates` kinds of state. update(weight, gradient, states) changes the states and gives the
// weight.
template <int kStates>
Lowered ForEachWeight(Call& call, const auto& update) {
  const int count = (call.num_inputs() - 2) / (2 + kStates);
  if (call.num_inputs() != 2 + count * (2 + kStates))
    return InvalidArgument("each weight needs a gradient and ", Counted(kStates, "state"));
  const float decay = call.Float("norm_coefficient", 0);
  std::vector<Output> results(count * (1 + kStates));
  for (int i = 0; i < count; ++i) {
    const Output weight = call.input(2 + i);
    std::array<Output, kStates> states;
    for (int j = 0; j < kStates; ++j) states[j] = call.input(2 + (2 + j) * count + i);
    results[i] = update(weight, call.input(2 + count + i) + weight * decay, states);
    for (int j = 0; j < kStates; ++j) results[(1 + j) * count + i] = states[j];
  }
  return Outputs(results);
}

Output RateFor(Call& call) { return CastTo(call.input(0), call.input(2).dtype()); }
Output StepsFor(Call& call) { return CastTo(call.input(1), call.input(2).dtype()); }

Lowered LowerAdagrad(Call& call) {
  const Output rate = RateFor(call) / (1 + StepsFor(call) * call.Float("decay_factor", 0));
  return ForEachWeight<1>(call, [&](const Output& weight, const Output& gradient, auto& squares) {
    squares[0] = squares[0] + Square(gradient);
    return weight - rate * gradient / (Sqrt(squares[0]) + call.Float("epsilon", 1e-6F));
  });
}

Lowered LowerAdam(Call& call) {
  const float alpha = call.Float("alpha", 0.9F), beta = call.Float("beta", 0.999F);
  const Output steps = StepsFor(call),
               rate =
                   RateFor(call) * Select(Greater(steps, 0),
                                          Sqrt(1 - Pow(beta, steps)) / (1 - Pow(alpha, steps)), 1);
  return ForEachWeight<2>(call, [&](const Output& weight, const Output& gradient, auto& means) {
    means = {means[0] * alpha + gradient * (1 - alpha),
             means[1] * beta + Square(gradient) * (1 - beta)};
    return (weight - rate * means[0] / (Sqrt(means[1]) + call.Float("epsilon", 1e-6F))) *
           (1 - call.Float("norm_coefficient_post", 0));
  });
}

Lowered LowerMomentum(Call& call) {
  const std::string mode = call.Required<std::string>("mode");
  if (mode != "standard" && mode != "nesterov") return InvalidArgument("mode is '", mode, "'");
  const auto alpha = call.Required<float>("alpha"), beta = call.Required<float>("beta");
  return ForEachWeight<1>(call, [&](const Output& weight, const Output& gradient, auto& velocity) {
    velocity[0] =
        velocity[0] * alpha + Select(Greater(StepsFor(call), 0), gradient * beta, gradient);
    return weight -
           RateFor(call) * (mode == "nesterov" ? gradient + velocity[0] * alpha : velocity[0]);
  });
}

constexpr OpRow kOptimiserRows[] = {
    {"ai.onnx.preview.training.Adagrad", {5, kMany}, LowerAdagrad},
    {"ai.onnx.preview.training.Adam", {6, kMany}, LowerAdam},
    {"ai.onnx.preview.training.Momentum", {5, kMany}, LowerMomentum},
};

}  // namespace

std::span<const OpRow> OptimiserRows() { return kOptimiserRows; }

}  // namespace weir::onnx
