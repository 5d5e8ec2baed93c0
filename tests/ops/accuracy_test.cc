// Long sums do not drift, and normalising does not magnify the rounding of a mean.

#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::Each;

constexpr int kLong = 1 << 20;
constexpr float kTerm = 0.1F;

class Accuracy : public testing::Test {
 protected:
  Output Fed(const Tensor& value) {
    const Output input = Placeholder(graph_, "", value.dtype(), value.shape());
    feeds_.push_back({input, value});
    return input;
  }

  template <typename T>
  Output Full(const Shape& shape, T value) {
    return Fed(Tensor::Of(std::vector<T>(shape.num_elements(), value), shape));
  }

  std::vector<float> Values(const Output& y, int threads = 1) const {
    return Elements(Must(Session(graph_, {.threads = threads}).Run(feeds_, {y}))[0]);
  }

  void ExpectAll(const Output& y, double expected) const {
    for (const int threads : {1, 3}) {
      const std::vector<float> values = Values(y, threads);
      ASSERT_FALSE(values.empty()) << y.name();
      const double margin = 2e-5 * std::abs(expected);
      const auto wrong = std::ranges::find_if_not(
          values, [&](float value) { return std::abs(value - expected) <= margin; });
      EXPECT_TRUE(wrong == values.end()) << y.name() << " has " << *wrong << ", not " << expected;
    }
  }

  Graph graph_;
  std::vector<Feed> feeds_;
};

TEST_F(Accuracy, ReductionsAlongAnyAxis) {
  for (const int axis : {0, 1}) {
    const Output x = Full(axis == 0 ? Shape{kLong, 3} : Shape{3, kLong}, kTerm);
    ExpectAll(Sum(x, axis), double{kTerm} * kLong);
    EXPECT_THAT(Values(Mean(x, axis)), Each(kTerm));
    ExpectAll(Max(Cumsum(x, axis), axis), double{kTerm} * kLong);
  }
}

TEST_F(Accuracy, SegmentsAndScatters) {
  const Output x = Full({kLong, 2}, kTerm), ids = Full({kLong}, 0);
  const double sum = double{kTerm} * kLong;
  ExpectAll(SegmentSum(x, ids), sum);
  EXPECT_THAT(Values(SegmentMean(x, ids)), Each(kTerm));
  ExpectAll(SparseSegmentSqrtN(x, ids, ids), sum / std::sqrt(kLong));
  ExpectAll(UnsortedSegmentSum(x, ids, 1), sum);
  ExpectAll(TensorScatterSub(Full({1, 2}, 5.F), ExpandDims(ids, 1), x), 5 - sum);
}

TEST_F(Accuracy, LongAndShortSegmentsMayAlternate) {
  constexpr int kRows = 3000, kWidth = 40;
  std::vector<int> ids(20'000);
  std::vector<float> expected(kRows);
  for (int i = 0; i < std::ssize(ids); ++i) {
    ids[i] = i % 2 == 0 ? i % 14 * 200 : i % (kRows + 1) - 1;
    if (ids[i] >= 0) ++expected[ids[i]];
  }
  const Output sums = UnsortedSegmentSum(Full({std::ssize(ids), kWidth}, 1.F),
                                         Fed(Tensor::Of(ids, {std::ssize(ids)})), kRows);
  for (const int threads : {1, 3}) EXPECT_TRUE(Values(Mean(sums, 1), threads) == expected);
}

TEST_F(Accuracy, SoftmaxOfALongRow) {
  std::vector<float> logits(size_t{4} * kLong, -1);
  logits[0] = 0;
  const Output x = Fed(Tensor::Of(logits, {1, std::ssize(logits)}));
  const double sum = 1 + std::exp(-1.0) * (4 * kLong - 1);
  ExpectAll(Max(Softmax(x), 1), 1 / sum);
  ExpectAll(Exp(Max(LogSoftmax(x), 1)), 1 / sum);
}

TEST_F(Accuracy, PoolingAWholeImage) {
  ExpectAll(AvgPool(Full({1, 512, 512, 3}, kTerm), {.window = {512, 512}}), kTerm);
  ExpectAll(AvgPool3D(Full({1, 64, 64, 64, 3}, kTerm), {.window = {64, 64, 64}}), kTerm);
}

TEST_F(Accuracy, TheStatisticsOfALargeBatch) {
  // Each channel is 0.1 and 0.3 in turn.
  const Output steps = Tile(Fed(Tensor::Of({kTerm, 3 * kTerm}, {1, 1, 2, 1})), {8, 1024, 1, 512});
  const BatchStatistics batch = BatchNormTraining(steps, Full({512}, 1.F), Full({512}, 0.F));
  ExpectAll(batch.mean, 2 * kTerm);
  ExpectAll(batch.variance * (1 - 1.0 / (8 * 1024 * 2)), kTerm * kTerm);
}

TEST_F(Accuracy, FlatRowsNormaliseToZeros) {
  for (const float level : {917.3F, -6400.7F}) {
    const Output x = Full({2, 7, 11, 771}, level);
    for (const std::vector<int64_t>& axes : {std::vector<int64_t>{3}, {1, 2}, {0, 1, 3}}) {
      const Output centred = x - Mean(x, axes, {.keep_dims = true});
      const Output variance = Mean(Square(centred), axes, {.keep_dims = true});
      ExpectAll(centred / Sqrt(variance + 1e-12), 0);
    }
    ExpectAll(BatchNormTraining(x, Full({771}, 1.F), Full({771}, 0.F)).normalized, 0);
  }
}

TEST(DeepProducts, DoNotDrift) {
  constexpr int64_t kDepth = 1 << 22;
  const Graph graph;
  const Output a = Placeholder(graph, "a", kFloat32, {1, kDepth});
  const Output b = Placeholder(graph, "b", kFloat32, {kDepth, kAny});
  const std::vector<float> tenths(kDepth, 0.1F), ones(2 * kDepth, 1);
  const Session session(graph, {.threads = 2});
  for (const int64_t columns : {1, 2}) {
    const auto product = session.Run({{a, Tensor::Borrow(tenths.data(), {1, kDepth})},
                                      {b, Tensor::Borrow(ones.data(), {kDepth, columns})}},
                                     {MatMul(a, b)});
    EXPECT_NEAR(Elements(Must(product)[0])[0] / kDepth, 0.1, 2e-5) << columns;
  }
}

}  // namespace
}  // namespace weir
