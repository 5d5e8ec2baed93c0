// Making a loaded model's weights trainable, and adapting them.

#include <filesystem>

#include "weir/tests/formats/onnx/onnx_testing.h"
#include "weir/tests/generate/decoders.h"
#include "weir/tests/nn/encoder.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir::nn {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

std::vector<std::string> WeightNames(const Graph& graph, bool only_trainable = false) {
  std::vector<std::string> names;
  for (const WeightInfo& weight : Weights(graph)) {
    if (weight.trainable || !only_trainable) names.push_back(weight.name);
  }
  return names;
}

Tensor HiddenOf(const Session& session) {
  return Must(session.Run(EncoderFeeds(), {"last_hidden_state"}))[0];
}

// An encoder with a new head, which learns a label for each of the three sequences.
struct Tuner {
  explicit Tuner(const Graph& prepared, const StepOptions& options = {})
      : graph(prepared),
        logits(Dense("head", 3)(Mean(graph.Find("last_hidden_state"), 1))),
        loss(SoftmaxCrossEntropy(logits, Const(graph, {2, 0, 1}))),
        step(Minimize(loss, Sgd{.rate = 0.05}, options)),
        session(graph) {}

  float Train(int steps) const {
    for (int i = 0; i < steps; ++i) Must(session.Run(EncoderFeeds(), {}, {step}));
    return Elements(Must(session.Run(EncoderFeeds(), {loss}))[0])[0];
  }
  Tensor Logits() const { return Must(session.Run(EncoderFeeds(), {logits}))[0]; }
  PlanView Steps() const {
    return ViewOf(Must(session.Compile({graph.inputs(), {loss}, {step}})), {{3, 5}, {3, 5}});
  }
  Graph Frozen() const {
    return Must(Freeze(session, {{{"input_ids", "input_ids"}, {"attention_mask", "attention_mask"}},
                                 {{"logits", logits}}}));
  }

  Graph graph;
  Output logits;
  Output loss;
  Output step;
  Session session;
};

void ExpectExportsAgree(const Tuner& tuner) {
  for (const GraphFormat format : {GraphFormat::kOnnx, GraphFormat::kBinary}) {
    const Graph exported = Must(LoadFromBytes(Must(SaveToBytes(tuner.Frozen(), format))));
    EXPECT_TRUE(Close(Must(Session(exported).Run(EncoderFeeds(), {"logits"}))[0], tuner.Logits()));
  }
}

TEST(Weights, AreListedWithTheirLayers) {
  const std::vector<WeightInfo> weights = Weights(LoadEncoder());
  ASSERT_THAT(weights, SizeIs(1 + 2 * 12));
  EXPECT_EQ(weights[0].name, "embeddings.weight");
  const auto query = std::ranges::find(weights, std::vector<std::string>{"/layer.0/query/MatMul"},
                                       &WeightInfo::layers);
  ASSERT_NE(query, weights.end());
  EXPECT_THAT(query->name, HasSubstr("onnx::MatMul_"));
  EXPECT_EQ(query->value.shape(), (Shape{64, 64}));
  EXPECT_FALSE(query->trainable || query->quantized);

  for (const Kernels kernels :
       {Kernels::kDynamicBytes, Kernels::kNibbles, Kernels::kQuantizedPairs}) {
    const std::vector<WeightInfo> small = Weights(LoadEncoder(kernels));
    EXPECT_THAT(small, SizeIs(weights.size()));
    EXPECT_EQ(std::ranges::count(small, true, &WeightInfo::quantized), 10);
  }
}

TEST(Weights, LeaveOutStatisticsMasksAndAngles) {
  using namespace onnx_text;  // NOLINT(google-build-using-namespace)
  std::string text = In("x", kFloat32, "n 3 4 4") + Weight("mask", RandomFloats({4, 4})) +
                     Weight("centre", RandomFloats({3, 1, 1}));
  for (const char* name : {"scale", "offset", "mean", "variance"})
    text += Weight(name, RandomFloats({3}));
  text += Op("copy", "Identity", "scale") + Op("centred", "Sub", "x centre") +
          Op("a", "BatchNormalization", "centred scale offset mean variance") +
          Op("b", "BatchNormalization", "a copy offset mean variance") +
          Op("scores", "Add", "b mask") + Op("y", "Softmax", "scores") + Out("y");
  const Graph graph = Must(Loaded(text));
  EXPECT_THAT(WeightNames(graph), testing::UnorderedElementsAre("scale", "offset", "copy"));
  EXPECT_THAT(TrainableVariables(Must(MakeTrainable(graph))), SizeIs(3));
  // An embedding, the last norm and product, and 7 products and 2 norms in each layer.
  EXPECT_THAT(Weights(LoadDecoder(Spelling::kFused)), SizeIs(3 + 2 * 9));
}

TEST(MakeTrainable, KeepsTheNamesAndTheResultsAndTheOriginal) {
  const Graph model = LoadEncoder(), graph = Must(MakeTrainable(model));
  EXPECT_EQ(WeightNames(graph, true), WeightNames(model));
  EXPECT_THAT(Variables(model), IsEmpty());
  EXPECT_TRUE(Close(HiddenOf(Session(graph)), HiddenOf(Session(model))));
  EXPECT_THAT(graph.Find("/layer.0/norm/Add_output_0"), Not(IsOk()))
      << "the pieces of a norm are gone";
  EXPECT_THAT(graph.Find("/layer.1/query/Add_output_0"), IsOk());
}

TEST(MakeTrainable, WholeLayersHaveTheGradientsOfTheirPieces) {
  const Graph model = LoadEncoder(), graph = Must(MakeTrainable(model));
  const auto gradients = [&](const Graph& of) {
    std::vector<Output> weights;
    for (const std::string& name : WeightNames(model)) weights.push_back(of.Find(name));
    return Must(Session(of).Run(EncoderFeeds(),
                                Gradients({Sin(of.Find("last_hidden_state")) / 16}, weights)));
  };
  const std::vector<Tensor> whole = gradients(graph), pieces = gradients(model);
  for (size_t i = 0; i < whole.size(); ++i) EXPECT_TRUE(Close(whole[i], pieces[i])) << i;
  EXPECT_THAT(Tuner(graph).Steps(),
              AllOf(HasSteps(2, {.op = "_AttentionGrad"}), HasSteps(2, {.op = "_LayerNormGrad"}),
                    HasSteps(2, {.op = "_GeluGrad"})));
}

TEST(MakeTrainable, TrainsOnlyWhatIsSelectedAndExportsIt) {
  const Tuner tuner(Must(MakeTrainable(
      LoadEncoder(), {.patterns = {"/layer.1", "embeddings.*"}, .except = {"*/key", "*.bias"}})));
  EXPECT_THAT(WeightNames(tuner.graph, true),
              AllOf(SizeIs(1 + 5 + 2), Contains("layer.1/norm.weight"),
                    Not(Contains("layer.0/norm.weight"))));
  const float before = tuner.Train(0);
  EXPECT_LT(tuner.Train(10), before / 2);
  ExpectExportsAgree(tuner);

  const std::string path = testing::TempDir() + "/whole.safetensors";
  ASSERT_THAT(SaveCheckpoint(tuner.session, path), IsOk());
  const Session resumed(tuner.graph);
  ASSERT_THAT(RestoreCheckpoint(resumed, path), IsOk());
  EXPECT_TRUE(Close(HiddenOf(resumed), HiddenOf(tuner.session)));
}

TEST(MakeTrainable, FreezeHonoursAWeightThatIsAnExpression) {
  const Graph model = LoadEncoder();
  const Output bias = model.Find("layer.1/down.bias");
  const Tuner tuner(Must(ReplaceOutputs(model, {{bias, bias * Variable(model, "gain", 1.0)}})));
  tuner.Train(5);
  EXPECT_NE(Elements(Must(tuner.session.store().Get("gain")))[0], 1);
  ExpectExportsAgree(tuner);
}

TEST(MakeFrozen, WeightsAreThenPackedAndLeftAlone) {
  const Tuner tuner(Must(MakeFrozen(Must(MakeTrainable(LoadEncoder())), {.except = {"*/norm"}})));
  EXPECT_THAT(WeightNames(tuner.graph, true),
              Each(testing::AnyOf(HasSubstr("norm"), HasSubstr("head"))));
  const Tensor table = Must(tuner.session.Run({}, {"embeddings.weight"}))[0];
  tuner.Train(2);
  EXPECT_EQ(Elements(Must(tuner.session.Run({}, {"embeddings.weight"}))[0]), Elements(table));
}

TEST(Selection, APatternThatMatchesNothingIsAnError) {
  const Graph model = LoadEncoder();
  const size_t nodes = NodeView::AllOf(model).size();
  EXPECT_THAT(MakeTrainable(model, {{"*/query", "*/quarry"}}),
              FailsWith("the pattern '*/quarry' matches no layer"));
  EXPECT_THAT(MakeTrainable(model, {.except = {"*"}}), FailsWith("leave no layer"));
  EXPECT_THAT(
      AddLora(model, {{"*/norm"}}),
      FailsWith("'*/norm' matches no layer that is a product or a convolution. One is '/layer.0/"));
  EXPECT_THAT(AddLora(model, {}, {.rank = 0}), FailsWith("the rank, 0,"));
  EXPECT_THAT(AddLora(Must(AddLora(model, {{"*/up"}})), {{"*/up"}}),
              FailsWith("has an adapter already"));
  EXPECT_THAT(MakeTrainable(LoadEncoder(Kernels::kNibbles), {{"onnx::MatMul*"}}),
              FailsWith("weights in floats"));
  EXPECT_THAT(Tuner(Must(MakeTrainable(model)), {.recompute = {"block*"}}).step,
              FailsWith("'block*' matches no layer"));
  EXPECT_EQ(NodeView::AllOf(model).size(), nodes);
}

TEST(Lora, AddsTheScaledProductOfItsMatricesAndMergesThem) {
  const Graph model;
  const Output x = Placeholder(model, "x", kFloat32, {kAny, 6}),
               images = Placeholder(model, "images", kFloat32, {1, 4, 4, 2});
  const Tensor plain = RandomFloats({6, 5}), turned = RandomFloats({5, 6}),
               filter = RandomFloats({3, 1, 2, 5});
  const std::vector<Output> layers = {MatMul(x, plain),
                                      BatchMatMul(x, turned, {.transpose_b = true}),
                                      weir::Conv2D(images, filter)};
  const Graph graph = Must(AddLora(model, {}, {.rank = 2, .alpha = 3}));
  const Session session(graph);
  const std::vector<Feed> feeds = {{"x", RandomFloats({3, 6})},
                                   {"images", RandomFloats({1, 4, 4, 2})}};
  FreezeSpec spec = {{{"x", "x"}, {"images", "images"}}};
  std::vector<Output> changes;
  for (const Output& layer : layers) {
    const Tensor a = RandomFloats({6, 2}), b = RandomFloats({2, 5});
    ASSERT_THAT(session.SetVariable(layer.name() + "/lora_a", a), IsOk());
    ASSERT_THAT(session.SetVariable(layer.name() + "/lora_b", b), IsOk());
    changes.push_back(MatMul(Const(model, a), b) * 1.5);
    spec.outputs.push_back({layer.name(), layer.name()});
  }
  const std::vector<Tensor> wanted = Must(Session(model).Run(
      feeds, {MatMul(x, changes[0] + plain),
              MatMul(x, changes[1] + Transpose(Const(model, turned), {1, 0})),
              weir::Conv2D(images, Reshape(changes[2], {3, 1, 2, 5}) + filter)}));
  const Graph frozen = Must(Freeze(session, spec));
  for (size_t i = 0; i < layers.size(); ++i) {
    for (const Session& each : {session, Session(frozen)})
      EXPECT_TRUE(Close(Must(each.Run(feeds, {layers[i].name()}))[0], wanted[i])) << i;
  }
  EXPECT_EQ(std::ranges::count(NodeView::AllOf(frozen), "Const", &NodeView::op), 3);
}

TEST(Lora, TrainsOverEveryFormOfWeights) {
  for (const Kernels kernels :
       {Kernels::kFloats, Kernels::kDynamicBytes, Kernels::kNibbles, Kernels::kQuantizedPairs}) {
    SCOPED_TRACE(static_cast<int>(kernels));
    const Graph model = LoadEncoder(kernels),
                graph = Must(AddLora(model, {{"*/query", "*/value"}}, {.rank = 4, .dropout = 0.1}));
    EXPECT_THAT(TrainableVariables(graph), SizeIs(8));
    EXPECT_THAT(Elements(HiddenOf(Session(graph))),
                testing::Pointwise(testing::FloatNear(0.15F), Elements(HiddenOf(Session(model)))));
    const Tuner tuner(graph);
    const float before = tuner.Train(0);
    EXPECT_LT(tuner.Train(20), before / 2);
    EXPECT_THAT(Elements(Must(tuner.session.store().Get(TrainableVariables(graph)[1].name()))),
                Contains(Not(0)));
    ExpectExportsAgree(tuner);
    if (kernels != Kernels::kFloats) {
      EXPECT_LT(Must(SaveToBytes(tuner.Frozen(), GraphFormat::kOnnx)).size(),
                EncoderFile().size() * 2 / 3);
    }
  }
}

TEST(Lora, AdaptersAreSavedAloneAndOnlyFitTheirModel) {
  const std::string path = testing::TempDir() + "/adapters.safetensors";
  const Selection layers = {{"*/query"}};
  const Tuner trained(Must(AddLora(LoadEncoder(), layers, {.rank = 2})));
  trained.Train(3);
  ASSERT_THAT(SaveAdapters(trained.session, path, {{"epoch", "3"}}), IsOk());
  EXPECT_LT(std::filesystem::file_size(path), 4096);
  const Tuner fresh(Must(AddLora(LoadEncoder(), layers, {.rank = 2})));
  EXPECT_EQ(Must(RestoreAdapters(fresh.session, path)), (Metadata{{"epoch", "3"}}));
  EXPECT_TRUE(Close(fresh.Logits(), trained.Logits()));

  const auto expect_refused = [&](const Result<Graph>& graph, const char* reason) {
    const Tuner other(Must(graph));
    const Tensor before = other.Logits();
    EXPECT_THAT(RestoreAdapters(other.session, path), FailsWith(reason));
    EXPECT_EQ(Elements(other.Logits()), Elements(before));
  };
  expect_refused(AddLora(LoadEncoder(Kernels::kFloats, 2), layers, {.rank = 2}),
                 "for another model");
  expect_refused(AddLora(LoadEncoder(), {{"*/key"}}, {.rank = 2}),
                 "does not train 'layer.0/query/MatMul/lora_a'");
  expect_refused(AddLora(LoadEncoder(), layers, {.rank = 3}), "which is float32[64,3]");
  expect_refused(MakeTrainable(LoadEncoder()), "has no adapter");
}

TEST(Lora, TrainsADecoderInBothSpellings) {
  std::vector<std::vector<float>> losses;
  for (const Spelling spelling : {Spelling::kPlain, Spelling::kFused}) {
    const Graph graph = Must(AddLora(LoadDecoder(spelling), {}));
    for (const Output& variable : TrainableVariables(graph))
      EXPECT_THAT(variable.name(), HasSubstr("/lora_"));
    const Output loss = SoftmaxCrossEntropy(graph.Find("logits"),
                                            Const(graph, TokenRow({1, 4, 1, 5, 9}))),
                 step = Minimize(loss, Adam{.rate = 0.01});
    std::vector<Feed> feeds = {{"input_ids", TokenRow({3, 1, 4, 1, 5})},
                               {"attention_mask", TokenRow({1, 1, 1, 1, 1})}};
    for (const Output& input : graph.inputs()) {
      if (input.name() == "position_ids") feeds.push_back({input, Positions(0, 5)});
      if (input.name().starts_with("past"))
        feeds.push_back({input, Tensor::Zeros(kFloat32, {1, 2, 0, 16})});
    }
    const Session session(graph);
    losses.emplace_back(6);
    for (float& value : losses.back())
      value = Elements(Must(session.Run(feeds, {loss}, {step}))[0])[0];
    EXPECT_LT(losses.back().back(), losses.back().front() / 2);
  }
  EXPECT_NEAR(losses[0][0], losses[1][0], 1e-4);
}

}  // namespace
}  // namespace weir::nn
