// Writes, training steps and assertions in a branch or a loop happen, whatever its results need.

#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatEq;
using Outputs = std::vector<Output>;

class Effects : public testing::Test {
 protected:
  Output When(const Output& condition, const std::function<void()>& act) const {
    const auto acting = [&] {
      act();
      return Outputs{n_};
    };
    return If(condition, acting, [&] { return Outputs{n_}; })[0];
  }

  Output Repeat(const std::function<void(const Output& i)>& act) const {
    const auto body = [&](const Outputs& state) {
      act(state[0]);
      return Outputs{state[0] + 1};
    };
    return While(
        {Const(graph_, 0)}, [&](const Outputs& state) { return Less(state[0], n_); }, body)[0];
  }

  Status Run(const Output& fetch, int n) const {
    return session_.Run({{n_, Tensor::Scalar(n)}}, {fetch}).status();
  }

  std::vector<float> Read(const Output& variable) const {
    return Elements(Must(session_.Run({}, {variable}))[0]);
  }

  Graph graph_;
  Output n_ = Placeholder(graph_, "n", kInt32, {});
  Output v_ = Variable(graph_, "v", 1.F);
  Session session_{graph_};
};

TEST_F(Effects, AWriteHappensIfItsBranchIsTaken) {
  const Output y = When(n_, [&] { AssignAdd(v_, 1.F); });
  for (const int n : {1, 0, 1}) ASSERT_THAT(Run(y, n), IsOk());
  EXPECT_THAT(Read(v_), ElementsAre(3));
  ASSERT_THAT(Run(When(Const(graph_, true), [&] { Assign(v_, 7.F); }), 0), IsOk());
  EXPECT_THAT(Read(v_), ElementsAre(7));
}

TEST_F(Effects, WritesHappenInOrderInEachIterationAtAnyDepth) {
  const Output count = Repeat([&](const Output& i) {
    Assign(v_, v_ * 10);
    When(FloorMod(i, 2), [&] { AssignAdd(v_, Cast(i, kFloat32)); });
  });
  ASSERT_THAT(Run(count, 4), IsOk());
  EXPECT_THAT(Read(v_), ElementsAre(10103));
}

TEST_F(Effects, AWriteHappensThoughOnlyAnUnusedResultNeedsIt) {
  const Outputs y = If(
      n_, [&] { return Outputs{n_, AssignAdd(v_, 1.F) * 2}; }, [&] { return Outputs{n_, v_ * 1}; });
  ASSERT_THAT(Run(y[0], 1), IsOk());
  EXPECT_THAT(Read(v_), ElementsAre(2));
}

TEST_F(Effects, AnAssertionFailsTheRunAndUndoesItsWrites) {
  const Output count = Repeat([&](const Output& i) {
    AssignAdd(v_, 1.F);
    Assert(Less(i, 3), {i});
  });
  EXPECT_THAT(Run(count, 3), IsOk());
  EXPECT_THAT(Run(count, 4), FailsWith("the assertion failed"));
  EXPECT_THAT(Read(v_), ElementsAre(4));
  const Output y = When(n_, [&] { Assert(Less(n_, 2), {n_}); });
  EXPECT_THAT(Run(y, 1), IsOk());
  EXPECT_THAT(Run(y, 2), FailsWith("the assertion failed"));
}

TEST_F(Effects, ALoopTrains) {
  const Output count = Repeat(
      [&](const Output&) { nn::Minimize(IfTraining(Square(v_), v_ * 0), nn::Sgd{.rate = 0.25}); });
  ASSERT_THAT(Run(count, 3), IsOk());
  EXPECT_THAT(Read(v_), ElementsAre(FloatEq(0.125)));
}

TEST_F(Effects, ABranchMayGiveAStepForALossFromOutside) {
  const Output cube = While(
      {Const(graph_, 0), Const(graph_, 1.F)}, [](const Outputs& s) { return Less(s[0], 3); },
      [&](const Outputs& s) { return Outputs{s[0] + 1, s[1] * v_}; })[1];
  const Output step = If(
      n_, [&] { return Outputs{nn::Minimize(cube, nn::Sgd{.rate = 0.25, .momentum = 0.5})}; },
      [] { return Outputs(); })[0];
  for (const int n : {0, 1, 0}) ASSERT_THAT(Run(step, n), IsOk());
  EXPECT_THAT(Read(v_), ElementsAre(FloatEq(0.25)));
}

TEST_F(Effects, BatchNormInABranchLearnsOnlyInTraining) {
  nn::BatchNorm norm("norm");
  const Output y = When(n_, [&] { norm(Const(graph_, Tensor::Of({2.F, 4.F}, {2, 1}))); });
  ASSERT_THAT(Run(y, 1), IsOk());
  const Output mean = graph_.Find("norm/mean");
  EXPECT_THAT(Read(mean), Each(0));
  Must(session_.Run({{n_, Tensor::Scalar(1)}}, {y}, {TrainingStep(graph_, {})}));
  EXPECT_THAT(Read(mean), Each(testing::Gt(0)));
}

TEST_F(Effects, AGradientDoesNotRepeatThem) {
  const Output x = Cast(n_, kFloat32);
  const auto counting = [&] {
    AssignAdd(v_, 1.F);
    return Outputs{Exp(x)};
  };
  const Output y = If(n_, counting, [&] { return Outputs{x}; })[0];
  ASSERT_THAT(Run(Gradients({y}, {x})[0], 1), IsOk());
  EXPECT_THAT(Read(v_), ElementsAre(2));
}

TEST_F(Effects, AGradientReadsAVariableAsItsNodeDidBeforeABranchWroteToIt) {
  const Output x = Cast(n_, kFloat32), h = x * v_;
  const auto counting = [&] {
    AssignAdd(v_, 1.F);
    return Outputs{h * h};
  };
  const Output y = If(n_, counting, [&] { return Outputs{h}; })[0];
  const auto slope = Must(session_.Run({{n_, Tensor::Scalar(1)}}, {Gradients({y}, {x})[0]}));
  EXPECT_THAT(Elements(slope[0]), ElementsAre(2));
}

TEST_F(Effects, StepsInALoopAllTakeTheOneGradientOfALossFromOutside) {
  const Output loss = Square(v_ * v_ - 4);  // Its slope at 1 is -12.
  const Output count = Repeat([&](const Output&) { nn::Minimize(loss, nn::Sgd{.rate = 0.25}); });
  ASSERT_THAT(Run(count, 3), IsOk());
  EXPECT_THAT(Read(v_), ElementsAre(10));
}

TEST_F(Effects, TheySurviveASave) {
  Identity(Repeat([&](const Output&) { AssignAdd(v_, 2.F); }), "count");
  const Session loaded(Must(LoadFromBytes(Must(SaveToBytes(graph_)))));
  Must(loaded.Run({{"n", Tensor::Scalar(3)}}, {"count"}));
  EXPECT_THAT(Elements(Must(loaded.Run({}, {"v"}))[0]), ElementsAre(7));
}

}  // namespace
}  // namespace weir
