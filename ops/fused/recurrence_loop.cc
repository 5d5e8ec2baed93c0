#include "weir/ops/fused/recurrence_loop.h"

#include "weir/ops/control.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/recurrence.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/list.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/ops/matmul.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/split.h"

namespace weir {
namespace {

using Operands = RecurrenceInputs;
using CellState = std::vector<Output>;  // The result, and then an LSTM's cells.

class CellStep {
 public:
  explicit CellStep(const Node& node) : node_(node), params_(node.params.as<RecurrenceParams>()) {}

  CellState operator()(const Output& input, const CellState& state) const {
    const Output recurrent = Times(state[0], Operands::kWeights);
    if (params_.cell == Cell::kPlain) return {Gate(0, input + recurrent)};
    return params_.cell == Cell::kGru ? Gru(Split(input, 3, 1), Split(recurrent, 2, 1), state[0])
                                      : Lstm(Split(input + recurrent, 4, 1), state[1]);
  }

 private:
  bool has_extra() const { return node_.inputs[Operands::kExtra].shape().num_elements() != 0; }

  Output Times(const Output& x, int weights) const {
    return MatMul(x, node_.input(weights), {.transpose_b = true});
  }

  Output Gate(int which, Output x) const {
    const auto& [name, alpha, beta] = params_.activations[which];
    if (params_.clip > 0 && which < 2) x = ClipByValue(x, -params_.clip, params_.clip);
    return FindGateFunction(name)->compose(x, alpha, beta);
  }

  CellState Gru(const std::vector<Output>& inputs, const std::vector<Output>& recurrent,
                const Output& state) const {
    const Output update = Gate(0, inputs[0] + recurrent[0]),
                 reset = Gate(0, inputs[1] + recurrent[1]);
    Output memory = Times(params_.linear_before_reset ? state : state * reset, Operands::kOwn);
    if (has_extra()) memory = memory + node_.input(Operands::kExtra);
    const Output candidate =
        Gate(1, inputs[2] + (params_.linear_before_reset ? memory * reset : memory));
    return {(1 - update) * candidate + update * state};
  }

  CellState Lstm(const std::vector<Output>& sums, const Output& cells) const {
    const std::vector<Output> peepholes =
        has_extra() ? Split(node_.input(Operands::kExtra), 3, 0) : std::vector<Output>();
    const auto gate = [&](int i, const Output& seen) {
      return Gate(0, has_extra() ? sums[i] + peepholes[i] * seen : sums[i]);
    };
    const Output input = gate(0, cells), forget = params_.input_forget ? 1 - input : gate(2, cells);
    const Output next = forget * cells + input * Gate(1, sums[3]);
    return {gate(1, next) * Gate(2, next), next};
  }

  const Node& node_;
  const RecurrenceParams& params_;
};

}  // namespace

std::vector<Output> RecurrenceAsLoop(const Node& node) {
  const auto& params = node.params.as<RecurrenceParams>();
  const Output gates = node.input(Operands::kGates), steps = SizeAlong(gates, 0),
               inputs = TensorListFromTensor(gates);
  const bool has_lengths = node.inputs[Operands::kLengths].shape().num_elements() != 0;
  const Output lengths = has_lengths ? ExpandDims(node.input(Operands::kLengths), 1) : Output();
  const ItemType input = {gates.dtype(), gates.shape().has_rank() ? AxesFrom(gates.shape(), 1)
                                                                  : Shape{kAny, kAny}},
                 result = {gates.dtype(), node.outputs[1].shape};

  // The loop carries the count and the results so far, and then the state.
  std::vector<Output> all = {ZerosLike(steps), TensorListReserve(steps, result),
                             EnsureShape(node.input(Operands::kState), result.shape)};
  if (params.cell == Cell::kLstm)
    all.push_back(EnsureShape(node.input(Operands::kOwn), result.shape));
  all = While(
      all, [&](const std::vector<Output>& now) { return Less(now[0], steps); },
      [&](const std::vector<Output>& now) {
        const Output time = params.reverse ? steps - 1 - now[0] : now[0];
        CellState next =
            CellStep(node)(TensorListGetItem(inputs, time, input), {now.begin() + 2, now.end()});
        const auto unless_over = [&](const Output& value, const Input& otherwise) {
          return EnsureShape(has_lengths ? Select(Less(time, lengths), value, otherwise) : value,
                             result.shape);
        };
        const Output results = TensorListSetItem(now[1], time, unless_over(next[0], 0));
        for (size_t i = 0; i < next.size(); ++i) next[i] = unless_over(next[i], now[i + 2]);
        next.insert(next.begin(), {now[0] + 1, results});
        return next;
      });
  all.erase(all.begin());
  all[0] = EnsureShape(TensorListStack(all[0], result), node.outputs[0].shape);
  for (size_t i = 1; has_lengths && i < all.size(); ++i)
    all[i] = Select(Equal(lengths, 0), 0, all[i]);
  return all;
}

}  // namespace weir
