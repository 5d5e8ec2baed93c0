// Gathers, scatters, segments, ranking and the positional ops.

#include <limits>

#include "weir/tests/ops/kernel_testing.h"
#include "weir/tests/testing.h"

namespace weir::kernel_testing {
namespace {

using Indexing = OpTest;

template <typename T>
Tensor ListOf(std::initializer_list<T> values) {
  return Tensor::Of(values, {std::ssize(values)});
}

TEST_F(Indexing, GatherPicksAlongAnAxisInAnyDType) {
  for (const DType dtype : {kFloat32, kInt8, kString}) {
    const Tensor x = Random(dtype, {3, 40, 50, 7});
    const Tensor indices = Random(kInt64, {3, 2, 30}, 0, 50);
    const Tensor expected = Generate(dtype, {3, 40, 2, 30, 7}, [&](const Index& at) {
      return At(x, {at[0], at[1], static_cast<int64_t>(At(indices, {at[0], at[2], at[3]})), at[4]});
    });
    EXPECT_TRUE(Computes(Gather(In(x), indices, {.axis = -2, .batch_axes = 1}), {expected}));
  }
  const Output x = In(Tensor::Of({1, 2, 3, 4, 5, 6}, {2, 3}));
  EXPECT_TRUE(Computes(Gather(x, 2, {.axis = 1}), {ListOf({3, 6})}));
  EXPECT_TRUE(Computes(GatherNd(x, Tensor::Of({1, 0, 0, 2}, {2, 2})), {ListOf({4, 3})}));
  EXPECT_TRUE(Computes(GatherNd(x, {1}), {ListOf({4, 5, 6})}));
  EXPECT_TRUE(Fails(Gather(x, {0, 2}), "indices[1] is 2, not in [0, 2)"));
  EXPECT_TRUE(Fails(GatherNd(x, {0, -1}), "indices[1] is -1, not in [0, 3)"));
  EXPECT_TRUE(Fails(GatherNd(x, {0, 0, 0}), "too long"));
  EXPECT_EQ(Gather(Unfed({kAny, 8}), Unfed({2, kAny}, kInt32)).shape(), (Shape{2, kAny, 8}));
}

TEST_F(Indexing, ScattersCombineRepeatedIndicesInOrder) {
  const Output x = In(ListOf({10, 20, 30}));
  const Tensor at = Tensor::Of({2, 0, 2}, {3, 1});
  EXPECT_TRUE(Computes(ScatterNd(In(at), {1, 2, 4}, {4}), {ListOf({2, 0, 5, 0})}));
  EXPECT_TRUE(Computes(TensorScatterUpdate(x, at, {1, 2, 4}), {ListOf({2, 20, 4})}));
  EXPECT_TRUE(Computes(TensorScatterAdd(x, at, {1, 2, 4}), {ListOf({12, 20, 35})}));
  EXPECT_TRUE(Computes(TensorScatterSub(x, at, {1, 2, 4}), {ListOf({8, 20, 25})}));
  EXPECT_TRUE(Computes(TensorScatterMax(x, at, {40, 2, 4}), {ListOf({10, 20, 40})}));
  EXPECT_TRUE(Computes(TensorScatterMin(x, at, {40, 2, 4}), {ListOf({2, 20, 4})}));
  EXPECT_TRUE(Fails(ScatterNd(In(at), {1, 2, 4}, {2}), "indices[0] is 2, not in [0, 2)"));
  EXPECT_TRUE(Fails(TensorScatterAdd(x, at, {1, 2}), "the updates must have the shape [3]"));
  EXPECT_TRUE(Fails(
      ScatterNd(In(Tensor::Zeros(kInt64, {0, 1})), Tensor::Zeros(kInt8, {0, int64_t{1} << 40}),
                {int64_t{1} << 40, int64_t{1} << 40}),
      "too large"));
}

TEST_F(Indexing, ALargeSegmentSumIsTheSameOnAnyNumberOfThreads) {
  const Tensor data = Random(kInt32, {600, 200});
  const Tensor ids = Random(kInt32, {600}, -3, 50);
  const Tensor expected = Generate(kInt32, {50, 200}, [&](const Index& at) {
    double sum = 0;
    for (int64_t i = 0; i < 600; ++i)
      sum += At(ids, {i}) == static_cast<double>(at[0]) ? At(data, {i, at[1]}) : 0;
    return sum;
  });
  EXPECT_TRUE(Computes(UnsortedSegmentSum(In(data), ids, 50), {expected}));
}

TEST_F(Indexing, EmptySegmentsHaveTensorFlowsValues) {
  using Limits = std::numeric_limits<float>;
  const Output data = In({-2.0, -4.0, 5.0});
  EXPECT_TRUE(Computes(UnsortedSegmentProd(data, {2, 2, 0}, 3), {ListOf({5.F, 1.F, 8.F})}));
  EXPECT_TRUE(
      Computes(UnsortedSegmentMax(data, {2, 2, 0}, 3), {ListOf({5.F, Limits::lowest(), -2.F})}));
  EXPECT_TRUE(
      Computes(UnsortedSegmentMin(data, {2, 2, 0}, 3), {ListOf({5.F, Limits::max(), -4.F})}));
  EXPECT_TRUE(Computes(SegmentSum(data, {0, 0, 2}), {ListOf({-6.F, 0.F, 5.F})}));
  EXPECT_TRUE(Computes(SegmentMean(data, {0, 0, 2}), {ListOf({-3.F, 0.F, 5.F})}));
  EXPECT_TRUE(Computes(SegmentProd(data, {0, 0, 2}), {ListOf({8.F, 1.F, 5.F})}));
  EXPECT_TRUE(Computes(SegmentMax(data, {0, 0, 2}), {ListOf({-2.F, 0.F, 5.F})}));
  EXPECT_TRUE(Computes(SegmentMin(data, {0, 0, 2}), {ListOf({-4.F, 0.F, 5.F})}));
  EXPECT_TRUE(Fails(SegmentSum(data, {0, 2, 1}), "ids[2] is 1"));
  EXPECT_TRUE(
      Fails(UnsortedSegmentSum(data, {0, 3, 1}, 3), "ids[1] is 3 but there are 3 segments"));

  const std::vector<int64_t> picks = {2, 2, 0, 1, 0}, ids = {0, 0, 0, 0, 1};
  const auto bags = Must(Session(graph_).Run(
      {}, {SparseSegmentSum(data, picks, ids), SparseSegmentMean(data, picks, ids),
           SparseSegmentSqrtN(data, picks, ids)}));
  EXPECT_TRUE(Near(bags[0], ListOf({4.F, -2.F})));
  EXPECT_TRUE(Near(bags[1], ListOf({1.F, -2.F})));
  EXPECT_TRUE(Near(bags[2], ListOf({2.F, -2.F})));
}

TEST_F(Indexing, TopKKeepsTiesInOrder) {
  EXPECT_TRUE(Computes(TopK(In(ListOf({-0.F, -3.F, 2.F, 0.F, NAN, -1.F})), 5).values,
                       {ListOf({NAN, 2.F, 0.F, 0.F, -1.F}), ListOf({4, 2, 0, 3, 5})}));
  EXPECT_TRUE(
      Computes(TopK(In(Tensor::Of<int8_t>({-5, 7, -128, 1, 1, 2}, {2, 3})), 2).values,
               {Tensor::Of<int8_t>({7, -5, 2, 1}, {2, 2}), Tensor::Of({1, 0, 2, 0}, {2, 2})}));
  EXPECT_TRUE(Fails(TopK(Unfed({kAny, 3}), 4).values, "k is 4 but the last axis has size 3"));
  const Output scores =
      In(Tensor::Of({1.F, 2.F, 2.F, 3.F, 1.F, 2.F, 1.F, NAN, 0.F, 1.F, 1.F, 1.F}, {4, 3}));
  EXPECT_TRUE(Computes(InTopK(scores, {2, 2, 0, 3}, 1), {ListOf({true, false, false, false})}));
}

TEST_F(Indexing, UniqueKeepsTheOrderOfFirstSight) {
  EXPECT_TRUE(
      Computes(Unique(In(ListOf({5.F, NAN, -0.F, 5.F, NAN, 0.F}))).values,
               {ListOf({5.F, NAN, 0.F, NAN}), ListOf({0, 1, 2, 0, 3, 2}), ListOf({2, 1, 2, 1})}));
  EXPECT_TRUE(Computes(
      Unique(In(ListOf<std::string>({"2", "1", "2"})), kInt64).values,
      {ListOf<std::string>({"2", "1"}), ListOf<int64_t>({0, 1, 0}), ListOf<int64_t>({2, 1})}));
}

TEST_F(Indexing, WhereGivesSubscripts) {
  EXPECT_TRUE(Computes(Where(In(Tensor::Of({0.F, NAN, -0.F, 2.F, 0.F, 0.F}, {2, 3}))),
                       {Tensor::Of<int64_t>({0, 1, 1, 0}, {2, 2})}));
  EXPECT_TRUE(Computes(Where(In({false, false})), {Tensor::Zeros(kInt64, {0, 1})}));
}

TEST_F(Indexing, SuppressionDropsBoxesThatABetterOneCovers) {
  const Graph graph;
  const Output boxes = Const(
      graph, Tensor::Of<float>({0, 0, 1, 1, 1, 1.1F, 0, 0.1F, 5, 5, 6, 6, 9, 9, 10, 10}, {4, 4}));
  const auto kept = [&](int limit, double overlap, double score) {
    return Session(graph).Run(
        {}, {NonMaxSuppression(boxes, {0.6, 0.9, 0.7, 0.1}, limit, overlap, score)});
  };
  EXPECT_THAT(Elements<int32_t>(Must(kept(9, 0.5, 0.2))[0]), testing::ElementsAre(1, 2));
  EXPECT_THAT(Elements<int32_t>(Must(kept(3, 0.9, 0.0))[0]), testing::ElementsAre(1, 2, 0));
  EXPECT_THAT(kept(3, 1.5, 0.0), FailsWith("1.5, not in [0, 1]"));
}

TEST_F(Indexing, RangeStopsBeforeItsLimit) {
  EXPECT_TRUE(Computes(Range(In(7), 0, -3), {ListOf({7, 4, 1})}));
  EXPECT_TRUE(Computes(Range(In(0.0), 1, 0.25), {ListOf({0.F, 0.25F, 0.5F, 0.75F})}));
  EXPECT_EQ(Range(In(3), 3, -1).shape(), Shape{0});
  EXPECT_EQ(Range(Unfed({}, kInt32), 5).shape(), Shape{kAny});
  EXPECT_TRUE(Fails(Range(In(0), 5, 0), "steps of 0 do not lead from 0 to 5"));
  EXPECT_TRUE(Fails(Range(In(0), 1, -5), "steps of -5 do not lead"));
  EXPECT_TRUE(Fails(Range(In(0.0), 1e30), "do not lead"));
}

TEST_F(Indexing, PositionDecidesTheValue) {
  EXPECT_TRUE(
      Computes(OneHot(In({1, -1, 0}), 2, 7, 3, 0), {Tensor::Of({3, 3, 7, 7, 3, 3}, {2, 3})}));
  const Output x = In(Tensor::Of({1, 2, 3, 4, 5, 6, 7, 8}, {4, 2}));
  EXPECT_TRUE(Computes(MatrixBandPart(x, 1, 0), {Tensor::Of({1, 0, 3, 4, 0, 6, 0, 0}, {4, 2})}));
  EXPECT_TRUE(Computes(ReverseSequence(x, {3, 2}, {.sequence_axis = 0, .batch_axis = 1}),
                       {Tensor::Of({5, 4, 3, 2, 1, 6, 7, 8}, {4, 2})}));
  EXPECT_TRUE(Fails(ReverseSequence(x, {0, 1, 2, 3}), "lengths[3] is 3"));
  EXPECT_TRUE(Computes(InvertPermutation(In({2, 0, 1})), {ListOf({1, 2, 0})}));
  EXPECT_TRUE(Fails(InvertPermutation(In({1, 1})), "has 1 twice"));
}

TEST_F(Indexing, ResizingFollowsItsAlignment) {
  using enum ResizeAlignment;
  const Output x = In(Tensor::Of({0.F, 12.F}, {1, 1, 2, 1}));
  const auto row = [](std::initializer_list<float> cells) {
    return Tensor::Of(cells, {1, 1, 4, 1});
  };
  EXPECT_TRUE(Computes(ResizeBilinear(x, {1, 4}), {row({0, 3, 9, 12})}));
  EXPECT_TRUE(Computes(ResizeBilinear(x, {1, 4}, {kCorners}), {row({0, 4, 8, 12})}, 1e-6));
  EXPECT_TRUE(Computes(ResizeBilinear(x, {1, 4}, {kTopLeft}), {row({0, 6, 12, 12})}));
  EXPECT_TRUE(Computes(ResizeNearestNeighbor(x, {1, 4}), {row({0, 0, 12, 12})}));
  EXPECT_TRUE(Fails(ResizeBilinear(x, {0, 4}), "empty image"));
}

TEST_F(Indexing, PatchesAndLocalNormsLookAtNeighbours) {
  const Output x = In(Tensor::Of({3.F, 4.F, 0.F}, {1, 1, 3, 1}));
  EXPECT_TRUE(
      Computes(ExtractImagePatches(x, {.window = {1, 2}, .strides = {1, 2}, .padding = kSame}),
               {Tensor::Of({3.F, 4.F, 0.F, 0.F}, {1, 1, 2, 2})}));
  EXPECT_TRUE(Computes(LocalResponseNorm(In(Tensor::Of({3.F, 4.F, 0.F, 2.F}, {1, 1, 1, 4})),
                                         {.radius = 1, .bias = 0}),
                       {Tensor::Of({0.6F, 0.8F, 0.F, 1.F}, {1, 1, 1, 4})}, 1e-6));
}

}  // namespace
}  // namespace weir::kernel_testing
