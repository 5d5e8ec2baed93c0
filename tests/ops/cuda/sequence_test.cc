// Running totals and recurrent layers, on the GPU against the CPU.

#include <vector>

#include "tests/ops/cuda/gpu_session.h"
#include "weir/ops/fused/recurrence.h"

namespace weir {
namespace {

TEST_F(GpuSession, RunningSumsGoEitherWayAlongAnyAxis) {
  const Output x = Floats({3, 70, 37});
  ExpectLikeCpu({Cumsum(x, 0), Cumsum(x, 1, {.exclusive = true}), Cumsum(x, -1, {.reverse = true}),
                 Cumsum(Floats({2, 20000}), 1),
                 Cumsum(Floats({3000, 3}), 0, {.exclusive = true, .reverse = true}),
                 Cumsum(Cast(Fed(Random<Float16>({3, 70})), kFloat32), 1)},
                1e-7F);
}

TEST_F(GpuSession, RunningTotalsOfIntegersWrapAround) {
  ExpectLikeCpu({Cumsum(Fed(Random<int8_t>({4, 300}, -128, 127)), 1),
                 Cumprod(Fed(Random<int64_t>({3, 60}, 1, 99)), 1, {.exclusive = true})});
}

TEST_F(GpuSession, RunningProductsHaveTheCpusBits) {
  const Output overflowing = Fed(Tensor::Of<float>({0, 1, 1, 1, 1e30, 1e30, 1, 1, 2}, {9}));
  ExpectLikeCpu(
      {Cumprod(Fed(Random({5, 99, 2}, 0.5, 1.6)), 1, {.reverse = true}), Cumprod(overflowing, 0)},
      /*tolerance=*/0);
}

class GpuRecurrence : public GpuSession {
 protected:
  // More sequences than a warp takes, and more units than it has lanes.
  static constexpr int kBatch = 5;
  static constexpr int kHidden = 35;

  RecurrenceInputs InputsOf(Cell cell, int steps, bool optional) {
    const auto weights = [&](int gates) {
      return Fed(Random({gates * kHidden, kHidden}, -0.3, 0.3));
    };
    RecurrenceInputs inputs = {.gates = Floats({steps, kBatch, GatesOf(cell) * kHidden}),
                               .weights = weights(cell == Cell::kGru ? 2 : GatesOf(cell)),
                               .state = Floats({kBatch, kHidden})};
    if (cell != Cell::kPlain)
      inputs.own = cell == Cell::kGru ? weights(1) : Floats({kBatch, kHidden});
    if (!optional) return inputs;
    if (cell != Cell::kPlain) inputs.extra = Floats({(cell == Cell::kGru ? 1 : 3) * kHidden});
    inputs.lengths = Fed(Tensor::Of({steps, 0, steps / 2, steps, steps / 3}, {kBatch}));
    return inputs;
  }

  void Expect(Cell cell, int steps, bool optional, const RecurrenceOptions& options = {}) {
    ExpectLikeCpu(Recurrence(cell, InputsOf(cell, steps, optional), options));
  }
};

TEST_F(GpuRecurrence, Lstm) {
  Expect(Cell::kLstm, 2, false);
  Expect(Cell::kLstm, 3, true, {.clip = 0.7F, .reverse = true});
  Expect(Cell::kLstm, 1, false, {.input_forget = true});
  Expect(Cell::kLstm, 0, false);
  Expect(Cell::kLstm, 0, true);
}

TEST_F(GpuRecurrence, GruResetsBeforeOrAfterItsProduct) {
  Expect(Cell::kGru, 2, false);
  Expect(Cell::kGru, 3, true, {.reverse = true});
  Expect(Cell::kGru, 2, true, {.linear_before_reset = true});
}

TEST_F(GpuRecurrence, APlainCellTakesEveryActivation) {
  for (const char* name : {"Affine", "Elu", "HardSigmoid", "LeakyRelu", "relu", "ScaledTanh",
                           "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"}) {
    SCOPED_TRACE(name);
    Expect(Cell::kPlain, 1, false, {.activations = {{name, 0.6F, 0.3F}}});
  }
}

TEST_F(GpuRecurrence, ABadLengthIsNamed) {
  const std::vector<Output> y = Recurrence(Cell::kPlain, InputsOf(Cell::kPlain, 2, true));
  feeds.back().value = Tensor::Of({2, 0, 3, -1, 1}, {kBatch});
  EXPECT_THAT(ErrorOf(y), testing::HasSubstr("lengths[2] is 3, not in [0, 3)"));
}

}  // namespace
}  // namespace weir
