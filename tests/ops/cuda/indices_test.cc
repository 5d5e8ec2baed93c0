// Ops that move elements by index or by position, on the GPU against the CPU.

#include <cmath>
#include <vector>

#include "tests/ops/cuda/gpu_session.h"

namespace weir {
namespace {

using testing::HasSubstr;

TEST_F(GpuSession, GathersMoveSingleElementsAndPacks) {
  const Output x = Floats({3, 5, 8});
  ExpectLikeCpu(
      {Gather(x, Indices({2, 7}, 5), {.axis = 1}), Gather(x, Indices({9}, 8), {.axis = 2}),
       Gather(x, Fed(Random<int64_t>({3, 4}, 0, 5)), {.axis = 1, .batch_axes = 1}),
       Gather(Fed(Random<uint8_t>({6, 32}, 0, 256)), Indices({40}, 6)),
       GatherNd(x, Indices({4, 2, 2}, 3)), GatherNd(x, Indices({300, 3}, 3)),
       GatherNd(x, Indices({2, 0}, 1))},
      /*tolerance=*/0);
}

TEST_F(GpuSession, AGatherReadsATableAtAnyElement) {
  const Session session(graph, kOnlyGpu);
  const Output negated = -Fed(Tensor::Of<float>({-1, -2, -3, -4, -5}, {5}));
  const Tensor there = session.Run(feeds, {negated})->front();
  const Output table = Placeholder(graph, "table", kFloat32, {1, 4});
  const Tensor tail = Tensor::Borrow(static_cast<const float*>(there.data()) + 1, {1, 4}, kGpu);
  const auto rows = session.Run({{table, tail}}, {Gather(table, {0, 0})});
  ASSERT_TRUE(rows.ok()) << rows.status();
  EXPECT_THAT(*rows->front().view<float>(), testing::ElementsAre(2, 3, 4, 5, 2, 3, 4, 5));
}

TEST_F(GpuSession, MovingOpsConvertBetweenStorages) {
  const Output half = Fed(Random<Float16>({6, 16}));
  const Output wide = Cast(half, kFloat32);
  ExpectLikeCpu({Gather(wide, Indices({5}, 6)), Gather(half, Indices({5}, 6)),
                 Cast(Gather(Floats({6, 3}), Indices({5}, 6)), kBFloat16),
                 MatrixBandPart(wide, 1, 2), UnsortedSegmentSum(wide, Indices({6}, 3), 4),
                 ResizeBilinear(Reshape(wide, {1, 6, 4, 4}), {12, 8}), CheckNumerics(wide, "fine")},
                /*tolerance=*/0);
}

TEST_F(GpuSession, TheFirstOfManyBadIndicesIsNamed) {
  std::vector<int32_t> indices(9000, 1);  // Enough for several blocks to check.
  indices[8100] = indices[2501] = 4;
  indices[2500] = -1;
  const Output x = Floats({4, 4});
  const Output bad = Fed(Tensor::Of(indices, {9000}));
  const Session session(graph, kOnlyGpu);
  const Output y = Gather(x, bad);
  for (int run = 0; run < 3; ++run) {
    EXPECT_THAT(session.Run(feeds, {y}).status().message(),
                HasSubstr("indices[2500] is -1, not in [0, 4)"));
  }
  feeds.back().value = Random<int32_t>({9000}, 0, 4);
  EXPECT_TRUE(session.Run(feeds, {y}).ok());

  // As on the CPU, the first axis is checked first.
  const Output pairs = Fed(Tensor::Of({0, 9, 7, 0}, {2, 2}));
  EXPECT_THAT(ErrorOf({GatherNd(x, pairs)}), HasSubstr("indices[2] is 7, not in [0, 4)"));
  EXPECT_THAT(ErrorOf({TensorScatterAdd(x, pairs, Floats({2}))}),
              HasSubstr("indices[2] is 7, not in [0, 4)"));
  EXPECT_THAT(ErrorOf({Gather(Floats({0, 4}), Indices({2}, 1))}),
              HasSubstr("indices[0] is 0, not in [0, 0)"));
}

TEST_F(GpuSession, ScattersApplyTheirUpdatesInOrder) {
  const Output x = Floats({4, 4, 3});
  const Output places = Indices({50, 2}, 4);
  Tensor with_nan = Random({50, 3});
  static_cast<float*>(with_nan.mutable_data())[7] = NAN;
  const Output updates = Floats({50, 3});
  ExpectLikeCpu({TensorScatterUpdate(x, places, updates), TensorScatterAdd(-x, places, updates),
                 ScatterNd(places, updates, {4, 5, 3}),
                 TensorScatterAdd(x, Indices({0, 2}, 1), Floats({0, 3})),
                 TensorScatterSub(Indices({9}, 99), Indices({20, 1}, 9), Indices({20}, 99))},
                /*tolerance=*/0);
  ExpectLikeCpu({TensorScatterMax(x, places, Fed(with_nan))});
}

TEST_F(GpuSession, SegmentsSpanManyTilesOfTheSort) {
  const Output few = Fed(Random<int64_t>({30}, -2, 6));
  ExpectLikeCpu({UnsortedSegmentSum(Floats({5000, 2}), Indices({5000}, 36), 40),
                 UnsortedSegmentMin(Floats({30, 2}), few, 8),
                 UnsortedSegmentProd(Indices({30}, 999), few, 8)},
                /*tolerance=*/0);
}

TEST_F(GpuSession, PositionsDecideValues) {
  const Output x = Floats({3, 5, 4});
  const Output indices = Fed(Random<int64_t>({4, 3}, -2, 7));
  const auto scalar = [&](auto value) { return Fed(Tensor::Of({value}, {})); };
  ExpectLikeCpu({OneHot(indices, 5), OneHot(indices, 5, 7, -3, 1), MatrixBandPart(x, scalar(1), -1),
                 MatrixBandPart(x, 0, 2), ReverseSequence(x, Fed(Tensor::Of({5, 0, 3}, {3}))),
                 ReverseSequence(x, Indices({4}, 4), {.sequence_axis = 0, .batch_axis = 2}),
                 Range(scalar(0.3F), 90.0F, 0.1F), Range(scalar(9), -700, -2), Bitcast(x, kUInt8)},
                /*tolerance=*/0);
  EXPECT_THAT(ErrorOf({MatrixBandPart(x, scalar(6), 0)}), HasSubstr("no band from 6 below to 0"));
  EXPECT_THAT(ErrorOf({ReverseSequence(x, Fed(Tensor::Of({5, 6, 7}, {3})))}),
              HasSubstr("lengths[1] is 6, not in [0, 6)"));
}

TEST_F(GpuSession, ASlicesGradientIsZeroElsewhere) {
  const Output x = Floats({6, 7});
  ExpectLikeCpu(
      Gradients({StridedSlice(x, {5, 1}, {0, 7}, {-2, 3})}, {x}, {.seeds = {Floats({3, 2})}}),
      /*tolerance=*/0);
}

TEST_F(GpuSession, CheckNumericsNamesTheFirstBadElement) {
  ExpectLikeCpu({CheckNumerics(Floats({3000}), "fine")}, /*tolerance=*/0);
  std::vector<float> values(3000);
  values[1300] = -INFINITY;
  values[2900] = NAN;
  EXPECT_THAT(ErrorOf({CheckNumerics(Fed(Tensor::Of(values, {3000})), "costs $1")}),
              HasSubstr("costs $1: element 1300 is -inf"));
}

TEST_F(GpuSession, ImagesResizeInEveryAlignment) {
  using enum ResizeAlignment;
  const Output x = Floats({2, 5, 7, 3});
  for (const ResizeAlignment alignment : {kHalfPixel, kCorners, kTopLeft}) {
    for (const auto& [height, width] : {std::pair(13, 4), std::pair(1, 14)}) {
      const Output smooth = ResizeBilinear(x, {height, width}, {alignment});
      const Output blocky = ResizeNearestNeighbor(x, {height, width}, {alignment});
      const Output dy = Floats(smooth.shape());
      ExpectLikeCpu({smooth, blocky, Gradients({smooth}, {x}, {.seeds = {dy}})[0],
                     Gradients({blocky}, {x}, {.seeds = {dy}})[0]},
                    1e-6F);
    }
  }
  ExpectLikeCpu(
      {ResizeBilinear(Fed(Tensor::Of<float>({1, INFINITY, 2, 3}, {1, 2, 2, 1})), {4, 4})});
}

}  // namespace
}  // namespace weir
