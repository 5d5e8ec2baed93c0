// The recurrent ops, against ONNX's equations taken one number at a time.

#include "weir/ops/fused/recurrence.h"

#include <gtest/gtest.h>
// It needs gtest.h first.
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cmath>

#include "tests/ops/any_window.h"
#include "weir/tests/testing.h"

namespace weir::kernel_testing {
namespace {

using Recurrences = OpTest;
using Units = std::vector<double>;

// All the numbers are positive, so that no sum cancels.
struct Layer {
  static Layer Any(Cell cell) {
    const DType dtype = *rc::gen::element(kFloat32, kFloat32, kFloat64);
    const int64_t steps = Between(0, 4), batch = Between(1, 3), hidden = Between(1, 19);
    const int64_t width = GatesOf(cell) * hidden;
    const auto any = [&](const Shape& shape, double most) {
      return Random(dtype, shape, most / 8, most, static_cast<int>(Between(0, 1000)));
    };
    const auto maybe = [](int64_t size) { return Shape{*rc::gen::element<int64_t>(0, size)}; };
    const double weight = 0.4 / static_cast<double>(hidden);
    Layer layer{cell,
                any({steps, batch, width}, 0.4),
                any({cell == Cell::kGru ? 2 * hidden : width, hidden}, weight),
                any({batch, hidden}, 1),
                any(maybe(cell == Cell::kLstm ? 3 * hidden : hidden), 0.1),
                Random(kInt32, maybe(batch), 0, static_cast<double>(steps + 1), hidden),
                cell == Cell::kGru ? any({hidden, hidden}, weight) : any({batch, hidden}, 1),
                {.clip = *rc::gen::element(0.0F, 0.3F),
                 .reverse = *rc::gen::arbitrary<bool>(),
                 .input_forget = *rc::gen::arbitrary<bool>(),
                 .linear_before_reset = *rc::gen::arbitrary<bool>()}};
    layer.options.activations.resize(std::min(GatesOf(cell), cell == Cell::kGru ? 2 : 3));
    for (GateActivation& activation : layer.options.activations) {
      activation = {*rc::gen::element("Sigmoid", "Tanh", "softsign", "HardSigmoid"), 0.3F, 0.4F};
    }
    return layer;
  }

  double Activate(int which, double x) const {
    const auto& [name, alpha, beta] = options.activations[which];
    if (options.clip > 0 && which < 2) x = std::min<double>(x, options.clip);
    if (name == "Sigmoid") return 1 / (1 + std::exp(-x));
    if (name == "Tanh") return std::tanh(x);
    return name == "softsign" ? x / (1 + x) : std::min(alpha * x + beta, 1.0);
  }

  static double Dot(const Units& units, const Tensor& matrix, int64_t row) {
    double sum = 0;
    for (int64_t k = 0; k < std::ssize(units); ++k) sum += units[k] * At(matrix, {row, k});
    return sum;
  }

  void Step(int64_t step, int64_t row, Units& h, Units& c) const {
    const Units old = h;
    const int64_t n = std::ssize(h);
    const auto more = [&](int64_t i) { return extra.num_elements() == 0 ? 0 : At(extra, {i}); };
    const auto sum = [&](int64_t i) { return At(gates, {step, row, i}) + Dot(old, weights, i); };
    for (int64_t j = 0; j < n; ++j) {
      if (cell == Cell::kPlain) {
        h[j] = Activate(0, sum(j));
      } else if (cell == Cell::kLstm) {
        const auto gate = [&](int64_t i) { return Activate(0, sum(i) + more(i) * c[j]); };
        const double forget = options.input_forget ? 1 - gate(j) : gate(2 * n + j);
        c[j] = forget * c[j] + gate(j) * Activate(1, sum(3 * n + j));
        h[j] = gate(n + j) * Activate(2, c[j]);
      } else {
        Units reset = old;
        for (int64_t k = 0; k < n; ++k) reset[k] *= Activate(0, sum(n + k));
        const double past = options.linear_before_reset
                                ? Activate(0, sum(n + j)) * (Dot(old, own, j) + more(j))
                                : Dot(reset, own, j) + more(j);
        const double update = Activate(0, sum(j));
        h[j] = (1 - update) * Activate(1, At(gates, {step, row, 2 * n + j}) + past) + update * h[j];
      }
    }
  }

  std::vector<Tensor> Expected() const {
    const int64_t steps = gates.shape()[0], batch = state.shape()[0], hidden = state.shape()[1];
    std::vector<Units> h(batch, Units(hidden)), c = h;
    std::vector results(steps, h);
    ForEachIndex(state.shape(), [&](const Index& at) {
      h[at[0]][at[1]] = At(state, at);
      if (cell == Cell::kLstm) c[at[0]][at[1]] = At(own, at);
    });
    for (int64_t row = 0; row < batch; ++row) {
      const auto length =
          lengths.num_elements() == 0 ? steps : static_cast<int64_t>(At(lengths, {row}));
      if (length == 0 && lengths.num_elements() != 0) h[row] = c[row] = Units(hidden);
      for (int64_t i = 0; i < length; ++i) {
        const int64_t step = options.reverse ? length - 1 - i : i;
        Step(step, row, h[row], c[row]);
        results[step][row] = h[row];
      }
    }
    const DType dtype = state.dtype();
    std::vector expected = {
        Generate(dtype, {steps, batch, hidden}, [&](auto& i) { return results[i[0]][i[1]][i[2]]; }),
        Generate(dtype, state.shape(), [&](auto& i) { return h[i[0]][i[1]]; }),
        Generate(dtype, state.shape(), [&](auto& i) { return c[i[0]][i[1]]; })};
    if (cell != Cell::kLstm) expected.pop_back();
    return expected;
  }

  Cell cell;
  Tensor gates, weights, state, extra, lengths, own;
  RecurrenceOptions options;
};

RC_GTEST_FIXTURE_PROP(Recurrences, FollowTheirEquations, ()) {
  const Layer layer = Layer::Any(*rc::gen::element(Cell::kPlain, Cell::kGru, Cell::kLstm));
  const RecurrenceInputs inputs{In(layer.gates), In(layer.weights), In(layer.state),
                                In(layer.extra), In(layer.lengths), In(layer.own)};
  Require(Computes(Recurrence(layer.cell, inputs, layer.options)[0], layer.Expected(), 2e-5));
}

TEST_F(Recurrences, FedWeightsAndManyThreadsChangeNothing) {
  const Tensor weights = RandomFloats({512, 128});
  const Output gates = Unfed({3, 40, 512}), fed = Unfed(weights.shape());
  const Output state = In(RandomFloats({40, 128}));
  const auto last = [&](const Output& w) {
    return Recurrence(Cell::kLstm, {.gates = gates, .weights = w, .state = state, .own = state})[1];
  };
  const std::vector<Feed> feeds = {{gates, RandomFloats(gates.shape())}, {fed, weights}};
  EXPECT_TRUE(Near(Must(Session(graph_, {.threads = 5}).Run(feeds, {last(fed)}))[0],
                   Must(Session(graph_, {.threads = 1}).Run(feeds, {last(In(weights))}))[0]));
}

TEST_F(Recurrences, EachActivationHasItsFormula) {
  const auto at = [](std::string_view name, double x) {
    return FindGateFunction(name)->apply(x, 2, 3);
  };
  EXPECT_DOUBLE_EQ(at("Affine", 5), 13);
  EXPECT_DOUBLE_EQ(at("Elu", -1), 2 * (std::exp(-1) - 1));
  EXPECT_DOUBLE_EQ(at("HardSigmoid", -1.25), 0.5);
  EXPECT_DOUBLE_EQ(at("ScaledTanh", 0.1), 2 * std::tanh(0.3));
  EXPECT_DOUBLE_EQ(at("Softsign", -3), -0.75);
  EXPECT_DOUBLE_EQ(at("ThresholdedRelu", 2) + at("ThresholdedRelu", 4), 4);
  for (const char* name : {"Affine", "Elu", "HardSigmoid", "Softsign", "ThresholdedRelu"}) {
    EXPECT_TRUE(std::isnan(at(name, NAN))) << name;
  }
}

TEST_F(Recurrences, BadInputsAreNamed) {
  const auto zeros = [&](const Shape& shape) { return In(Tensor::Zeros(kFloat32, shape)); };
  const RecurrenceInputs good{zeros({2, 1, 12}), zeros({12, 3}), zeros({1, 3}), {}, {},
                              zeros({1, 3})};
  const auto with = [&](Output RecurrenceInputs::* field, const Output& value) {
    RecurrenceInputs inputs = good;
    inputs.*field = value;
    return Recurrence(Cell::kLstm, inputs)[0];
  };
  using Field = RecurrenceInputs;
  EXPECT_TRUE(Fails(with(&Field::gates, zeros({2, 1, 9})), "input must have the shape [2,1,12]"));
  EXPECT_TRUE(Fails(with(&Field::weights, zeros({9, 3})), "weights must have the shape [12,3]"));
  EXPECT_TRUE(Fails(with(&Field::state, zeros({2, 3})), "state must have the shape [1,3]"));
  EXPECT_TRUE(Fails(with(&Field::extra, zeros({3})), "peepholes must have the shape [9]"));
  EXPECT_TRUE(Fails(with(&Field::own, zeros({3})), "cells must have the shape [1,3]"));
  EXPECT_TRUE(Fails(with(&Field::lengths, In(Tensor::Of({3}, {1}))), "is 3, not in [0, 2]"));
  EXPECT_TRUE(Fails(Recurrence(Cell::kLstm, good, {{{"Tanh"}}})[0], "must have 3 names"));
  EXPECT_TRUE(Fails(Recurrence(Cell::kPlain, good, {{{"Swish"}}})[0], "'Swish', which is no"));
}

}  // namespace
}  // namespace weir::kernel_testing
