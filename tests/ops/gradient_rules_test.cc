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
         {ArithmeticCases, ControlCases, ImageCases, IndexingCases, LayerCases, MovementCases}) {
      std::ranges::move(table(), std::back_inserter(cases));
    }
    return cases;
  }();
  return all;
}

bool TakesFloats(const OpDef& op) {
  const int count = std::min(op.schema.arity().most, op.schema.arity().least + 2);
  for (int input = 0; input < count; ++input) {
    const InputTypes* types = op.schema.TypesOf(input, count);
    if (types == nullptr || types->allowed.contains(kFloat32)) return true;
  }
  return false;
}

// A user's graph has none of the compiler's own ops, and a write to a variable is not a function.
std::vector<const OpDef*> OpsToDifferentiate() {
  std::vector<const OpDef*> ops = BuiltInOps().All();
  std::erase_if(ops, [](const OpDef* op) {
    return op->name.starts_with('_') || op->traits.writes > 0 || !TakesFloats(*op);
  });
  return ops;
}

TEST(OpTableTest, EachOpThatTakesFloatsHasAGradientOrAReason) {
  for (const OpDef* op : OpsToDifferentiate()) {
    EXPECT_TRUE(op->gradient != nullptr || !op->no_gradient.empty()) << op->name;
  }
}

// StopGradient differs from the slope on purpose.
TEST(OpTableTest, EachRuleHasACase) {
  for (const OpDef* op : OpsToDifferentiate()) {
    if (op->gradient == nullptr || op->name == "StopGradient") continue;
    EXPECT_GT(std::ranges::count(AllCases(), op->name, &Case::op), 0) << op->name;
  }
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
