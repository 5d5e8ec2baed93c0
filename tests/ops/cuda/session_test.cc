// Graphs on the GPU against the same graphs on the CPU.

#include <numeric>
#include <thread>

#include "tests/ops/cuda/gpu_session.h"
#include "weir/built_in.h"
#include "weir/tests/plans.h"

namespace weir {
namespace {

using testing::HasSubstr;

TEST_F(GpuSession, UnaryOpsMatchAtOrdinaryAndSpecialValues) {
  const Output x = Fed(
      Tensor::Of<float>({-100, -3, -0.5, 0, 1e-3, 0.7, 5, 7, 80, -INFINITY, INFINITY, NAN}, {12}));
  ExpectLikeCpu({-x, Square(x), Sqrt(x), Rsqrt(x), Exp(x), Relu(x), Relu6(x), Elu(x), Sigmoid(x),
                 Tanh(x), LeakyRelu(x, {.alpha = 3})});
  const Output y = Floats({7});
  ExpectLikeCpu({y * Sigmoid(y)});
  ExpectLikeCpu(Gradients({Relu(y), Sigmoid(y), Tanh(y)}, {y}, {.seeds = {y, y, y}}));
}

TEST_F(GpuSession, BinaryOpsBroadcast) {
  const Output x = Floats({2, 3, 1, 8});
  const Output nans = Fed(Tensor::Of<float>({NAN, 0, 1}, {3, 1, 1}));
  ExpectLikeCpu({x + Floats({5, 1}), Floats({}) - x, x * Floats({8}), x / Floats({2, 1, 3, 8}),
                 Maximum(x, nans), Minimum(nans, x), Floats({3, 1}) + Floats({5}),
                 BiasAdd(x, Floats({8})), BiasAdd(x, Floats({3}), {.format = kNCHW}), AddN({x}),
                 AddN({x, Floats(x.shape()), x})});
}

TEST_F(GpuSession, AGroupOfElementwiseOpsIsOneKernel) {
  const Output x = Floats({3, 1, 8});
  const Output scale = Floats({8});
  const Output y = Tanh(LeakyRelu(x * scale - Floats({5, 1}), {.alpha = -0.3F})) / (Floats({}) + 2);
  const Output longer = BiasAdd(y * scale, Floats({5}), {.format = kNCHW}) - x;
  static constexpr Fusion kFuseAll[] = {[](auto, const Node&) { return true; }};
  Backend backend = BuiltInBackend();
  backend.gpu_fusions = kFuseAll;
  const Session session = MakeSession(graph, kOnlyGpu, backend);
  for (const Output& fetch : {Elu(-(x * scale) + x), longer}) {
    const auto actual = session.Run(feeds, {fetch});
    ASSERT_TRUE(actual.ok()) << actual.status();
    ExpectClose(actual->front(), Session(graph).Run(feeds, {fetch})->front(), 1e-5F);
  }
  const Plan plan = *session.Compile({.feeds = {x, scale}, .fetches = {Elu(-(x * scale) + x)}});
  EXPECT_THAT(ViewOf(plan, {x.shape(), scale.shape()}),
              HasStep({.op = "Mul+Neg+AddV2+Elu", .device = kGpu}));
}

TEST_F(GpuSession, CastsToAndFromFloat32AreExact) {
  // Ties, overflows and the subnormals of float16.
  const Output x = Fed(
      Tensor::Of<float>({1.00048828125, 1.00390625, 1.01171875, -65520, 3.4e38, 1e-7, 0.1}, {7}));
  const Output half = Cast(x, kFloat16);
  const Output brain = Cast(x, kBFloat16);
  const Output wide = Cast(x, kFloat64);
  ExpectLikeCpu(
      {half, brain, wide, Cast(half, kFloat32), Cast(brain, kFloat32),
       Cast(Fed(Random<double>({8})), kFloat32), Cast(Fed(Random<uint8_t>({16}, 0, 256)), kFloat32),
       Cast(Fed(Random<int8_t>({5}, -128, 128)), kFloat32),
       Cast(Fed(Random<int64_t>({5}, -1e18, 1e18)), kFloat32)},
      /*tolerance=*/0);
}

TEST_F(GpuSession, ReducesAnyAxes) {
  const Output x = Floats({3, 5, 4, 37});
  const Output empty = Floats({2, 0});
  const Output nan = Fed(Tensor::Of<float>({1, NAN, 2, 3, 4, 5}, {2, 3}));
  ExpectLikeCpu({Sum(x, {0, 2}), Mean(x, {1, 2}), Max(x, -1), Min(x, {1, 3}), Sum(x, {0, 1, 2, 3}),
                 Sum(empty, 1), Mean(empty, 1), Max(empty, 1), Max(nan, 1), Min(nan, 0)});
}

TEST_F(GpuSession, ReducesLongAxesInTwoPasses) {
  ExpectLikeCpu({Mean(Fed(Random({2, 40001}, 0, 1)), 1), Mean(Fed(Random({9001, 3}, 0, 1)), 0),
                 Max(Floats({30000}), 0)});
}

TEST_F(GpuSession, SoftmaxTakesRowsOfAnyLength) {
  ExpectLikeCpu({Softmax(Floats({3, 1})), Softmax(Floats({2, 2, 45})),
                 Softmax(Fed(Random({2, 1001}, 990, 1000)))},
                1e-6F);
}

TEST_F(GpuSession, MovesElementsOfEverySize) {
  for (const Output& x :
       {Floats({2, 5, 8}), Fed(Random<uint8_t>({2, 5, 8}, 0, 256)),
        Fed(Random<int16_t>({2, 5, 8}, 0, 999)), Fed(Random<double>({2, 5, 8}))}) {
    ExpectLikeCpu(
        {Transpose(x, {2, 0, 1}), Transpose(x, {1, 0, 2}), Concat({x, x}, 2), Stack({x, x}, 1),
         Slice(x, {0, 1, 2}, {2, 3, 4}), Pad(x, {{1, 0}, {2, 1}, {4, 4}}, 7),
         StridedSlice(x, {1, 4, 7}, {2, 0, 0}, {1, -2, -1})},
        /*tolerance=*/0);
    const Output image = Reshape(x, {1, 2, 10, 4});
    ExpectLikeCpu(
        {Tile(x, {2, 1, 3}), BroadcastTo(x, {3, 2, 5, 8}), Reverse(x, {1}), Roll(x, {1, 4}, {1, 2}),
         MirrorPad(x, {{1, 0}, {2, 1}, {4, 3}}), SpaceToDepth(image, 2), DepthToSpace(image, 2),
         SpaceToBatch(x, {3}, {{1, 3}}), BatchToSpace(x, {2}, {{1, 2}}),
         Fill({3, 4}, Reshape(Slice(x, {1, 1, 1}, {1, 1, 1}), {}))},
        /*tolerance=*/0);
  }
}

TEST_F(GpuSession, PoolsLeaveThePaddingOut) {
  const Output x = Fed(Random({2, 7, 9, 8}, -2, -1));
  const Output odd = Floats({1, 3, 6, 5});
  ExpectLikeCpu({MaxPool(x, {{3, 3}, Extent2{2, 2}, kSame}), AvgPool(x, {{3, 3}, Extent2{}, kSame}),
                 MaxPool(odd, {{2, 3}, Extent2{1, 2}, ExplicitPadding{1, 0, 2, 1}}),
                 AvgPool(odd, {{1000, 4}, Extent2{}, kSame}),
                 AvgPool(odd, {.window = {2, 2}, .format = kNCHW})});
}

TEST_F(GpuSession, ABlockOfConvolutionsIsFused) {
  const Output x = Floats({2, 9, 9, 8});
  const Output wide = Relu6(BiasAdd(Conv2D(x, Random({1, 1, 8, 16})), Random({16})));
  const Output each = Tanh(DepthwiseConv2D(wide, Random({3, 3, 16, 1}), {.padding = kSame}));
  const Output y = Relu(Conv2D(each, Random({3, 3, 8, 8}), {.padding = kSame}) + Random({8}) + x);
  const Output logits =
      MatMul(Mean(y, {1, 2}), Floats({5, 8}), {.transpose_b = true}) + Random({5});
  ExpectLikeCpu({y, logits}, 1e-4F);
  ExpectLikeCpu({y}, 5e-2F, {.device = kGpu, .precision = Precision::kTensorFloat32});

  const Plan plan = *Session(graph, kOnlyGpu).Compile({.feeds = {x}, .fetches = {y}});
  const PlanView steps = ViewOf(plan, {x.shape()});
  EXPECT_THAT(steps,
              HasStep({"Conv2D+BiasAdd+AddV2+Relu", testing::StartsWith("weir:gemm"), kGpu}));
  EXPECT_THAT(steps, HasNoStep({.device = kCpu}));
}

TEST_F(GpuSession, PartitionsAreStable) {
  // The first has more chunks than a warp has lanes. The last has parts with no rows.
  ExpectLikeCpu(DynamicPartition(Floats({9000}), Indices({9000}, 3), 3), 0);
  ExpectLikeCpu(DynamicPartition(Fed(Random<uint8_t>({9, 7, 3}, 0, 256)), Indices({9, 7}, 40), 50));
  ExpectLikeCpu(DynamicPartition(Floats({0, 2}), Indices({0}, 1), 2));
  ExpectLikeCpu(DynamicPartition(Floats({5, 0}), Indices({5}, 2), 2));
}

TEST_F(GpuSession, TheLastWriterOfAStitchedRowWins) {
  ExpectLikeCpu({DynamicStitch({Indices({400}, 300), Indices({0}, 1), Indices({5, 9}, 300)},
                               {Floats({400, 3}), Floats({0, 3}), Floats({5, 9, 3})}),
                 // Far more rows than indices, so that they collide in the table of owners.
                 DynamicStitch({Indices({60}, 20000)}, {Fed(Random<int16_t>({60}, 1, 999))}),
                 DynamicStitch({Indices({0}, 1)}, {Floats({0, 2})})},
                /*tolerance=*/0);
}

TEST_F(GpuSession, StitchingUndoesPartitioning) {
  std::vector<int32_t> order(500);
  std::iota(order.begin(), order.end(), 0);
  const Output parts = Indices({500}, 7);
  const Output data = Floats({500, 4});
  const Output back = DynamicStitch(DynamicPartition(Tensor::Of(order, {500}), parts, 7),
                                    DynamicPartition(data, parts, 7));
  const auto result = Session(graph, kOnlyGpu).Run(feeds, {back});
  ASSERT_TRUE(result.ok()) << result.status();
  ExpectClose(result->front(), feeds.back().value, 0);
}

TEST_F(GpuSession, ABadIndexIsNamed) {
  const Output bad = Fed(Tensor::Of({0, 1, 2, -4}, {4}));
  const Output data = Floats({4});
  EXPECT_THAT(ErrorOf(DynamicPartition(data, bad, 2)),
              HasSubstr("partitions[2] is 2, not in [0, 2)"));
  EXPECT_THAT(ErrorOf({DynamicStitch({Indices({4}, 3), bad}, {data, data})}),
              HasSubstr("indices[1][3] is negative: -4"));
}

TEST_F(GpuSession, ATensorTooLargeToIndexIsRefused) {
  const Output x = Placeholder(graph, "x", kFloat32, {int64_t{1} << 31});
  const Plan plan = *Session(graph, kOnlyGpu).Compile({.feeds = {x}, .fetches = {Relu(x)}});
  EXPECT_THAT(plan.Describe({x.shape()}).status().message(), HasSubstr("too large for the GPU"));
}

TEST_F(GpuSession, AnOpWithNoKernelRunsOnTheCpuUnlessPlacementIsStrict) {
  const Output y = Relu(Cast(Square(Cast(Floats({6}) * 3, kFloat64)), kFloat32) - 1);
  ExpectLikeCpu({y}, 1e-5F, {.device = kGpu});
  EXPECT_THAT(ErrorOf({y}), HasSubstr("Square"));
}

TEST_F(GpuSession, AFetchIsFedBackWithNoTransfer) {
  const Output x = Placeholder(graph, "x", kFloat32, {8});
  const Plan plan = *Session(graph, kOnlyGpu).Compile({.feeds = {x}, .fetches = {Relu(x) + 1}});
  Tensor state = plan.Run({Tensor::Zeros(kFloat32, {8})})->front();
  ASSERT_EQ(state.device(), kGpu);
  state = plan.Run({state})->front();
  const Counters before = ReadCounters();
  for (int step = 0; step < 20; ++step) state = plan.Run({state})->front();
  EXPECT_EQ((ReadCounters() - before).bytes_transferred, 0);
  EXPECT_THAT(*state.view<float>(), testing::Each(22));
}

TEST_F(GpuSession, BorrowsADevicePointerAtAnyElement) {
  const Output x = Placeholder(graph, "x", kFloat32, {kAny});
  const Plan plan = *Session(graph, kOnlyGpu).Compile({.feeds = {x}, .fetches = {-x}});
  const Tensor there = plan.Run({Tensor::Of<float>({1, 2, 3, 4, 5}, {5})})->front();
  const auto tail =
      plan.Run({Tensor::Borrow(static_cast<const float*>(there.data()) + 1, {4}, kGpu)});
  ASSERT_TRUE(tail.ok()) << tail.status();
  EXPECT_THAT(*tail->front().view<float>(), testing::ElementsAre(2, 3, 4, 5));
}

TEST_F(GpuSession, ManyThreadsRunOnePlan) {
  const Output x = Placeholder(graph, "x", kFloat32, {2, 2048});
  const Output y = Softmax(MatMul(x, Random({2048, 12}, -0.05, 0.05)));
  const Plan gpu = *Session(graph, kOnlyGpu).Compile({.feeds = {x}, .fetches = {y}});
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    const Tensor input = Random(x.shape());
    threads.emplace_back([&, input, expected = Session(graph).Run({{x, input}}, {y})->front()] {
      for (int run = 0; run < 5; ++run) {
        const auto actual = gpu.Run({input});
        ASSERT_TRUE(actual.ok()) << actual.status();
        ExpectClose(actual->front(), expected, 1e-5F);
      }
    });
  }
}

}  // namespace
}  // namespace weir
