// Quantising a graph in Weir.

#include "tests/quantize/quantized_testing.h"

namespace weir {
namespace {

class Quantizing : public QuantizedTest {
 protected:
  // Of the saved file, as a part of the float result.
  double ErrorOf(const Graph& quantized, const FreezeSpec& spec, const Tensor& x) const {
    const std::vector<float> exact =
        Elements(Must(session.Run({{spec.inputs[0].tensor, x}}, {spec.outputs[0].tensor}))[0]);
    const std::vector<float> actual =
        Elements(Must(Session(Reloaded(quantized)).Run({{"x", x}}, {"y"}))[0]);
    double error = 0, energy = 0;
    for (size_t i = 0; i < exact.size(); ++i) {
      error += std::pow(actual[i] - exact[i], 2);
      energy += std::pow(exact[i], 2);
    }
    return std::sqrt(error / energy);
  }

  static Graph Reloaded(const Graph& quantized) {
    return Must(LoadFromBytes(Must(SaveToBytes(quantized))));
  }

  FreezeSpec Text() const {
    const Output ids = Placeholder(graph, "ids", kInt32, {kAny});
    const Output hidden = Relu(nn::Dense("first", 256)(nn::Embedding("words", 300, 128)(ids)));
    return {{{"x", ids}}, {{"y", nn::Dense("second", 64)(hidden)}}};
  }

  FreezeSpec Vision() const {
    const Output image = Placeholder(graph, "image", kFloat32, {kAny, 12, 12, 3});
    const auto conv = [](const char* name, const Output& x) {
      return nn::Conv2D(name, 16, {3, 3}, {.padding = kSame})(x);
    };
    const Output x =
        nn::MaxPool(Relu(nn::BatchNorm("norm")(conv("stem", image))), {.window = {2, 2}});
    const Output y = Relu(x + conv("second", Relu(conv("first", x))));
    return {{{"x", image}}, {{"y", nn::Dense("head", 10)(nn::Flatten(y))}}};
  }

  const Session session{graph};
};

TEST_F(Quantizing, WeightsShrinkAndStayCloseThroughAFile) {
  const FreezeSpec spec = Text();
  const Tensor ids = Uniform<int32_t>({9}, 0, 299);
  const auto size = [](const Graph& of) {
    return static_cast<double>(Must(SaveToBytes(of)).size());
  };
  const double whole = size(Must(Freeze(session, spec)));
  for (const auto& [options, part, error] : {std::tuple(QuantizeOptions(), 0.31, 0.012),
                                             {{.round_inputs = true}, 0.31, 0.016},
                                             {{.weights = kInt4Weights}, 0.19, 0.17}}) {
    const Quantized quantized = Must(Quantize(session, spec, options));
    EXPECT_EQ(quantized.layers.size(), 3);
    EXPECT_LT(size(quantized.graph), part * whole);
    EXPECT_LT(ErrorOf(quantized.graph, spec, ids), error);
    const Plan plan = Must(Session(Reloaded(quantized.graph)).Compile({{"x"}, {"y"}}));
    EXPECT_THAT(ViewOf(plan, {ids.shape()}), HasStep({.kernel = "weir:encoded_gather"}));
  }
}

TEST_F(Quantizing, ACalibratedNetworkHasOnlyBytesBetweenItsLayers) {
  const FreezeSpec spec = Vision();
  const Tensor x = RandomFloats({4, 12, 12, 3});
  const Quantized quantized = Must(Quantize(
      session, spec, {.calibrate = true, .samples = {{x}, {RandomFloats({1, 12, 12, 3})}}}));
  EXPECT_LT(ErrorOf(quantized.graph, spec, x), 0.04);
  const PlanView plan =
      ViewOf(Must(Session(Reloaded(quantized.graph)).Compile({{"x"}, {"y"}})), {x.shape()});
  EXPECT_THAT(plan, HasSteps(4, {.kernel = "weir:integer"}));
  EXPECT_THAT(plan, HasSteps(6));  // With the input's quantising and the pooling.
}

TEST_F(Quantizing, TheWorstLayerComesFirstAndCanBeKept) {
  const Output x = Placeholder(graph, "input", kFloat32, {1, 64});
  std::vector<float> spiky = Elements(RandomFloats({64, 32}));
  std::fill_n(spiky.begin(), 32, 1000);  // The first input is zero, so these only coarsen the rest.
  const Output fine = MatMul(x, RandomFloats({64, 32})),
               coarse = MatMul(x, Tensor::Of(spiky, {64, 32}));
  const FreezeSpec spec = {{{"x", x}}, {{"y", fine + coarse}}};
  std::vector<float> sample = Elements(RandomFloats({64}));
  sample[0] = 0;
  QuantizeOptions options = {.samples = {{Tensor::Of(sample, {1, 64})}}};
  const std::vector<QuantizedLayer> layers = Must(Quantize(session, spec, options)).layers;
  ASSERT_EQ(layers.size(), 2);
  EXPECT_EQ(layers[0].name, coarse.name());
  EXPECT_GT(layers[0].error, 20 * layers[1].error);
  options.keep_float = {layers[0].name};
  EXPECT_LT(ErrorOf(Must(Quantize(session, spec, options)).graph, spec, options.samples[0][0]),
            0.01);
}

TEST_F(Quantizing, SaysWhatIsWrong) {
  const FreezeSpec spec = Vision();
  const Tensor image = RandomFloats({1, 12, 12, 3}),
               nan = Tensor::Of(std::vector<float>(432, NAN), image.shape());
  EXPECT_THAT(Quantize(session, spec, {.calibrate = true}), FailsWith("at least one sample"));
  EXPECT_THAT(
      Quantize(session, spec, {.weights = kInt4Weights, .calibrate = true, .samples = {{image}}}),
      FailsWith("8-bit"));
  EXPECT_THAT(Quantize(session, spec, {.calibrate = true, .samples = {{image}, {nan}}}),
              FailsWith("sample 1 gives"));
  EXPECT_THAT(Quantize(session, spec, {.calibrate = true, .samples = {{RandomFloats({3})}}}),
              FailsWith("sample 0"));
  EXPECT_THAT(Quantize(session, spec, {.keep_float = {"absent"}}),
              FailsWith("no layer named 'absent'"));
  const Output x = Placeholder(graph, "row", kFloat32, {1, 32});
  EXPECT_THAT(Quantize(session, {{{"x", x}}, {{"y", Relu(x)}}}), FailsWith("no float32 layer"));
  const Output broken = MatMul(x, Tensor::Of(std::vector<float>(1024, INFINITY), {32, 32}));
  EXPECT_THAT(Quantize(session, {{{"x", x}}, {{"y", broken}}}), FailsWith("not all finite"));
}

TEST_F(Quantizing, DropsTheFloatWeightsThatAnOutputOnlyWaitsFor) {
  const Output x = Placeholder(graph, "row", kFloat32, {1, 64}),
               w = Identity(Const(graph, RandomFloats({64, 64})));
  const Output product = MatMul(x, w);
  const ControlScope after(graph, {w});
  const Quantized quantized = Must(Quantize(session, {{{"x", x}}, {{"y", Identity(product)}}}));
  EXPECT_LT(Must(SaveToBytes(quantized.graph)).size(), 2 * 64 * 64);
}

}  // namespace
}  // namespace weir
