// Which values the GPU keeps in 16 bits, and which it must not.

#include "tests/ops/cuda/gpu_session.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

class GpuHalves : public GpuSession {
 protected:
  Output Halves(const Tensor& values) { return Fed(*StoredAs(kFloat16, values)); }

  // Of the first step that has the op.
  static DType StoredBy(const PlanView& plan, std::string_view op) {
    const auto has_op = [&](const StepView& step) {
      return step.ops.find(op) != std::string::npos;
    };
    const auto found = std::ranges::find_if(plan.steps, has_op);
    return found == plan.steps.end() ? kUnknownDType : found->results[0].dtype;
  }

  const SessionOptions in_halves = {.device = kGpu,
                                    .strict_placement = true,
                                    .precision = Precision::kFloat16,
                                    .tuning = Tuning::kOff};
};

TEST_F(GpuHalves, AModelInHalvesHasNoCasts) {
  const Output y = MatMul(Relu(MatMul(Halves(Random({8, 16})), Halves(Random({16, 8})))),
                          Halves(Random({8, 8})));
  ExpectLikeCpu({y}, 5e-3F);
  const PlanView plan = ViewFor(Session(graph, kOnlyGpu), feeds, {.fetches = {y}});
  EXPECT_THAT(OpsIn(plan), testing::ElementsAre("MatMul+Relu", "MatMul"));
  EXPECT_EQ(StoredBy(plan, "Relu"), kFloat16);
}

TEST_F(GpuHalves, AConvertersCastsBetweenOpsAreDropped) {
  const auto between = [](const Output& x) { return Cast(Cast(x, kFloat32), kFloat16); };
  const Output y =
      Relu(between(between(MatMul(between(Halves(Random({8, 16}))), Halves(Random({16, 8})))) +
                   Halves(Random({8}))));
  ExpectLikeCpu({y}, 5e-3F);
  EXPECT_THAT(OpsIn(ViewFor(Session(graph, kOnlyGpu), feeds, {.fetches = {y}})),
              testing::ElementsAre("MatMul+AddV2+Relu"));
}

TEST_F(GpuHalves, RotaryPositionsAreNotRounded) {
  const Output positions = Fed(Tensor::Of<float>({2049, 4097, 30001, 7}, {1, 1, 4}));
  const Output waves = Cos(BatchMatMul(Const(graph, Random({1, 8, 1}, 0.1, 1)), positions));
  ExpectLikeCpu({BatchMatMul(Floats({1, 8, 8}), waves)}, 5e-3F, in_halves);
}

TEST_F(GpuHalves, TheUsersOwnFloat32IsNotMergedWithAWidenedTwin) {
  const Output x = Halves(Tensor::Of<float>({1, 5, 12, 20}, {4}));
  const Output half = Exp(x), wide = Sqrt(Exp(Cast(x, kFloat32)));
  const Tensor result = Must(Session(graph, kOnlyGpu).Run(feeds, {half, wide}))[1];
  ExpectNear(result, Tensor::Of<float>({1.6487212, 12.182494, 403.4288, 22026.465}, {4}), 1e-6F);
}

TEST_F(GpuHalves, TheUsersOwnCastAlwaysRounds) {
  const Output x = Fed(Tensor::Of<float>({1.0003, 70000, 1e-9, 0.1}, {4}));
  ExpectLikeCpu({Cast(Cast(x, kFloat16), kFloat32),
                 Cast(Transpose(Reshape(Cast(x, kFloat16), {2, 2}), {1, 0}), kFloat32)},
                0);
}

TEST_F(GpuHalves, ARoundingThatDecidesSomethingIsKept) {
  const Output x = Halves(Tensor::Of<float>({0.25, 0.75, 1.5, 2.5}, {4}));
  ExpectLikeCpu({Floor((x + 1024) - 1024)}, 0);
}

TEST_F(GpuHalves, Float32ArithmeticOnHalvesStaysExact) {
  const Output a = Halves(Random({8, 16})), b = Halves(Random({16, 8}));
  const Output wide = MatMul(Cast(a, kFloat32), Cast(b, kFloat32));
  const Output mixed = MatMul(Cast(a, kFloat32) + 1e-4, Floats({16, 8}));
  const std::vector<Tensor> expected = Must(Session(graph).Run(feeds, {wide, mixed}));
  const std::vector<Tensor> actual =
      Must(Session(graph, kOnlyGpu).Run(feeds, {MatMul(a, b), wide, mixed}));
  ExpectNear(actual[1], expected[0], 1e-6F);
  ExpectNear(actual[2], expected[1], 1e-6F);
}

TEST_F(GpuHalves, WhatNeedsFloat32sRangeKeepsIt) {
  const Output hidden = MatMul(Fed(Random({8, 16}, 0, 4)), Random({16, 8}, 0, 1));
  const Output growth = Exp(hidden), shares = growth / Sum(growth, 1, {.keep_dims = true});
  const Output masked =
      Softmax(Reshape(hidden + Fed(Tensor::Of(std::vector<float>(8, -1e30F), {8})), {2, 4, 8}));
  const Output weights = Const(graph, Random({8, 8}));
  ExpectLikeCpu({MatMul(shares, weights), MatMul(Reshape(masked, {8, 8}), weights)}, 3e-2F,
                in_halves);
}

TEST_F(GpuHalves, AWeightsGradientAndTheLossAreFloat32) {
  const Output hidden = Tanh(nn::Dense("hidden", 8)(Floats({8, 16})));
  const Output loss = nn::MeanSquaredError(nn::Dense("output", 8)(hidden), Floats({8, 8}));
  const Output step = nn::Minimize(loss, nn::Sgd{.rate = 0.1}, {.clip_norm = 1});
  const PlanView plan =
      ViewFor(Session(graph, in_halves), feeds, {.fetches = {loss}, .targets = {step}});
  EXPECT_EQ(StoredBy(plan, "Tanh"), kFloat16);
  const auto is_slope = [](const StepView& each) {
    return each.ops == "MatMul" && each.results[0].shape == Shape{16, 8};
  };
  const auto slope = std::ranges::find_if(plan.steps, is_slope);
  ASSERT_NE(slope, plan.steps.end());
  EXPECT_EQ(slope->results[0].dtype, kFloat32);
}

TEST_F(GpuHalves, WeightsInHalvesTrainThroughTheirMasters) {
  const Output y = nn::Dense("dense", 8)(Halves(Random({8, 8})));
  const Output step =
      nn::Minimize(nn::MeanSquaredError(y, Halves(Random({8, 8}))), nn::Sgd{.rate = 0.5});
  const Session cpu(graph), gpu(graph, kOnlyGpu);
  for (int i = 0; i < 3; ++i) {
    for (const Session& session : {cpu, gpu}) Must(session.Run(feeds, {}, {step}));
  }
  for (const char* name : {"dense/kernel", "master_weights/dense/kernel"}) {
    ExpectNear(*gpu.store().Get(name), *cpu.store().Get(name), 3e-3F);
  }
}

}  // namespace
}  // namespace weir
