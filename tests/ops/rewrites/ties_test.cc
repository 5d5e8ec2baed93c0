// No rule and no choice of kernel moves a value that a later op rounds or compares.

#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir {
namespace {

using testing::HasSubstr;
using Outputs = std::vector<Output>;

Tensor SmallIntegers(const Shape& shape) {
  std::vector<float> values = Elements(RandomFloats(shape));
  for (float& value : values) value = std::round(value * 4);
  return Tensor::Of(values, shape);
}

class Ties : public testing::Test {
 protected:
  static Output Layer(const Output& x, const Tensor& filter) {
    return Conv2D(x, filter, {.padding = kSame});
  }

  // Sums of small integers are exact in any order, and so in the reference.
  void ExpectExact(const Output& sums, const std::function<Output(const Output&)>& decide) const {
    const Output y = Cast(decide(sums), kFloat32);
    const Tensor expected = Must(ReferenceSession(graph_).Run({{image_, pixels_}}, {y}))[0];
    EXPECT_TRUE(Elements(Must(Session(graph_).Run({{image_, pixels_}}, {y}))[0]) ==
                Elements(expected));
  }

  PlanView Steps(const Output& y) const {
    const Session session(graph_, {.tuning = Tuning::kOff});
    return ViewOf(Must(session.Compile({{image_}, {y}})), {pixels_.shape()});
  }

  StepPattern winograd_{.kernel = HasSubstr("winograd")};
  Graph graph_;
  Tensor pixels_ = SmallIntegers({1, 28, 28, 16});
  Tensor filter_ = SmallIntegers({3, 3, 16, 16});
  Output image_ = Placeholder(graph_, "image", kFloat32, pixels_.shape());
};

TEST_F(Ties, SurviveAConvolutionWhateverDecidesThem) {
  const Output sums = Layer(image_, filter_);
  ASSERT_THAT(Steps(sums), HasStep(winograd_));
  ExpectExact(sums, [](const Output& x) { return Round(x / 14); });
  ExpectExact(sums, [](const Output& x) { return Floor((x + 3) / 7); });
  ExpectExact(sums, [](const Output& x) { return Ceil(x * 0.1); });
  ExpectExact(sums, [](const Output& x) { return Cast(x, kInt32); });
  ExpectExact(sums, [](const Output& x) { return Cast(x + 512, kBFloat16); });
  ExpectExact(sums, [](const Output& x) { return Greater(x, 0); });
  ExpectExact(sums, [](const Output& x) { return ArgMax(x, 3); });
  ExpectExact(sums, [](const Output& x) { return Round(Sigmoid(x)); });
}

TEST_F(Ties, SurviveSeveralExactLayers) {
  const Output sums = Layer(Relu(Layer(image_, filter_)) + image_, filter_);
  ExpectExact(sums, [](const Output& x) { return Round(Transpose(x, {0, 3, 1, 2}) / 2); });
}

TEST_F(Ties, AreFollowedIntoAndOutOfBranches) {
  const auto in_branch = [&](const std::function<Output()>& build) {
    const auto branch = [&] { return Outputs{build()}; };
    return If(Greater(Sum(Cast(image_, kInt32), {0, 1, 2, 3}), 0), branch, branch)[0];
  };
  ExpectExact(Layer(image_, filter_),
              [&](const Output& x) { return in_branch([&] { return Floor(x); }); });
  ExpectExact(in_branch([&] { return Layer(image_, filter_); }),
              [](const Output& x) { return Floor(x); });
}

TEST_F(Ties, ADivisorIsNotFoldedIntoWeights) {
  const Output x = Placeholder(graph_, "x", kFloat32, {kAny, 1});
  const Output y = Round(MatMul(x, Tensor::Of({1.F, 3.F}, {1, 2})) / 14);
  std::vector<float> values, expected;
  for (int i = -150; i < 150; ++i) {
    values.push_back(static_cast<float>(i));
    for (const int weight : {1, 3}) expected.push_back(std::nearbyint(i * weight / 14.0));
  }
  EXPECT_EQ(Elements(Must(Session(graph_).Run({{x, Tensor::Of(values, {300, 1})}}, {y}))[0]),
            expected);
}

TEST_F(Ties, TrainedLayersStayFastButForTheOneThatIsRounded) {
  const Output first = Layer(image_, RandomFloats(filter_.shape()));
  const Output second = Layer(Relu(first), RandomFloats(filter_.shape()));
  EXPECT_THAT(Steps(Cast(second * 255, kUInt8)), HasSteps(1, winograd_));
  EXPECT_THAT(Steps(ArgMax(second, 3)), HasSteps(2, winograd_));
  EXPECT_THAT(Steps(Round(first)), HasNoStep(winograd_));
}

TEST_F(Ties, AreNotDecidedByLookingForNan) {
  EXPECT_THAT(Steps(IsNan(Layer(image_, filter_))), HasStep(winograd_));
}

// The first column takes the mean, as that of a cosine transform does, and the rest are not exact.
TEST_F(Ties, SurviveALargeProduct) {
  std::vector<float> weights = Elements(RandomFloats({256, 128}));
  for (size_t k = 0; k < 256; ++k) weights[k * 128] = 0.125;
  const Output sums = MatMul(Reshape(image_, {49, 256}) + 4097, Tensor::Of(weights, {256, 128}));
  EXPECT_THAT(Steps(Round(sums)), HasNoStep({.kernel = HasSubstr("paired")}));
  ExpectExact(sums, [](const Output& x) { return Slice(Round(x), {0, 0}, {49, 1}); });
}

}  // namespace
}  // namespace weir
