// The kernels that are generated for elementwise ops, and for the reductions and norms after them.

#include "tests/ops/cuda/gpu_session.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::HasSubstr;

class GpuChains : public GpuSession {
 protected:
  Output Op(std::string_view op, const std::vector<Input>& inputs) {
    return AddOp(graph, op, inputs)[0];
  }

  template <typename T>
  std::vector<Output> AllPairsOf(const std::vector<T>& firsts, const std::vector<T>& seconds) {
    std::vector<T> a, b;
    for (const T first : firsts) {
      a.insert(a.end(), seconds.size(), first);
      b.insert(b.end(), seconds.begin(), seconds.end());
    }
    return {Fed(Tensor::Of(a, {std::ssize(a)})), Fed(Tensor::Of(b, {std::ssize(b)}))};
  }

  std::vector<Output> Each(const std::vector<std::string_view>& ops,
                           const std::vector<Output>& inputs) {
    std::vector<Output> results;
    results.reserve(ops.size());
    for (const std::string_view op : ops) results.push_back(Op(op, {inputs.begin(), inputs.end()}));
    return results;
  }
};

TEST_F(GpuChains, FunctionsOfOneFloatMatchAtSpecialValues) {
  const Output x = Fed(Tensor::Of<float>(
      {-100, -2.5, -0.5, 0, 1e-3, 0.7, 1.5, 7, 80, -INFINITY, INFINITY, NAN}, {12}));
  ExpectLikeCpu(
      Each({"Abs",  "Acos",     "Acosh", "Asin",   "Asinh", "Atan",  "Atanh",   "Ceil", "Cos",
            "Cosh", "Elu",      "Erf",   "Erfc",   "Exp",   "Expm1", "Floor",   "Log",  "Log1p",
            "Neg",  "Relu",     "Relu6", "Round",  "Rsqrt", "Selu",  "Sigmoid", "Sign", "Sin",
            "Sinh", "Softplus", "Sqrt",  "Square", "Tan",   "Tanh"},
           {x}));
  const Output y = Fed(Random({21}, -7, 7));
  ExpectLikeCpu({LeakyRelu(y, {.alpha = 3}) + y * Sigmoid(y), Gelu(Gelu(y), {.approximate = true}),
                 y * Relu6(y + 3) / 6 + Relu6(y) / 6});
  ExpectLikeCpu(Gradients({Tanh(Sigmoid(Relu(y)))}, {y}, {.seeds = {y}}));
  ExpectLikeCpu({Softplus(Gelu(Selu(Tanh(Exp(Fed(Random<double>({4})))))))}, 1e-14F);
}

TEST_F(GpuChains, FunctionsOfTwoFloatsMatchAtSpecialValues) {
  const std::vector<float> values = {-7, -0.5, 0, 2, 3.5, INFINITY, NAN};
  ExpectLikeCpu(Each({"Atan2", "DivNoNan", "FloorDiv", "FloorMod", "MulNoNan", "NotEqual", "Pow",
                      "TruncateDiv", "TruncateMod", "Xdivy", "Xlogy"},
                     AllPairsOf(values, values)));
}

TEST_F(GpuChains, IntegersWrapAndRoundAsOnTheCpu) {
  constexpr int32_t kLowest = std::numeric_limits<int32_t>::min();
  ExpectLikeCpu(Each({"AddV2", "BitwiseXor", "FloorDiv", "FloorMod", "LeftShift", "Mul",
                      "RightShift", "Sub", "TruncateDiv"},
                     AllPairsOf<int32_t>({kLowest, -7, 0, 9, 1 << 30}, {-1, 2, -4, 40})));
  const std::vector<Output> bytes = AllPairsOf<uint8_t>({0, 7, 200, 255}, {1, 3, 255, 9});
  ExpectLikeCpu(
      {Maximum(FloorMod(bytes[0] * bytes[1] - bytes[1], bytes[1]), FloorDiv(bytes[0], bytes[1]))});
  const std::vector<Output> longs = AllPairsOf<int64_t>({-3, 0, 1, 77}, {0, 1, 5, 40});
  ExpectLikeCpu(
      {Abs(-Pow(longs[0], longs[1])),
       LogicalOr(LogicalAnd(Less(longs[0], 1), Greater(longs[1], 2)), Equal(longs[1], 1))});
}

TEST_F(GpuChains, ABadIntegerIsNamed) {
  const std::vector<Output> x = AllPairsOf<int32_t>({6, 7}, {2, 0});
  EXPECT_THAT(ErrorOf({FloorDiv(x[0], x[1])}), HasSubstr("integer division by zero"));
  EXPECT_THAT(ErrorOf({Pow(x[0], x[1] - 1)}), HasSubstr("negative power"));
}

TEST_F(GpuChains, CastsAreExact) {
  // Ties, overflows and the subnormals of float16.
  const Output x = Fed(Tensor::Of<float>(
      {1.00048828125, 1.00390625, 1.01171875, -65520, 3.4e38, 1e-7, -300.7}, {7}));
  ExpectLikeCpu(
      {Cast(x, kFloat16), Cast(x, kBFloat16), Cast(x, kBFloat16, {.truncate = true}),
       Cast(x, kFloat64), Cast(x, kInt8), Cast(x, kInt32), Cast(x, kUInt64), Cast(x, kBool),
       Cast(Cast(x * 2, kFloat16), kBFloat16), Cast(Fed(Random<double>({8})), kFloat32),
       Cast(Fed(Random<uint8_t>({16}, 0, 256)), kFloat32),
       Cast(Fed(Random<int64_t>({5}, -1e18, 1e18)), kInt16)},
      /*tolerance=*/0);
}

TEST_F(GpuChains, InputsBroadcast) {
  const Output x = Floats({2, 3, 1, 8});
  const Output nans = Fed(Tensor::Of<float>({NAN, 0, 1}, {3, 1, 1}));
  ExpectLikeCpu({x + Floats({5, 1}), Floats({}) - x, x * Floats({8}), x / Floats({2, 1, 3, 8}),
                 Maximum(x, nans), Minimum(nans, x), Floats({3, 1}) + Floats({5}),
                 BiasAdd(x, Floats({8})), BiasAdd(x, -Floats({3}), {.format = kNCHW}), AddN({x}),
                 AddN(std::vector<Output>(20, x)), Op("Select", {Less(Floats({2}), 0), x, x * x})});
}

TEST_F(GpuChains, ReducesAnyAxes) {
  const Output x = Floats({3, 5, 4, 36}), odd = Floats({3, 5, 37}), empty = Floats({2, 0});
  const Output nan = Fed(Tensor::Of<float>({1, NAN, 2, 3, 4, 5}, {2, 3}));
  ExpectLikeCpu({Sum(x, {0, 2}), Mean(odd, {0, 1}), Max(odd, -1), Min(x, {1, 3}),
                 Sum(x, {0, 1, 2, 3}), Sum(empty, 1), Mean(empty, 1), Max(empty, 1), Max(nan, 1),
                 Min(nan, 0)});
  const Output counts = Fed(Random<int32_t>({3, 8}, -9, 9));
  ExpectLikeCpu({Prod(counts, 1), Max(counts, 0), Min(counts, 1), Mean(counts, 1),
                 All(Less(counts, 7), 1), Any(Less(counts, -7), 0)});
}

TEST_F(GpuChains, ReducesLongAxesInChunks) {
  ExpectLikeCpu({Mean(Fed(Random({2, 40001}, 0, 1)), 1), Mean(Fed(Random({9001, 3}, 0, 1)), 0),
                 Max(Floats({30000}), 0), Sum(Fed(Random({3000, 12}, 0, 1)), 0)});
}

TEST_F(GpuChains, RowsHaveAnyLength) {
  ExpectLikeCpu({Softmax(Floats({3, 1})), Softmax(Floats({3, 2, 45})),
                 Softmax(Fed(Random({2, 1001}, 990, 1000))), Softmax(Floats({2, 5001})),
                 LogSoftmax(Floats({5, 600}))},
                1e-6F);
  ExpectLikeCpu({nn::LayerNorm("short")(Floats({5, 12})),
                 nn::LayerNorm("long")(Fed(Random({2, 1030}, 99, 101)))},
                1e-4F);
}

TEST_F(GpuChains, TheGradientsOfLayerNormAndGeluAreOneKernelEach) {
  const Output x = Fed(Random({5, 12}, -4, 4)), dy = Floats({5, 12}), scale = Floats({12});
  const Output rms =
      AddOp(graph, "WeirLayerNorm", {x, scale}, {{"epsilon", 1e-3F}, {"centred", false}})[0];
  for (const Output& y : {nn::LayerNorm("norm")(x), rms, Gelu(x), Gelu(x, {.approximate = true})}) {
    const std::vector<Output> dx = Gradients({y}, {x}, {.seeds = {dy}});
    ExpectLikeCpu(dx);
    EXPECT_THAT(ViewFor(Session(graph, kOnlyGpu), feeds, {.fetches = dx}), HasSteps(1));
  }
}

TEST_F(GpuChains, AChainWithItsCastsAndItsReductionIsOneKernel) {
  const Output x = Floats({6, 16}), bytes = Fed(Random<uint8_t>({16}, 0, 9));
  const std::vector<Output> fetches = {Sum(Square(x - Cast(bytes, kFloat32)), 1),
                                       nn::LayerNorm("norm")(x + Floats({6, 16})),
                                       Softmax(x * 2 + Floats({16}))};
  ExpectLikeCpu(fetches);
  EXPECT_THAT(OpsIn(ViewFor(Session(graph, kOnlyGpu), feeds, {.fetches = fetches})),
              testing::UnorderedElementsAre("Cast+Sub+Square+Sum", "AddV2+WeirLayerNorm",
                                            "Mul+AddV2+Softmax"));
}

TEST_F(GpuChains, ALoopsCounterStaysOnTheHost) {
  const Output x = Floats({4}), count = Indices({}, 3);
  const PlanView plan =
      ViewFor(Session(graph, kOnlyGpu), feeds, {.fetches = {-x, Less(count + 1, 2)}});
  EXPECT_THAT(plan, HasStep({.op = "Less", .device = kCpu}));
  EXPECT_THAT(plan, HasStep({.op = "Neg", .device = kGpu}));
}

}  // namespace
}  // namespace weir
