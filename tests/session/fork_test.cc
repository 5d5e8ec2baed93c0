// Independent branches that run side by side.

#include <fstream>
#include <sstream>

#include "weir/ops/fused/recurrence.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;

constexpr int64_t kRows = 32, kWidth = 64;

class ForkTest : public testing::Test {
 protected:
  // Dense layers, each too small to be split.
  Output Tower(Output y, int layers = 6) const {
    for (int i = 0; i < layers; ++i) y = Tanh(MatMul(y, Weights({kWidth, kWidth})));
    return y;
  }

  Output Weights(const Shape& shape) const { return Const(graph_, RandomFloats(shape)) / 5; }

  Plan Compile(const TensorRefs& fetches, int threads = 2) const {
    return Must(Session(graph_, {.threads = threads}).Compile({{x_}, fetches}));
  }

  static PlanView Steps(const Plan& plan, int64_t rows = kRows) {
    return ViewOf(plan, {{rows, kWidth}});
  }

  // Many runs, since a race need not show in one.
  void ExpectSameAsOnOneThread(const TensorRefs& fetches, const Plan& plan) const {
    const std::vector<Tensor> expected = Must(Compile(fetches, 1).Run({input_}));
    for (int run = 0; run < 10; ++run) {
      const std::vector<Tensor> results = Must(plan.Run({input_}));
      for (size_t i = 0; i < results.size(); ++i) {
        ASSERT_EQ(Elements(results[i]), Elements(expected[i])) << Describe(Steps(plan));
      }
    }
  }

  Graph graph_;
  Output x_ = Placeholder(graph_, "x", kFloat32, {kAny, kWidth});
  Tensor input_ = RandomFloats({kRows, kWidth});
};

TEST_F(ForkTest, SmallTowersRunSideBySideWithTheSameBits) {
  const Output trunk = Tower(x_, 2);
  const Output y = Tower(Concat({Tower(trunk), Tower(trunk), Tower(trunk)}, 0), 1);
  for (const int threads : {2, 3, 16, 64}) {
    const Plan plan = Compile({y}, threads);
    for (const int branch : {1, 2, 3}) {
      EXPECT_GE(CountSteps(Steps(plan), {.branch = branch}), 5) << Describe(Steps(plan));
    }
    ExpectSameAsOnOneThread({y}, plan);
  }
}

TEST_F(ForkTest, ThereIsNoneWhereItWouldNotPay) {
  const Output y = Tower(x_) * Tower(x_);
  EXPECT_THAT(Steps(Compile({y})), HasStep({.branch = 1}));
  EXPECT_THAT(Steps(Compile({y}, 1)), HasNoStep({.branch = 1}));
  EXPECT_THAT(Steps(Compile({y}), 4096), HasNoStep({.branch = 1})) << "steps that split well";
  EXPECT_THAT(Steps(Compile({Tanh(x_), Exp(x_)}), 1), HasNoStep({.branch = 1})) << "tiny steps";
}

TEST_F(ForkTest, BothDirectionsOfARecurrentLayerRunAtOnce) {
  const auto direction = [&](bool reverse) {
    const Output gates = Reshape(MatMul(x_, Weights({kWidth, 4 * kWidth})), {-1, 1, 4 * kWidth});
    const Output zeros = Const(graph_, Tensor::Zeros(kFloat32, {1, kWidth}));
    return Recurrence(
        Cell::kLstm,
        {.gates = gates, .weights = Weights({4 * kWidth, kWidth}), .state = zeros, .own = zeros},
        {.reverse = reverse})[0];
  };
  const Output y = Concat({direction(false), direction(true)}, 2);
  const Plan plan = Compile({y});
  EXPECT_THAT(Steps(plan), AllOf(HasStep({.op = "WeirLstm", .branch = 1}),
                                 HasStep({.op = "WeirLstm", .branch = 2})));
  EXPECT_TRUE(Close(Must(plan.Run({input_}))[0], Must(Compile({y}, 1).Run({input_}))[0]));
}

TEST_F(ForkTest, AValueIsNotOverwrittenWhileAnotherBranchReadsIt) {
  const Output trunk = Tower(x_, 1);
  // Exp takes the place of `trunk`, so the branches can only part once Mul has read it.
  const TensorRefs fetches = {Tower(Tower(trunk, 2) * trunk, 10), Tower(Exp(trunk), 13)};
  const Plan plan = Compile(fetches);
  EXPECT_THAT(Steps(plan),
              AllOf(HasStep({.op = "Mul", .branch = 0}), HasStep({.op = "Exp", .branch = 2})));
  ExpectSameAsOnOneThread(fetches, plan);
}

TEST_F(ForkTest, RandomGraphsGiveTheSameBitsAsOnOneThread) {
  std::mt19937 random(7);
  int forked = 0;
  for (int trial = 0; trial < 20; ++trial) {
    std::vector<Output> values = {x_};
    const auto any = [&] { return values[random() % values.size()]; };
    for (int i = 0; i < 16; ++i) {
      const Output a = any(), b = any();
      const Output y = Tower(random() % 3 == 0 ? Sigmoid(a) : a, static_cast<int>(random() % 4));
      values.push_back(random() % 2 == 0 ? y : Softmax(y) - b);
    }
    const TensorRefs fetches = {values[16] * values[15], values[14] + values[13], values[12]};
    const Plan plan = Compile(fetches, 3);
    forked += CountSteps(Steps(plan), {.branch = 1}) != 0;
    ExpectSameAsOnOneThread(fetches, plan);
  }
  EXPECT_GE(forked, 5);
}

TEST_F(ForkTest, TheErrorIsThatOfTheFirstBranchEvenIfItFailsLast) {
  const Output late = Placeholder(graph_, "late", kInt32, {kRows});
  const Output early = Placeholder(graph_, "early", kInt32, {kRows});
  const Output y = Concat({Gather(Tower(x_), late), Tower(Gather(x_, early))}, 0);
  const Plan plan = Must(Session(graph_, {.threads = 2}).Compile({{x_, late, early}, {y}}));
  ASSERT_THAT(
      ViewOf(plan, {input_.shape(), {kRows}, {kRows}}),
      AllOf(HasStep({.op = "GatherV2", .branch = 1}), HasStep({.op = "GatherV2", .branch = 2})));
  const auto rows = [](int row) { return Tensor::Of(std::vector<int32_t>(kRows, row), {kRows}); };
  for (int run = 0; run < 20; ++run) {
    ASSERT_THAT(plan.Run({input_, rows(111), rows(222)}), FailsWith("is 111, not"));
    ASSERT_THAT(plan.Run({input_, rows(0), rows(222)}), FailsWith("is 222, not"));
    ASSERT_THAT(plan.Run({input_, rows(0), rows(1)}), IsOk());
  }
}

TEST_F(ForkTest, AStatefulStepIsInNone) {
  const Output noise = RandomUniform(graph_, {kRows, kWidth});
  const PlanView steps = Steps(Compile({Concat({Tower(x_), Tower(x_), Tower(noise)}, 0)}));
  EXPECT_THAT(steps, AllOf(HasStep({.branch = 2}), HasStep({.op = "RandomUniform", .branch = 0})));
}

TEST_F(ForkTest, AProfileHasEachCallAndATraceHasATrackForEachBranch) {
  const Plan plan = Compile({Concat({Tower(x_), Tower(x_)}, 0)});
  const RunProfile profile = Must(plan.Profile({{input_}}, 20));
  EXPECT_EQ(profile.calls.size(), profile.steps.size());
  EXPECT_THAT(profile.steps, Contains(testing::Field(&StepProfile::branch, 2)));
  EXPECT_THAT(profile.ToString({2, 100e9, 10e9}), HasSubstr("branch 2: MatMul"));

  const std::string path = testing::TempDir() + "/fork.json";
  ASSERT_THAT(SaveTrace(profile, path), IsOk());
  std::stringstream json;
  json << std::ifstream(path).rdbuf();
  EXPECT_EQ(Occurrences(json.str(), R"("tid":2,)"), CountSteps(Steps(plan), {.branch = 2}));
}

}  // namespace
}  // namespace weir
