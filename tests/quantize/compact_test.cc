// Weights that stay in 16, 8 or 4 bits while the other factor is in floats.

#include "tests/quantize/quantized_testing.h"
#include "weir/graph/hints.h"
#include "weir/graph/node.h"

namespace weir {
namespace {

class Compact : public QuantizedTest {
 protected:
  // [columns, depth], with a scale and perhaps a zero for each block.
  Output Blocks(int64_t columns, int64_t depth, int64_t block, int highest, bool zeros) {
    const Shape blocks = {columns, depth / block, 1};
    const Output values = Wide(Uniform<uint8_t>({columns, depth / block, block}, 0, highest));
    const Output centred =
        zeros ? values - Wide(Uniform<uint8_t>(blocks, 0, highest)) : values - (highest + 1) / 2;
    return Reshape(centred * RandomFloats(blocks), {columns, depth});
  }

  Output Rounding(const Output& x, const Output& weights) const {
    const Output y = MatMul(x, weights, {.transpose_b = true});
    GraphAccess::State(graph)
        ->node(GraphAccess::ValueOf(y).node->id)
        .attrs.emplace(kMayRoundHint, true);
    return y;
  }

  // What a warm plan keeps of large things, for each weight.
  double BytesForEach(const Output& y, int64_t weights) const {
    const auto in_use = [] { return mallinfo().uordblks + mallinfo().hblkhd; };
    const Session session(graph, {.threads = 1});
    const int before = in_use();
    EXPECT_THAT(session.Run(feeds, {y}), IsOk());
    return (in_use() - before) / static_cast<double>(weights);
  }
};

TEST_F(Compact, BlocksServeFewRowsAndMany) {
  for (const int highest : {15, 255}) {
    for (const auto [block, zeros] : {std::pair(16, true), {32, false}, {96, true}, {12, false}}) {
      const Output w = Blocks(37, 576, block, highest, zeros),
                   bias = Const(graph, RandomFloats({37}));
      for (const int64_t rows : {1, 3, 14})
        ExpectLikePieces(
            Relu(MatMul(Fed(RandomFloats({rows, 576})), w, {.transpose_b = true}) + bias), 1e-5);
    }
  }
}

TEST_F(Compact, AScaleForEachColumnTakesAnyDepth) {
  const Output w = Wide(Uniform<int8_t>({131, 70}, -128, 127)) * RandomFloats({70});
  for (const int64_t rows : {1, 2, 4, 5, 140})
    ExpectLikePieces(MatMul(Fed(RandomFloats({rows, 131})), w) * 3, 1e-5);
  ExpectLikePieces(MatMul(Fed(RandomFloats({131, 9})), w, {.transpose_a = true}), 1e-5);
}

TEST_F(Compact, HalvesAreWidenedExactly) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    const Output w = Cast(Cast(Const(graph, RandomFloats({131, 70})), dtype), kFloat32);
    for (const int64_t rows : {1, 9})
      ExpectLikePieces(MatMul(Fed(RandomFloats({rows, 131})), w), 1e-5);
  }
}

TEST_F(Compact, AModelInHalvesHasNoCastBetweenItsOps) {
  const auto halves = [&](const Shape& shape) {
    return Cast(Const(graph, RandomFloats(shape)), kFloat16);
  };
  const Output x = Fed(Must(Session(graph).Run({}, {halves({1, 8, 6, 6})}))[0]);
  const Output image = Conv2D(x, halves({3, 3, 8, 8}), {.format = kNCHW});
  // Converters keep some ops in float32, between casts.
  const Output root = Cast(Sqrt(Abs(Cast(Relu(image), kFloat32))), kFloat16);
  const Output y = MatMul(Reshape(Transpose(root, {0, 2, 3, 1}), {16, 8}), halves({8, 8}));
  EXPECT_THAT(ExpectLikePieces(y, 4e-3), HasSteps(2, {.op = "Cast"}));
}

TEST_F(Compact, RoundedRowsLoseNothingIfTheyAreWholeBytes) {
  for (const int highest : {15, 255}) {
    for (const auto [depth, block, zeros] :
         {std::tuple(128, 32, false), {192, 64, true}, {150, 150, true}}) {
      const Output w = Blocks(45, depth, block, highest, zeros);
      for (const int64_t rows : {1, 7, 70}) {
        std::vector<float> x = Elements(Uniform<float>({rows, depth}, -127, 127));
        for (size_t i = 0; i < x.size(); ++i) x[i] = i % depth % 32 == 0 ? -127 : x[i];
        ExpectLikePieces(Rounding(Fed(Tensor::Of(x, {rows, depth})), w), 1e-5);
      }
    }
  }
}

TEST_F(Compact, RoundedRowsAreCloseAndKeepNan) {
  const Output w = Blocks(40, 128, 32, 15, false);
  ExpectLikePieces(Rounding(Fed(RandomFloats({5, 128})), w), 1e-2);
  std::vector<float> x(256, 0);
  x[40] = NAN;
  const Output y = Rounding(Fed(Tensor::Of(x, {2, 128})), w);
  const std::vector<float> result = Elements(Must(Session(graph).Run(feeds, {y}))[0]);
  EXPECT_TRUE(std::isnan(result.front()));
  EXPECT_EQ(result.back(), 0);
}

TEST_F(Compact, AGatherWidensOnlyItsRows) {
  const Output ids = Fed(Tensor::Of<int32_t>({99, 0, 7, 7}, {2, 2}));
  for (const Output& table :
       {Blocks(100, 64, 32, 15, false), Blocks(100, 64, 16, 255, true),
        Blocks(100, 63, 63, 15, true), Wide(Uniform<int8_t>({100, 64}, -8, 7)) * 0.1}) {
    EXPECT_THAT(ExpectLikePieces(Gather(table, ids), 1e-7),
                HasStep({.kernel = "weir:encoded_gather"}));
  }
  const Output beyond = Gather(Blocks(99, 64, 32, 15, false), ids);
  EXPECT_THAT(Session(graph).Run(feeds, {beyond}), FailsWith("99, not in [0, 99)"));
}

TEST_F(Compact, WeightsStaySmallInMemory) {
  if (HeapInUse() == 0) GTEST_SKIP() << "A sanitizer has replaced malloc.";
  const Output x = Fed(RandomFloats({9, 1024}));
  EXPECT_LT(
      BytesForEach(MatMul(x, Blocks(1024, 1024, 32, 15, false), {.transpose_b = true}), 1 << 20),
      1);
  EXPECT_LT(BytesForEach(MatMul(x, Wide(Uniform<int8_t>({1024, 1024}, -99, 99)) * 0.1), 1 << 20),
            1.4);
}

}  // namespace
}  // namespace weir
