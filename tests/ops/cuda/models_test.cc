// Whole networks and their training steps, with no step on the CPU.

#include "tests/ops/cuda/gpu_session.h"
#include "tests/ops/cuda/small_models.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::ContainsRegex;

struct Numerics {
  const char* name;
  DType dtype;
  Precision precision;
  float tolerance;  // As a part of the largest result.
};

constexpr Numerics kNumerics[] = {{"Full", kFloat32, Precision::kFull, 2e-5},
                                  {"TensorFloat32", kFloat32, Precision::kTensorFloat32, 3e-3},
                                  {"Float16", kFloat32, Precision::kFloat16, 3e-3},
                                  {"BFloat16", kFloat32, Precision::kBFloat16, 3e-2},
                                  {"WrittenInFloat16", kFloat16, Precision::kFull, 6e-3}};

class GpuModels : public testing::TestWithParam<Numerics> {
 protected:
  // First with Weir's kernels alone, and then with the libraries'. Returns the plan of the first.
  PlanView ExpectLikeCpu(const std::vector<Output>& fetches) {
    const std::vector<Tensor> expected = Must(Session(models.graph).Run(models.feeds, fetches));
    PlanView own;
    for (const Session& session : BothSessions(models.graph, GetParam().precision)) {
      const std::vector<Tensor> actual = Must(session.Run(models.feeds, fetches));
      for (size_t i = 0; i < fetches.size(); ++i)
        ExpectNear(actual[i], expected[i], GetParam().tolerance);
      if (own.steps.empty()) own = ViewFor(session, models.feeds, {.fetches = fetches});
    }
    EXPECT_THAT(own, HasNoStep({.device = kCpu}));
    ExpectProductsStoreTheirDType(own);
    return own;
  }

  void ExpectProductsStoreTheirDType(const PlanView& plan) const {
    const auto& [name, dtype, precision, tolerance] = GetParam();
    const DType stored = precision == Precision::kFloat16    ? kFloat16
                         : precision == Precision::kBFloat16 ? kBFloat16
                                                             : dtype;
    const auto is_gemm = [](const StepView& step) { return step.kernel.starts_with("weir:gemm"); };
    EXPECT_EQ(std::ranges::find_if(plan.steps, is_gemm)->results[0].dtype, stored);
  }

  SmallModels models{GetParam().dtype};
};

TEST_P(GpuModels, ResNet) {
  const PlanView plan = ExpectLikeCpu(models.ResNet());
  EXPECT_THAT(plan, HasSteps(2, {.op = "Conv2D+BiasAdd+AddV2+Relu"}));
}

TEST_P(GpuModels, MobileNet) {
  const PlanView plan = ExpectLikeCpu(models.MobileNet());
  EXPECT_THAT(plan, HasSteps(2, {.op = "DepthwiseConv2dNative+BiasAdd+Relu6"}));
}

TEST_P(GpuModels, VisionTransformer) {
  const PlanView plan = ExpectLikeCpu(models.VisionTransformer());
  EXPECT_THAT(plan, HasStep({.op = "_Attention"}));
  EXPECT_THAT(plan, HasStep({.op = ContainsRegex("MatMul.*WeirGelu")}));
  EXPECT_THAT(plan, HasNoStep({.op = "Transpose"}));
}

TEST_P(GpuModels, Bert) {
  const PlanView plan = ExpectLikeCpu(models.Bert());
  EXPECT_THAT(plan, HasStep({.op = "AddV2+WeirLayerNorm"}));
  EXPECT_THAT(plan, HasStep({.op = "_Attention"}));
}

TEST_P(GpuModels, Decoder) {
  const PlanView plan = ExpectLikeCpu(models.Decoder());
  EXPECT_THAT(plan, HasSteps(3, {.op = "WeirLayerNorm"}));
  EXPECT_THAT(plan, HasStep({.op = "_Attention"}));
}

INSTANTIATE_TEST_SUITE_P(All, GpuModels, testing::ValuesIn(kNumerics),
                         [](const auto& test) { return test.param.name; });

class GpuSteps : public GpuSession, public testing::WithParamInterface<Numerics> {
 protected:
  // Compares what two steps do to each variable, and returns the plan with Weir's own kernels.
  PlanView ExpectSameSteps(const Output& loss, const nn::Optimizer& optimizer) {
    const Output step = nn::Minimize(loss, optimizer);
    const auto train = [&](const Session& session) {
      for (int i = 0; i < 2; ++i) Must(session.Run(feeds, {loss}, {step}));
      return session.store();
    };
    const Session untrained(graph);
    Must(untrained.Compile({.feeds = {feeds[0].tensor, feeds[1].tensor}, .targets = {step}}));
    const VariableStore expected = train(Session(graph));
    PlanView own;
    for (const Session& session : BothSessions(graph, GetParam().precision)) {
      const VariableStore actual = train(session);
      double error = 0, change = 0;
      for (const std::string& name : expected.names()) {
        const Tensor want = *expected.Get(name), got = *actual.Get(name),
                     start = *untrained.store().Get(name);
        EXPECT_EQ(got.dtype(), want.dtype());
        if (want.dtype() != kFloat32 || name.starts_with("optimizer")) continue;
        error += SquaredDistance(got, want);
        change += SquaredDistance(start, want);
      }
      EXPECT_LT(std::sqrt(error / change), 5 * GetParam().tolerance);
      if (own.steps.empty()) own = ViewFor(session, feeds, {.fetches = {loss}, .targets = {step}});
    }
    EXPECT_THAT(own, HasNoStep({.device = kCpu}));
    return own;
  }

  static double SquaredDistance(const Tensor& a, const Tensor& b) {
    const TensorView<const float> x = *a.view<float>(), y = *b.view<float>();
    double sum = 0;
    for (size_t i = 0; i < x.size(); ++i) sum += (x[i] - y[i]) * (x[i] - y[i]);
    return sum;
  }
};

TEST_P(GpuSteps, ResNet) {
  const auto layer = [](const std::string& name, const Output& x, int64_t side, int64_t stride) {
    const nn::ConvOptions options = {.strides = {stride, stride}, .padding = kSame, .bias = false};
    return nn::BatchNorm(name + "_norm")(nn::Conv2D(name, 16, {side, side}, options)(x));
  };
  Output x =
      MaxPool(Relu(layer("first", Floats({2, 12, 12, 3}), 3, 1)), {{3, 3}, Extent2{2, 2}, kSame});
  x = Relu(layer("b", Relu(layer("a", x, 3, 2)), 3, 1) + layer("shortcut", x, 1, 2));
  const Output loss =
      nn::SoftmaxCrossEntropy(nn::Dense("logits", 8)(nn::GlobalAvgPool(x)), Indices({2}, 8));
  const PlanView plan = ExpectSameSteps(loss, nn::Sgd{.rate = 0.01, .momentum = 0.9});
  EXPECT_THAT(plan, HasSteps(1, {.op = ContainsRegex("ApplyMomentum")}));
}

TEST_P(GpuSteps, Transformer) {
  Output x = nn::Embedding("words", 24, 32)(Indices({4, 16}, 24));
  x = x + nn::Attention("attention", 32, 2, {.causal = true})(nn::LayerNorm("before")(x));
  x = x + nn::Dense("out", 32)(Gelu(nn::Dense("in", 32)(nn::LayerNorm("between")(x))));
  const Output loss = nn::SoftmaxCrossEntropy(nn::Dense("logits", 24)(x), Indices({4, 16}, 24));
  const PlanView plan = ExpectSameSteps(loss, nn::AdamW{.rate = 0.01, .epsilon = 1e-2});
  EXPECT_THAT(plan, HasStep({.op = "_AttentionGrad"}));
  EXPECT_THAT(plan, HasSteps(1, {.op = ContainsRegex("ApplyAdam")}));
}

INSTANTIATE_TEST_SUITE_P(All, GpuSteps, testing::Values(kNumerics[0], kNumerics[3]),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace weir
