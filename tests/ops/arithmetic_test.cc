// Elementwise ops and casts.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "weir/core/dtype_table.h"
#include "weir/ops/elementwise.h"
#include "weir/ops/fused/activations.h"
#include "weir/ops/logic.h"
#include "weir/ops/math.h"
#include "weir/tests/ops/kernel_testing.h"
#include "weir/tests/ops/numbers.h"

namespace weir::kernel_testing {
namespace {

using ElementwiseTest = OpTest;

struct UnaryCase {
  Output (*build)(const Input&);
  double (*reference)(double);
  DTypeSet dtypes;
};

constexpr UnaryCase kUnaryCases[] = {
    {Neg, [](double x) { return -x; }, kSignedNumbers},
    {Square, [](double x) { return x * x; }, kNumbers},
    {Relu, [](double x) { return Larger(x, 0); }, kNumbers},
    {Relu6, [](double x) { return Smaller(Larger(x, 0), 6); }, kNumbers},
    {Sqrt, [](double x) { return std::sqrt(x); }, kFloats},
    {Rsqrt, [](double x) { return 1 / std::sqrt(x); }, kFloats},
    {Exp, [](double x) { return std::exp(x); }, kFloats},
    {Elu, [](double x) { return x < 0 ? std::expm1(x) : x; }, kFloats},
    {Tanh, [](double x) { return std::tanh(x); }, kFloats},
    {Sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, kFloats},
    {Swish, [](double x) { return x * (1 / (1 + std::exp(-x))); }, kFloats},
    {Abs, [](double x) { return std::abs(x); }, kSignedNumbers},
    {Sign, [](double x) { return std::isnan(x) ? x : (x > 0) - (x < 0); }, kSignedNumbers},
    {Round, [](double x) { return std::nearbyint(x); }, kNumbers},
    {Reciprocal, [](double x) { return 1 / x; }, kFloats},
    {Selu,
     [](double x) { return 1.0507009873554805 * (x < 0 ? 1.6732632423543772 * std::expm1(x) : x); },
     kFloats},
    {Softplus, [](double x) { return x > 700 ? x : std::log1p(std::exp(x)); }, kFloats},
    {Softsign, [](double x) { return x / (1 + std::abs(x)); }, kFloats},
    {Acos, [](double x) { return std::acos(x); }, kFloats},
    {Acosh, [](double x) { return std::acosh(x); }, kFloats},
    {Asin, [](double x) { return std::asin(x); }, kFloats},
    {Asinh, [](double x) { return std::asinh(x); }, kFloats},
    {Atan, [](double x) { return std::atan(x); }, kFloats},
    {Atanh, [](double x) { return std::atanh(x); }, kFloats},
    {Ceil, [](double x) { return std::ceil(x); }, kFloats},
    {Cos, [](double x) { return std::cos(x); }, kFloats},
    {Cosh, [](double x) { return std::cosh(x); }, kFloats},
    {Erf, [](double x) { return std::erf(x); }, kFloats},
    {Expm1, [](double x) { return std::expm1(x); }, kFloats},
    {Floor, [](double x) { return std::floor(x); }, kFloats},
    {Log, [](double x) { return std::log(x); }, kFloats},
    {Log1p, [](double x) { return std::log1p(x); }, kFloats},
    {Sin, [](double x) { return std::sin(x); }, kFloats},
    {Sinh, [](double x) { return std::sinh(x); }, kFloats},
    {Tan, [](double x) { return std::tan(x); }, kFloats},
    {Erfc, [](double x) { return std::erfc(x); }, kFloats},
    {[](const Input& x) { return LeakyRelu(x, {.alpha = 1.5}); },
     [](double x) { return x > 0 ? x : 1.5 * x; }, kFloats},
};

void ExpectUnary(const UnaryCase& op, const Output& input, const Tensor& x) {
  const Tensor expected =
      Generate(x.dtype(), x.shape(), [&](const Index& i) { return op.reference(At(x, i)); });
  EXPECT_TRUE(Computes(op.build(input), {expected}, ToleranceOf(x.dtype())));
}

TEST_F(ElementwiseTest, UnaryOpsMatchTheirFormulasInEveryDType) {
  for (const UnaryCase& op : kUnaryCases) {
    for (const DType dtype : kComputed) {
      const Tensor x = Random(dtype, {3, 47}, kSignedNumbers.contains(dtype) ? -9 : 0, 9);
      if (op.dtypes.contains(dtype)) {
        ExpectUnary(op, In(x), x);
      } else {
        EXPECT_TRUE(Fails(op.build(In(x)), "but must be"));
      }
    }
  }
}

TEST_F(ElementwiseTest, UnaryOpsTakeExtremeValuesInVectorsAndAfterThem) {
  const double extremes[] = {0.5,    -0.5, 2.5, kNaN,  kInf, -kInf, 0,    1e-20,
                             -1e-20, 88.5, 89,  709.5, 710,  1e30,  -1e30};
  for (const UnaryCase& op : kUnaryCases) {
    for (const DType dtype : {kFloat32, kFloat64}) {
      for (const double extreme : extremes) {
        SCOPED_TRACE(extreme);
        const Tensor x = Vector(dtype, std::vector(17, extreme));
        ExpectUnary(op, In(x), x);
      }
    }
  }
}

TEST_F(ElementwiseTest, HardActivationsKeepNanAndInfinity) {
  const UnaryCase saturate = {Saturate, [](double x) { return Smaller(Larger(x, 0), 1); }};
  const UnaryCase swish = {HardSwish,
                           [](double x) { return x * Smaller(Larger(x / 6 + 0.5, 0), 1); }};
  for (const double value : {-4.0, -1.5, 0.0, 1e-20, 0.25, 2.5, 7.0, kNaN, kInf, -kInf}) {
    const Tensor x = Vector(kFloat32, std::vector(17, value));
    ExpectUnary(saturate, In(x), x);
    ExpectUnary(swish, In(x), x);
  }
}

TEST_F(ElementwiseTest, TheSigmoidIsRightToRoundingOverItsWholeRange) {
  const Tensor x = Random(kFloat32, {20000}, -87, 20);
  const Tensor expected =
      Generate(kFloat32, x.shape(), [&](const Index& i) { return 1 / (1 + std::exp(-At(x, i))); });
  EXPECT_TRUE(Computes(Sigmoid(In(x)), {expected}, 1e-6));
}

TEST_F(ElementwiseTest, ThreadsShareALargeUnaryOp) {
  const Tensor x = Random(kFloat32, {30011}, -9, 9);
  ExpectUnary(kUnaryCases[0], In(x), x);
}

struct BinaryCase {
  Output (*build)(const Input&, const Input&);
  double (*reference)(double, double);
  DTypeSet dtypes;
  bool compares = false;
};

constexpr BinaryCase kSub = {Sub, [](double a, double b) { return a - b; }, kNumbers};
constexpr BinaryCase kBinaryCases[] = {
    kSub,
    {Add, [](double a, double b) { return a + b; }, kNumbers},
    {Mul, [](double a, double b) { return a * b; }, kNumbers},
    {RealDiv, [](double a, double b) { return a / b; }, kFloats},
    {Maximum, Larger, kNumbers},
    {Minimum, Smaller, kNumbers},
    {Equal, [](double a, double b) -> double { return a == b; }, kNumbers, true},
    {NotEqual, [](double a, double b) -> double { return a != b; }, kNumbers, true},
    {Less, [](double a, double b) -> double { return a < b; }, kNumbers, true},
    {LessEqual, [](double a, double b) -> double { return a <= b; }, kNumbers, true},
    {Greater, [](double a, double b) -> double { return a > b; }, kNumbers, true},
    {GreaterEqual, [](double a, double b) -> double { return a >= b; }, kNumbers, true},
    {BitwiseAnd, [](double a, double b) -> double { return std::lround(a) & std::lround(b); },
     kIntegers},
    {BitwiseOr, [](double a, double b) -> double { return std::lround(a) | std::lround(b); },
     kIntegers},
    {BitwiseXor, [](double a, double b) -> double { return std::lround(a) ^ std::lround(b); },
     kIntegers},
    {DivNoNan, [](double a, double b) { return b == 0 ? 0 : a / b; }, kFloats},
    {MulNoNan, [](double a, double b) { return b == 0 ? 0 : a * b; }, kFloats},
    {Xdivy, [](double a, double b) { return a == 0 ? 0 : a / b; }, kFloats},
};

void ExpectBinary(const BinaryCase& op, const Tensor& a, const Tensor& b, const Shape& shape) {
  const Tensor expected = Generate(op.compares ? kBool : a.dtype(), shape, [&](const Index& i) {
    return op.reference(BroadcastAt(a, i), BroadcastAt(b, i));
  });
  EXPECT_TRUE(Computes(op.build(Const(Graph(), a), b), {expected})) << a.shape() << b.shape();
}

TEST_F(ElementwiseTest, BinaryOpsAreExactAndWrapInEveryDType) {
  for (const BinaryCase& op : kBinaryCases) {
    for (const DType dtype : kComputed) {
      if (!op.dtypes.contains(dtype)) continue;
      const double low = kSignedNumbers.contains(dtype) ? -120 : 0;
      const Tensor a = Random(dtype, {71}, low, 120), b = Random(dtype, {71}, low, 120, 1);
      const Tensor one = Random(dtype, {}, 50, 60);
      ExpectBinary(op, a, b, {71});
      ExpectBinary(op, a, one, {71});
      ExpectBinary(op, one, b, {71});
    }
  }
}

TEST_F(ElementwiseTest, BinaryOpsPassOnNaNFromEitherSide) {
  const Tensor values = Vector(kFloat32, {kNaN, kInf, -kInf, 0, 1, -2, kNaN, 3, 4});
  for (const BinaryCase& op : kBinaryCases) {
    if (op.dtypes.contains(kFloat32)) ExpectBinary(op, values, values.Reshaped({9, 1}), {9, 9});
  }
}

TEST_F(ElementwiseTest, BroadcastsAsNumPyDoes) {
  const Shape cases[][3] = {
      {{}, {}, {}},
      {{1, 1}, {1}, {1, 1}},
      {{5, 1}, {1, 7}, {5, 7}},
      {{2, 1, 3, 1, 5}, {4, 1, 2, 1}, {2, 4, 3, 2, 5}},
      {{30011}, {}, {30011}},
      {{1, 101, 97, 3}, {3}, {1, 101, 97, 3}},
      {{3, 19, 17, 32}, {3, 1, 1, 32}, {3, 19, 17, 32}},
      {{2, 7, 7, 300}, {2, 1, 1, 300}, {2, 7, 7, 300}},
      {{20, 1, 5}, {1, 40, 5}, {20, 40, 5}},
      {{701, 41}, {701, 1}, {701, 41}},
      {{2, 3, 700}, {2, 1, 700}, {2, 3, 700}},
  };
  for (const auto& [first, second, result] : cases) {
    const Tensor a = Random(kFloat32, first), b = Random(kFloat32, second, 1, 100, 1);
    ExpectBinary(kSub, a, b, result);
    ExpectBinary(kSub, b, a, result);
  }
}

TEST_F(ElementwiseTest, BroadcastingInfersWhatItCan) {
  EXPECT_EQ((Unfed({kAny, 1, kAny, kAny}) + Unfed({kAny, 5, 1})).shape(),
            Shape({kAny, kAny, 5, kAny}));
  EXPECT_EQ((Unfed({4, 1}) * Unfed({kAny, 0})).shape(), Shape({4, 0}));
  EXPECT_FALSE((Unfed({4}) / Unfed(Shape::UnknownRank())).shape().has_rank());
  EXPECT_TRUE(Fails(Unfed({2, 3}) - Unfed({2, 4}), "the sizes 3 and 4 do not broadcast"));
  EXPECT_TRUE(Fails(Unfed({2}) + Unfed({2}, kInt32), "input 1 is int32 but input 0 is float32"));
}

TEST_F(ElementwiseTest, OperatorsGiveNumbersTheOtherOperandsDType) {
  EXPECT_TRUE(Computes(10 - In(Vector(kInt8, {1, 2})), {Vector(kInt8, {9, 8})}));
  EXPECT_TRUE(Computes(In(Vector(kFloat64, {1, 2})) / 4, {Vector(kFloat64, {0.25, 0.5})}));
  EXPECT_TRUE(Computes(-In({1, -2}), {Vector(kInt32, {-1, 2})}));
}

TEST_F(ElementwiseTest, BiasAddFindsTheChannelsAndDoesNotBroadcast) {
  const Tensor x = Random(kFloat32, {2, 5, 4, 5}), bias = Random(kFloat32, {5});
  for (const auto [format, axis] : {std::pair(kNHWC, 3), std::pair(kNCHW, 1)}) {
    const Tensor expected = Generate(
        kFloat32, x.shape(), [&](const Index& i) { return At(x, i) + At(bias, {i[axis]}); });
    EXPECT_TRUE(Computes(BiasAdd(In(x), bias, {.format = format}), {expected}));
  }
  EXPECT_EQ(BiasAdd(Unfed({kAny, kAny}), bias).shape(), Shape({kAny, 5}));
  EXPECT_TRUE(Fails(BiasAdd(In(x), {1.0}), "the input has 5 channels but the bias has 1"));
  EXPECT_TRUE(Fails(BiasAdd(In(bias), bias), "at least 2 axes"));
}

TEST_F(ElementwiseTest, AddNSumsAnyNumberOfEqualShapes) {
  const Tensor x = Random(kInt32, {20011});
  for (const int count : {1, 2, 5}) {
    const Tensor expected =
        Generate(kInt32, x.shape(), [&](const Index& i) { return count * At(x, i); });
    EXPECT_TRUE(Computes(AddN(std::vector(count, In(x))), {expected}));
  }
  EXPECT_EQ(AddN({Unfed({2, kAny}), Unfed({kAny, 3})}).shape(), Shape({2, 3}));
  EXPECT_TRUE(Fails(AddN({Unfed({2, 3}), Unfed({1, 3})}), "[2,3] and [1,3] must be equal"));
}

TEST_F(ElementwiseTest, CastsBetweenEveryPairOfDTypes) {
  std::vector<DType> dtypes = {kBool, kFloat16, kBFloat16};
  dtypes.insert(dtypes.end(), std::begin(kComputed), std::end(kComputed));
  for (const DType from : dtypes) {
    const Tensor x = Random(from, {37}, kSignedNumbers.contains(from) ? -100 : 0, 100);
    for (const DType to : dtypes) {
      const Tensor expected = Generate(
          to, x.shape(), [&](const Index& i) { return to == kBool ? At(x, i) != 0 : At(x, i); });
      EXPECT_TRUE(Computes(Cast(In(x), to), {expected})) << from;
    }
  }
  EXPECT_TRUE(Fails(Cast(In(1), kString), "'DstT' is string"));
}

TEST_F(ElementwiseTest, VectorsConvertHalvesAsSingleValuesDo) {
  for (const DType half : {kFloat16, kBFloat16}) {
    std::vector<uint16_t> every(1 << 16);
    std::iota(every.begin(), every.end(), 0);
    const Tensor halves = Tensor::Borrow(half, every.data(), {1 << 16});
    const auto value = [&](int64_t bits) { return At(halves, {bits % (1 << 16)}); };
    const Tensor floats =
        Generate(kFloat32, {1 << 16}, [&](const Index& i) { return value(i[0]); });
    EXPECT_TRUE(Computes(Cast(In(halves), kFloat32), {floats}));

    // Each half, and the points a quarter, a half and three quarters of the way to the next.
    const Tensor between = Generate(kFloat32, {1 << 16, 4}, [&](const Index& i) {
      return i[1] == 0 ? value(i[0]) : std::lerp(value(i[0]), value(i[0] + 1), 0.25 * i[1]);
    });
    const Tensor rounded =
        Generate(half, between.shape(), [&](const Index& i) { return At(between, i); });
    EXPECT_TRUE(Computes(Cast(In(between), half), {rounded}));
  }
  EXPECT_TRUE(Computes(Cast(In({65519.0, 65520.0, -1e30}), kFloat16),
                       {Vector(kFloat16, {65504, kInf, -kInf})}));
}

// The expected values are TensorFlow's.
TEST_F(ElementwiseTest, CastRoundsUnlessAskedToTruncate) {
  const Output x = In({1.9999, -1.9999, kNaN});
  EXPECT_TRUE(Computes(Cast(x, kBFloat16), {Vector(kBFloat16, {2, -2, kNaN})}));
  EXPECT_TRUE(Computes(Cast(x, kBFloat16, {.truncate = true}),
                       {Vector(kBFloat16, {1.9921875, -1.9921875, kNaN})}));
  EXPECT_TRUE(Computes(Cast(x, kFloat16, {.truncate = true}),
                       {Vector(kFloat16, {1.9990234375, -1.9990234375, kNaN})}));
}

TEST_F(ElementwiseTest, CastTakesFloatsThatNoIntegerHolds) {
  const Output x = In({-3.5, 300.0, kNaN, 1e20, -kInf});
  EXPECT_TRUE(Computes(Cast(x, kUInt8), {Vector(kUInt8, {253, 44, 0, 0, 0})}));
  EXPECT_TRUE(Computes(Cast(x, kInt32), {Vector(kInt32, {-3, 300, -0x1p31, -0x1p31, -0x1p31})}));
  EXPECT_TRUE(Computes(Cast(In(0x1.8p63), kUInt64), {Tensor::Scalar(uint64_t{3} << 62)}));
}

}  // namespace
}  // namespace weir::kernel_testing
