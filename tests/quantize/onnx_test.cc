// ONNX's spellings of quantised ops, and ONNX Runtime's own, against values worked out by
// arithmetic.

#include "absl/strings/str_join.h"
#include "tests/quantize/quantized_testing.h"
#include "weir/tests/formats/onnx/onnx_testing.h"

namespace weir::onnx_text {
namespace {

using testing::ElementsAre;

constexpr std::string_view kRuntime = "domain: 'com.microsoft' ";

std::string Real(std::string_view name, float value) { return Weight(name, Tensor::Scalar(value)); }
std::string Byte(std::string_view name, int value) {
  return Weight(name, Tensor::Scalar(static_cast<uint8_t>(value)));
}
std::string UInt8s(std::string_view name, const std::vector<uint8_t>& values, const Shape& shape) {
  return Weight(name, Tensor::Of(values, shape));
}
std::string Floats(std::string_view name, const std::vector<float>& values, const Shape& shape) {
  return Weight(name, Tensor::Of(values, shape));
}

std::string RuntimeOp(std::string_view op, std::string_view inputs,
                      const std::string& fields = "") {
  return Op("y", op, inputs, std::string(kRuntime) + fields);
}

class QuantizedOnnx : public QuantizedTest {
 protected:
  // The result `y` for the input `x`, which is the same once the model is saved and loaded again.
  static std::vector<double> Of(const Tensor& x, const std::string& model) {
    const std::string sizes = absl::StrJoin(x.shape(), " ");
    const Graph loaded = Must(Loaded(In("x", x.dtype(), sizes) + model + Out("y"), 21));
    const auto run = [&](const Session& session) {
      return Numbers(Must(session.Run({{"x", x}}, {"y"}))[0]);
    };
    const std::vector<double> y = run(Session(loaded));
    EXPECT_THAT(run(Session(Must(LoadFromBytes(Must(SaveToBytes(loaded)))))),
                testing::Pointwise(testing::DoubleNear(1e-5), y));
    return y;
  }

  static Status ErrorOf(const std::string& model) {
    const Result<Graph> loaded = Loaded(In("x", kFloat32, "2 4") + model + Out("y"), 21);
    return loaded.ok()
               ? Session(*loaded).Run({{"x", Tensor::Zeros(kFloat32, {2, 4})}}, {"y"}).status()
               : loaded.status();
  }

  const Tensor bytes = Tensor::Of<uint8_t>({0, 10, 14, 255}, {1, 1, 2, 2});
  // With the first pair, those bytes stand for -5, 0, 2 and 122.5.
  const std::string pairs = Real("half", 0.5) + Byte("ten", 10) + Real("one", 1) + Byte("six", 6);
};

TEST_F(QuantizedOnnx, TheQLinearOpsAreStandardOnesBetweenTwoScales) {
  EXPECT_THAT(Of(bytes, pairs + RuntimeOp("QLinearAdd", "x half ten x half ten one six")),
              ElementsAre(0, 6, 10, 251));
  EXPECT_THAT(Of(bytes, pairs + RuntimeOp("QLinearMul", "x half ten x half ten one six")),
              ElementsAre(31, 6, 10, 255));
  EXPECT_THAT(Of(bytes, pairs + RuntimeOp("QLinearLeakyRelu", "x half ten one six",
                                          "attribute { name: 'alpha' type: FLOAT f: 0.4 }")),
              ElementsAre(4, 6, 8, 128));
  EXPECT_THAT(
      Of(bytes, pairs + Real("fine", 0.01F) + RuntimeOp("QLinearSigmoid", "x half ten fine")),
      ElementsAre(1, 50, 88, 100));
  EXPECT_THAT(Of(bytes, pairs + Real("fine", 0.01F) +
                            RuntimeOp("QLinearSoftmax", "x half ten fine", Attr("opset", 11))),
              ElementsAre(1, 99, 0, 100));
  EXPECT_THAT(Of(bytes, pairs + RuntimeOp("QLinearGlobalAveragePool", "x half ten one six")),
              ElementsAre(36));
  EXPECT_THAT(
      Of(bytes, pairs + RuntimeOp("QLinearAveragePool", "x half ten one six",
                                  ListAttr("kernel_shape", {1, 2}) + Attr("channels_last", 1))),
      ElementsAre(4, 67));
  EXPECT_THAT(Of(bytes, pairs + RuntimeOp("QLinearConcat", "one six x half ten x one six",
                                          Attr("axis", 2))),
              ElementsAre(1, 6, 8, 128, 0, 10, 14, 255));
  EXPECT_THAT(Of(bytes, pairs + Weight("first", Tensor::Of<bool>({true, false}, {2})) +
                            RuntimeOp("QLinearWhere", "first x half ten x one six one six")),
              ElementsAre(1, 10, 8, 255));
  EXPECT_THAT(Of(bytes, pairs + RuntimeOp("DequantizeLinear", "x half ten")),
              ElementsAre(-5, 0, 2, 122.5));
  EXPECT_THAT(
      Of(Tensor::Of<float>({-5, 2}, {2}), pairs + RuntimeOp("QuantizeLinear", "x half ten")),
      ElementsAre(0, 14));
}

TEST_F(QuantizedOnnx, TheFusedProductsScaleTheirSums) {
  const Tensor x = bytes.Reshaped({2, 2});
  const std::string weights = pairs + UInt8s("w", {7, 6, 4, 8}, {2, 2}) +
                              Floats("bias", {100, 200}, {2});  // [[1, 0], [-2, 2]]
  EXPECT_THAT(Of(x, weights + RuntimeOp("MatMulIntegerToFloat", "x w half one ten six bias")),
              ElementsAre(95, 200, -143, 445));
  EXPECT_THAT(Of(Tensor::Of<float>({0, 20, 28, 510}, {2, 2}),
                 weights + RuntimeOp("DynamicQuantizeMatMul", "x w half six bias")),
              ElementsAre(80, 220, -396, 710));
  EXPECT_THAT(Of(x, weights + Weight("c", Tensor::Of<int32_t>({2, 4}, {2})) +
                        RuntimeOp("QGemm", "x half ten w one six c", Attr("transB", 1))),
              ElementsAre(-4, 12, 3, 243));
}

TEST_F(QuantizedOnnx, AQuantisedLstmIsTheFloatOne) {
  const Tensor x = RandomFloats({3, 1, 1});
  const std::string quantised =
      UInt8s("w", {7, 5, 8, 9}, {1, 1, 4}) + Floats("s", {0.5}, {1}) + UInt8s("z", {6}, {1});
  const std::vector<double> expected = Of(x, Floats("w", {0.5, -0.5, 1, 1.5}, {1, 4, 1}) +
                                                 Op("y", "LSTM", "x w w", Attr("hidden_size", 1)));
  EXPECT_EQ(Of(x, quantised + RuntimeOp("DynamicQuantizeLSTM", "x w w - - - - - s z s z",
                                        Attr("hidden_size", 1))),
            expected);
}

TEST_F(QuantizedOnnx, BlocksArePackedFromTheLowEnd) {
  std::vector<uint8_t> packed(16, 0x88);
  packed[0] = 0xf0;  // -8 and 7 about the usual zero.
  packed[8] = 0x19;
  const std::string blocks = Floats("s", {2, -1}, {1, 2}) + UInt8s("z", {0x37}, {1, 1});
  const std::string sizes = Attr("K", 17) + Attr("N", 1) + Attr("block_size", 16);
  std::vector<float> row(17, 0);
  std::tie(row[0], row[1], row[16]) = std::tuple(1, 10, 100);
  const Tensor x = Tensor::Of(row, {1, 17});
  EXPECT_THAT(
      Of(x, blocks + UInt8s("w", packed, {1, 2, 8}) + RuntimeOp("MatMulNBits", "x w s", sizes)),
      ElementsAre(-16 + 140 - 100));
  EXPECT_THAT(
      Of(x, blocks + UInt8s("w", packed, {1, 2, 8}) + RuntimeOp("MatMulNBits", "x w s z", sizes)),
      ElementsAre(-14 + 160 - 600));
  const std::vector<double> gathered =
      Of(Tensor::Of<int64_t>({-1}, {1}),
         blocks + UInt8s("w", packed, {1, 16}) +
             RuntimeOp("GatherBlockQuantized", "w x s z", Attr("block_size", 16)));
  EXPECT_THAT(std::vector({gathered[0], gathered[1], gathered[2], gathered[16], gathered[17]}),
              ElementsAre(-14, 16, 2, -6, 2));
}

TEST_F(QuantizedOnnx, NibblesSaturateAtTheirOwnEnds) {
  const Tensor x = Tensor::Of<float>({-99, 1, 99}, {3});
  const std::string zero =
      pairs + "initializer { name: 'z' data_type: 22 raw_data: '\\017' } ";  // -1
  EXPECT_THAT(Of(x, zero + Op("same", "Identity", "z") + Op("y", "QuantizeLinear", "x half same")),
              ElementsAre(-8, 1, 7));
  EXPECT_THAT(Of(x, zero + Op("wide", "Cast", "z", Attr("to", 3)) +
                        Op("y", "QuantizeLinear", "x half wide")),
              ElementsAre(-128, 1, 127));
  EXPECT_THAT(Of(x, pairs + Op("y", "QuantizeLinear", "x half", Attr("output_dtype", 21))),
              ElementsAre(0, 2, 15));
}

TEST_F(QuantizedOnnx, ABadScaleNamesItsNode) {
  for (const float scale : {0.0F, -1.0F, INFINITY, NAN}) {
    const Status status =
        ErrorOf(Real("s", scale) + Op("y", "QuantizeLinear", "x s", "name: 'culprit'"));
    EXPECT_THAT(status, FailsWith("culprit"));
    EXPECT_THAT(status, FailsWith("must be finite and above zero"));
  }
  const Status computed = ErrorOf(Op("s", "ReduceMax", "x", Attr("keepdims", 0)) +
                                  Op("y", "QuantizeLinear", "x s", "name: 'culprit'"));
  EXPECT_THAT(computed, FailsWith("culprit"));
  EXPECT_THAT(computed, FailsWith("must be finite and above zero"));
}

TEST_F(QuantizedOnnx, ABadBlockOrAxisNamesItsNode) {
  const std::string scales = Floats("three", {1, 1, 1}, {3}) +
                             Floats("square", {1, 1, 1, 1}, {2, 2}) +
                             UInt8s("w", std::vector<uint8_t>(8), {1, 1, 8});
  const std::string sizes = Attr("K", 4) + Attr("N", 1);
  for (const auto& [node, text] : {
           std::pair(Op("y", "QuantizeLinear", "x three", Attr("axis", 5)), "axis"),
           {Op("y", "QuantizeLinear", "x three"), "must be [4] for axis 1"},
           {Op("y", "QuantizeLinear", "x square", Attr("block_size", 1)), "in blocks of 1"},
           {Op("y", "QuantizeLinear", "x square", Attr("block_size", -2)), "block_size is -2"},
           {RuntimeOp("MatMulNBits", "x w three", sizes + Attr("block_size", 24)),
            "block_size is 24"},
           {RuntimeOp("MatMulNBits", "x w three", sizes + Attr("block_size", 16)),
            "the scales are [3]"},
       }) {
    EXPECT_THAT(ErrorOf(scales + node), testing::AllOf(FailsWith(text), FailsWith("'y'")));
  }
}

TEST_F(QuantizedOnnx, DynamicQuantisingRoundsAsItsPiecesDo) {
  const Graph loaded = Must(
      Loaded(In("x", kFloat32, "n") + Op("y s z", "DynamicQuantizeLinear", "x") + Out("y s z")));
  for (const Tensor& x : {RandomFloats({70'001}), Tensor::Zeros(kFloat32, {3}),
                          Tensor::Of<float>({-3, -1}, {2}), Tensor::Of<float>({1, 510}, {2})}) {
    const auto run = [&](const Session& session) {
      return Must(session.Run({{"x", x}}, {"y", "s", "z"}));
    };
    const std::vector<Tensor> expected = run(DecomposingSession(loaded));
    ForEachInstructionSet([&](const std::string& name) {
      const std::vector<Tensor> actual = run(Session(loaded, {.threads = 3}));
      for (size_t i = 0; i < actual.size(); ++i)
        EXPECT_TRUE(Numbers(actual[i]) == Numbers(expected[i])) << name << i;
    });
  }
}

}  // namespace
}  // namespace weir::onnx_text
