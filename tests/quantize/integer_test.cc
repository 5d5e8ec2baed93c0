// Products of bytes, and the bytes that go between them. Scales are powers of two, so that the
// pieces are exact too and every tie counts.

#include "tests/quantize/quantized_testing.h"
#include "weir/built_in.h"
#include "weir/ops/tune/tuner.h"

namespace weir {
namespace {

using testing::ElementsAre;

class Integers : public QuantizedTest {
 protected:
  Output Image(const Shape& shape, int zero = 3) {
    return Reals(Fed(Uniform<uint8_t>(shape, 0, 255)), 0.25, zero);
  }
  Output Weights(const Shape& shape) { return Wide(Uniform<int8_t>(shape, -20, 20)) * (1.0 / 64); }
};

TEST_F(Integers, AProductIsExactAtAnySize) {
  for (const auto [rows, depth, columns] : {std::array<int64_t, 3>{1, 1, 1},
                                            {1, 130, 200},
                                            {7, 33, 17},
                                            {50, 64, 70},
                                            {600, 7, 40},
                                            {2, 300, 49}}) {
    const Output x = Cast(Fed(Uniform<uint8_t>({rows, depth}, 0, 255)), kInt32) - 77;
    const Output w = Wide(Uniform<int8_t>({depth, columns}, -128, 127), kInt32);
    EXPECT_THAT(OpsIn(ExpectLikePieces(MatMul(x, w))), ElementsAre("_IntegerMatMul"));
  }
}

TEST_F(Integers, NoSumSaturates) {
  const Output x = Cast(Fed(Uniform<uint8_t>({7, 150}, 254, 255)), kInt32);
  for (const auto [low, high] : {std::pair(127, 127), {-128, -128}, {0, 9}, {-30, 0}, {60, 64}})
    ExpectLikePieces(MatMul(x, Wide(Uniform<int8_t>({150, 20}, low, high), kInt32)));
  // These are small enough for long sums in 16 bits, but for a few.
  std::vector<int8_t> spiky(size_t{150} * 20, 1);
  for (size_t row = 40; row < 48; ++row) spiky[row * 20 + 3] = 127;
  ExpectLikePieces(MatMul(x, Wide(Tensor::Of(spiky, {150, 20}), kInt32)));
}

TEST_F(Integers, EitherFactorMayHaveEitherSignAndAnyZero) {
  const Output zeros = Wide(Tensor::Of<uint8_t>({0, 255, 128, 7, 200}, {5}), kInt32);
  const Output w = Wide(Uniform<uint8_t>({41, 5}, 0, 255), kInt32) - zeros;
  const Output x = Cast(Fed(Uniform<int8_t>({2, 3, 41}, -128, 127)), kInt32) -
                   Cast(Fed(Tensor::Scalar(int8_t{-100})), kInt32);
  EXPECT_THAT(ExpectLikePieces(BatchMatMul(x, w)), HasStep({.op = "_IntegerMatMul"}));
}

TEST_F(Integers, ConvolutionsPadWithTheZero) {
  struct Layer {
    Shape image, filter;
    ConvOptions options;
  };
  for (const auto& [image, filter, options] : {
           Layer{{2, 9, 11, 3}, {7, 7, 3, 16}, {.strides = {2, 2}, .padding = kSame}},
           Layer{{3, 5, 5, 20}, {3, 3, 20, 70}, {.padding = kSame}},
           Layer{{1, 8, 8, 8}, {1, 1, 8, 24}, {.strides = {2, 2}}},
           Layer{{1, 9, 9, 5}, {3, 2, 5, 3}, {.padding = kSame, .dilations = {2, 3}}},
           Layer{{1, 1, 700, 6}, {1, 5, 6, 9}, {.padding = kSame}},
           Layer{{2, 6, 6, 24}, {3, 3, 4, 18}, {.padding = kSame}},
           Layer{{1, 4, 4, 14}, {2, 2, 7, 140}, {}},
       }) {
    EXPECT_THAT(OpsIn(ExpectLikePieces(Conv2D(Image(image, 200), Weights(filter), options))),
                ElementsAre("_IntegerConv+Cast+Mul"));
  }
}

TEST_F(Integers, DepthwiseConvolutionsTakeAnyWindow) {
  for (const auto [size, stride, dilation, channels, multiplier] :
       {std::array<int64_t, 5>{3, 1, 1, 35, 1},
        {5, 2, 1, 16, 1},
        {3, 1, 2, 700, 1},
        {9, 1, 1, 3, 1},
        {3, 2, 1, 6, 3}}) {
    const Output filter =
        Wide(Uniform<int8_t>({size, size, channels, multiplier}, -128, 127)) * 0.5;
    const Output y = DepthwiseConv2D(
        Image({2, 5, 17, channels}, 130), filter,
        {.strides = {stride, stride}, .padding = kSame, .dilations = {dilation, dilation}});
    EXPECT_THAT(
        ExpectLikePieces(y),
        HasSteps(1, {.kernel = multiplier == 1 ? "weir:integer_depthwise" : "weir:integer"}));
  }
}

TEST_F(Integers, AResidualBlockIsOneStepForEachLayer) {
  for (const int64_t channels : {5, 32, 83}) {
    const Output x = Image({1, 6, 7, channels}), bias = Wide(Uniform<int8_t>({channels}, -9, 9));
    const auto layer = [&](const Output& input) {
      return Conv2D(input, Weights({3, 3, channels, channels}), {.padding = kSame}) + bias;
    };
    const Output hidden = Reals(Bytes(Relu(layer(x)), 2, 1), 2, 1);
    const Output y = Bytes(Relu6(x + Reals(Bytes(layer(hidden), 16, 127), 16, 127)), 0.5, 9);
    EXPECT_THAT(ExpectLikePieces(y), HasSteps(2));
  }
}

TEST_F(Integers, ScalesShiftsAResidualAndAnActivationJoinTheProduct) {
  const Output sums = MatMul(Image({9, 40}), Weights({40, 50}));
  const Output y =
      Tanh((sums - Wide(Uniform<int8_t>({50}, -9, 9))) * Fed(RandomFloats({50})) * 0.01 +
           Fed(RandomFloats({9, 50})));
  EXPECT_THAT(ExpectLikePieces(y, 1e-5), HasSteps(1));
  EXPECT_THAT(ExpectLikePieces(Bytes(y, 1.0 / 128, 128), 1.01 / 255), HasSteps(1));
}

TEST_F(Integers, SignedBytesNeedNoFlipBetweenLayers) {
  const auto pair = [](const Output& x) { return Reals(Bytes(x, 2, -5, kInt8), 2, -5); };
  const Output y = MatMul(pair(MatMul(pair(Fed(RandomFloats({4, 16})) * 200), Weights({16, 16}))),
                          Weights({16, 8}));
  EXPECT_THAT(ExpectLikePieces(y), HasNoStep({.op = "_LookUp"}));
}

TEST_F(Integers, AFunctionOfOneByteIsATable) {
  const Output x = Image({1000}, 128);
  const Output gate = Reals(Bytes(Sigmoid(x), 1.0 / 256, 0), 1.0 / 256, 0);
  EXPECT_THAT(OpsIn(ExpectLikePieces(Bytes(x * gate, 0.125, -100, kInt8))), ElementsAre("_LookUp"));
  EXPECT_THAT(ExpectLikePieces(Bytes(x, 0.25, 128)), HasSteps(0));
}

TEST_F(Integers, PoolsJoinsAndSumsReadBytes) {
  const Output x = Image({2, 9, 9, 19}), other = Image({2, 9, 9, 4}, 90);
  const Output pooled = MaxPool(Pad(x, {{0, 0}, {1, 1}, {1, 0}, {0, 0}}),
                                {.window = {3, 3}, .strides = Extent2{2, 2}, .padding = kSame});
  for (const Output& y : {Bytes(pooled, 0.25, 3), Bytes(Concat({x, other}, 3), 0.5, 50),
                          Bytes(x * Image({2, 1, 1, 19}), 32, 2),
                          Bytes(Transpose(Image({2, 3, 9, 11}), {0, 2, 3, 1}), 0.25, 3)}) {
    EXPECT_THAT(ExpectLikePieces(y), HasNoStep({.op = "_Dequantize"}));
  }
  EXPECT_THAT(OpsIn(ExpectLikePieces(Mean(Image({2, 30, 30, 37}), {1, 2}), 1e-6)),
              ElementsAre("_MeanOfBytes"));
}

TEST_F(Integers, QuantisingRoundsToEvenAndSaturates) {
  const Output x =
      Fed(Tensor::Of<float>({0.25, 0.75, -0.25, -0.75, 1e30, -1e30, INFINITY, 62.25}, {8}));
  const Output y = Bytes(x, 0.5, 3);
  EXPECT_THAT(OpsIn(ExpectLikePieces(y)), ElementsAre("_Quantize"));
  EXPECT_THAT(Elements<uint8_t>(Must(Session(graph).Run(feeds, {y}))[0]),
              ElementsAre(3, 5, 3, 1, 255, 0, 255, 127));
}

TEST_F(Integers, ScalesAlongTheDepthLeaveTheProductInFloats) {
  const Output w = Weights({16, 8}) * RandomFloats({16, 1});
  EXPECT_THAT(ExpectLikePieces(MatMul(Image({3, 16}), w), 1e-6),
              HasNoStep({.op = "_IntegerMatMul"}));
}

TEST_F(Integers, TheLibrarysKernelGivesTheSameBytes) {
  Backend backend = BuiltInBackend();
  backend.make_cpu = [make = backend.make_cpu](std::shared_ptr<ThreadPool> pool) {
    return tune::Amended(make(std::move(pool)), [](const Problem&, Candidates& all) {
      std::ranges::stable_partition(
          all, [](const Candidate& each) { return each.name == "onednn:integer"; });
    });
  };
  const Session library = MakeSession(graph, {.threads = 3}, backend);
  const Output image = Image({2, 9, 7, 64}, 200), rows = Image({3, 20, 300}, 9);
  const Output hidden =
      Reals(Bytes(Conv2D(image, Weights({3, 3, 64, 64}), {.padding = kSame}), 8, 128), 8, 128);
  const Output strided = Conv2D(image, Weights({1, 1, 64, 40}), {.strides = {2, 2}});
  for (const Output& y : {Bytes(Relu(hidden + image), 4, 0), strided,
                          Relu(BatchMatMul(rows, Weights({300, 50})) + 3)}) {
    const PlanView plan =
        ViewOf(Must(library.Compile({inputs, {y}})), {image.shape(), rows.shape()});
    if (CountSteps(plan, {.kernel = "onednn:integer"}) == 0)
      GTEST_SKIP() << "It needs AVX-512 VNNI.";
    EXPECT_TRUE(Numbers(Must(library.Run(feeds, {y}))[0]) ==
                Numbers(Must(ReferenceSession(graph).Run(feeds, {y}))[0]))
        << y.shape();
  }
}

TEST_F(Integers, AnEmptyDepthGivesZeros) {
  ExpectLikePieces(MatMul(Image({3, 0}), Weights({0, 4})) + 1);
  ExpectLikePieces(
      Conv2D(Image({1, 0, 2, 4}), Weights({1, 1, 4, 4}), {.padding = ExplicitPadding{1, 1, 0, 0}}) +
      1);
}

}  // namespace
}  // namespace weir
