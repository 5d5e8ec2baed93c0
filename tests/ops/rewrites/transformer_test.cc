// The spellings of GELU, layer norm and attention that the CPU runs as one step.

#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <sstream>

#include "hwy/targets.h"
#include "weir/built_in.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr double kRootTwo = std::numbers::sqrt2;

class Transformer : public testing::Test {
 protected:
  Output Fed(const Tensor& value) {
    inputs.push_back(value);
    return feeds.emplace_back(Placeholder(graph, "", kFloat32, value.shape()));
  }
  Output Fed(const Shape& shape) { return Fed(RandomFloats(shape)); }

  // The ops of each step. On each instruction set, the result is first checked against a session
  // with no rules.
  std::vector<std::string> Steps(const Output& y) const {
    Backend plain = BuiltInBackend();
    plain.rewrites = plain.cpu_rewrites = {};
    const Tensor expected =
        Must(Must(MakeSession(graph, {}, plain).Compile({feeds, {y}})).Run(inputs))[0];
    std::vector<Shape> shapes(inputs.size());
    std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);

    std::stringstream lines;
    const int64_t supported = hwy::SupportedTargets();
    for (const int64_t target : {HWY_AVX3, HWY_AVX2, HWY_SSE2}) {
      if ((supported & target) == 0) continue;
      hwy::SetSupportedTargetsForTest(target);
      const int threads = target == HWY_SSE2 ? 1 : 3;
      const Plan plan = Must(Session(graph, {.threads = threads}).Compile({feeds, {y}}));
      EXPECT_TRUE(Close(Must(plan.Run(inputs))[0], expected)) << hwy::TargetName(target);
      lines.str(Must(plan.Describe(shapes)));
    }
    hwy::SetSupportedTargetsForTest(0);

    std::vector<std::string> steps;
    for (std::string word; lines >> word;) {
      if (word == "cpu" && lines >> word && word != "arena") steps.push_back(word);
    }
    return steps;
  }

  static Output RowMean(const Output& x) { return Mean(x, {-1}, {.keep_dims = true}); }

  Graph graph;
  std::vector<Output> feeds;
  std::vector<Tensor> inputs;
};

TEST_F(Transformer, GeluIsKnownHoweverItIsWritten) {
  std::vector<float> values = {NAN, kInfinity, -kInfinity, 1e20F, -1e20F};
  for (int i = -300; i <= 300; ++i) values.push_back(static_cast<float>(i) / 20);
  const Output x = Fed(Tensor::Of(values, {std::ssize(values)}));
  for (const Output& y :
       {x * (Erf(x / kRootTwo) + 1) * 0.5, 0.5 * x * (1 + Erf(x * (1 / kRootTwo))),
        x * (0.5 + 0.5 * Erf(x / kRootTwo)), x * (1 + Erf(x / kRootTwo)) / 2,
        0.5 * x * Erfc(-x * 0.7071067811865476)}) {
    EXPECT_THAT(Steps(y), ElementsAre("_Gelu"));
  }
  for (const Output& y : {0.5 * x * (1 + Tanh(0.7978845608 * (x + 0.044715 * Pow(x, 3)))),
                          x * (0.5 * (1 + Tanh(x * 0.7978845608 * (1 + 0.044715 * x * x))))}) {
    EXPECT_THAT(Steps(y), ElementsAre("_GeluTanh"));
  }
  for (const Output& y : {x * (Erf(x / 1.41) + 1) * 0.5, x * (Erf(x / kRootTwo) + 2) * 0.25,
                          Abs(x) * (Erf(x / kRootTwo) + 1) * 0.5}) {
    EXPECT_THAT(Steps(y), Not(Contains(HasSubstr("_Gelu"))));
  }
}

TEST_F(Transformer, ErfAndGeluAreRightToRounding) {
  const Output x = Range(Const(graph, -16.0F), 16, 1.0 / 512);
  const auto fetched = Must(Session(graph).Run({}, {x, Erf(x), 0.5 * x * Erfc(-x / kRootTwo)}));
  const std::vector<float> xs = Elements(fetched[0]), erfs = Elements(fetched[1]),
                           gelus = Elements(fetched[2]);
  for (size_t i = 0; i < xs.size(); ++i) {
    const double at = xs[i], gelu = 0.5 * at * std::erfc(-at / kRootTwo);
    ASSERT_NEAR(erfs[i], std::erf(at), 3e-7 * std::abs(std::erf(at))) << at;
    ASSERT_NEAR(gelus[i], gelu, 2e-7 * (1 + std::abs(gelu))) << at;
  }
}

TEST_F(Transformer, GeluJoinsTheLayerBeforeIt) {
  const Output x = Fed({2, 5, 6, 8});
  const auto gelu = [](const Output& y) { return y * (Erf(y / kRootTwo) + 1) * 0.5; };
  EXPECT_THAT(Steps(gelu(BatchMatMul(x, RandomFloats({8, 300})) + RandomFloats({300}))),
              ElementsAre("BatchMatMulV2+AddV2+_Gelu"));
  EXPECT_THAT(Steps(gelu(Conv2D(x, RandomFloats({2, 2, 8, 16})))), ElementsAre("Conv2D+_Gelu"));
}

TEST_F(Transformer, LayerNormIsKnownHoweverItIsWritten) {
  for (const int64_t columns : {1, 7, 75}) {
    Tensor value = RandomFloats({3, 100, columns});
    Must(value.mutable_view<float>())(1, 2, 0) = kInfinity;
    const Output x = Fed(value);
    const Output scale = Fed({columns}), offset = Fed({1, columns});
    const Output mean = RowMean(x), centred = x - mean;
    const Output variance = RowMean(Pow(centred, 2)) + 0.01;
    const Output factor = Rsqrt(RowMean(SquaredDifference(x, StopGradient(mean))) + 0.01) * scale;
    for (const Output& y :
         {centred / Sqrt(variance), centred / Sqrt(variance) * scale + offset,
          offset + scale * (centred * Reciprocal(Sqrt(variance))),
          centred * (Rsqrt(variance) * scale), x * factor + (offset - mean * factor),
          x * factor + (-mean * factor + offset), scale * (x * Rsqrt(RowMean(x * x) + 0.01))}) {
      EXPECT_THAT(Steps(y), ElementsAre("_LayerNorm")) << y.name();
    }
  }
}

TEST_F(Transformer, WhatOnlyResemblesLayerNormKeepsItsMeaning) {
  const Output x = Fed({6, 6});
  const Output centred = x - RowMean(x), spread = Sqrt(RowMean(Square(centred)) + 0.01);
  EXPECT_THAT(Steps(centred / spread * Fed({6, 1})), ElementsAre("_LayerNorm", "Mul"));
  for (const Output& y : {x / spread, centred / spread + spread, centred * centred / spread,
                          centred / Sqrt(Mean(Square(centred), {0}, {.keep_dims = true}) + 0.01),
                          centred / Sqrt(Mean(Square(centred), {1}) + 0.01)}) {
    EXPECT_THAT(Steps(y), Not(Contains("_LayerNorm"))) << y.name();
  }
}

TEST_F(Transformer, AttentionTakesInTheTransposesOfItsHeads) {
  for (const int64_t length : {1, 13, 70}) {
    const auto heads = [&](const Input& axes) { return Transpose(Fed({2, length, 3, 20}), axes); };
    const Output q = heads({0, 2, 1, 3}), k = heads({0, 2, 3, 1}), v = heads({0, 2, 1, 3});
    const Output mask = Fed({2, 1, 1, length});
    for (const Output& scores :
         {BatchMatMul(q, k) / 4 + mask, mask + BatchMatMul(q * 0.5, 0.5 * k), BatchMatMul(q, k),
          BatchMatMul(q, heads({0, 2, 1, 3}), {.transpose_b = true}) * 0.25}) {
      EXPECT_THAT(Steps(Transpose(BatchMatMul(Softmax(scores), v), {0, 2, 1, 3})),
                  ElementsAre("_Attention"));
    }
  }
}

TEST_F(Transformer, AttentionBroadcastsAsItsOpsDo) {
  const auto attend = [&](const Shape& q, const Shape& k, const Shape& v, const Shape& mask) {
    return Steps(BatchMatMul(Softmax(BatchMatMul(Fed(q), Fed(k)) + Fed(mask)), Fed(v)));
  };
  EXPECT_THAT(attend({4, 5, 3}, {1, 3, 9}, {1, 9, 2}, {5, 1}), ElementsAre("_Attention"));
  EXPECT_THAT(attend({1, 1, 3}, {1, 3, 1}, {2, 9, 1}, {2, 5, 9}), ElementsAre("_Attention"));
  EXPECT_THAT(attend({2, 5, 0}, {2, 0, 9}, {2, 9, 4}, {9}), ElementsAre("_Attention"));
  EXPECT_THAT(attend({2, 5, 3}, {2, 3, 0}, {2, 0, 4}, {}), ElementsAre("_Attention"));
  EXPECT_THAT(attend({5, 3}, {3, 9}, {9, 4}, {2, 5, 9}), Not(Contains("_Attention")));
}

TEST_F(Transformer, AQueryThatMayAttendToNothingGivesNanAsItsOpsDo) {
  const Output mask = Fed(Tensor::Of({0.0F, -kInfinity, -kInfinity, -kInfinity}, {2, 2}));
  const Output x = Fed({1, 2, 2});
  EXPECT_THAT(Steps(BatchMatMul(Softmax(BatchMatMul(x, x) + mask), x)), ElementsAre("_Attention"));
}

}  // namespace
}  // namespace weir
