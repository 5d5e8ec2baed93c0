// Reductions, softmax, scans and losses.

#include <cmath>
#include <map>

#include "weir/core/dtype_table.h"
#include "weir/ops/geometry/axes.h"
#include "weir/ops/loss.h"
#include "weir/ops/reduce.h"
#include "weir/ops/scan.h"
#include "weir/tests/ops/kernel_testing.h"
#include "weir/tests/ops/numbers.h"

namespace weir::kernel_testing {
namespace {

using ReduceTest = OpTest;

struct Reduction {
  Output (*build)(const Input&, const Input&, const ReduceOptions&);
  double (*combine)(double, double);
  bool divides = false;
};

constexpr Reduction kReductions[] = {
    {Sum, [](double a, double b) { return a + b; }},
    {Mean, [](double a, double b) { return a + b; }, true},
    {Max, Larger},
    {Min, Smaller},
};

void ExpectReduces(const Reduction& op, const Tensor& x, const Index& axes) {
  Shape kept = x.shape();
  for (const int64_t axis : axes) kept.set(axis, 1);
  std::map<Index, double> totals;
  ForEachIndex(x.shape(), [&](const Index& i) {
    Index result = i;
    for (const int64_t axis : axes) result[axis] = 0;
    const auto [total, first] = totals.emplace(result, At(x, i));
    if (!first) total->second = op.combine(total->second, At(x, i));
  });
  const int64_t terms = op.divides ? x.num_elements() / kept.num_elements() : 1;
  const Tensor expected =
      Generate(x.dtype(), kept, [&](const Index& i) { return totals[i] / terms; });
  EXPECT_TRUE(Computes(op.build(Const(Graph(), x), axes, {.keep_dims = true}), {expected},
                       ToleranceOf(x.dtype())))
      << x.shape();
}

TEST_F(ReduceTest, ReducesEverySubsetOfAxes) {
  const Tensor x = Random(kFloat32, {3, 2, 1, 5, 19});
  for (int subset = 0; subset < 32; ++subset) {
    Index axes;
    for (int axis = 0; axis < 5; ++axis) {
      if ((subset >> axis & 1) != 0) axes.push_back(axis);
    }
    for (const Reduction& op : kReductions) ExpectReduces(op, x, axes);
  }
}

TEST_F(ReduceTest, ReducesRowsAndColumnsOfEveryDType) {
  for (const DType dtype : kComputed) {
    const Tensor x = Random(dtype, {21, 150}, kSignedIntegers.contains(dtype) ? -100 : 1, 100);
    for (const Reduction& op : kReductions) {
      if (op.divides && kIntegers.contains(dtype) && SizeOf(dtype) < 8) continue;  // Lowered.
      ExpectReduces(op, x, {0});
      ExpectReduces(op, x, {1});
    }
  }
}

TEST_F(ReduceTest, ThreadsShareLargeReductions) {
  const std::pair<Shape, Index> cases[] = {{{1, 41, 43, 35}, {1, 2}}, {{4, 15001}, {0}},
                                           {{2, 30011}, {1}},         {{1501, 41}, {1}},
                                           {{5, 1001, 11}, {1}},      {{20011, 3}, {0}}};
  for (const auto& [shape, axes] : cases)
    ExpectReduces(kReductions[1], Random(kInt64, shape), axes);
  for (const auto& [shape, axes] : cases)
    ExpectReduces(kReductions[0], Random(kInt32, shape), axes);
}

TEST_F(ReduceTest, ALongSumKeepsItsPrecision) {
  const Tensor tenths = Tensor::Of(std::vector(1 << 22, 0.1F), {1 << 22});
  EXPECT_TRUE(Computes(Mean(In(tenths), 0), {Tensor::Scalar(0.1F)}, 1e-5));
  EXPECT_TRUE(
      Computes(Mean(In(tenths.Reshaped({1 << 21, 2})), 0), {Vector(kFloat32, {0.1, 0.1})}, 1e-5));
}

TEST_F(ReduceTest, OneNaNSpoilsOnlyItsOwnResult) {
  for (const int64_t position : {0, 17, 36}) {
    const Tensor x = Generate(kFloat32, {37, 37}, [&](const Index& i) {
      return i == Index{position, position} ? kNaN : i[0] - i[1];
    });
    for (const Reduction& op : kReductions) {
      ExpectReduces(op, x, {0});
      ExpectReduces(op, x, {1});
    }
  }
}

TEST_F(ReduceTest, NoElementsGiveTheIdentity) {
  const Output floats = In(Tensor::Zeros(kFloat32, {2, 0})),
               integers = In(Tensor::Zeros(kInt64, {0, 1}));
  EXPECT_TRUE(Computes(Sum(floats, 1), {Vector(kFloat32, {0, 0})}));
  EXPECT_TRUE(Computes(Max(floats, 1), {Vector(kFloat32, {-kInf, -kInf})}));
  EXPECT_TRUE(Computes(Min(floats, 1), {Vector(kFloat32, {kInf, kInf})}));
  EXPECT_TRUE(Computes(Mean(floats, 1), {Vector(kFloat32, {kNaN, kNaN})}));
  EXPECT_TRUE(Computes(Mean(integers, 0), {Vector(kInt64, {0})}));
  EXPECT_TRUE(Computes(Max(integers, 0), {Vector(kInt64, {-0x1p63})}));
}

TEST_F(ReduceTest, InfersWhatItCanAndChecksTheAxes) {
  const Output x = Unfed({kAny, 7, 7, 3});
  EXPECT_EQ(Mean(x, {1, -2}).shape(), Shape({kAny, 3}));
  EXPECT_EQ(Sum(x, Unfed({3}, kInt32)).shape(), Shape({kAny}));
  EXPECT_EQ(Sum(x, Unfed({kAny}, kInt32), {.keep_dims = true}).shape(), Shape::UnknownSizes(4));
  EXPECT_FALSE(Max(Unfed(Shape::UnknownRank()), 0).shape().has_rank());
  EXPECT_TRUE(Fails(Min(x, 4), "axis 4 is not in [-4, 4)"));
  EXPECT_TRUE(Fails(Min(x, {1, -3}), "axis 1 comes twice in [1,-3]"));
}

TEST_F(ReduceTest, SoftmaxMatchesItsFormulaFarFromZero) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const Shape& shape : {Shape{5, 1}, Shape{3, 10}, Shape{201, 37}}) {
      const Tensor x = Random(dtype, shape, 10000, 10020);
      std::vector<double> sums(shape[0]);
      ForEachIndex(shape, [&](const Index& i) { sums[i[0]] += std::exp(At(x, i) - 10000); });
      const Tensor expected = Generate(
          dtype, shape, [&](const Index& i) { return std::exp(At(x, i) - 10000) / sums[i[0]]; });
      EXPECT_TRUE(Computes(Softmax(In(x)), {expected}, ToleranceOf(dtype)));
    }
  }
  EXPECT_TRUE(Computes(Softmax(In({-kInf, 3.0, 3.0})), {Vector(kFloat32, {0, 0.5, 0.5})}));
  EXPECT_TRUE(Computes(Softmax(In({kNaN, 3.0})), {Vector(kFloat32, {kNaN, kNaN})}));
  EXPECT_TRUE(Fails(Softmax(In(1.0)), "at least 1 axis"));
}

TEST_F(ReduceTest, ProductsAndLogicalReductions) {
  const Reduction product = {Prod, [](double a, double b) { return a * b; }};
  const Reduction all = {All, Smaller}, any = {Any, Larger};
  for (const Index& axes : {Index{0}, Index{1}}) {
    ExpectReduces(product, Random(kFloat64, {9, 37}, 0.5, 1.5), axes);
    ExpectReduces(product, Random(kInt8, {9, 37}, 1, 2.5), axes);
    ExpectReduces(all, Random(kBool, {70, 70}, 0.9, 9), axes);
    ExpectReduces(any, Random(kBool, {70, 70}, 0, 1.01), axes);
  }
  const Output none = In(Tensor::Zeros(kBool, {0}));
  EXPECT_TRUE(Computes(All(none, 0), {Tensor::Scalar(true)}));
  EXPECT_TRUE(Computes(Any(none, 0), {Tensor::Scalar(false)}));
  EXPECT_TRUE(Computes(Prod(In(Tensor::Zeros(kInt32, {0})), 0), {Tensor::Scalar(1)}));
}

TEST_F(ReduceTest, LogSoftmaxStaysFiniteWhereTheSoftmaxVanishes) {
  const Tensor x = Random(kFloat64, {3, 21}, -5, 5);
  std::vector<double> sums(3);
  ForEachIndex(x.shape(), [&](const Index& i) { sums[i[0]] += std::exp(At(x, i)); });
  const Tensor expected = Generate(kFloat64, x.shape(),
                                   [&](const Index& i) { return At(x, i) - std::log(sums[i[0]]); });
  EXPECT_TRUE(Computes(LogSoftmax(In(x)), {expected}, 1e-12));
  EXPECT_TRUE(
      Computes(LogSoftmax(In({1000.0, 0.0, -kInf})), {Vector(kFloat32, {0, -1000, -kInf})}));
}

using ScanTest = OpTest;

TEST_F(ScanTest, ArgMaxAndArgMinFindTheFirstOfEqualElements) {
  for (const DType dtype : {kFloat32, kInt64, kUInt8, kBool}) {
    const Tensor x = Random(dtype, {5, 30, 70}, 0, 6);
    for (int axis = 0; axis < 3; ++axis) {
      for (const int sign : {1, -1}) {
        const Shape shape = WithoutAxis(x.shape(), axis);
        const Tensor expected = Generate(sign > 0 ? kInt64 : kInt32, shape, [&](Index best) {
          best.insert(best.begin() + axis, 0);
          for (Index i = best; i[axis] < x.shape()[axis]; ++i[axis]) {
            if (sign * At(x, i) > sign * At(x, best)) best = i;
          }
          return best[axis];
        });
        EXPECT_TRUE(
            Computes(sign > 0 ? ArgMax(In(x), axis) : ArgMin(In(x), axis - 3, kInt32), {expected}));
      }
    }
  }
  EXPECT_TRUE(Computes(ArgMin(In({kNaN, 1.0, 0.0, kNaN}), 0), {Tensor::Scalar<int64_t>(2)}));
  EXPECT_TRUE(Computes(ArgMax(In({kNaN, kNaN}), 0), {Tensor::Scalar<int64_t>(0)}));
  EXPECT_TRUE(Fails(ArgMax(Unfed({2, 0}), 1), "axis 1 is empty"));
}

TEST_F(ScanTest, RunningSumsCoverTheElementsUpToEach) {
  const Tensor x = Random(kInt16, {3, 40, 70}, -2000, 2000);
  for (int axis = 0; axis < 3; ++axis) {
    for (const ScanOptions options : {ScanOptions{}, {true, false}, {false, true}, {true, true}}) {
      const Tensor expected = Generate(kInt16, x.shape(), [&](Index i) {
        const int step = options.reverse ? 1 : -1;
        double sum = 0;
        for (i[axis] += options.exclusive ? step : 0; i[axis] >= 0 && i[axis] < x.shape()[axis];
             i[axis] += step) {
          sum += At(x, i);
        }
        return sum;
      });
      EXPECT_TRUE(Computes(Cumsum(In(x), axis, options), {expected}));
    }
  }
  EXPECT_TRUE(Computes(Cumprod(In({2.0, 3.0, 4.0}), 0, {.exclusive = true}),
                       {Vector(kFloat32, {1, 2, 6})}));
  EXPECT_TRUE(Fails(Cumsum(In(1), 0), "axis 0 is not in"));
}

using LossTest = OpTest;

TEST_F(LossTest, L2LossIsHalfTheSumOfSquares) {
  EXPECT_TRUE(
      Computes(L2Loss(In(Tensor::Of({1.F, 2.F, 3.F, 4.F}, {2, 2}))), {Tensor::Scalar(15.F)}));
  EXPECT_TRUE(Computes(L2Loss(In(Tensor::Zeros(kFloat32, {0, 3}))), {Tensor::Scalar(0.F)}));
}

TEST_F(LossTest, BothCrossEntropiesMatchTheFormula) {
  const Tensor logits = Random(kFloat64, {4, 19}, -3, 3), classes = Vector(kInt64, {0, 18, 7, 7});
  const Tensor one_hot = Generate(kFloat64, logits.shape(),
                                  [&](const Index& i) { return At(classes, {i[0]}) == i[1]; });
  std::vector<double> sums(4);
  ForEachIndex(logits.shape(), [&](const Index& i) { sums[i[0]] += std::exp(At(logits, i)); });
  const auto probability = [&](const Index& i) { return std::exp(At(logits, i)) / sums[i[0]]; };
  const std::vector<Tensor> expected = {
      Generate(kFloat64, {4},
               [&](const Index& i) {
                 return -std::log(probability({i[0], std::lround(At(classes, i))}));
               }),
      Generate(kFloat64, logits.shape(),
               [&](const Index& i) { return probability(i) - At(one_hot, i); })};
  EXPECT_TRUE(Computes(SoftmaxCrossEntropyWithLogits(In(logits), one_hot).loss, expected, 1e-12));
  EXPECT_TRUE(
      Computes(SparseSoftmaxCrossEntropyWithLogits(In(logits), classes).loss, expected, 1e-12));
}

TEST_F(LossTest, OneLogitBroadcastsToEqualClasses) {
  EXPECT_TRUE(
      Computes(SoftmaxCrossEntropyWithLogits(In(Tensor::Of({5.F}, {1, 1})), {1.0, 0.0}).loss,
               {Vector(kFloat32, {std::log(2)}), Tensor::Of({-0.5F, 0.5F}, {1, 2})}, 1e-6));
}

TEST_F(LossTest, ABadLabelIsNamed) {
  const Output logits = In(Tensor::Zeros(kFloat32, {2, 3}));
  EXPECT_TRUE(Fails(SparseSoftmaxCrossEntropyWithLogits(logits, {0, 3}).loss,
                    "labels[1] is 3, not in [0, 3)"));
  EXPECT_TRUE(Fails(SparseSoftmaxCrossEntropyWithLogits(logits, {-1, 0}).loss, "labels[0] is -1"));
  EXPECT_TRUE(Fails(SparseSoftmaxCrossEntropyWithLogits(logits, {0}).loss, "one for each row"));
  EXPECT_TRUE(
      Fails(SoftmaxCrossEntropyWithLogits(Unfed({3}), Unfed({3})).loss, "must be a matrix"));
}

}  // namespace
}  // namespace weir::kernel_testing
