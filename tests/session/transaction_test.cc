// A run changes all its variables or none, and others can use the store meanwhile.

#include <chrono>
#include <functional>
#include <latch>
#include <map>
#include <thread>

#include "weir/tests/testing.h"

namespace weir {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using Outputs = std::vector<Output>;

class Transactions : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    const auto like_input = [](std::span<const TensorType> inputs, const UserAttrs&) {
      return Result<std::vector<TensorType>>(std::vector{inputs[0]});
    };
    const auto call_hook = [](std::span<const Tensor> inputs, std::span<Tensor> outputs,
                              const UserAttrs&) {
      std::ranges::copy(Must(inputs[0].view<float>()),
                        Must(outputs[0].mutable_view<float>()).begin());
      return hook_();
    };
    ASSERT_THAT(RegisterOp({"Hook", like_input, call_hook}), IsOk());
  }

  Transactions() {
    hook_ = [] { return Status(); };
  }

  Status Run(const Output& target, int i) const {
    return session_.Run({{i_, Tensor::Scalar(i)}}, {}, {target}).status();
  }

  std::map<std::string, std::string> Values() const {
    std::map<std::string, std::string> values;
    for (const std::string& name : session_.store().names()) {
      const Tensor value = Must(session_.store().Get(name));
      values[name].assign(static_cast<const char*>(value.data()), value.num_bytes());
    }
    return values;
  }

  // After two good runs the store has the only reference to each value.
  void ExpectNoChange(const Output& target, int bad, const std::string& error) const {
    ASSERT_THAT(Run(target, 0), IsOk());
    ASSERT_THAT(Run(target, 0), IsOk());
    const auto before = Values();
    EXPECT_THAT(Run(target, bad), FailsWith(error));
    EXPECT_EQ(Values(), before);
    EXPECT_THAT(Run(target, 0), IsOk());
    EXPECT_NE(Values(), before);
  }

  const void* AddressOf(std::string_view name) const {
    return Must(session_.store().Get(name)).data();
  }

  static inline std::function<Status()> hook_;
  Graph graph_;
  Output i_ = Placeholder(graph_, "i", kInt32, {});
  Output total_ = Variable(graph_, "total", {0.0, 0.0});
  Output add_ = AssignAdd(total_, {1.0, 2.0});
  Session session_{graph_, {.threads = 2}};
};

TEST_F(Transactions, ABadIndexUndoesTheOtherUpdates) {
  const Output a = ScatterAdd(Variable(graph_, "a", Tensor::Zeros(kFloat32, {9})), i_, 1.F);
  const Output b = ScatterAdd(Variable(graph_, "b", Tensor::Zeros(kFloat32, {3})), i_, 1.F);
  const Output all = Group(graph_, {add_, a, b});
  ExpectNoChange(all, 7, "indices[0] is 7, not in [0, 3)");

  // That costs no copy of a table.
  const std::vector addresses = {AddressOf("total"), AddressOf("a"), AddressOf("b")};
  ASSERT_THAT(Run(all, 1), IsOk());
  EXPECT_EQ((std::vector{AddressOf("total"), AddressOf("a"), AddressOf("b")}), addresses);
}

TEST_F(Transactions, WhateverFailsAfterAnUpdateUndoesIt) {
  const ControlScope after(graph_, {add_});
  ExpectNoChange(Gather(total_, i_), 2, "not in [0, 2)");
  ExpectNoChange(Assert(Less(Cast(i_, kFloat32), Sum(total_, 0)), {i_}), 99, "assertion failed");
  ExpectNoChange(FloorDiv(Cast(total_, kInt32), i_ - 1), 1, "zero");
  ExpectNoChange(Reshape(total_, ExpandDims(i_ + 2, 0)), 1, "Reshape");
  ExpectNoChange(Gather(Unique(total_).values, i_), 2, "not in [0, 2)");
  ExpectNoChange(If(
                     i_, [&] { return Outputs{Gather(total_, i_)}; },
                     [&] { return Outputs{Sum(total_, 0)}; })[0],
                 2, "not in [0, 2)");
}

TEST_F(Transactions, ASecondOptimisersBadLabelUndoesTheFirsts) {
  nn::Dense dense("dense", 3);
  const Output x = Const(graph_, RandomFloats({1, 4}));
  const ControlScope after(graph_, {nn::Minimize(Mean(Square(dense(x)), {0, 1}), nn::Adam{})});
  const Output loss = nn::SoftmaxCrossEntropy(dense(x), ExpandDims(i_, 0));
  ExpectNoChange(nn::Minimize(loss, nn::Adam{}, {.name = "second"}), 9, "9");
}

TEST_F(Transactions, AWrongOutputChangesNothing) {
  const Output values = Unique(Stack({i_, i_ * 0})).values;
  for (const Output& fetch : {i_, values, i_ + 1}) {
    const Plan plan = Must(session_.Compile({{i_}, {fetch, fetch}, {add_}}));
    const Tensor input = Tensor::Scalar(1);
    for (int i = 0; i < 2; ++i) Must(plan.Run({input}));
    const auto before = Values();
    Tensor outputs[] = {Tensor(), Tensor::Zeros(kInt32, {5})};
    EXPECT_THAT(plan.Run({&input, 1}, outputs), FailsWith("has the shape [5]"));
    EXPECT_EQ(Values(), before);
  }
}

TEST_F(Transactions, AnOrdinaryStepUpdatesEveryWeightInPlace) {
  const Output x = Placeholder(graph_, "x", kFloat32, {kAny, 4});
  const Output hidden = Relu(nn::BatchNorm("norm")(nn::Dense("hidden", 8)(x)));
  const Output loss = Mean(Square(nn::Dense("output", 1)(hidden)), {0, 1});
  const nn::AdamW optimiser{.rate = nn::Warmup(2, nn::StepDecay(0.1, 0.5, {3}))};
  const Output step = nn::Minimize(loss, optimiser, {.clip_norm = 1});
  const auto addresses_after_a_step = [&] {
    Must(session_.Run({{x, RandomFloats({5, 4})}}, {loss}, {step}));
    return std::vector{AddressOf("hidden/kernel"), AddressOf("output/kernel")};
  };
  const auto first = addresses_after_a_step();
  EXPECT_EQ(addresses_after_a_step(), first);
}

TEST_F(Transactions, AnOpReadsTheValuesFromBeforeItsRun) {
  const Output hooked = AssignAdd(total_, ApplyOp("Hook", {add_})[0]);
  const Plan read = Must(session_.Compile({.fetches = {total_ * 1}}));
  std::vector<float> got, fetched;
  hook_ = [&] {
    got = Elements(Must(session_.store().Get("total")));
    std::jthread([&] { fetched = Elements(Must(read.Run({}))[0]); }).join();
    return Status();
  };
  for (int i = 0; i < 2; ++i) ASSERT_THAT(Run(hooked, 0), IsOk());
  EXPECT_THAT(got, ElementsAre(2, 4));
  EXPECT_THAT(fetched, ElementsAre(2, 4));
  EXPECT_THAT(Elements(Must(read.Run({}))[0]), ElementsAre(6, 12));
}

TEST_F(Transactions, ASnapshotThatIsTakenDuringARunStaysAsItIs) {
  const Output hooked = AssignAdd(total_, ApplyOp("Hook", {total_ + 1})[0]);
  Tensor snapshot;
  ASSERT_THAT(Run(hooked, 0), IsOk());
  hook_ = [&] {
    snapshot = Must(session_.store().Get("total"));
    return Status();
  };
  ASSERT_THAT(Run(hooked, 0), IsOk());
  EXPECT_THAT(Elements(snapshot), ElementsAre(1, 1));
}

TEST_F(Transactions, AnOpCannotWriteToTheStoreOfItsRun) {
  const Output hooked = AssignAdd(total_, ApplyOp("Hook", {total_})[0]);
  hook_ = [&] { return session_.store().Set("total", RandomFloats({2})); };
  EXPECT_THAT(Run(hooked, 0), FailsWith("may not write to it"));
  hook_ = [&] { return Run(add_, 0); };
  EXPECT_THAT(Run(hooked, 0), FailsWith("may not write to it"));
  EXPECT_THAT(Run(add_, 0), IsOk());
}

TEST_F(Transactions, ADeadlineEndsTheWaitForAnotherWriter) {
  const Output hooked = AssignAdd(total_, ApplyOp("Hook", {total_})[0]);
  const Plan add = Must(session_.Compile({.targets = {add_}}));
  std::latch entered(1), gave_up(1);
  hook_ = [&] {
    entered.count_down();
    gave_up.wait();
    return Status();
  };
  {
    const std::jthread writer([&] { EXPECT_THAT(Run(hooked, 0), IsOk()); });
    entered.wait();
    const CancelScope scope(5ms);
    EXPECT_EQ(add.Run({}).status().code(), StatusCode::kDeadlineExceeded);
    gave_up.count_down();
  }
  EXPECT_THAT(add.Run({}), IsOk());
}

// Each write sees the one before it, and each of the second round all of the first.
TEST_F(Transactions, ManyVariablesEachSeeTheRightWrites) {
  constexpr int kCount = 70;
  Outputs variables, first, second;
  for (int i = 0; i < kCount; ++i) {
    variables.push_back(Variable(graph_, "v" + std::to_string(i), 0.F));
    const ControlScope after(graph_, i == 0 ? Outputs() : Outputs{first.back()});
    first.push_back(Assign(variables[i], i == 0 ? Const(graph_, 1.F) : variables[i - 1] + 1));
  }
  for (int i = 0; i < kCount; ++i) {
    const ControlScope after(graph_, {first.back()});
    second.push_back(AssignAdd(variables[i], variables[kCount - 1 - i]));
  }
  const ControlScope after(graph_, second);
  EXPECT_THAT(Elements(Must(session_.Run({}, {Stack(variables)}))[0]), testing::Each(kCount + 1));
}

}  // namespace
}  // namespace weir
