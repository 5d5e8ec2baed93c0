#include <algorithm>

#include "weir/built_in.h"
#include "weir/graph/node.h"
#include "weir/tests/ops/gradient_cases.h"

namespace weir::gradient_testing {

void PrintTo(const Case& test, std::ostream* stream) { *stream << test.op; }

namespace {

const std::vector<Case>& AllCases() {
  static const std::vector<Case> all = [] {
    std::vector<Case> cases;
    for (const auto table :
         {ArithmeticCases, ImageCases, IndexingCases, LayerCases, MovementCases}) {
      std::ranges::move(table(), std::back_inserter(cases));
    }
    return cases;
  }();
  return all;
}

class RuleTest : public testing::TestWithParam<Case> {};

TEST_P(RuleTest, AgreesWithFiniteDifferences) {
  const auto& [op, inputs, function, options] = GetParam();
  const Graph graph;
  Outputs xs;
  for (const Tensor& input : inputs) xs.push_back(Const(graph, input));
  ASSERT_TRUE(function(xs).outputs[0].ok()) << graph.status();
  EXPECT_GT(std::ranges::count(GraphAccess::State(graph)->nodes(), op, &Node::op_name), 0);
  EXPECT_TRUE(Differentiates(function, inputs, options));
}

INSTANTIATE_TEST_SUITE_P(Ops, RuleTest, testing::ValuesIn(AllCases()), [](const auto& test) {
  return test.param.op + "_" + std::to_string(test.index);
});

}  // namespace
}  // namespace weir::gradient_testing
