#include <thread>

#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class VariableTest : public testing::Test {
 protected:
  std::vector<float> Fetch(const Output& output, const TensorRefs& targets = {}) const {
    return Elements(Must(session_.Run({}, {output}, targets))[0]);
  }
  Tensor Stored(std::string_view name) const { return Must(session_.store().Get(name)); }

  Graph graph_;
  Output w_ = Variable(graph_, "w", {1.0, 2.0});
  Output x_ = Placeholder(graph_, "x", kFloat32, {kAny});
  Session session_{graph_};
};

TEST_F(VariableTest, InitialisesItselfOnceAndKeepsItsValue) {
  const Output twice = Variable(graph_, "twice", w_ * 2);
  EXPECT_THAT(session_.store().names(), testing::IsEmpty());
  EXPECT_THAT(Fetch(twice), ElementsAre(2, 4));
  EXPECT_THAT(Fetch(AssignAdd(w_, twice)), ElementsAre(3, 6));
  EXPECT_THAT(Fetch(w_ - twice), ElementsAre(1, 2));
  EXPECT_THAT(session_.store().names(), ElementsAre("twice", "w"));
}

TEST_F(VariableTest, StillInitialisesItselfAfterASave) {
  const Session loaded(Must(LoadFromBytes(Must(SaveToBytes(graph_)))));
  EXPECT_THAT(Elements(Must(loaded.Run({}, {"w"}))[0]), ElementsAre(1, 2));
}

TEST_F(VariableTest, MisuseIsNamed) {
  EXPECT_THAT(Variable(graph_, "w", 0), FailsWith("the name is taken by VariableV2 'w'"));
  EXPECT_THAT(Variable(graph_, "", 0), FailsWith("needs a name"));
  EXPECT_THAT(Assign(w_, {1.0, 2.0, 3.0}), FailsWith("must have the variable's shape, [2]"));
  EXPECT_THAT(session_.Run({}, {AssignAdd(w_ * 2, w_)}), FailsWith("which is not a variable"));
  EXPECT_THAT(session_.Run({{w_, RandomFloats({2})}}, {Assign(w_, w_)}), FailsWith("which is fed"));
  EXPECT_THAT(session_.Run({}, {Variable(graph_, "late", x_)}), FailsWith("its initial value"));
  EXPECT_THAT(session_.Run({{x_, RandomFloats({3})}}, {Assign(w_, x_)}), FailsWith("[3]"));
  EXPECT_THAT(Fetch(w_), ElementsAre(1, 2));
  EXPECT_THAT(session_.store().Set("w", RandomFloats({3})), FailsWith("is float32[2], not"));
  EXPECT_THAT(session_.store().Get("v"), FailsWith("no value for 'v'"));
}

TEST_F(VariableTest, SettingOneIsCheckedEvenBeforeItHasAValue) {
  EXPECT_THAT(session_.SetVariable("W", RandomFloats({2})), FailsWith("Did you mean 'w'?"));
  EXPECT_THAT(session_.SetVariable(x_, RandomFloats({2})), FailsWith("is not a variable"));
  EXPECT_THAT(session_.SetVariable(w_, RandomFloats({3})), FailsWith("is float32[2], not"));
  EXPECT_THAT(session_.SetVariable("w", Tensor::Of({5.F, 6.F}, {2})), IsOk());
  EXPECT_THAT(Fetch(w_), ElementsAre(5, 6));
}

TEST_F(VariableTest, SessionsShareAStoreByName) {
  const Graph other;
  const Output same = Variable(other, "w", {0.0, 0.0});
  const Session sharing(other, {.store = session_.store()});
  Fetch(AssignAdd(w_, w_));
  EXPECT_THAT(Elements(Must(sharing.Run({}, {same}))[0]), ElementsAre(2, 4));
  EXPECT_THAT(Elements(Must(Session(other).Run({}, {same}))[0]), ElementsAre(0, 0));

  const Graph clashing;
  const Output integer = Variable(clashing, "w", 0);
  EXPECT_THAT(Session(clashing, {.store = session_.store()}).Run({}, {integer}),
              FailsWith("it is int32[] but its value in the store is float32[2]"));
}

TEST_F(VariableTest, AReadSeesJustTheWritesThatItDependsOn) {
  const Output before = w_ * 10;
  const Output add = AssignAdd(w_, {1.0, 1.0});
  const ControlScope after(graph_, {add});
  const std::vector<Tensor> fetched = Must(session_.Run({}, {w_ * 10, before + 0, w_}));
  EXPECT_THAT(Elements(fetched[0]), ElementsAre(20, 30));
  EXPECT_THAT(Elements(fetched[1]), ElementsAre(10, 20));
  EXPECT_THAT(Elements(fetched[2]), ElementsAre(1, 2));
}

TEST_F(VariableTest, UnorderedWritesAllCountAndTwoVariablesCanSwap) {
  const Output v = Variable(graph_, "v", {5.0, 6.0});
  Fetch(w_, {AssignAdd(w_, v), AssignSub(w_, {1.0, 1.0}), AssignAdd(w_, v)});
  EXPECT_THAT(Fetch(w_), ElementsAre(10, 13));
  Fetch(w_, {Assign(w_, v), Assign(v, w_)});
  EXPECT_THAT(Fetch(w_), ElementsAre(5, 6));
  EXPECT_THAT(Fetch(v), ElementsAre(10, 13));
}

TEST_F(VariableTest, UpdatesInPlaceUnlessASnapshotIsKept) {
  const Plan add =
      Must(session_.Compile({.targets = {AssignAdd(AssignSub(w_, w_ * 0), w_ * 0 + 1)}}));
  Must(add.Run({}));
  const void* address = Stored("w").data();
  const Counters start = ReadCounters();
  Must(add.Run({}));
  EXPECT_EQ(Stored("w").data(), address);
  EXPECT_EQ((ReadCounters() - start).allocations, 0);
  EXPECT_EQ((ReadCounters() - start).bytes_copied, 0);

  const Tensor snapshot = Must(session_.Run({}, {w_}))[0];
  EXPECT_EQ(snapshot.data(), address);
  EXPECT_FALSE(snapshot.writable());
  Must(add.Run({}));
  EXPECT_THAT(Elements(snapshot), ElementsAre(3, 4));
  EXPECT_THAT(Elements(Stored("w")), ElementsAre(4, 5));
}

TEST_F(VariableTest, SharesItsBytesWithNobodyWhoCouldChangeThem) {
  std::vector<float> mine = {7, 8};
  const Tensor borrowed = Tensor::Borrow(mine.data(), {2});
  Must(session_.Run({{x_, borrowed}}, {}, {Assign(w_, Reshape(x_, {2}))}));
  mine = {0, 0};
  EXPECT_THAT(Fetch(w_), ElementsAre(7, 8));

  const Output doubled = w_ * 2;
  Tensor outputs[] = {borrowed};
  ASSERT_THAT(Must(session_.Compile({{}, {doubled}, {Assign(w_, doubled)}})).Run({}, outputs),
              IsOk());
  EXPECT_THAT(std::exchange(mine[0], 0), 14);
  EXPECT_THAT(Fetch(w_), ElementsAre(14, 16));

  const Output copy = Variable(graph_, "copy", {0.0, 0.0});
  Fetch(copy, {Assign(copy, w_), AssignAdd(w_, {1.0, 1.0})});
  Fetch(AssignAdd(w_, {1.0, 1.0}));
  EXPECT_THAT(Fetch(copy), ElementsAre(14, 16));
}

TEST_F(VariableTest, ARunThatFailsOnABadValueChangesNothing) {
  const Output add = AssignAdd(w_, {1.0, 1.0});
  Fetch(add);
  const Output picked = Gather(Unique(x_).values, 5);
  EXPECT_THAT(session_.Run({{x_, RandomFloats({3})}}, {picked}, {add}), FailsWith("not in [0, 3)"));
  EXPECT_THAT(Fetch(w_), ElementsAre(2, 3));
}

TEST_F(VariableTest, ScattersCombineRowsInOrder) {
  const Output table = Variable(graph_, "table", Tensor::Zeros(kFloat32, {3, 2}));
  const Tensor rows = Tensor::Of<float>({1, 2, 3, 4, 5, 6}, {3, 2});
  EXPECT_THAT(Fetch(ScatterAdd(table, {2, 0, 2}, rows)), ElementsAre(3, 4, 0, 0, 6, 8));
  EXPECT_THAT(Fetch(ScatterSub(table, {1, 1}, 1)), ElementsAre(3, 4, -2, -2, 6, 8));
  EXPECT_THAT(Fetch(ScatterUpdate(table, {0, 1, 0}, rows)), ElementsAre(5, 6, 3, 4, 6, 8));
  EXPECT_THAT(session_.Run({}, {ScatterAdd(table, {0, 3}, 1)}), FailsWith("indices[1] is 3"));
  EXPECT_THAT(Fetch(table), ElementsAre(5, 6, 3, 4, 6, 8));
}

TEST_F(VariableTest, ThreadsLoseNoUpdateAndSeeNoneHalfDone) {
  const Output a = Variable(graph_, "a", Tensor::Zeros(kFloat32, {40'000}));
  const Output b = Variable(graph_, "b", Tensor::Zeros(kFloat32, {40'000}));
  const Plan add =
      Must(session_.Compile({.targets = {AssignAdd(a, OnesLike(a)), AssignAdd(b, OnesLike(b))}}));
  const Plan spread = Must(session_.Compile({.fetches = {Max(a, 0) - Min(b, 0)}}));
  {
    std::vector<std::jthread> threads(3);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 50; ++i) {
          EXPECT_THAT(add.Run({}), IsOk());
          EXPECT_THAT(Elements(Must(spread.Run({}))[0]), ElementsAre(0));
        }
      });
    }
  }
  EXPECT_THAT(Fetch(a), Each(150));
}

TEST_F(VariableTest, ARunIsInTrainingOnlyIfItNeedsATrainingStep) {
  const Output value = IfTraining(AssignAdd(w_, w_), -w_);
  EXPECT_THAT(Fetch(value), ElementsAre(-1, -2));
  EXPECT_THAT(Fetch(value, {Group(graph_, {TrainingStep(graph_, {})})}), ElementsAre(2, 4));
  EXPECT_THAT(Fetch(value), ElementsAre(-2, -4));
}

constexpr std::string_view kTensorFlowVariables = R"(
  node { name: "ids" op: "Const" attr { key: "value" value { tensor {
    dtype: DT_INT32 tensor_shape { dim { size: 1 } } int_val: 1 } } } }
  node { name: "pair" op: "Const" attr { key: "value" value { tensor {
    dtype: DT_FLOAT tensor_shape { dim { size: 2 } } float_val: [ 1, 2 ] } } } }
  node { name: "handle" op: "VarHandleOp" attr { key: "dtype" value { type: DT_FLOAT } }
         attr { key: "shared_name" value { s: "shared" } } }
  node { name: "passed" op: "Identity" input: "handle" attr { key: "T" value { type: DT_RESOURCE } } }
  node { name: "set" op: "AssignVariableOp" input: [ "passed", "pair" ] }
  node { name: "add" op: "AssignAddVariableOp" input: [ "handle", "pair", "^set" ] }
  node { name: "read" op: "ReadVariableOp" input: [ "passed", "^add" ] }
  node { name: "row" op: "ResourceGather" input: [ "passed", "ids" ] }
  node { name: "ready" op: "VarIsInitializedOp" input: "handle" }
  node { name: "ref" op: "VariableV2" attr { key: "dtype" value { type: DT_FLOAT } } }
  node { name: "ref/read" op: "Identity" input: "ref"
         attr { key: "_class" value { list { s: "loc:@ref" } } } }
  node { name: "ref/set" op: "Assign" input: [ "ref", "pair" ] }
  node { name: "after" op: "Neg" input: [ "ref/read", "^ref/set" ] }
)";

TEST(TensorFlowVariables, HandlesAndReferencesAreOneKind) {
  const Graph graph = Must(LoadFromBytes(kTensorFlowVariables, GraphFormat::kText));
  const Output total = Sum(graph.Find("handle"), 0);
  const Session session(graph);
  const auto fetch = [&](const char* name) { return Must(session.Run({}, {name}))[0]; };
  EXPECT_THAT(Elements<bool>(fetch("ready")), ElementsAre(false));
  EXPECT_THAT(session.Run({}, {"row"}), FailsWith("VarHandleOp 'handle'"));
  EXPECT_THAT(Elements(fetch("read")), ElementsAre(2, 4));
  EXPECT_THAT(Elements<bool>(fetch("ready")), ElementsAre(true));
  EXPECT_THAT(Elements(fetch("after")), ElementsAre(-1, -2));
  EXPECT_THAT(session.store().names(), ElementsAre("ref", "shared"));

  const Graph frozen = Must(Freeze(session, {.outputs = {{"y", "row"}, {"z", total}}}));
  EXPECT_THAT(Must(SaveToBytes(frozen, GraphFormat::kText)), testing::Not(HasSubstr("Resource")));
  EXPECT_THAT(Elements(Must(Session(frozen).Run({}, {"y"}))[0]), ElementsAre(4));
}

TEST_F(VariableTest, FreezingTakesThePresentValuesAndTheGivenNames) {
  const Output shifted = x_ + 1;
  const Output y = IfTraining(shifted, Identity(shifted * w_, "y") + 1);
  Fetch(AssignAdd(w_, w_));
  const Graph frozen = Must(Freeze(session_, {{{"w", shifted}}, {{"y", y}}}));
  Fetch(AssignAdd(w_, w_));

  EXPECT_THAT(Variables(frozen), testing::IsEmpty());
  EXPECT_THAT(frozen.inputs(), ElementsAre(testing::Property(&Output::name, "w")));
  EXPECT_THAT(frozen.outputs(), ElementsAre(testing::Property(&Output::name, "y")));
  const Session loaded(Must(LoadFromBytes(Must(SaveToBytes(frozen)))));
  const Tensor input = Tensor::Of({10.F, 100.F}, {2});
  EXPECT_THAT(Elements(Must(loaded.Run({{"w", input}}, {"y"}))[0]), ElementsAre(21, 401));

  EXPECT_THAT(Freeze(session_, {.outputs = {{"y", y}}}), FailsWith("must be fed"));
  EXPECT_THAT(Freeze(session_, {.outputs = {{"y", Assign(w_, w_)}}}), FailsWith("write to it"));
  EXPECT_THAT(Freeze(session_, {.outputs = {{"y", w_}, {"y", w_}}}), FailsWith("name is taken"));
}

TEST_F(VariableTest, FreezingChecksTheValuesInTheStore) {
  ASSERT_THAT(session_.store().Set("w", Tensor::Scalar(1.F)), IsOk());
  EXPECT_THAT(Freeze(session_, {.outputs = {{"y", w_ * 2}}}),
              FailsWith("it is float32[2] but its value in the store is float32[]"));
}

TEST_F(VariableTest, InitialisingOneChangesNoOther) {
  const ControlScope after(graph_, {AssignAdd(w_, w_)});
  const Output late = Variable(graph_, "late", ZerosLike(w_));
  EXPECT_THAT(session_.Run({}, {late}), FailsWith("its initial value would change 'w'"));
}

}  // namespace
}  // namespace weir
