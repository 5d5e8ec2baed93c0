// Random numbers, checks, and ops that users define.

#include <numeric>

#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

// The expected numbers were recorded from TensorFlow.
TEST(Random, SeededStreamsAreTensorFlows) {
  const Graph graph;
  const RandomOptions seeds{.seed = 3, .seed2 = 4};
  const Output seed = Const(graph, {3, 4});
  const Session session(graph);
  const auto draw = [&](const Output& numbers) {
    return Elements(Must(session.Run({}, {numbers}))[0]);
  };
  const auto near = [](const std::vector<float>& numbers) {
    return Pointwise(FloatNear(1e-6F), numbers);
  };
  const Output uniform = RandomUniform(graph, {3}, seeds);
  EXPECT_THAT(draw(uniform), near({0.9237367F, 0.3704305F, 0.9481984F}));
  EXPECT_THAT(draw(Identity(uniform)), near({0.9067508F, 0.2926538F, 0.2204107F}));
  EXPECT_THAT(draw(RandomStandardNormal(graph, {3}, seeds)),
              near({0.2896221F, -0.2734511F, -0.2986593F}));
  EXPECT_THAT(draw(Slice(TruncatedNormal(graph, {99}, seeds), {96}, {3})),
              near({-0.4348601F, -0.7425593F, -0.1889566F}));
  EXPECT_THAT(draw(StatelessRandomUniform({3}, seed)), near({0.2432874F, 0.9835063F, 0.2204173F}));
  EXPECT_THAT(draw(Cast(StatelessRandomNormal({3}, seed, kFloat64), kFloat32)),
              near({-0.3310846F, 0.0278124F, -1.4892402F}));
  EXPECT_THAT(draw(Cast(StatelessRandomUniformInt({3}, seed, -50, 50), kFloat32)),
              near({13, 47, 12}));
}

TEST(Random, TheNumberOfThreadsChangesNothing) {
  const Graph graph;
  const Output x = TruncatedNormal(graph, {100001}, {.seed = 1});
  const std::vector<float> numbers = Elements(Must(Session(graph, {.threads = 1}).Run({}, {x}))[0]);
  EXPECT_EQ(Elements(Must(Session(graph, {.threads = 3}).Run({}, {x}))[0]), numbers);
  EXPECT_LT(std::max(std::ranges::max(numbers), -std::ranges::min(numbers)), 2);
  const double variance =
      std::inner_product(numbers.begin(), numbers.end(), numbers.begin(), 0.0) / 100001;
  EXPECT_NEAR(variance, 0.7737, 0.01);  // That of a normal distribution cut off at 2.
}

TEST(Random, UnseededNodesDiffer) {
  const Graph graph;
  const auto fetched =
      Must(Session(graph).Run({}, {RandomUniform(graph, {8}), RandomUniform(graph, {8})}));
  EXPECT_NE(Elements(fetched[0]), Elements(fetched[1]));
}

TEST(Checks, FailARunAndShowTheValue) {
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, {});
  const Output finite = CheckNumerics(1 / x, "the ratio");
  const ControlScope scope(graph,
                           {Assert(Less(x, 10), {Tensor::Scalar<std::string>("too large"), x})});
  const Output y = Neg(finite);
  const auto run = [&, session = Session(graph)](float value) {
    return session.Run({{x, Tensor::Scalar(value)}}, {y});
  };
  EXPECT_THAT(run(11), FailsWith(R"("too large" float32[] 11)"));
  EXPECT_THAT(run(0), FailsWith("the ratio: element 0 is inf"));
  EXPECT_THAT(Elements(Must(run(2))[0]), ElementsAre(-0.5));
}

// Gives x times the attribute "factor", and x's size.
UserOp ScaleOp(std::string name) {
  return {
      std::move(name),
      [](std::span<const TensorType> inputs, const UserAttrs&) -> Result<std::vector<TensorType>> {
        if (inputs[0].shape.rank() > 1) return Status(StatusCode::kInvalidArgument, "no matrices");
        return std::vector<TensorType>{inputs[0], {kInt64, {}}};
      },
      [](std::span<const Tensor> inputs, std::span<Tensor> outputs, const UserAttrs& attrs) {
        const float factor = std::get<float>(attrs.at("factor"));
        std::ranges::transform(Elements(inputs[0]), Must(outputs[0].mutable_view<float>()).begin(),
                               [&](float x) { return x * factor; });
        Must(outputs[1].mutable_view<int64_t>())[0] = inputs[0].num_elements();
        return Status();
      },
      2};
}

TEST(UserOps, RunAndSurviveSavingWithTheirAttributes) {
  ASSERT_THAT(RegisterOp(ScaleOp("Scale")), IsOk());
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, {kAny});
  EXPECT_EQ(ApplyOp("Scale", {x}, {{"factor", 3.0F}})[0].shape(), Shape{kAny});
  const auto fetched = Must(Session(Must(LoadFromBytes(Must(SaveToBytes(graph)))))
                                .Run({{"x", Tensor::Of({1.F, 2.F}, {2})}}, {"Scale", "Scale:1"}));
  EXPECT_THAT(Elements(fetched[0]), ElementsAre(3, 6));
  EXPECT_THAT(Elements<int64_t>(fetched[1]), ElementsAre(2));
}

TEST(UserOps, TheirFaultsAreErrorsThatNameTheNode) {
  ASSERT_THAT(RegisterOp(ScaleOp("Faulty")), IsOk());
  EXPECT_THAT(RegisterOp(ScaleOp("Faulty")), FailsWith("already an op named 'Faulty'"));
  EXPECT_THAT(RegisterOp(ScaleOp("Relu")), FailsWith("already an op named 'Relu'"));
  EXPECT_THAT(RegisterOp({"Hollow"}), FailsWith("needs a name, a shape rule"));
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32);
  EXPECT_THAT(ApplyOp("Absent", {x})[0], FailsWith("no op named 'Absent'"));
  const Output y = ApplyOp("Faulty", {x})[0];
  EXPECT_THAT(Session(graph).Run({{x, RandomFloats({2, 2})}}, {y}), FailsWith("no matrices"));
  EXPECT_THAT(Session(graph).Run({{x, RandomFloats({2})}}, {y}),
              testing::AllOf(FailsWith("Faulty 'Faulty' (effects_test.cc"),
                             FailsWith("threw an exception")));
}

}  // namespace
}  // namespace weir
