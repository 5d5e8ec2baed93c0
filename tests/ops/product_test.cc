// Weir's own matrix products, at sizes that reach every tile, block and way of sharing work.

#include <gtest/gtest.h>
// It needs gtest.h first.
#include <rapidcheck/gtest.h>

#include <cstring>
#include <limits>

#include "tests/ops/any_window.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir::kernel_testing {
namespace {

class Products : public OpTest {
 protected:
  // Products of float64 run on the reference kernel.
  static Output Wide(const Output& x) { return Cast(x, kFloat64); }
};

RC_GTEST_FIXTURE_PROP(Products, AgreeWithTheReference,
                      (bool flip_a, bool flip_b, bool constant, bool bias, bool residual)) {
  const auto size = [](int64_t most) {
    return Between(1, *rc::gen::element<int64_t>(2, 14, 140, most));
  };
  const int64_t rows = size(300), depth = size(1100);
  const int64_t columns = *rc::gen::element(size(600), size(600), 32 * Between(1, 4));
  RC_PRE(rows * depth * columns < 4'000'000);
  const int64_t batch = Between(1, 3);
  const auto matrices = [&](int64_t height, int64_t width, bool flip) {
    const int64_t count = *rc::gen::element<int64_t>(1, batch);
    return RandomFloats(flip ? Shape{count, width, height} : Shape{count, height, width});
  };
  const Tensor a_value = matrices(rows, depth, flip_a), b_value = matrices(depth, columns, flip_b);
  const Output a = Unfed(a_value.shape());
  const Output b = constant ? In(b_value) : Unfed(b_value.shape());
  const Output product = BatchMatMul(a, b, {flip_a, flip_b});
  const Output offsets = In(RandomFloats({columns}));
  const Output terms = Unfed(product.shape());
  const auto activation =
      *rc::gen::element<Output (*)(const Input&)>(StopGradient, Relu, Relu6, Tanh);
  const auto finish = [&](Output y) {
    if (bias) y = y + Cast(offsets, y.dtype());
    if (residual) y = Cast(Neg(terms), y.dtype()) + y;
    return Cast(Neg(activation(y)), kFloat32);
  };
  const Output actual = finish(product);
  const Output expected = finish(BatchMatMul(Wide(a), Wide(b), {flip_a, flip_b}));

  std::vector<Feed> feeds = {{a, a_value}, {terms, RandomFloats(terms.shape())}};
  if (!constant) feeds.push_back({b, b_value});
  const Tensor wanted = Must(ReferenceSession(graph_).Run(feeds, {expected}))[0];
  ForEachInstructionSet([&](const std::string&) {
    const Session session(graph_, {.threads = *rc::gen::element(1, 2, 3)});
    Require(Close(Must(session.Run(feeds, {actual}))[0], wanted));
  });
}

TEST_F(Products, WithoutTuningARowHasTheSameBitsInAnyBatchOnAnyThreads) {
  const Output x = Unfed({kAny, 600});
  const Output y = BiasAdd(MatMul(x, RandomFloats({600, 333})), RandomFloats({333}));
  const Tensor rows = RandomFloats({150, 600});
  const Tensor whole =
      Must(Session(graph_, {.threads = 1, .tuning = Tuning::kOff}).Run({{x, rows}}, {y}))[0];
  for (const int threads : {1, 3, 16, 64}) {
    const Session session(graph_, {.threads = threads, .tuning = Tuning::kOff});
    for (const int64_t count : {1, 2, 5, 7, 150}) {
      const Tensor some = Tensor::Borrow(static_cast<const float*>(rows.data()), {count, 600});
      const Tensor part = Must(session.Run({{x, some}}, {y}))[0];
      EXPECT_EQ(std::memcmp(part.data(), whole.data(), part.num_bytes()), 0)
          << count << " rows on " << threads << " threads";
    }
  }
}

TEST_F(Products, OneConstantServesAsItIsAndTransposed) {
  for (const Shape& shape : {Shape{40, 40}, Shape{40, 1}}) {
    const Output weights = In(RandomFloats(shape));
    const Output x = Unfed({3, 40});
    const auto there_and_back = [](const Output& a, const Output& b) {
      return Cast(MatMul(MatMul(a, b), b, {.transpose_b = true}), kFloat32);
    };
    const auto fetched = Must(
        Session(graph_).Run({{x, RandomFloats(x.shape())}},
                            {there_and_back(x, weights), there_and_back(Wide(x), Wide(weights))}));
    EXPECT_TRUE(Close(fetched[0], fetched[1]));
  }
}

TEST_F(Products, LargeWeightsArePackedStraightFromTheirFile) {
  const std::string path = testing::TempDir() + "/large_weights.pb";
  for (const auto& [shape, transposed] :
       {std::pair(Shape{1500, 1001}, false), {{1001, 1500}, true}, {{15000, 100}, false}}) {
    const Graph graph;
    const Tensor weights = RandomFloats(shape), rows = RandomFloats({2, shape[transposed]});
    const Output x = Placeholder(graph, "x", kFloat32, rows.shape());
    const Output y = Identity(MatMul(x, weights, {.transpose_b = transposed}), "y");
    ASSERT_THAT(Save(graph, path), IsOk());
    const Graph loaded = Must(Load(path));
    const Counters before = ReadCounters();
    const Tensor product =
        Must(Session(loaded, {.threads = 2, .tuning = Tuning::kOff}).Run({{"x", rows}}, {"y"}))[0];
    EXPECT_LT((ReadCounters() - before).bytes_allocated, 1.7 * weights.num_bytes());
    EXPECT_TRUE(Near(
        product,
        Must(Session(graph, {.threads = 2, .tuning = Tuning::kOff}).Run({{x, rows}}, {y}))[0]));
  }
}

TEST_F(Products, WeightsArePackedOnceForAllRowCounts) {
  const Tensor weights = RandomFloats({256, 512});
  const Output x = Unfed({kAny, 256});
  const Plan plan = Must(Session(graph_).Compile({{x}, {Sum(MatMul(x, weights), {1})}}));
  EXPECT_THAT(ViewOf(plan, {{1, 256}}), HasStep({.kernel = "weir:gemm"}));
  const Counters before = ReadCounters();
  for (const int64_t rows : {2, 7, 30}) Must(plan.Run({RandomFloats({rows, 256})}));
  EXPECT_LT((ReadCounters() - before).bytes_allocated, weights.num_bytes());
}

}  // namespace
}  // namespace weir::kernel_testing
