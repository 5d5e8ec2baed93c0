#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::ElementsAre;
using Outputs = std::vector<Output>;

// Applies `step` to the state `count` times. It is also given the number of the iteration.
Outputs Repeat(const Output& count, Outputs state,
               const std::function<Outputs(const Output& i, const Outputs& state)>& step,
               std::vector<Shape> shapes = {}) {
  state.insert(state.begin(), ZerosLike(count));
  if (!shapes.empty()) shapes.insert(shapes.begin(), Shape());
  state = While(
      state, [&](const Outputs& s) { return Less(s[0], count); },
      [&](const Outputs& s) {
        Outputs next = step(s[0], {s.begin() + 1, s.end()});
        next.insert(next.begin(), s[0] + 1);
        return next;
      },
      {shapes});
  return {state.begin() + 1, state.end()};
}

class ControlTest : public testing::Test {
 protected:
  Result<std::vector<Tensor>> Try(const Outputs& fetches, int n, const Session& session) const {
    std::vector<std::string> names;
    for (const Output& fetch : fetches) {
      if (!fetch.ok()) return fetch.status();
      names.emplace_back(fetch.name());
    }
    return session.Run({{"x", Tensor::Borrow(values_, {2})}, {"n", Tensor::Scalar(n)}}, names);
  }
  Result<std::vector<Tensor>> Try(const Output& fetch, int n) const {
    return Try({fetch}, n, session_);
  }
  std::vector<float> Fetch(const Output& fetch, int n) const {
    return Elements(Must(Try(fetch, n))[0]);
  }
  PlanView Steps(const Output& fetch) const {
    return ViewOf(Must(session_.Compile({.feeds = {x_, n_}, .fetches = {fetch}})), {{2}, {}});
  }

  float values_[2] = {1, 2};
  Graph graph_;
  Output x_ = Placeholder(graph_, "x", kFloat32, {kAny});
  Output n_ = Placeholder(graph_, "n", kInt32, {});
  Session session_{graph_};
};

TEST_F(ControlTest, OnlyTheBranchThatIsTakenRuns) {
  const Outputs y =
      If(Less(n_, 2), [&] { return Outputs{Gather(x_, n_)}; }, [&] { return Outputs{x_ * 3}; });
  EXPECT_EQ(y[0].shape(), Shape::UnknownRank());
  EXPECT_THAT(Fetch(y[0], 1), ElementsAre(2));
  EXPECT_THAT(Fetch(y[0], 7), ElementsAre(3, 6));
  EXPECT_THAT(Try(y[0], -1), FailsWith("control_test.cc"));
  EXPECT_THAT(graph_.outputs(), testing::SizeIs(1));
}

TEST_F(ControlTest, ABranchThatCanOnlyFailDoesSoWhenItIsTaken) {
  const Outputs y = If(
      n_, [&] { return Outputs{Gather(Const(graph_, {1.0}), {5})}; }, [&] { return Outputs{x_}; });
  EXPECT_THAT(Fetch(y[0], 0), ElementsAre(1, 2));
  EXPECT_THAT(Try(y[0], 1), FailsWith("is 5, not in [0, 1)"));
}

TEST_F(ControlTest, TheTextOfAPlanShowsTheFunctionsOfACall) {
  const Output y = If(n_, [&] { return Outputs{Exp(x_)}; }, [&] { return Outputs{-x_}; })[0];
  const Plan plan = Must(session_.Compile({.feeds = {x_, n_}, .fetches = {Tanh(y)}}));
  EXPECT_EQ(Must(plan.Describe({{2}, {}})),
            R"(segment 0: bound during each run, as its shapes depend on values
    0  cpu  StatelessIf 'If'
         function 0
           segment 0: bound during each run, as its shapes depend on values
               0  cpu  Exp 'Exp'
         function 1
           segment 0: bound during each run, as its shapes depend on values
               0  cpu  Neg 'Neg'
    1  cpu  Tanh 'Tanh'
)");
}

TEST_F(ControlTest, CaseFallsBackOnItsLastBranch) {
  const Output y = Case(n_, {[&] { return Outputs{x_}; }, [&] { return Outputs{-x_}; },
                             [&] { return Outputs{x_ * x_}; }})[0];
  EXPECT_THAT(Fetch(y, 0), ElementsAre(1, 2));
  EXPECT_THAT(Fetch(y, 1), ElementsAre(-1, -2));
  for (const int index : {2, 3, -1}) EXPECT_THAT(Fetch(y, index), ElementsAre(1, 4));
}

TEST_F(ControlTest, AConstantConditionLeavesNoBranch) {
  const Output training = PlaceholderWithDefault(graph_, "training", false, {});
  const Output y =
      If(training, [&] { return Outputs{Exp(x_)}; }, [&] { return Outputs{x_ + 1}; })[0];
  EXPECT_THAT(OpsIn(Steps(y * 2)), ElementsAre("AddV2", "Mul"));
  const auto fed =
      session_.Run({{x_, Tensor::Of({0.F}, {1})}, {training, Tensor::Scalar(true)}}, {y});
  EXPECT_THAT(Elements(Must(fed)[0]), ElementsAre(1));
}

TEST_F(ControlTest, ALoopRotatesItsStateAndLeavesItsFeedsAlone) {
  const Outputs last = Repeat(
      n_, {x_, x_}, [](const Output&, const Outputs& s) { return Outputs{s[1], s[0] + s[1]}; });
  EXPECT_THAT(Fetch(last[0], 0), ElementsAre(1, 2));
  EXPECT_THAT(Fetch(last[0], 10), ElementsAre(89, 178));
  EXPECT_THAT(Fetch(last[1], 10), ElementsAre(144, 288));
  EXPECT_THAT(values_, ElementsAre(1, 2));
}

TEST_F(ControlTest, LoopsAndBranchesNest) {
  const Output sum = Repeat(n_, {x_ * 0}, [&](const Output& i, const Outputs& outer) {
    return Repeat(i, outer, [&](const Output& j, const Outputs& s) {
      return If(FloorMod(j, 2), [&] { return Outputs{s[0] + x_}; }, [&] { return s; });
    });
  })[0];
  EXPECT_THAT(Fetch(sum, 6), ElementsAre(6, 12));  // 0 + 0 + 1 + 1 + 2 + 2 odd numbers.
}

TEST_F(ControlTest, AStateMayGrowOnlyIfItsShapeSaysSo) {
  const Output seed = Const(graph_, {7.0});
  const auto grow = [&](const Output&, const Outputs& s) { return Outputs{Concat({s[0], x_}, 0)}; };
  EXPECT_THAT(Fetch(Repeat(n_, {seed}, grow, {{kAny}})[0], 2), ElementsAre(7, 1, 2, 1, 2));
  EXPECT_THAT(Try(Repeat(n_, {seed}, grow)[0], 2), FailsWith("EnsureShape"));
  const auto twice = [](const Output&, const Outputs& s) { return Outputs{Tile(s[0], {2})}; };
  EXPECT_THAT(Repeat(n_, {seed}, twice)[0], FailsWith("is [1] but becomes [2]"));
}

TEST_F(ControlTest, MisuseIsNamed) {
  const Branch floats = [&] { return Outputs{x_}; };
  EXPECT_THAT(If(n_, floats, [&] { return Outputs{n_}; })[0], FailsWith("in one branch but"));
  EXPECT_THAT(If(n_, floats, [&] { return Outputs{x_, x_}; })[1], FailsWith("1 result"));
  EXPECT_THAT(If(n_, floats, nullptr)[0], FailsWith("a branch is missing"));
  EXPECT_THAT(If(x_ + n_, floats, floats)[0], FailsWith("AddV2"));
  EXPECT_THAT(Case(x_, {floats})[0], FailsWith("must be a scalar int32"));
  const auto retype = [](const Output&, const Outputs& s) { return Outputs{Cast(s[0], kInt32)}; };
  EXPECT_THAT(Repeat(n_, {x_}, retype)[0], FailsWith("the body makes it int32"));
  EXPECT_THAT(Try(TensorListFromTensor(x_), 0), FailsWith("cannot be fetched"));
  EXPECT_THAT(Tensor::Zeros(kVariant, {}), FailsWith("dtype"));
}

TEST_F(ControlTest, StateThatNobodyReadsIsNotComputed) {
  const Output unfed = Placeholder(graph_, "unfed", kFloat32, {kAny});
  const Outputs last = Repeat(n_, {x_, x_}, [&](const Output&, const Outputs& s) {
    return Outputs{s[0] * 2, s[1] + unfed};
  });
  EXPECT_THAT(Fetch(last[0], 3), ElementsAre(8, 16));
  EXPECT_THAT(Try(last[1], 3), FailsWith("'unfed'"));
}

TEST_F(ControlTest, AWarmIterationAllocatesNothingAndBindsOnce) {
  const Output sum = Repeat(n_, {x_}, [&](const Output& i, const Outputs& s) {
    const Output index = Stack({FloorMod(i, 2) - 2}, 0);
    return Outputs{s[0] + StridedSlice(x_, index, index + 1, {1}, {.shrink_axis_mask = 1})};
  })[0];
  const PlanView steps = Steps(sum);
  const auto loop = std::ranges::find(steps.steps, 2U,
                                      [](const StepView& step) { return step.functions.size(); });
  ASSERT_TRUE(loop != steps.steps.end());
  EXPECT_THAT(loop->functions[1], HasStep({"GatherV2"}));
  EXPECT_EQ(loop->functions[1].segments, 1);
  EXPECT_THAT(Fetch(sum, 10), ElementsAre(16, 17));
  const Counters before = ReadCounters();
  EXPECT_THAT(Fetch(sum, 1000), ElementsAre(1501, 1502));
  EXPECT_LE(ReadCounters().allocations - before.allocations, 3);
}

TEST_F(ControlTest, ALoopSeesItsOwnWrites) {
  const Output v = Variable(graph_, "v", {0.0, 0.0});
  const Output seen = Repeat(n_, {x_ * 0}, [&](const Output&, const Outputs& s) {
    return Outputs{s[0] + AssignAdd(v, x_)};
  })[0];
  EXPECT_THAT(Fetch(seen, 3), ElementsAre(6, 12));
  EXPECT_THAT(Fetch(seen * 0 + v, 1), ElementsAre(4, 8));
  EXPECT_THAT(Fetch(v, 0), ElementsAre(4, 8));
}

TEST_F(ControlTest, AFailedLoopChangesNoVariable) {
  const Output v = Variable(graph_, "v", 0.0);
  const Output last = Repeat(n_, {Sum(x_, 0)}, [&](const Output& i, const Outputs&) {
    return Outputs{AssignAdd(v, Gather(x_, i))};
  })[0];
  EXPECT_THAT(Try(last, 3), FailsWith("is 2, not in [0, 2)"));
  EXPECT_THAT(Fetch(last, 2), ElementsAre(3));
}

TEST_F(ControlTest, WhatABranchHandsOnIsNeverWrittenTo) {
  const Output v = Variable(graph_, "v", {5.0, 5.0});
  const Output chosen = If(n_, [&] { return Outputs{x_}; }, [&] { return Outputs{v}; })[0];
  const std::vector<Tensor> both = Must(Try({chosen, AssignAdd(v, x_)}, 0, session_));
  EXPECT_THAT(Elements(both[0]), ElementsAre(5, 5));
  EXPECT_FALSE(Must(Try(chosen, 0))[0].writable());

  EXPECT_THAT(Fetch(AssignAdd(Assign(v, chosen), x_), 1), ElementsAre(2, 4));
  EXPECT_THAT(Fetch(Assign(v, chosen), 1), ElementsAre(1, 2));
  EXPECT_THAT(values_, ElementsAre(1, 2));
  values_[0] = 9;
  EXPECT_THAT(Fetch(v, 0), ElementsAre(1, 2));
}

TEST_F(ControlTest, ListsAreValues) {
  const ItemType type{kFloat32, {2}};
  const Output first = TensorListSetItem(TensorListReserve(n_, type), 0, x_);
  const Output second = TensorListSetItem(first, 1, x_ * 2);
  const std::vector<Tensor> both =
      Must(Try({TensorListStack(second, type), TensorListStack(first, type)}, 2, session_));
  EXPECT_THAT(Elements(both[0]), ElementsAre(1, 2, 2, 4));
  EXPECT_THAT(Elements(both[1]), ElementsAre(1, 2, 0, 0));
  EXPECT_THAT(Try(TensorListLength(second), 1), FailsWith("there is no item 1 among 1"));
  EXPECT_THAT(Try(TensorListLength(first), -1), FailsWith("a length must be in"));
  EXPECT_THAT(Try(TensorListGetItem(first, 0, {kInt32}), 1), FailsWith("must be int32"));
}

TEST_F(ControlTest, ALoopCollectsItemsAndCopiesEachOnce) {
  const Output list =
      Repeat(n_, {EmptyTensorList(graph_, {})}, [&](const Output& i, const Outputs& s) {
        return Outputs{TensorListPushBack(s[0], Tile(x_, Stack({i}, 0)))};
      })[0];
  const Output joined = TensorListConcat(list, {});
  EXPECT_THAT(Fetch(joined, 3), ElementsAre(1, 2, 1, 2, 1, 2));
  EXPECT_THAT(Try(TensorListStack(list, {}), 3), FailsWith("an item is float32[2] but"));
  EXPECT_THAT(Try(TensorListStack(list, {}), 0), FailsWith("no item is set"));
  EXPECT_EQ(Must(Try(TensorListStack(list, {kFloat32, {4}}), 0))[0].shape(), Shape({0, 4}));
}

TEST_F(ControlTest, AGradientUsesTheRandomNumbersOfTheWayForward) {
  const Output y = Repeat(n_, {x_}, [&](const Output&, const Outputs& s) {
    return Outputs{s[0] * (RandomUniform(graph_, {2}) + 1)};
  })[0];
  const std::vector<Tensor> both = Must(Try({y, Gradients({y}, {x_})[0] * x_}, 5, session_));
  EXPECT_TRUE(Close(both[0], both[1]));
}

TEST_F(ControlTest, AGradientSeesAVariableAsEachIterationDid) {
  const Output v = Variable(graph_, "v", 2.0, {.trainable = false});
  const Output y = Repeat(n_, {x_}, [&](const Output&, const Outputs& s) {
    const Output product = s[0] * v;
    const ControlScope after(graph_, {AssignAdd(v, Sum(product, 0) * 0 + 1)});
    return Outputs{Identity(product)};
  })[0];
  EXPECT_THAT(Fetch(Gradients({y}, {x_})[0], 3), ElementsAre(24, 24));
  EXPECT_THAT(Gradients({Gradients({y * y}, {x_})[0]}, {x_})[0], FailsWith("second derivatives"));
}

TEST_F(ControlTest, ALayerThatIsMadeInALoopTrainsAndIsSavedAndFrozen) {
  nn::Dense layer("layer", 2);
  const Output y =
      Identity(Repeat(n_, {Reshape(x_, {1, 2})},
                      [&](const Output&, const Outputs& s) {
                        return Outputs{nn::Dropout("dropout", 0.01)(Tanh(layer(s[0])))};
                      })[0],
               "y");
  const Output loss = Identity(Sum(Square(y - 0.5), {0, 1}), "loss");
  const Output step = nn::Minimize(loss, nn::Sgd{0.1});
  for (int i = 0; i < 200; ++i) {
    ASSERT_THAT(session_.Run({{x_, RandomFloats({2})}, {n_, Tensor::Scalar(3)}}, {}, {step}),
                IsOk());
  }
  EXPECT_LT(Fetch(loss, 3)[0], 0.02);

  const Output slope = Gradients({loss}, {x_})[0];
  const std::vector<Tensor> expected = Must(Try({y, slope}, 3, session_));
  const Session loaded(Must(LoadFromBytes(Must(SaveToBytes(graph_)))), {.store = session_.store()});
  const std::vector<Tensor> again = Must(Try({y, slope}, 3, loaded));
  EXPECT_TRUE(Close(again[0], expected[0]));
  EXPECT_TRUE(Close(again[1], expected[1]));

  const Graph frozen = Must(Freeze(session_, {{{"x", x_}, {"n", n_}}, {{"y", y}}}));
  const Session served(Must(LoadFromBytes(Must(SaveToBytes(frozen)))));
  EXPECT_TRUE(Close(Must(Try({y}, 3, served))[0], expected[0]));
}

}  // namespace
}  // namespace weir
