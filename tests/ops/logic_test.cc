// Division, powers, bits, choices, and the fusion of elementwise chains.

#include <algorithm>
#include <cmath>
#include <random>
#include <string>

#include "weir/built_in.h"
#include "weir/core/dtype_table.h"
#include "weir/tests/ops/kernel_testing.h"
#include "weir/tests/ops/numbers.h"
#include "weir/tests/plans.h"
#include "weir/weir.h"

namespace weir::kernel_testing {
namespace {

using DivisionTest = OpTest;

TEST_F(DivisionTest, QuotientsAndRemaindersGoTogether) {
  for (const DType dtype : kComputed) {
    const double sign = kSignedNumbers.contains(dtype) ? -1 : 1;
    const Tensor a = Vector(dtype, {7, 7 * sign, 6, 6 * sign, 0}).Reshaped({5, 1}),
                 b = Vector(dtype, {2, 2 * sign, sign, 9});
    const auto expect = [&](const Output& output, double (*round)(double), bool remainder) {
      const Tensor expected = Generate(dtype, {5, 4}, [&](const Index& i) {
        const double x = BroadcastAt(a, i), y = BroadcastAt(b, i);
        return remainder ? x - round(x / y) * y : round(x / y);
      });
      EXPECT_TRUE(Computes(output, {expected}));
    };
    expect(FloorDiv(In(a), b), std::floor, false);
    expect(FloorMod(In(a), b), std::floor, true);
    expect(TruncateDiv(In(a), b), std::trunc, false);
    expect(TruncateMod(In(a), b), std::trunc, true);
  }
  EXPECT_TRUE(Computes(Div(In(-7), 2), {Tensor::Scalar(-3)}));
  EXPECT_TRUE(Computes(Div(In(-7.0), 2), {Tensor::Scalar(-3.5F)}));
}

TEST_F(DivisionTest, NoIntegerDivisionTraps) {
  for (const auto divide : {FloorDiv, FloorMod, TruncateDiv, TruncateMod, Div}) {
    EXPECT_TRUE(Fails(divide(In({1, 2}), {1, 0}), "integer division by zero, at element 1"));
  }
  for (const DType dtype : {kInt8, kInt32, kInt64}) {
    const Tensor lowest = Vector(dtype, {-std::ldexp(1, 8 * SizeOf(dtype) - 1)});
    for (const auto divide : {FloorDiv, TruncateDiv})
      EXPECT_TRUE(Computes(divide(In(lowest), -1), {lowest}));
    for (const auto mod : {FloorMod, TruncateMod})
      EXPECT_TRUE(Computes(mod(In(lowest), -1), {Vector(dtype, {0})}));
  }
  EXPECT_TRUE(Computes(FloorDiv(In({1.0, 0.0}), 0), {Vector(kFloat32, {kInf, kNaN})}));
}

TEST_F(DivisionTest, PowersAndOtherFunctionsOfTwoNumbers) {
  EXPECT_TRUE(
      Computes(Pow(In({0, 2, -2, 3}), {0, 33, 3, 19}), {Tensor::Of({1, 0, -8, 1162261467}, {4})}));
  EXPECT_TRUE(
      Computes(Pow(In({-2.0, -2.0, 0.0}), {3.0, 0.5, -1.0}), {Vector(kFloat32, {-8, kNaN, kInf})}));
  EXPECT_TRUE(Fails(Pow(In(2), {1, -3}), "cannot be raised to the power -3"));
  EXPECT_TRUE(
      Computes(Atan2(In(1.0), {-1.0, 0.0}), {Vector(kFloat32, {0.75 * M_PI, 0.5 * M_PI})}, 1e-6));
  EXPECT_TRUE(Computes(Xlogy(In({0.0, 2.0}), {-1.0, M_E}), {Vector(kFloat32, {0, 2})}, 1e-6));
  EXPECT_TRUE(Computes(SquaredDifference(In({1, 7}), 4), {Tensor::Of({9, 9}, {2})}));
  EXPECT_TRUE(Computes(ClipByValue(In({kNaN, -1.0, 0.5, 9.0}), 0, 1),
                       {Vector(kFloat32, {kNaN, 0, 0.5, 1})}));
  EXPECT_TRUE(Fails(ClipByValue(Unfed({3}), {0.0}, 1), "a bound must be a scalar"));
}

// Above 2^53 these neighbours are one double.
constexpr int64_t kLarge = (int64_t{1} << 62) + 1;

Tensor Longs(std::initializer_list<int64_t> values) {
  std::vector<int64_t> repeated;  // So that they reach both whole vectors and the tail.
  for (int i = 0; i < 9; ++i) repeated.insert(repeated.end(), values);
  return Tensor::Of(repeated, {9, std::ssize(values)});
}

using LargeIntegers = OpTest;

TEST_F(LargeIntegers, KeepTheirLastBits) {
  const Output a = In(Longs({kLarge, -kLarge, kLarge + 1})),
               b = In(Longs({kLarge - 1, 1 - kLarge, kLarge + 1}));
  const auto bools = [](std::vector<double> row) {
    return Generate(kBool, {9, 3}, [&](const Index& i) { return row[i[1]]; });
  };
  EXPECT_TRUE(Computes(a - b, {Longs({1, -1, 0})}));
  EXPECT_TRUE(Computes(a + 2, {Longs({kLarge + 2, 2 - kLarge, kLarge + 3})}));
  EXPECT_TRUE(Computes(a * -1, {Longs({-kLarge, kLarge, -kLarge - 1})}));
  EXPECT_TRUE(Computes(Abs(a), {Longs({kLarge, kLarge, kLarge + 1})}));
  EXPECT_TRUE(Computes(Round(a), {Longs({kLarge, -kLarge, kLarge + 1})}));
  EXPECT_TRUE(Computes(Maximum(a, b), {Longs({kLarge, 1 - kLarge, kLarge + 1})}));
  EXPECT_TRUE(Computes(Minimum(a, b), {Longs({kLarge - 1, -kLarge, kLarge + 1})}));
  EXPECT_TRUE(Computes(Equal(a, b), {bools({0, 0, 1})}));
  EXPECT_TRUE(Computes(Less(a, b), {bools({0, 1, 0})}));
  EXPECT_TRUE(Computes(FloorDiv(a, 2), {Longs({kLarge / 2, -kLarge / 2 - 1, kLarge / 2 + 1})}));
  EXPECT_TRUE(Computes(FloorMod(a, 4), {Longs({1, 3, 2})}));
  EXPECT_TRUE(Computes(Pow(In(Longs({3})), 39), {Longs({4052555153018976267})}));
  EXPECT_TRUE(
      Computes(Cast(In(Tensor::Scalar(kLarge)), kUInt64), {Tensor::Scalar<uint64_t>(kLarge)}));
}

TEST_F(LargeIntegers, AreReducedRankedAndCountedExactly) {
  const Output x = In(Longs({kLarge - 1, kLarge, 1 - kLarge, -kLarge}));
  const auto column = [](int64_t value) { return Longs({value}).Reshaped({9}); };
  EXPECT_TRUE(Computes(Max(x, 1), {column(kLarge)}));
  EXPECT_TRUE(Computes(Min(x, 1), {column(-kLarge)}));
  EXPECT_TRUE(Computes(ArgMax(x, 1), {column(1)}));
  EXPECT_TRUE(Computes(ArgMin(x, 1), {column(3)}));
  EXPECT_TRUE(
      Computes(TopK(x, 1).values, {Longs({kLarge}), Tensor::Of(std::vector(9, 1), {9, 1})}));
  const Output terms = In(Longs({kLarge, 2}));
  EXPECT_TRUE(Computes(Sum(terms, 1), {column(kLarge + 2)}));
  EXPECT_TRUE(Computes(Mean(terms, 1), {column(kLarge / 2 + 1)}));
  EXPECT_TRUE(Computes(Cumsum(terms, 1), {Longs({kLarge, kLarge + 2})}));
  EXPECT_TRUE(Computes(MatMul(terms, Tensor::Of<int64_t>({1, 1}, {2, 1})), {Longs({kLarge + 2})}));
  EXPECT_TRUE(Computes(Range(In(Tensor::Scalar(kLarge)), Tensor::Scalar(kLarge + 2)),
                       {Tensor::Of({kLarge, kLarge + 1}, {2})}));
}

using KernelChecks = OpTest;

TEST_F(KernelChecks, NoticeTheSmallestDifference) {
  EXPECT_FALSE(Computes(Neg(In(Longs({kLarge}))), {Longs({1 - kLarge})}, /*tolerance=*/0.5));
  EXPECT_FALSE(Near(Tensor::Scalar<std::string>("1"), Tensor::Scalar<std::string>("1.0")));
  EXPECT_FALSE(Near(Tensor::Scalar(kNaN), Tensor::Scalar(1.0), /*tolerance=*/0.5));
  EXPECT_FALSE(Fails(Neg(In(1)), "an"));
}

TEST_F(KernelChecks, ReachEachInstructionSetAndThenGiveThemAllBack) {
  const auto in_use = [] {
    return BuiltInBackend().make_cpu(ThreadPool::Shared(1))->chip().architecture;
  };
  const std::string best = in_use();
  ForEachInstructionSet([&](const std::string& name) {
    EXPECT_TRUE(in_use().starts_with("cpu-" + name + "-")) << in_use();
  });
  EXPECT_FALSE(Computes(Neg(In(1)), {Tensor::Scalar(1)}));
  EXPECT_EQ(in_use(), best);
}

using LogicTest = OpTest;

TEST_F(LogicTest, ShiftsAreClampedToTheWidth) {
  EXPECT_TRUE(
      Computes(LeftShift(In({1, 1, -1}), {-1, 40, 3}), {Tensor::Of({1, INT32_MIN, -8}, {3})}));
  EXPECT_TRUE(Computes(RightShift(In({-8, -8, 8}), {1, 40, 40}), {Tensor::Of({-4, -1, 0}, {3})}));
  EXPECT_TRUE(Computes(RightShift(In(Vector(kUInt8, {255})), 9), {Vector(kUInt8, {1})}));
}

TEST_F(LogicTest, TruthTables) {
  const Output row = In({false, true}), column = In(Tensor::Of({false, true}, {2, 1}));
  EXPECT_TRUE(Computes(LogicalAnd(row, column), {Tensor::Of({false, false, false, true}, {2, 2})}));
  EXPECT_TRUE(Computes(LogicalOr(row, column), {Tensor::Of({false, true, true, true}, {2, 2})}));
  EXPECT_TRUE(Computes(NotEqual(row, column), {Tensor::Of({false, true, true, false}, {2, 2})}));
  EXPECT_TRUE(Computes(LogicalNot(row), {Vector(kBool, {1, 0})}));
  const Output x = In({kNaN, -kInf, 1.0});
  EXPECT_TRUE(Computes(IsNan(x), {Vector(kBool, {1, 0, 0})}));
  EXPECT_TRUE(Computes(IsInf(x), {Vector(kBool, {0, 1, 0})}));
  EXPECT_TRUE(Computes(IsFinite(x), {Vector(kBool, {0, 0, 1})}));
  EXPECT_TRUE(
      Computes(Equal(In(Vector(kString, {1, 2})), Vector(kString, {2})), {Vector(kBool, {0, 1})}));
}

TEST_F(LogicTest, SelectBroadcastsAllThreeOperands) {
  const Shape cases[][4] = {{{}, {}, {}, {}},
                            {{7, 1}, {}, {3}, {7, 3}},
                            {{}, {1301}, {1301}, {1301}},
                            {{3, 1, 601}, {5, 1}, {3, 5, 601}, {3, 5, 601}},
                            {{5, 1201, 3}, {5, 1, 3}, {3}, {5, 1201, 3}}};
  for (const DType dtype : {kBool, kFloat16, kFloat32, kInt64}) {
    for (const auto& [first, second, third, result] : cases) {
      const Tensor condition = Random(kBool, first, 0, 2);
      const Tensor a = Random(dtype, second, 0, 3, 1), b = Random(dtype, third, 0, 3, 2);
      const Tensor expected = Generate(dtype, result, [&](const Index& i) {
        return BroadcastAt(BroadcastAt(condition, i) != 0 ? a : b, i);
      });
      EXPECT_TRUE(Computes(Select(In(condition), a, b), {expected}));
    }
  }
}

TEST_F(LogicTest, BitcastRegroupsBytes) {
  const Tensor bytes = Tensor::Of<uint8_t>({0, 0, 0x80, 0x3F}, {1, 4}),
               one = Tensor::Of({1.F}, {1});
  EXPECT_TRUE(Computes(Bitcast(In(bytes), kFloat32), {one}));
  EXPECT_TRUE(Computes(Bitcast(In(one), kUInt8), {bytes}));
  EXPECT_TRUE(Fails(Bitcast(In(bytes), kInt64), "the last size must be 8"));
}

// Runs an op that has no builder, whose inputs are placeholders of unknown shape.
Result<std::vector<Tensor>> RunLoaded(const std::string& node, const std::vector<Tensor>& inputs) {
  const Graph graph;
  std::vector<Feed> feeds;
  std::string wires;
  for (const Tensor& input : inputs) {
    const std::string name = Placeholder(graph, "", input.dtype()).name();
    feeds.push_back({name, input});
    wires += " input: '" + name + "'";
  }
  const std::string text =
      *SaveToBytes(graph, GraphFormat::kText) + "node { name: 'y' " + node + wires + " }";
  return Session(*LoadFromBytes(text, GraphFormat::kText)).Run(feeds, {"y"});
}

TEST_F(LogicTest, TheOlderSelectChoosesRowsAndDoesNotBroadcast) {
  const Tensor a = Tensor::Of({1, 2, 3, 4}, {2, 2}), b = Tensor::Of({5, 6, 7, 8}, {2, 2});
  const auto rows = RunLoaded("op: 'Select'", {Vector(kBool, {1, 0}), a, b});
  ASSERT_TRUE(rows.ok()) << rows.status();
  EXPECT_TRUE(Near(rows->front(), Tensor::Of({1, 2, 7, 8}, {2, 2})));
  EXPECT_EQ(RunLoaded("op: 'Select'", {Vector(kBool, {1}), a, b}).status().code(),
            StatusCode::kInvalidArgument);
}

TEST_F(LogicTest, ALenientComparisonCallsOtherShapesUnequal) {
  const std::string lenient =
      "op: 'NotEqual' attr { key: 'incompatible_shape_error' value { b: false } }";
  const Tensor two = Vector(kInt32, {1, 2});
  const auto differ = RunLoaded(lenient, {two, Vector(kInt32, {1, 2, 3})});
  const auto fit = RunLoaded(lenient, {two, Vector(kInt32, {1})});
  ASSERT_TRUE(differ.ok() && fit.ok());
  EXPECT_TRUE(Near(differ->front(), Tensor::Scalar(true)));
  EXPECT_TRUE(Near(fit->front(), Vector(kBool, {0, 1})));
  EXPECT_TRUE(Fails(Equal(In(two), {1, 2, 3}), "do not broadcast"));
}

class FusionTest : public OpTest {
 protected:
  Output Fed(const Shape& shape) {
    inputs_.push_back(Random(kFloat32, shape, -2, 2, static_cast<int>(inputs_.size())));
    return feeds_.emplace_back(Unfed(shape));
  }

  Plan Compile(const std::vector<Output>& fetches, int threads = 1) const {
    return *Session(graph_, {.threads = threads}).Compile({.feeds = feeds_, .fetches = fetches});
  }

  PlanView Steps(const Output& fetch) const {
    std::vector<Shape> shapes(inputs_.size());
    std::ranges::transform(inputs_, shapes.begin(), &Tensor::shape);
    return ViewOf(Compile({fetch}), shapes);
  }

  std::vector<Output> feeds_;
  std::vector<Tensor> inputs_;
};

// A fetched value is never fused away, so fetching every link runs the ops one by one.
TEST_F(FusionTest, RandomChainsGiveTheBitsOfTheirSeparateOps) {
  const Shape whole = {3, 7, 401, 3};
  const Shape others[] = {whole, {}, {3}, {401, 3}, {401, 1}, {3, 1, 1, 3}, {7, 1, 1}};
  std::mt19937 random(1);
  for (int trial = 0; trial < 30; ++trial) {
    feeds_.clear();
    inputs_.clear();
    const auto other = [&] { return Fed(others[random() % std::size(others)]); };
    std::vector<Output> links = {trial % 3 == 0 ? other() : Fed(whole)};
    for (int length = 2 + trial % 9; length > 0; --length) {
      const Output x = links.back(), y = other();
      const Output wide = Cast(x, kFloat64), less = Less(x, y);
      const std::vector<Output> choices[] = {{x - y},
                                             {y / x},
                                             {LeakyRelu(x)},
                                             {Tanh(x)},
                                             {wide, Cast(wide, kFloat32)},
                                             {less, Select(less, y, other())}};
      const std::vector<Output>& chosen = choices[random() % std::size(choices)];
      links.insert(links.end(), chosen.begin(), chosen.end());
    }
    const Tensor separate = Compile(links).Run(inputs_)->back();
    EXPECT_TRUE(Near(Compile({links.back()}, 1 + trial % 3).Run(inputs_)->front(), separate))
        << Describe(Steps(links.back()));
  }
}

TEST_F(FusionTest, AChainWithBroadcastsIsOneStep) {
  const PlanView steps = Steps(Relu(Fed({64, 32}) * Fed({32}) + Fed({64, 1})));
  EXPECT_EQ(OpsIn(steps), std::vector<std::string>{"Mul+AddV2+Relu"});
}

TEST_F(FusionTest, AChainOfScalarsKeepsItsSteps) {
  const Output x = Fed({});
  const PlanView steps = Steps(x - (x - (x - x * x)));
  EXPECT_THAT(steps, HasSteps(4));
}

TEST_F(FusionTest, AMatrixProductKeepsItsResidual) {
  const Output product = MatMul(Fed({64, 32}), Random(kFloat32, {32, 32}));
  const PlanView steps = Steps(Relu(product + Square(Fed({64, 32}))));
  EXPECT_THAT(steps, HasStep({"MatMul+AddV2+Relu"}));
}

TEST_F(FusionTest, AChainStillRefusesAZeroDivisor) {
  const Output x = Cast(Fed({2000}), kInt32);
  EXPECT_EQ(Compile({FloorDiv(7, x) + 1}).Run(inputs_).status().code(),
            StatusCode::kInvalidArgument);
}

}  // namespace
}  // namespace weir::kernel_testing
