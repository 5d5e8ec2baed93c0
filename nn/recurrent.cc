#include "weir/nn/recurrent.h"

#include "weir/core/errors.h"
#include "weir/nn/shapes.h"
#include "weir/ops/control.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/gradient_rules.h"
#include "weir/ops/list.h"
#include "weir/ops/logic.h"
#include "weir/ops/matmul.h"
#include "weir/ops/rearrange.h"
#include "weir/ops/repeat.h"
#include "weir/ops/reshape.h"
#include "weir/ops/split.h"

namespace weir::nn {

Sequence Recurrent::operator()(const Output& x, const State& state) {
  Sequence sequence{.state = state};
  sequence.outputs = Scoped(x, [&] { return Apply(x, sequence.state); });
  if (!sequence.outputs.ok()) sequence.state.assign(cell_.state_size, sequence.outputs);
  return sequence;
}

Output Recurrent::Apply(const Output& x, State& state) {
  const Shape shape = x.shape();
  if (shape.rank() != 3 || shape[1] == 0) {
    return Fail(absl::StrCat("it needs [batch, time, features] with some time, not ", shape));
  }
  if (state.empty()) {
    state.assign(cell_.state_size, Fill(Stack({SizeAlong(x, 0), units_}), ScalarLike(x, 0)));
  }
  if (std::ssize(state) != cell_.state_size) {
    return Fail(
        absl::StrCat("its state is ", Counted(cell_.state_size, "tensor"), ", not ", state.size()));
  }
  for (Output& part : state) part = EnsureShape(part, {shape[0], units_});

  const int64_t width = cell_.gates * units_;
  Output kernel = Weight("kernel", x.dtype(), {shape[2], width}, options_.initializer);
  if (!kernel.ok()) return kernel;
  const Output recurrent =
      Weight("recurrent_kernel", x.dtype(), {units_, width}, options_.initializer);
  const Output bias = Weight("bias", x.dtype(), {width}, BiasInitializer());

  // The input's share of all the steps is one product, with the time outermost.
  Output shares = BiasAdd(MatMul(AsRows(Transpose(x, {1, 0, 2})), kernel), bias);
  if (!shares.ok()) return shares;
  if (shape[1] != kAny) return Unroll(shares, recurrent, shape[1], state);
  const Output by_step = Reshape(shares, Stack({SizeAlong(x, 1), SizeAlong(x, 0), width}));
  return Loop(EnsureShape(by_step, {kAny, shape[0], width}), recurrent, state);
}

Output Recurrent::Unroll(const Output& shares, const Output& recurrent, int64_t steps,
                         State& state) {
  std::vector<Output> outputs;
  for (const Output& share : Split(shares, static_cast<int>(steps), 0)) {
    state = Step(share, MatMul(state[0], recurrent), state);
    outputs.push_back(state[0]);
  }
  return Stack(outputs, 1);
}

// The loop carries the step's number and the outputs so far, and then the state.
Output Recurrent::Loop(const Output& shares, const Output& recurrent, State& state) {
  const Output steps = SizeAlong(shares, 0), inputs = TensorListFromTensor(shares);
  const ItemType share{shares.dtype(), AxesFrom(shares.shape(), 1)};
  const ItemType output{shares.dtype(), state[0].shape()};
  state.insert(state.begin(), {ZerosLike(steps), TensorListReserve(steps, output)});
  const State last = While(
      state, [&](const State& all) { return Less(all[0], steps); },
      [&](const State& all) {
        State next = Step(TensorListGetItem(inputs, all[0], share), MatMul(all[2], recurrent),
                          {all.begin() + 2, all.end()});
        next.insert(next.begin(), {all[0] + 1, TensorListSetItem(all[1], all[0], next[0])});
        return next;
      });
  state.assign(last.begin() + 2, last.end());
  return Transpose(TensorListStack(last[1], output), {1, 0, 2});
}

Recurrent::State Rnn::Step(const Output& input, const Output& recurrent, const State& /*state*/) {
  return {Tanh(recurrent + input)};
}

Recurrent::State Lstm::Step(const Output& input, const Output& recurrent, const State& state) {
  const std::vector<Output> gates = Split(recurrent + input, 4, 1);
  const Output cell = Sigmoid(gates[1]) * state[1] + Sigmoid(gates[0]) * Tanh(gates[2]);
  return {Sigmoid(gates[3]) * Tanh(cell), cell};
}

Initializer Lstm::BiasInitializer() const {
  return [units = units()](const Graph& graph, std::string_view name, DType dtype, const Shape&) {
    const auto gate = [&](double bias) { return Filled(bias)(graph, name, dtype, {units}); };
    return Concat({gate(0), gate(1), gate(0), gate(0)}, 0);
  };
}

Recurrent::State Gru::Step(const Output& input, const Output& recurrent, const State& state) {
  const Output bias = Weight("recurrent_bias", input.dtype(), {3 * units()}, Filled(0));
  const std::vector<Output> x = Split(input, 3, 1), h = Split(BiasAdd(recurrent, bias), 3, 1);
  const Output reset = Sigmoid(x[0] + h[0]), update = Sigmoid(x[1] + h[1]);
  const Output fresh = Tanh(x[2] + reset * h[2]);
  return {fresh + update * (state[0] - fresh)};
}

}  // namespace weir::nn
