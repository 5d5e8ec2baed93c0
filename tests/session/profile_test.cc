#include <fstream>
#include <map>
#include <sstream>

#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class ProfileTest : public testing::Test {
 protected:
  RunProfile ProfileOf(const Output& fetch, int runs = 3) const {
    const Plan plan = Must(session_.Compile({.feeds = {x_}, .fetches = {fetch}}));
    return Must(plan.Profile({{RandomFloats({1, 6, 6, 4})}}, runs));
  }

  Graph graph_;
  Output x_ = Placeholder(graph_, "x", kFloat32, {kAny, 6, 6, 4});
  Session session_{graph_};
};

TEST_F(ProfileTest, EachStepHasItsArithmeticAndItsBytes) {
  const Output image = Relu(Conv2D(x_, RandomFloats({3, 3, 4, 8})));
  const RunProfile profile = ProfileOf(MatMul(Reshape(image, {-1, 32}), RandomFloats({32, 5})));
  ASSERT_EQ(profile.steps.size(), 2);
  EXPECT_EQ(profile.steps[0].ops, "Conv2D+Relu");
  EXPECT_EQ(profile.steps[0].node, "Relu");
  EXPECT_EQ(profile.steps[0].flops, 2 * (4 * 4 * 8) * (3 * 3 * 4));
  EXPECT_EQ(profile.steps[0].bytes, 4 * (6 * 6 * 4 + 3 * 3 * 4 * 8 + 4 * 4 * 8));
  EXPECT_EQ(profile.steps[1].flops, 2 * 4 * 32 * 5);
  ASSERT_EQ(profile.calls.size(), 2);
  EXPECT_GE(profile.calls[1].start, profile.calls[0].start + profile.calls[0].seconds);
}

TEST(ProfiledBytesTest, AStepCountsOnlyWhatItTouches) {
  const Graph graph;
  const Output table = Placeholder(graph, "table", kFloat32, {1000, 8});
  const Output ids = Placeholder(graph, "ids", kInt32, {2, 1});
  const Output rows = Placeholder(graph, "rows", kFloat32, {2, 8});
  const Session session(graph);
  const auto bytes = [&](const Output& fetch, std::string_view op) {
    const Plan plan = Must(session.Compile({.feeds = {table, ids, rows}, .fetches = {fetch}}));
    const std::vector inputs = {RandomFloats({1000, 8}), Tensor::Of({3, 5}, {2, 1}),
                                RandomFloats({2, 8})};
    for (const StepProfile& step : Must(plan.Profile(inputs, 1)).steps) {
      if (step.ops == op) return step.bytes;
    }
    return -1.0;
  };
  constexpr double kTable = 4 * 1000 * 8, kRows = 4 * 2 * 8;
  // Indices and axes add a few bytes.
  const auto about = [](double least) {
    return AllOf(testing::Ge(least), testing::Le(least + 40));
  };
  EXPECT_THAT(bytes(Gather(table, ids), "GatherV2"), about(2 * kRows));
  EXPECT_THAT(bytes(GatherNd(table, ids), "GatherNd"), about(2 * kRows));
  EXPECT_THAT(bytes(Slice(table, {4, 0}, {2, 8}), "Slice"), about(2 * kRows));
  const Output variable = Variable(graph, "variable", RandomFloats({1000, 8}));
  EXPECT_THAT(bytes(Gather(ScatterAdd(variable, Reshape(ids, {2}), rows), ids), "ScatterAdd"),
              about(3 * kRows));
  // It must copy a feed, but may overwrite a value that nothing else reads.
  EXPECT_THAT(bytes(TensorScatterAdd(table, ids, rows), "TensorScatterAdd"),
              about(2 * kTable + kRows));
  EXPECT_THAT(bytes(Tanh(TensorScatterAdd(Exp(table), ids, rows)), "TensorScatterAdd"),
              about(3 * kRows));
  EXPECT_THAT(bytes(Atan2(table, table), "Atan2"), about(2 * kTable));
}

TEST_F(ProfileTest, AStepInALoopIsCountedEachTime) {
  const Output list = While(
      {Const(graph_, 0), EmptyTensorList(graph_, {})}, [](const auto& s) { return Less(s[0], 5); },
      [&](const auto& s) { return std::vector{s[0] + 1, TensorListPushBack(s[1], Tanh(x_))}; })[1];
  const RunProfile profile = ProfileOf(TensorListStack(list, {}));
  std::map<std::string, int> calls;
  for (const StepProfile& step : profile.steps) calls[step.ops] = step.calls;
  EXPECT_EQ(calls["Less"], 6);
  EXPECT_EQ(calls["Tanh"], 5);
  EXPECT_EQ(calls["TensorListPushBack"], 5);
  EXPECT_EQ(calls["TensorListStack"], 1);
}

TEST_F(ProfileTest, ItsRunsAreRealAndSoAreItsErrors) {
  const Output count = Variable(graph_, "count", 0.0);
  ProfileOf(AssignAdd(count, 1), 4);
  EXPECT_THAT(Elements(Must(session_.store().Get("count"))), testing::ElementsAre(5));
  const Plan plan = Must(session_.Compile({.feeds = {x_}, .fetches = {x_}}));
  EXPECT_THAT(plan.Profile({}), FailsWith("takes 1 input"));
  EXPECT_THAT(plan.Profile({}, 0), FailsWith("at least 1 run"));
}

TEST(RunProfileTest, TheTableHasTheSumsAndThenTheSlowestSteps) {
  RunProfile profile{.seconds = 1};
  for (int i = 1; i <= 30; ++i) {
    profile.steps.push_back({i <= 25 ? "Conv2D+Relu" : "Tanh", "n" + std::to_string(i),
                             i <= 5 ? "small a=1" : "large", kCpu, 1, i * 1e-3});
  }
  const std::string table = profile.ToString({1, 1e9, 1e9});
  size_t at = 0;
  for (const char* part :
       {"325.000", "Conv2D, 25 steps", "310.000", "[large], 20 steps", "15.000", "[small], 5 steps",
        "140.000", "Tanh [large], 5 steps", "slowest 20 of 30", "'n30'", "'n29'", "'n11'"}) {
    ASSERT_NE(at = table.find(part, at), std::string::npos) << part << " in\n" << table;
  }
  EXPECT_THAT(table, testing::Not(HasSubstr("'n10'")));
}

TEST(RunProfileTest, TheTableAndTheTraceShowEachStep) {
  const RunProfile profile{.seconds = 4e-3,
                           .steps = {{"MatMul+Relu", "a\"b", "own", kCpu, 1, 2e-3, 1e8, 1e6},
                                     {"Tanh", "c", "own", kCpu, 2, 1e-3, 0, 8e6}},
                           .calls = {{1, 1e-6, 2e-6}, {0, 5e-6, 2e-3}}};
  EXPECT_THAT(profile.ToString({2, 100e9, 10e9}),
              AllOf(HasSubstr("2.000  50.0%     50.0      1.00      0.5     50% F  MatMul+Relu"),
                    HasSubstr("80% M  Tanh 'c' [own] x2"), HasSubstr("MatMul [own], 1 step"),
                    HasSubstr("A run takes 4.000 ms, and its steps 3.000 ms")));

  const std::string path = testing::TempDir() + "/trace.json";
  ASSERT_THAT(SaveTrace(profile, path), IsOk());
  std::stringstream json;
  json << std::ifstream(path).rdbuf();
  EXPECT_THAT(json.str(), HasSubstr(R"("ts":5.000,"dur":2000.000,"name":"MatMul+Relu","cat":"cpu",)"
                                    R"("args":{"node":"a\"b","kernel":"own"}})"));
}

}  // namespace
}  // namespace weir
