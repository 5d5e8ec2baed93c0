// The spellings of GELU, layer norm and attention that the CPU runs as one step.

#include <cmath>
#include <functional>
#include <limits>
#include <numbers>

#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr double kRootTwo = std::numbers::sqrt2;

class Transformer : public testing::Test {
 protected:
  Output Fed(const Tensor& value, const Shape& declared) {
    inputs.push_back(value);
    return feeds.emplace_back(Placeholder(graph, "", value.dtype(), declared));
  }
  Output Fed(const Tensor& value) { return Fed(value, value.shape()); }
  Output Fed(const Shape& shape) { return Fed(RandomFloats(shape)); }

  // Its first size is not known until it runs.
  Output FedBatch(Shape shape) {
    const Tensor value = RandomFloats(shape);
    shape.set(0, kAny);
    return Fed(value, shape);
  }

  Output FedBools(const Shape& shape) {
    return Fed(Must(Session(graph).Run({}, {Greater(Const(graph, RandomFloats(shape)), 0)}))[0]);
  }

  // The ops of each step. On each instruction set, the result is first checked against the
  // reference, and so is that of the fused ops' decompositions.
  std::vector<std::string> Steps(const Output& y) const {
    const Tensor expected =
        Must(Must(ReferenceSession(graph).Compile({feeds, {y}})).Run(inputs))[0];
    const Plan pieces = Must(DecomposingSession(graph).Compile({feeds, {y}}));
    EXPECT_TRUE(Close(Must(pieces.Run(inputs))[0], expected)) << "decomposed";
    std::vector<Shape> shapes(inputs.size());
    std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);

    std::vector<std::string> steps;
    ForEachInstructionSet([&](const std::string& instructions) {
      const int threads = instructions == "sse2" ? 1 : 3;
      const Plan plan = Must(Session(graph, {.threads = threads}).Compile({feeds, {y}}));
      EXPECT_TRUE(Close(Must(plan.Run(inputs))[0], expected)) << instructions;
      steps = OpsIn(ViewOf(plan, shapes));
    });
    return steps;
  }

  static Output RowMean(const Output& x) { return Mean(x, {-1}, {.keep_dims = true}); }

  Graph graph;
  std::vector<Output> feeds;
  std::vector<Tensor> inputs;
};

TEST_F(Transformer, GeluIsKnownHoweverItIsWritten) {
  std::vector<float> values = {NAN, kInf, -kInf, 1e20F, -1e20F};
  for (int i = -300; i <= 300; ++i) values.push_back(static_cast<float>(i) / 20);
  const Output x = Fed(Tensor::Of(values, {std::ssize(values)}));
  for (const Output& y :
       {x * (Erf(x / kRootTwo) + 1) * 0.5, 0.5 * x * (1 + Erf(x * (1 / kRootTwo))),
        x * (0.5 + 0.5 * Erf(x / kRootTwo)), x * (1 + Erf(x / kRootTwo)) / 2,
        0.5 * x * Erfc(-x * 0.7071067811865476)}) {
    EXPECT_THAT(Steps(y), ElementsAre("WeirGelu"));
  }
  for (const Output& y : {0.5 * x * (1 + Tanh(0.7978845608 * (x + 0.044715 * Pow(x, 3)))),
                          x * (0.5 * (1 + Tanh(x * 0.7978845608 * (1 + 0.044715 * x * x))))}) {
    EXPECT_THAT(Steps(y), ElementsAre("WeirGeluTanh"));
  }
  for (const Output& y : {x * (Erf(x / 1.41) + 1) * 0.5, x * (Erf(x / kRootTwo) + 2) * 0.25,
                          Abs(x) * (Erf(x / kRootTwo) + 1) * 0.5}) {
    EXPECT_THAT(Steps(y), Not(Contains(HasSubstr("WeirGelu"))));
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
              ElementsAre("BatchMatMulV2+BiasAdd+WeirGelu"));
  EXPECT_THAT(Steps(gelu(Conv2D(x, RandomFloats({2, 2, 8, 16})))), ElementsAre("Conv2D+WeirGelu"));
}

TEST_F(Transformer, LayerNormIsKnownHoweverItIsWritten) {
  for (const int64_t columns : {1, 7, 75}) {
    Tensor value = RandomFloats({3, 100, columns});
    Must(value.mutable_view<float>())(1, 2, 0) = kInf;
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
      EXPECT_THAT(Steps(y), ElementsAre("WeirLayerNorm")) << y.name();
    }
  }
}

TEST_F(Transformer, KerasCorrectsTheVarianceOfLayerNormOnlyByRounding) {
  const Output x = Fed({4, 9, 24});
  const auto normalised = [&](const Output& deviation, const Output& drift, float least) {
    const Output variance = Maximum(RowMean(Square(deviation)) - Square(RowMean(drift)), least);
    return Steps(deviation * (Rsqrt(variance + 0.01) * RandomFloats({24})) + RandomFloats({24}));
  };
  const Output centred = x - RowMean(x);
  EXPECT_THAT(normalised(centred, centred, 0), ElementsAre("WeirLayerNorm"));
  EXPECT_THAT(normalised(centred, centred, 0.3F), Not(Contains("WeirLayerNorm")));
  EXPECT_THAT(normalised(centred, x, 0), Not(Contains("WeirLayerNorm")));
  EXPECT_THAT(normalised(x, x, 0), Not(Contains("WeirLayerNorm")));
}

TEST_F(Transformer, WhatOnlyResemblesLayerNormKeepsItsMeaning) {
  const Output x = Fed({6, 6});
  const Output centred = x - RowMean(x), spread = Sqrt(RowMean(Square(centred)) + 0.01);
  EXPECT_THAT(Steps(centred / spread * Fed({6, 1})), ElementsAre("WeirLayerNorm", "Mul"));
  for (const Output& y : {x / spread, centred / spread + spread, centred * centred / spread,
                          centred / Sqrt(Mean(Square(centred), {0}, {.keep_dims = true}) + 0.01),
                          centred / Sqrt(Mean(Square(centred), {1}) + 0.01)}) {
    EXPECT_THAT(Steps(y), Not(Contains("WeirLayerNorm"))) << y.name();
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

TEST_F(Transformer, AttentionIsKnownAsEinsums) {
  const Output q = FedBatch({2, 30, 3, 8}), k = FedBatch({2, 11, 3, 8}),
               v = FedBatch({2, 11, 3, 5});
  const Output mask = FedBools({2, 1, 30, 11});
  const Output product = Einsum("btnh,bsnh->bnts", {q, k}) * 0.3;
  const Output everywhere = Fill(ShapeOf(product), true);
  for (const Output& scores : {product, Einsum("aecd,abcd->acbe", {k, q * 0.3}),
                               Select(LogicalAnd(everywhere, mask), product, -2e38)}) {
    EXPECT_THAT(Steps(Einsum("bnts,bsnh->btnh", {Softmax(scores), v})), ElementsAre("_Attention"));
  }
  const Output nowhere = Fill(ShapeOf(product), false);
  EXPECT_THAT(Steps(Select(LogicalAnd(nowhere, mask), product, 1)), Contains(HasSubstr("Select")));

  inputs[1] = RandomFloats({1, 11, 3, 8});  // A letter does not broadcast.
  const Output attended = Einsum("bnts,bsnh->btnh", {Softmax(product), v});
  EXPECT_THAT(Must(Session(graph).Compile({feeds, {attended}})).Run(inputs), FailsWith("[1,3]"));
}

TEST_F(Transformer, AttentionTakesInMasksOnEitherSideOfItsSoftmax) {
  const Output scores = BatchMatMul(Fed({2, 30, 4}), Fed({2, 4, 19})), v = Fed({2, 19, 6});
  for (const Shape& shape : {Shape{2, 30, 19}, Shape{19}, Shape{30, 1}, Shape{2, 1, 1}}) {
    const Output kept = FedBools(shape), factor = Fed(shape);
    const Output undefined = Softmax(Select(kept, scores, -kInf));
    for (const Output& weights :
         {undefined, Select(IsNan(undefined), 0, undefined),
          Select(kept, Softmax(Select(kept, scores, -1e9)), 0), factor * Softmax(scores),
          Softmax((scores + factor + Fed({30, 19})) * 0.3)}) {
      EXPECT_THAT(Steps(BatchMatMul(weights, v)), Contains("_Attention")) << shape;
    }
    EXPECT_THAT(Steps(BatchMatMul(Softmax(Select(kept, -9, scores)), v)),
                ElementsAre("Equal", "_Attention"));
  }
  const Output weights = Softmax(scores);
  for (const Output& other : {Softmax(weights), scores + 1, weights * weights,
                              Select(IsNan(weights), 1, weights), Softmax(scores + scores)}) {
    EXPECT_THAT(Steps(BatchMatMul(other, v)), Not(Contains("_Attention"))) << other.name();
  }
}

TEST_F(Transformer, AMaskAfterTheSoftmaxMayBroadcastItsOneColumn) {
  const Output weights = Softmax(BatchMatMul(Fed({2, 5, 3}), Fed({2, 3, 1}))) * Fed({7});
  EXPECT_THAT(Steps(BatchMatMul(weights, Fed({2, 7, 4}))), ElementsAre("_Attention"));
}

TEST_F(Transformer, AttentionTakesInAMaskThatIsAddedBetweenReshapes) {
  const Output scores = BatchMatMul(Fed({6, 2, 9, 4}), Fed({6, 2, 4, 9})) + RandomFloats({2, 9, 9});
  const auto attend = [&](const Shape& mask, const Input& merged, const Shape& values) {
    const Output masked = Reshape(scores, {2, 3, 2, 9, 9}) + RandomFloats(mask);
    return Steps(BatchMatMul(Softmax(Reshape(masked, merged)), Fed(values)));
  };
  for (const Shape& mask : {Shape{1, 3, 1, 9, 9}, Shape{2, 1, 2, 1, 9}, Shape{9}}) {
    EXPECT_THAT(attend(mask, {-1, 2, 9, 9}, {6, 2, 9, 4}), ElementsAre("_Attention"));
  }
  EXPECT_THAT(attend({9}, {6, 2, 3, 27}, {6, 2, 27, 4}), Not(Contains("_Attention")));
}

TEST_F(Transformer, AttentionReadsItsThreeInputsFromOneTensor) {
  const Output packed = Fed({2, 13, 3, 4, 8});
  const auto attend = [&](const auto& part) {
    const Output scores = BatchMatMul(part(0) * 0.5, Transpose(part(1), {0, 1, 3, 2}));
    return Steps(BatchMatMul(Softmax(scores), part(2)));
  };
  EXPECT_THAT(attend([&](int i) { return Gather(Transpose(packed, {2, 0, 3, 1, 4}), i); }),
              ElementsAre("_Attention"));
  EXPECT_THAT(attend([&](int i) { return Transpose(Gather(packed, i, {-3}), {0, 2, 1, 3}); }),
              ElementsAre("_Attention"));
  EXPECT_THAT(attend([&](int i) { return Gather(packed, i, {4}); }), ElementsAre("_Attention"));

  const std::vector<Output> parts = SplitBySizes(packed, {1, 1, 1}, 2);
  EXPECT_THAT(attend([&](int i) { return Squeeze(parts[2 - i], {2}); }), ElementsAre("_Attention"));

  const Output beyond = Gather(FedBatch({3, 2, 5, 5}), 3), x = Fed({2, 5, 5});
  const Output attended = BatchMatMul(Softmax(BatchMatMul(x, x)), beyond);
  EXPECT_THAT(Must(Session(graph).Compile({feeds, {attended}})).Run(inputs), FailsWith("[0, 3)"));
}

TEST_F(Transformer, AttentionReadsItsHeadsThroughReshapesThatSplitNoAxis) {
  const Output packed = Fed({10, 1, 72});
  const Output parts = Squeeze(Transpose(Reshape(packed, {1, 10, 1, 3, 24}), {3, 1, 2, 0, 4}), {3});
  const auto attend = [&](const Input& sizes) {
    const auto heads = [&](int i) {
      return Reshape(Transpose(Reshape(Gather(parts, i), {10, 4, 6}), {1, 0, 2}), sizes);
    };
    const Output scores = BatchMatMul(heads(0), heads(1), {.transpose_b = true});
    return Steps(BatchMatMul(Softmax(scores), heads(2)));
  };
  EXPECT_THAT(attend({1, 4, 10, 6}), ElementsAre("_Attention"));
  EXPECT_THAT(attend({2, 2, 10, 6}), ElementsAre("_Attention"));
  EXPECT_THAT(attend({1, 4, 6, 10}), Contains("Transpose"));
  EXPECT_THAT(attend({1, 1, 40, 6}), Contains("Transpose"));
}

TEST_F(Transformer, AttentionsScaleMayComeFromAKnownSize) {
  const Output q = FedBatch({2, 7, 4}), k = FedBatch({2, 4, 9}), v = FedBatch({2, 9, 3});
  const auto attend = [&](const Output& size) {
    return Steps(BatchMatMul(Softmax(BatchMatMul(q * Rsqrt(Cast(size, kFloat32)), k)), v));
  };
  EXPECT_THAT(attend(StridedSlice(ShapeOf(q), {-1}, {99}, {1})), ElementsAre("_Attention"));
  EXPECT_THAT(attend(Gather(ShapeOf(q), 1)), ElementsAre("_Attention"));
  EXPECT_THAT(attend(Gather(ShapeOf(q), 0)), ElementsAre("Mul", "_Attention"));
}

TEST_F(Transformer, AttentionsScoresMayBeComputedTransposed) {
  const Output flipped = BatchMatMul(Fed({2, 7, 4}), Fed({2, 9, 4}) * 0.5, {.transpose_b = true});
  EXPECT_THAT(Steps(BatchMatMul(Softmax(Transpose(flipped, {0, 2, 1})), Fed({2, 7, 3}))),
              ElementsAre("_Attention"));
}

TEST_F(Transformer, AQueryThatMayAttendToNothingGivesNanAsItsOpsDo) {
  const Output mask = Fed(Tensor::Of({0.0F, -kInf, -kInf, -kInf}, {2, 2}));
  const Output x = Fed({1, 2, 2});
  EXPECT_THAT(Steps(BatchMatMul(Softmax(BatchMatMul(x, x) + mask), x)), ElementsAre("_Attention"));
}

}  // namespace
}  // namespace weir
