// The driver of differentiation, and the plans that its graphs give.

#include <stdexcept>

#include "weir/graph/node.h"
#include "weir/tests/ops/gradient_testing.h"
#include "weir/tests/ops/kernel_testing.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using gradient_testing::Apply;
using gradient_testing::Differentiates;
using gradient_testing::Outputs;
using gradient_testing::Reals;
using testing::AllOf;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::StartsWith;

const Node* NodeOf(const Output& output) { return GraphAccess::ValueOf(output).node; }

class GradientsTest : public kernel_testing::OpTest {
 protected:
  std::vector<float> Values(const Output& output, const Outputs& targets = {}) const {
    return Elements(
        Must(Session(graph_).Run({{x_, Tensor::Of({1.F, -2.F}, {2})}}, {output}, targets))[0]);
  }

  // The steps that compute the gradients of `loss` with respect to `xs`, for feeds of these shapes.
  PlanView Steps(const Output& loss, const Outputs& xs, const Outputs& feeds,
                 const std::vector<Shape>& shapes) const {
    return ViewOf(Must(Session(graph_).Compile({feeds, Gradients({loss}, xs)})), shapes);
  }

  Output x_ = Placeholder(graph_, "x", kFloat32, {kAny});
};

TEST_F(GradientsTest, SumsOverAllTheYsAndAllThePaths) {
  const Output square = Square(x_);
  const Outputs dxs = Gradients({square * x_, square, square}, {x_, square, x_});
  EXPECT_THAT(Values(dxs[0]), ElementsAre(7, 4));  // 3x^2 + 4x
  EXPECT_THAT(Values(dxs[1]), ElementsAre(3, 0));  // x + 2
  EXPECT_EQ(dxs[2].name(), dxs[0].name());
  EXPECT_THAT(Values(Gradients({x_}, {x_})[0]), ElementsAre(1, 1));
}

TEST_F(GradientsTest, SeedsWeighTheYs) {
  EXPECT_THAT(Values(Gradients({x_ * 3}, {x_}, {.seeds = {In({2.F, 5.F})}})[0]),
              ElementsAre(6, 15));
}

TEST_F(GradientsTest, AnXThatNothingReachesIsAnErrorOrZeros) {
  const Output other = In({1.F});
  for (const Output& y : {other, StopGradient(x_), Floor(x_), Cast(Cast(x_, kInt32), kFloat32)}) {
    const Outputs dxs = Gradients({Identity(y * other, "")}, {x_, other});
    EXPECT_THAT(dxs[0], FailsWith("no gradient reaches 'x' from 'Identity"));
    EXPECT_THAT(dxs[1], IsOk());
    EXPECT_THAT(Values(Gradients({y}, {x_}, {.zeros_if_unreached = true})[0]), ElementsAre(0, 0));
  }
  EXPECT_THAT(graph_, IsOk());
}

TEST_F(GradientsTest, AnOpWithNoGradientFailsOnlyTheXsBehindIt) {
  const Output scale = In(2.F);
  const Outputs dxs = Gradients({Unique(Exp(x_)).values * scale}, {x_, scale});
  EXPECT_THAT(dxs[0], AllOf(FailsWith("UniqueWithCounts 'UniqueWithCounts' (gradients_test.cc:"),
                            FailsWith("it has no gradient, as its result's shape jumps")));
  EXPECT_THAT(dxs[1], IsOk());

  const Output guarded = Apply("PreventGradient", {x_})[0];
  EXPECT_THAT(Values(guarded), ElementsAre(1, -2));
  EXPECT_THAT(Gradients({guarded}, {x_})[0], FailsWith("as it is there to prevent one"));
}

TEST_F(GradientsTest, RefusesBadArguments) {
  const Output elsewhere = Const(Graph(), 1.F);
  const auto seeded = [&](const Outputs& seeds) {
    return Gradients({x_}, {x_}, {.seeds = seeds})[0];
  };
  EXPECT_THAT(Gradients({}, {x_})[0], FailsWith("there are no ys"));
  EXPECT_THAT(Gradients({x_}, {}), IsEmpty());
  EXPECT_THAT(Gradients({Output()}, {x_})[0], FailsWith("never given a value"));
  EXPECT_THAT(Gradients({MatMul(x_, x_)}, {x_})[0], FailsWith("must be matrices"));
  EXPECT_THAT(Gradients({ArgMax(x_, 0)}, {x_})[0], FailsWith("'ArgMax' is int64 but must be"));
  EXPECT_THAT(Gradients({x_}, {elsewhere})[0], FailsWith("are in different graphs"));
  EXPECT_THAT(seeded({x_, x_}), FailsWith("2 seeds for 1 y"));
  EXPECT_THAT(seeded({In(1.F)}),
              FailsWith("'x' is float32[?] but the gradient for it is float32[]"));
}

TEST_F(GradientsTest, NamesALoadedOpThatIsUnsupported) {
  const Graph loaded = Must(LoadFromBytes(R"(
      node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
      node { name: "odd" op: "Lgamma" input: "x" }
      node { name: "y" op: "Neg" input: "odd" })",
                                          GraphFormat::kText));
  EXPECT_THAT(Gradients({loaded.Find("y")}, {loaded.Find("x")})[0], FailsWith("Lgamma 'odd'"));
}

TEST_F(GradientsTest, NewNodesTakeTheForwardNodesNameAndDeviceButNotItsControls) {
  Output y;
  {
    const ControlScope after(graph_, {Assert(In(true), {x_})});
    const DeviceScope device(graph_, kCpu);
    const NameScope name(graph_, "layer");
    y = Exp(x_);
  }
  const Node& node = *NodeOf(Gradients({y}, {x_})[0]);
  EXPECT_THAT(node.name, StartsWith("gradients/layer/Exp/"));
  EXPECT_EQ(node.device, NodeOf(y)->device);
  EXPECT_THAT(node.controls, IsEmpty());
}

TEST_F(GradientsTest, ADeepGraphDoesNotOverflowTheStack) {
  Output y = x_;
  for (int i = 0; i < 50'001; ++i) y = -y;
  EXPECT_THAT(Values(Gradients({y}, {x_})[0]), ElementsAre(-1, -1));
}

TEST_F(GradientsTest, FollowsThePhase) {
  const Output only_trained = In(2.F);
  const Output y = IfTraining(x_ * only_trained, x_ * 3) + IfTraining(x_, x_);
  const Outputs training = {TrainingStep(graph_, {})};
  const Outputs dxs = Gradients({y}, {x_, only_trained});
  EXPECT_THAT(Values(dxs[0], training), ElementsAre(3, 3));
  EXPECT_THAT(Values(dxs[0]), ElementsAre(4, 4));
  EXPECT_THAT(Values(dxs[1], training), ElementsAre(-1));
  EXPECT_THAT(Values(dxs[1]), ElementsAre(0));
  EXPECT_THAT(Values(Gradients({y}, {x_}, {.phase = Phase::kTraining})[0], training),
              ElementsAre(3, 3));
  EXPECT_THAT(Gradients({y}, {only_trained}, {.phase = Phase::kInference})[0],
              FailsWith("no gradient reaches"));
}

TEST_F(GradientsTest, TiesShareAReductionsGradient) {
  const Output x = In({3.F, 1.F, 3.F});
  EXPECT_THAT(Values(Gradients({Max(x, 0)}, {x})[0]), ElementsAre(0.5, 0, 0.5));
  EXPECT_THAT(Values(Gradients({Maximum(x, 3)}, {x})[0]), ElementsAre(1, 0, 1));
}

TEST_F(GradientsTest, TheMeanOfManyHalvesHasAGradient) {
  const Output x = In(Tensor::Zeros(kFloat16, {1 << 17}));
  const Output dx = Gradients({Mean(x, 0) * 1024}, {x})[0];
  EXPECT_THAT(Values(Cast(Gather(dx, 7), kFloat32)), ElementsAre(1.F / 128));
}

TEST_F(GradientsTest, ACustomGradientReplacesThatOfASubgraph) {
  const auto scaled = [](const GradientArgs& args) {
    return Outputs{args.dys[0] * args.xs[1] * args.ys[0]};
  };
  const Output factor = In(10.F);
  const Output y = CustomGradient({Unique(Square(x_)).values}, {x_, factor}, scaled)[0];
  EXPECT_THAT(Values(y), ElementsAre(1, 4));
  const Outputs dxs = Gradients({y}, {x_, factor});
  EXPECT_THAT(Values(dxs[0]), ElementsAre(10, 40));
  EXPECT_THAT(dxs[1], FailsWith("no gradient reaches"));
  EXPECT_THAT(Values(Gradients({dxs[0]}, {x_})[0]), ElementsAre(100, 400));

  const Graph loaded = Must(LoadFromBytes(Must(SaveToBytes(graph_))));
  const auto fetched = Session(loaded).Run({{"x", Tensor::Of({3.F}, {1})}}, {dxs[0].name()});
  EXPECT_THAT(Elements(Must(fetched)[0]), ElementsAre(90));
}

// Lets the gradient through backwards, at every order.
Outputs Reversed(const GradientArgs& args) {
  return CustomGradient({-args.dys[0] * args.ys[0]}, {args.xs[0]}, Reversed);
}

TEST_F(GradientsTest, ACustomGradientIsSavedAndFrozen) {
  const Output inner = If(
      Const(graph_, true), [&] { return CustomGradient({x_ * 2}, {x_}, Reversed); },
      [&] { return Outputs{x_}; })[0];
  const Output y = Identity(CustomGradient({x_ * 3}, {x_}, Reversed)[0] + inner, "y");
  const Graph frozen = Must(Freeze(Session(graph_), {{{"x", x_}}, {{"y", y}}}));
  for (const Graph& graph : {graph_, frozen}) {
    const Graph loaded = Must(LoadFromBytes(Must(SaveToBytes(graph))));
    const Outputs slope = Gradients({loaded.Find("y")}, {loaded.Find("x")});
    const auto fetched = Session(loaded).Run({{"x", Tensor::Of({1.F}, {1})}}, slope);
    EXPECT_THAT(Elements(Must(fetched)[0]), ElementsAre(-3 - 2));
  }
}

TEST_F(GradientsTest, ACustomGradientFromOneOfItsXsToAnotherIsNotSavedWrong) {
  const auto through = [](const GradientArgs& args) {
    return Gradients({args.xs[1] * args.xs[0]}, {args.xs[0]}, {.seeds = {args.dys[0]}});
  };
  const auto beside = [](const GradientArgs& args) { return Outputs{args.dys[0] * args.xs[1]}; };
  const Output square = x_ * x_;
  const Output y = Identity(CustomGradient({Round(square)}, {x_, square}, through)[0], "y");
  Identity(CustomGradient({Round(square)}, {x_, square}, beside)[0], "z");
  EXPECT_THAT(Values(Gradients({y}, {x_})[0]), ElementsAre(3, 12));

  const Graph loaded = Must(LoadFromBytes(Must(SaveToBytes(graph_))));
  const Output x = loaded.Find("x");
  EXPECT_THAT(Gradients({loaded.Find("y")}, {x})[0], FailsWith("was not saved with it"));
  const auto fetched =
      Session(loaded).Run({{x, Tensor::Of({3.F}, {1})}}, Gradients({loaded.Find("z")}, {x}));
  EXPECT_THAT(Elements(Must(fetched)[0]), ElementsAre(9));
}

TEST(Gradients, AreRefusedWhereAFileLacksTheCustomOne) {
  const Graph graph = Must(LoadFromBytes(R"(
      node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
      node { name: 'lost' op: 'IdentityN' input: ['x', 'x']
             attr { key: '_gradient_op_type' value { s: 'CustomGradient-7' } } }
      node { name: 'straight' op: 'Round' input: 'x'
             attr { key: '_gradient_op_type' value { s: 'Identity' } } })",
                                         GraphFormat::kText));
  const auto slope = [&](const char* y) {
    return Gradients({graph.Find(y)}, {graph.Find("x")})[0];
  };
  EXPECT_THAT(slope("lost"), FailsWith("'CustomGradient-7' was not saved"));
  const auto fetched = Session(graph).Run({{"x", Tensor::Scalar(0.3F)}}, {slope("straight")});
  EXPECT_THAT(Elements(Must(fetched)[0]), ElementsAre(1));
}

TEST_F(GradientsTest, AFaultyCustomGradientIsAnError) {
  const auto with = [&](GradientFunction gradient) {
    return Gradients(CustomGradient({x_}, {x_}, gradient), {x_})[0];
  };
  EXPECT_THAT(with(nullptr), FailsWith("the function is null"));
  EXPECT_THAT(with([](const GradientArgs& args) { return Outputs(2, args.dys[0]); }),
              FailsWith("gave 2 gradients for 1 input"));
  EXPECT_THAT(with([](const GradientArgs& args) { return Outputs{Sum(args.dys[0], 0)}; }),
              AllOf(FailsWith("The gradient of IdentityN"), FailsWith("(gradients_test.cc:"),
                    FailsWith("the gradient for it is float32[]")));
  EXPECT_THAT(with([](const GradientArgs&) { return Outputs{Const(Graph(), {1.F})}; }),
              FailsWith("in another graph"));
  EXPECT_THAT(with([](const GradientArgs&) -> Outputs { throw std::runtime_error("oops"); }),
              FailsWith("it threw an exception: oops"));
}

TEST_F(GradientsTest, AUsersOpHasTheGradientThatItWasRegisteredWith) {
  UserOp op = {
      "Opaque",
      [](std::span<const TensorType> inputs, const UserAttrs&) { return std::vector{inputs[0]}; },
      [](auto, auto, const UserAttrs&) {
        return Status(StatusCode::kInternal, "it need not run");
      }};
  ASSERT_THAT(RegisterOp(op), IsOk());
  EXPECT_THAT(Gradients(ApplyOp("Opaque", {x_}), {x_})[0],
              FailsWith("it was registered without one"));

  op.name = "Sloped";
  op.gradient = [](const GradientArgs& args, const UserAttrs& attrs) {
    return Outputs{args.dys[0] * std::get<float>(attrs.at("slope"))};
  };
  ASSERT_THAT(RegisterOp(op), IsOk());
  const Outputs ys = ApplyOp("Sloped", {x_}, {{"slope", 3.F}});
  EXPECT_THAT(Values(Gradients(ys, {x_}, {.seeds = {x_}})[0]), ElementsAre(3, -6));
}

TEST_F(GradientsTest, TheGradientOfAnEmbeddingIsOneSegmentSumForEachLookup) {
  const Output table = Unfed({9, 4}), ids = Unfed({kAny, kAny}, kInt64);
  EXPECT_EQ(NodeOf(Gradients({Gather(table, ids)}, {table})[0])->op_name, "UnsortedSegmentSum");
  const Output any_ids = Unfed(Shape::UnknownRank(), kInt32);
  EXPECT_EQ(NodeOf(Gradients({Gather(table, any_ids)}, {table})[0])->op_name, "UnsortedSegmentSum");
  const Node& sum = *NodeOf(Gradients({Gather(table, ids), Gather(table, 2)}, {table})[0]);
  ASSERT_EQ(sum.op_name, "AddN");
  for (const Value& term : sum.inputs) EXPECT_EQ(term.node->op_name, "UnsortedSegmentSum");
}

TEST_F(GradientsTest, AResidualNetworkOfAnyBatchTakesOneSegmentAndNoIdleStep) {
  const Output x = Unfed({kAny, 128}), labels = Unfed({kAny}, kInt32);
  const Output w = Unfed({128, 128}), b = Unfed({128});
  const Output hidden = Relu(BiasAdd(MatMul(x, w), b));
  const Output logits = hidden + Tanh(MatMul(hidden, w)) * RandomUniform(graph_, ShapeOf(x));
  const Output loss = Mean(SparseSoftmaxCrossEntropyWithLogits(logits, labels).loss, 0);
  const PlanView steps =
      Steps(loss, {w, b}, {x, labels, w, b}, {{32, 128}, {32}, {128, 128}, {128}});
  EXPECT_THAT(steps, HasStep({"MatMul+BiasAdd+Relu"}));
  EXPECT_EQ(steps.segments, 1);
  EXPECT_THAT(steps, HasSteps(1, {"Sum"}));  // For the bias.
  EXPECT_THAT(steps, HasNoStep({"BroadcastTo"}));
}

TEST_F(GradientsTest, ASumOverNoAxesThatOnlyBindFindsCopiesNothing) {
  const Output other = Unfed({kAny});
  const PlanView steps = Steps(Tanh(Tanh(x_) * other), {x_}, {x_, other}, {{4096}, {4096}});
  EXPECT_THAT(steps, HasStep({.kernel = "weir:idle"}));
  EXPECT_THAT(steps, HasNoStep({.kernel = "weir:reduce"}));
}

TEST_F(GradientsTest, ATensorInTheMiddleMayBeFedWithAnotherSize) {
  const Output hidden = Relu(x_);
  const Outputs slopes = Gradients({Sum(Square(hidden * x_), 0)}, {hidden});
  const Output curvature = Gradients(slopes, {hidden})[0];
  const Feed x = {x_, Tensor::Of({1.F, 2.F, 3.F}, {3})};
  const Session session(graph_);
  const std::vector<Tensor> fed =
      Must(session.Run({x, {hidden, Tensor::Of({2.F}, {1})}}, {slopes[0], curvature}));
  EXPECT_THAT(Elements(fed[0]), ElementsAre(56));
  EXPECT_THAT(Elements(fed[1]), ElementsAre(28));
  EXPECT_THAT(Elements(Must(session.Run({x}, slopes))[0]), ElementsAre(2, 16, 54));
  EXPECT_THAT(Steps(hidden * x_, {hidden}, {x_}, {{3}}), HasNoStep({"Sum"}));
}

TEST_F(GradientsTest, AShapeInTheMiddleMayBeFedWithOtherSizes) {
  const Output sizes = ShapeOf(x_), ones = Fill(sizes, 1.F);
  const Output slope = Gradients({x_ * ones}, {ones})[0];
  const Feed x = {x_, Tensor::Of({1.F, 2.F, 3.F}, {3})};
  EXPECT_THAT(Elements(Must(Session(graph_).Run({x, {sizes, Tensor::Of({1}, {1})}}, {slope}))[0]),
              ElementsAre(6));
}

TEST_F(GradientsTest, ADecompositionOfHalvesIsDifferentiatedInFloat32) {
  const Output x = Const(graph_, Tensor::Of({Float16(300.F), Float16(-300.F)}, {2}));
  const Output slope = Gradients({Gelu(x, {.approximate = true})}, {x})[0];
  EXPECT_THAT(Elements<Float16>(Must(Session(graph_).Run({}, {slope}))[0]), ElementsAre(1.F, 0.F));
}

TEST(SecondDerivativesTest, OfCumprodHoldAtAnyNumberOfZeros) {
  const Tensor x = Tensor::Of({2., 0., 3., 0., 5., 0., 0., 7.}, {8});
  for (const ScanOptions options : {ScanOptions(), {.exclusive = true}, {.reverse = true}}) {
    EXPECT_TRUE(Differentiates([=](const Outputs& in) { return Cumprod(in[0], 0, options); }, {x}));
  }
}

TEST(SecondDerivativesTest, HoldForADenseNetworkWithEitherCrossEntropy) {
  const auto loss = [](const Outputs& x) {
    const Output hidden = Tanh(MatMul(x[0], x[1]) + x[2]);
    const Output logits = BiasAdd(MatMul(Relu(hidden) + Sigmoid(hidden), x[1]), x[2]);
    return Mean(SparseSoftmaxCrossEntropyWithLogits(logits, x[3]).loss +
                    SoftmaxCrossEntropyWithLogits(logits, Softmax(x[0])).loss,
                0);
  };
  EXPECT_TRUE(Differentiates(
      loss, {Reals({2, 3}), Reals({3, 3}), Reals({3}), Tensor::Of({2, 0}, {2})}, {.order = 3}));
}

// Sizes that come from different places may differ, however alike the paths are.
TEST(BroadcastGradientsTest, AnUnknownSizeMayTurnOutToBeOne) {
  const auto layers = [](const Outputs& x) {
    const Output a = Tanh(MatMul(x[0], x[2])), b = Tanh(MatMul(x[1], x[2]));
    return (a + b) * a * Sum(b, 0, {.keep_dims = true}) +
           MatMul(x[2], x[2], {.transpose_a = true}) * b;
  };
  EXPECT_TRUE(Differentiates(layers, {Reals({1, 2}), Reals({2, 2}), Reals({2, 2})}));
  EXPECT_TRUE(Differentiates(layers, {Reals({2, 2}), Reals({1, 2}), Reals({2, 2})}));
}

}  // namespace
}  // namespace weir
