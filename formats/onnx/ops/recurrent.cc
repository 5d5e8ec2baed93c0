// LSTM, GRU and RNN. Each direction is a matrix product over all the steps, and then a recurrence.

#include <array>
#include <string>
#include <vector>

#include "weir/formats/onnx/ops/arrays.h"
#include "weir/formats/onnx/ops/op_table.h"
#include "weir/ops/fused/recurrence.h"
#include "weir/ops/matmul.h"

namespace weir::onnx {
namespace {

enum Position : uint8_t {
  kInput,
  kInputWeights,
  kStateWeights,
  kBiases,
  kLengths,
  kState,
  kCells,
  kPeepholes
};

// Those of all the directions. Each takes from the lists of numbers only what it has a use for.
Result<std::vector<GateActivation>> ReadActivations(Call& call) {
  const auto alphas = call.Optional<std::vector<float>>("activation_alpha", {});
  const auto betas = call.Optional<std::vector<float>>("activation_beta", {});
  const auto take = [](std::optional<float> usual, const std::vector<float>& given, size_t& next) {
    return !usual ? 0 : next < given.size() ? given[next++] : *usual;
  };
  size_t next_alpha = 0, next_beta = 0;
  std::vector<GateActivation> activations;
  for (const std::string& name : call.Optional<std::vector<std::string>>("activations", {})) {
    const GateFunction* function = FindGateFunction(name);
    if (function == nullptr) return Unimplemented("with the activation '", name, "'");
    activations.push_back(
        {name, take(function->alpha, alphas, next_alpha), take(function->beta, betas, next_beta)});
  }
  return activations;
}

// A layer's inputs with the steps first and the batch next, whatever its layout.
class Layer {
 public:
  Layer(const Call& call, Cell cell, int64_t hidden, int directions, bool batch_first)
      : call_(call),
        cell_(cell),
        hidden_(hidden),
        width_(hidden * GatesOf(cell)),
        directions_(directions),
        batch_first_(batch_first),
        x_(Swapped(Widened(Knowing(call.input(kInput), Shape::UnknownSizes(3))))) {}

  // The results of Recurrence for one direction.
  std::vector<Output> Run(int direction, const RecurrenceOptions& options) const {
    const auto part = [&](Position input, const Shape& shape) {
      return Part(Widened(call_.input(input)), direction, shape);
    };
    RecurrenceInputs inputs{
        .gates = BatchMatMul(x_, part(kInputWeights, {width_, kAny}), {.transpose_b = true}),
        .weights = part(kStateWeights, {width_, hidden_}),
        .state = Initial(kState, direction),
        .lengths = call_.has(kLengths) ? CastTo(call_.input(kLengths), kInt32) : Output()};

    const int64_t candidate = width_ - hidden_;
    if (call_.has(kBiases)) {
      const Output biases = part(kBiases, {2 * width_});
      Output of_state = SliceAlong(biases, 0, width_, kEnd);
      if (cell_ == Cell::kGru && options.linear_before_reset) {
        inputs.extra = SliceAlong(of_state, 0, candidate, kEnd);
        of_state = Pad(SliceAlong(of_state, 0, 0, candidate), {{0, hidden_}});
      }
      inputs.gates = BiasAdd(inputs.gates, SliceAlong(biases, 0, 0, width_) + of_state);
    }
    if (cell_ == Cell::kGru) {
      inputs.own = SliceAlong(inputs.weights, 0, candidate, kEnd);
      inputs.weights = SliceAlong(inputs.weights, 0, 0, candidate);
    } else if (cell_ == Cell::kLstm) {
      inputs.own = Initial(kCells, direction);
      if (call_.has(kPeepholes)) inputs.extra = part(kPeepholes, {3 * hidden_});
    }
    return Recurrence(cell_, inputs, options);
  }

  // Output `index` of the node, from that of each direction.
  Output Joined(int index, const std::vector<Output>& parts) const {
    const int axis = index == 0 ? 1 : 0;
    const Output joined = parts.size() == 1 ? ExpandDims(parts[0], axis) : Stack(parts, axis);
    return CastTo(batch_first_ ? MoveAxis(joined, axis + 1, 0) : joined,
                  call_.input(kInput).dtype());
  }

 private:
  Output Swapped(const Output& x) const { return batch_first_ ? Transpose(x, {1, 0, 2}) : x; }

  // One direction's part of `all`, which must have this shape.
  Output Part(const Output& all, int direction, const Shape& shape) const {
    const Output checked = Knowing(all, WithAxis(shape, 0, directions_));
    return Squeeze(directions_ == 1 ? checked : SliceAlong(checked, 0, direction, direction + 1),
                   {0});
  }

  Output Initial(Position input, int direction) const {
    if (call_.has(input)) {
      return Part(Swapped(Widened(call_.input(input))), direction, {kAny, hidden_});
    }
    return Filled(call_, Join({Dim(x_, 1), call_.Scalar(hidden_)}), Tensor::Zeros(x_.dtype(), {}));
  }

  const Call& call_;
  Cell cell_;
  int64_t hidden_;
  int64_t width_;
  int directions_;
  bool batch_first_;
  Output x_;
};

template <Cell kCell>
Lowered LowerRecurrent(Call& call) {
  constexpr int64_t kMostUnits = int64_t{1} << 30;
  const Shape weights = call.input(kStateWeights).shape();
  const int64_t hidden = call.Int("hidden_size", weights.rank() == 3 ? weights[2] : kAny);
  if (hidden < 1 || hidden > kMostUnits) {
    return InvalidArgument("hidden_size is ", hidden, ", not in [1, ", kMostUnits, "]");
  }
  const std::string direction = call.String("direction", "forward");
  const int directions = direction == "bidirectional" ? 2 : 1;
  if (directions == 1 && direction != "forward" && direction != "reverse") {
    return InvalidArgument("the direction is '", direction,
                           "' but must be forward, reverse or bidirectional");
  }
  WEIR_ASSIGN_OR_RETURN(std::vector<GateActivation> activations, ReadActivations(call));
  // RNN's default has an activation for each of two directions, and some exporters write that out.
  if (kCell == Cell::kPlain && activations.size() == 2) activations.resize(directions);
  if (activations.size() % directions != 0) {
    return InvalidArgument("the two directions must have as many activations");
  }
  RecurrenceOptions options{
      .clip = call.Float("clip", 0),
      .input_forget = kCell == Cell::kLstm && call.Flag("input_forget"),
      .linear_before_reset = kCell == Cell::kGru && call.Flag("linear_before_reset")};

  const Layer layer(call, kCell, hidden, directions, call.Flag("layout"));
  std::array<std::vector<Output>, 3> parts;
  for (int i = 0; i < directions; ++i) {
    const int64_t each = std::ssize(activations) / directions;
    options.activations.assign(activations.begin() + i * each,
                               activations.begin() + (i + 1) * each);
    options.reverse = i == 1 || direction == "reverse";
    const std::vector<Output> results = layer.Run(i, options);
    for (size_t k = 0; k < results.size(); ++k) parts[k].push_back(results[k]);
  }
  Outputs outputs;
  for (int k = 0; k < std::ssize(parts) && !parts[k].empty(); ++k) {
    outputs.push_back(layer.Joined(k, parts[k]));
  }
  return outputs;
}

constexpr OpRow kRecurrentRows[] = {
    {"GRU", {3, 6}, LowerRecurrent<Cell::kGru>},
    {"LSTM", {3, 8}, LowerRecurrent<Cell::kLstm>},
    {"RNN", {3, 6}, LowerRecurrent<Cell::kPlain>},
};

}  // namespace

std::span<const OpRow> RecurrentRows() { return kRecurrentRows; }

}  // namespace weir::onnx
