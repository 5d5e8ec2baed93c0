// Graphs on the GPU against the same graphs on the CPU.

#include <numeric>
#include <thread>

#include "tests/ops/cuda/gpu_session.h"
#include "weir/tests/plans.h"

namespace weir {
namespace {

using testing::HasSubstr;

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

TEST_F(GpuSession, TransposesLargeMatricesInTiles) {
  ExpectLikeCpu(
      {Transpose(Floats({2, 37, 70}), {0, 2, 1}), Transpose(Floats({17, 3, 33}), {2, 1, 0})},
      /*tolerance=*/0);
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

  const PlanView steps = ViewFor(Session(graph, kOnlyGpu), feeds, {.fetches = {y}});
  EXPECT_THAT(steps, HasStep({.op = "Conv2D+BiasAdd+AddV2+Relu", .device = kGpu}));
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
  const Output x = Cast(Floats({3, 3}) * 3, kFloat64);
  const Output y = Relu(Cast(MatMul(x, x), kFloat32) - 1);
  ExpectLikeCpu({y}, 1e-5F, {.device = kGpu});
  EXPECT_THAT(ErrorOf({y}), HasSubstr("MatMul of float64"));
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
  const Tensor tail = Tensor::Borrow(static_cast<const float*>(there.data()) + 1, {4}, kGpu);
  Tensor room = plan.Run({Tensor::Zeros(kFloat32, {5})})->front();
  Tensor output = Tensor::Borrow(static_cast<float*>(room.mutable_data()) + 1, {4}, kGpu);
  const Status status = plan.Run(std::span(&tail, 1), std::span(&output, 1));
  ASSERT_TRUE(status.ok()) << status;
  EXPECT_THAT(*room.view<float>(), testing::ElementsAre(0, 2, 3, 4, 5));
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
