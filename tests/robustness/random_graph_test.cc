// RC_PARAMS sets the seed and the number of graphs. See docs/safety.md.

#include "weir/tests/robustness/random_graph.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

// A copy that starts one element after a cache line, with NaN on both sides.
Tensor Misaligned(const Tensor& tensor) {
  const int64_t count = tensor.num_elements();
  Tensor room = Tensor::Of(std::vector<float>(count + 64, NAN), {count + 64});
  float* start = static_cast<float*>(room.mutable_data()) + 17;
  std::memcpy(start, tensor.data(), tensor.num_bytes());
  return Tensor::Adopt(start, tensor.shape(), [room] {});
}

bool SameBits(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::memcmp(a.data(), b.data(), a.num_bytes()) == 0;
}

// Empty if they agree to within a small part of the largest expected element.
std::string Difference(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return "the shape is " + actual.shape().ToString();
  const std::vector<float> got = Elements(actual), want = Elements(expected);
  float largest = 1;
  for (const float value : want) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == want[i] || std::abs(got[i] - want[i]) <= 3e-4F * largest) continue;
    if (std::isnan(got[i]) && std::isnan(want[i])) continue;
    return testing::PrintToString(got[i]) + " is not " + testing::PrintToString(want[i]) +
           " at element " + std::to_string(i);
  }
  return "";
}

int DrawnByRapidCheck(int count) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, count));
}

RC_GTEST_PROP(RandomGraphs, OptimisedPlansAgreeWithTheReference, ()) {
  const RandomGraph made = RandomGraph::From(DrawnByRapidCheck);
  const PlanSpec spec{made.feeds, made.fetches};
  RC_LOG() << testing::PrintToString(made.steps) << " on " << made.inputs[0].shape() << "\n";
  const Session reference = ReferenceSession(made.graph);
  const std::vector<Tensor> expected = Must(Must(reference.Compile(spec)).Run(made.inputs));

  std::vector<Shape> shapes;
  std::vector<Tensor> inputs;
  for (const Tensor& input : made.inputs) {
    shapes.push_back(input.shape());
    inputs.push_back(Misaligned(input));
  }
  for (const int threads : {1, 2, 5}) {
    const Plan plan = Must(Session(made.graph, {.threads = threads}).Compile(spec));
    RC_LOG() << threads << " threads:\n" << Must(plan.Describe(shapes));
    const std::vector<Tensor> first = Must(plan.Run(made.inputs));
    std::vector<Tensor> second;
    for (size_t i = 0; i < first.size(); ++i) {
      RC_ASSERT(Difference(first[i], expected[i]) == "");
      second.push_back(Misaligned(Tensor::Zeros(kFloat32, first[i].shape())));
    }
    RC_ASSERT(plan.Run(inputs, second).message() == "");
    RC_ASSERT(std::ranges::equal(first, second, SameBits));
    RC_ASSERT(std::ranges::equal(inputs, made.inputs, SameBits));
  }
}

RC_GTEST_PROP(RandomGraphs, RunOrAreRefusedUnderAnyMemoryLimit, ()) {
  const RandomGraph made = RandomGraph::From(DrawnByRapidCheck);
  const PlanSpec spec{made.feeds, made.fetches};
  const Limits limits = {.memory_bytes = int64_t{1024} << DrawnByRapidCheck(9)};
  const Result<Plan> plan = Session(made.graph, {.limits = limits}).Compile(spec);
  const Status status = plan.ok() ? plan->Run(made.inputs).status() : plan.status();
  RC_LOG() << status;
  RC_ASSERT(status.ok() || status.code() == StatusCode::kResourceExhausted);
}

TEST(RandomGraphs, TheReferenceRewritesNothingAndUsesPlainLoops) {
  const Graph graph;
  const Output x = Placeholder(graph, "x", kFloat32, {1, 8, 8, 16});
  const Output y = Conv2D(x, RandomFloats({3, 3, 16, 16})) * 2;
  const PlanSpec spec{{x}, {y * Sigmoid(y)}};
  const Plan plan = Must(ReferenceSession(graph).Compile(spec));
  const PlanView steps = ViewOf(plan, {x.shape()});
  EXPECT_EQ(OpsIn(steps), (std::vector<std::string>{"Conv2D", "Mul", "Sigmoid", "Mul"}));
  EXPECT_THAT(steps, HasStep({"Conv2D", "reference"}));
}

TEST(RandomGraphs, HaveEveryStep) {
  std::minstd_rand random(1);
  std::set<std::string_view> seen;
  for (int i = 0; i < 200; ++i) {
    const RandomGraph made = RandomGraph::From([&](int count) { return random() % count; });
    seen.insert(made.steps.begin(), made.steps.end());
  }
  EXPECT_THAT(seen, testing::UnorderedElementsAreArray(RandomGraph::StepNames()));
}

}  // namespace
}  // namespace weir
