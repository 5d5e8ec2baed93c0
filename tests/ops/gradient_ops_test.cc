// The ops that TensorFlow's backward graphs hold. Finite differences check them through the rules
// that use them, and these check their kernels, the rest, and bad input.

#include <cmath>

#include "weir/tests/ops/gradient_cases.h"
#include "weir/tests/ops/kernel_testing.h"
#include "weir/tests/ops/numbers.h"

namespace weir::kernel_testing {
namespace {

using gradient_testing::Apply;
using gradient_testing::Ints;

using GradientOpsTest = OpTest;

TEST_F(GradientOpsTest, ActivationGradientsFollowTheirFormulas) {
  const std::pair<const char*, double (*)(double, double)> formulas[] = {
      {"ReluGrad", [](double dy, double x) { return x > 0 ? dy : 0; }},
      {"Relu6Grad", [](double dy, double x) { return x > 0 && x < 6 ? dy : 0; }},
      {"SigmoidGrad", [](double y, double dy) { return dy * y * (1 - y); }},
      {"TanhGrad", [](double y, double dy) { return dy * (1 - y * y); }},
      {"EluGrad", [](double dy, double y) { return y < 0 ? dy * (y + 1) : dy; }},
      {"SoftplusGrad", [](double dy, double x) { return dy / (1 + std::exp(-x)); }}};
  for (const DType dtype : {kFloat32, kFloat64}) {
    const Tensor a = Random(dtype, {3, 401}, -0.8, 0.8), b = Random(dtype, {3, 401}, -8, 8, 1);
    for (const auto& [op, formula] : formulas) {
      const Tensor expected =
          Generate(dtype, a.shape(), [&](const Index& i) { return formula(At(a, i), At(b, i)); });
      EXPECT_TRUE(Computes(Apply(op, {In(a), b})[0], {expected}, ToleranceOf(dtype))) << op;
    }
  }
  EXPECT_TRUE(Fails(Apply("TanhGrad", {Unfed({2}), Unfed({1})})[0], "must be equal"));
}

TEST_F(GradientOpsTest, ReluGradBlocksEvenAGradientThatIsNotFinite) {
  const Tensor dy = Vector(kFloat32, {kNaN, kInf, 1, kNaN}), x = Vector(kFloat32, {-1, 0, kNaN, 1});
  EXPECT_TRUE(Computes(Apply("ReluGrad", {In(dy), x})[0], {Vector(kFloat32, {0, 0, 0, kNaN})}));
}

TEST_F(GradientOpsTest, BroadcastGradientArgsListsTheStretchedAxes) {
  const auto axes = [&](const Tensor& a, const Tensor& b) {
    return Apply("BroadcastGradientArgs", {In(a), b})[0];
  };
  EXPECT_TRUE(Computes(axes(Ints({2, 1, 3}), Ints({4, 3})), {Ints({1}), Ints({0})}));
  EXPECT_TRUE(Computes(axes(Ints({}), Ints({0, 3})), {Ints({0, 1}), Ints({})}));
  EXPECT_EQ(axes(Ints({1, 3}), Ints({1, 3})).shape(), Shape{0});
  EXPECT_TRUE(Fails(axes(Ints({2}), Ints({3})), "do not broadcast"));
}

TEST_F(GradientOpsTest, ConcatOffsetGivesWhereEachPartStarts) {
  const auto offsets = [&](int axis, const Tensor& last) {
    return Apply("ConcatOffset", {In(axis), Ints({2, 3}), Ints({2, 4}), last})[0];
  };
  EXPECT_TRUE(Computes(offsets(-1, Ints({2, 5})), {Ints({0, 0}), Ints({0, 3}), Ints({0, 7})}));
  EXPECT_TRUE(Fails(offsets(2, Ints({2, 5})), "not in"));
  EXPECT_TRUE(Fails(offsets(1, Ints({2})), "each shape must have the shape [2]"));
}

TEST_F(GradientOpsTest, ListDiffKeepsOrderAndRepeats) {
  const auto without = [&](const Tensor& y) {
    return Apply("ListDiff", {In(Ints({5, 1, 5, 3})), y})[0];
  };
  EXPECT_TRUE(Computes(without(Ints({9, 1, 9})), {Ints({5, 5, 3}), Ints({0, 2, 3})}));
  EXPECT_TRUE(Computes(without(Ints({})), {Ints({5, 1, 5, 3}), Ints({0, 1, 2, 3})}));
  EXPECT_TRUE(Computes(without(Ints({1, 3, 5})), {Ints({}), Ints({})}));
  EXPECT_TRUE(Fails(without(Ints({1}, {})), "must be equal"));
}

TEST_F(GradientOpsTest, StridedSliceGradClearsAllButTheSlice) {
  const auto unslice = [&](const Tensor& dy) {
    return Apply("StridedSliceGrad",
                 {In(Ints({300, 200})), Ints({299, 50}), Ints({0, 150}), Ints({-2, 1}), dy})[0];
  };
  const Tensor dy = Random(kFloat32, {150, 100});
  const Tensor expected = Generate(kFloat32, {300, 200}, [&](const Index& i) {
    return i[0] % 2 == 1 && i[1] >= 50 && i[1] < 150 ? At(dy, {(299 - i[0]) / 2, i[1] - 50}) : 0;
  });
  EXPECT_TRUE(Computes(unslice(dy), {expected}));
  EXPECT_TRUE(Fails(unslice(Random(kFloat32, {2})), "the gradient must have the shape [150,100]"));
}

TEST_F(GradientOpsTest, MirrorPadGradFoldsTheMarginsBack) {
  const auto fold = [&](const Tensor& paddings) {
    return Apply("MirrorPadGrad", {In(Ints({1, 2, 3, 4, 5, 6})), paddings},
                 {{"mode", std::string("REFLECT")}})[0];
  };
  EXPECT_TRUE(Computes(fold(Ints({2, 1}, {1, 2})), {Ints({3, 12, 6})}));
  EXPECT_TRUE(Fails(fold(Ints({4, 3}, {1, 2})), "cannot have a padding of 7"));
  EXPECT_TRUE(Fails(fold(Ints({3, 0}, {1, 2})), "can mirror only 2"));
}

// Halving a size averages each two cells, so each gets half the gradient along each axis.
TEST_F(GradientOpsTest, ResizeBilinearGradSpreadsEachCellOverItsSources) {
  const auto spread = [&](const Tensor& dy, const Shape& original) {
    return Apply("ResizeBilinearGrad", {In(dy), Tensor::Zeros(kFloat32, original)},
                 {{"half_pixel_centers", true}})[0];
  };
  const Tensor dy = Random(kFloat32, {2, 20, 30, 5});
  const Tensor expected = Generate(kFloat32, {2, 40, 60, 5}, [&](const Index& i) {
    return At(dy, {i[0], i[1] / 2, i[2] / 2, i[3]}) / 4;
  });
  EXPECT_TRUE(Computes(spread(dy, expected.shape()), {expected}));
  EXPECT_TRUE(Fails(spread(dy, {2, 40, 60, 4}), "must be equal"));
}

}  // namespace
}  // namespace weir::kernel_testing
