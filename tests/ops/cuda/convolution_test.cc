// Every candidate for a convolution or a matrix product, against the definition.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <random>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cuda/convolution.h"
#include "weir/ops/cuda/gemm.h"
#include "weir/tests/ops/cuda/test_gpu.h"

namespace weir::cuda {
namespace {

using Floats = std::vector<float>;
using enum ActivationParams::Kind;

AxisParams Axis(int input, int taps, int stride = 1, int before = 0, int after = 0,
                int dilation = 1) {
  const int output = (input + before + after - (taps - 1) * dilation - 1) / stride + 1;
  return {input, Divisor(output), Divisor(taps), stride, dilation, before};
}

double Activated(double x, ActivationParams activation) {
  // clang-format off
  switch (activation.kind) {
    case kNone:      return x;
    case kRelu:      return std::max(x, 0.0);
    case kRelu6:     return std::clamp(x, 0.0, 6.0);
    case kLeakyRelu: return x > 0 ? x : activation.alpha * x;
    case kElu:       return x > 0 ? x : std::exp(x) - 1;
    case kSigmoid:   return (1 + std::tanh(x / 2)) / 2;
    case kTanh:      return std::tanh(x);
    case kSwish:     return x / (1 + std::exp(-x));
    case kGelu:      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case kGeluTanh:  return x * (1 + std::tanh(0.7978845608 * (x + 0.044715 * x * x * x))) / 2;
    case kSaturate:  return std::clamp(x, 0.0, 1.0);
    case kHardSwish: return x * std::clamp(x + 3, 0.0, 6.0) / 6;
  }
  // clang-format on
  return NAN;
}

constexpr Math kMaths[] = {Math::kFloat32, Math::kTensorFloat32, Math::kBFloat16, Math::kFloat16};

// A convolution with random inputs, and its answer. Its inputs are the image, the filter, the bias
// or else the result's gradient, and the residual.
class Case {
 public:
  // All its arrays are in `dtype`. With an activation it has a bias and a residual too.
  Case(Convolution sizes, DType dtype, std::optional<ActivationParams> activation = {})
      : conv(std::move(sizes)), rows_(conv.Forward().rows()), depth_(conv.Forward().depth()) {
    const auto& [v, h] = conv.window;
    const bool forward = conv.computes == Convolution::kResult;
    const int results = rows_ * conv.outputs();
    std::mt19937 random(1);
    for (const int count : {conv.batch * v.input * h.input * conv.groups * conv.input_channels,
                            depth_ * conv.outputs(), forward ? conv.outputs() : results, results}) {
      Floats values(count);
      std::ranges::generate(values,
                            [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
      stored_.push_back(*StoredAs(dtype, Tensor::Of(values, {count})));
      inputs_.push_back(FloatsIn(stored_.back()));
      problem.operands.push_back({dtype, {count}});
    }
    problem.num_inputs = 4;
    if (depth_ % 2 == 0)
      problem.operands[1].constant = Constant::Of(Tensor::Of(inputs_[1], {std::ssize(inputs_[1])}));
    conv.image = Array::Input(problem, 0);
    conv.filter = Array::Input(problem, 1);
    conv.result = Array::Input(problem, 2);
    if (activation)
      conv.finishing = {Array::Input(problem, 2), Array::Input(problem, 3), *activation};
    forward ? Convolve() : Differentiate();
    Array& output = forward                                ? conv.result
                    : conv.computes == Convolution::kImage ? conv.image
                                                           : conv.filter;
    output = {Array::kOutput, dtype, std::ssize(expected_)};
  }

  // A library may refuse.
  void Check(const Candidate& candidate) const {
    SCOPED_TRACE(candidate.name);
    const Result<Floats> output = Run(candidate);
    if (candidate.cost == Cost::kLibrary && output.status().code() == StatusCode::kUnimplemented)
      return;
    ASSERT_TRUE(output.ok()) << output.status();
    // Rounding errors add up like a random walk.
    const bool brain = conv.math == Math::kBFloat16 || stored_[0].dtype() == kBFloat16;
    const bool single = conv.math == Math::kFloat32 && stored_[0].dtype() == kFloat32;
    const double tolerance = (single ? 2e-6 : brain ? 1e-2 : 1.5e-3) * std::sqrt(Terms() + 2);
    for (size_t i = 0; i < output->size(); ++i) {
      if (i >= expected_.size()) {
        ASSERT_TRUE(std::isnan((*output)[i])) << "wrote outside the output, at " << i;
      } else {
        ASSERT_NEAR((*output)[i], expected_[i], tolerance) << "at " << i;
      }
    }
  }

  // Weir's first choice, and all of NVIDIA's.
  void CheckChoices() const {
    const Candidates candidates =
        ConvolutionCandidates(problem, {TestGpu(), false, &TestVendor()}, conv);
    for (const Candidate& candidate : candidates) {
      if (&candidate == &candidates.front() || candidate.cost == Cost::kLibrary) Check(candidate);
    }
  }

  Candidate Gemm(const GemmSettings& settings) const {
    return CandidateOf(settings.ToString(), problem, TestGpu(), [=, this](Sequence& sequence) {
      AddGemm(sequence, conv.Forward(), settings);
    });
  }

  // The output, with some NaNs after it.
  Result<Floats> Run(const Candidate& candidate) const {
    const std::shared_ptr<Driver>& driver = TestGpu().driver();
    WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, candidate.prepare());
    std::vector<Tensor> buffers;
    std::vector<const void*> input_data;
    for (const Tensor& input : stored_) {
      WEIR_ASSIGN_OR_RETURN(buffers.emplace_back(), CopyTo(driver, input));
      input_data.push_back(buffers.back().data());
    }
    const Floats nans(expected_.size() + 8, NAN);
    WEIR_ASSIGN_OR_RETURN(
        Tensor output,
        CopyTo(driver, *StoredAs(stored_[0].dtype(), Tensor::Of(nans, {std::ssize(nans)}))));
    WEIR_ASSIGN_OR_RETURN(
        Tensor scratch,
        Allocate(driver, kUInt8, {static_cast<int64_t>(kernel->needs().scratch_bytes)}));
    void* const output_data = output.mutable_data();
    // One stream for all, so that a kernel that left a counter behind would spoil the next.
    static Stream* const stream = (*driver->NewStream()).release();
    WEIR_RETURN_IF_ERROR(
        kernel->Run({input_data.data(), &output_data, scratch.mutable_data(), nullptr, stream}));
    WEIR_RETURN_IF_ERROR(stream->Wait());
    return FloatsIn(output.CopyToHost());
  }

  Problem problem;
  Convolution conv;

 private:
  static Floats FloatsIn(const Tensor& tensor) {
    const Tensor wide = *StoredAs(kFloat32, tensor);
    const auto* first = static_cast<const float*>(wide.data());
    return {first, first + wide.num_elements()};
  }

  // In each sum.
  int Terms() const {
    if (conv.computes == Convolution::kResult) return depth_;
    return conv.computes == Convolution::kFilter ? rows_ : conv.taps() * conv.output_channels;
  }

  void Convolve() {
    for (int i = 0; i < rows_ * conv.outputs(); ++i) {
      double sum = conv.finishing.bias ? inputs_[2][i % conv.outputs()] + inputs_[3][i] : 0;
      ForEachTerm(i, [&](int x, int w) { sum += double{inputs_[0][x]} * inputs_[1][w]; });
      expected_.push_back(Activated(sum, conv.finishing.activation));
    }
  }

  void Differentiate() {
    const bool image = conv.computes == Convolution::kImage;
    expected_.resize(inputs_[image ? 0 : 1].size());
    for (int i = 0; i < rows_ * conv.outputs(); ++i) {
      ForEachTerm(i, [&](int x, int w) {
        expected_[image ? x : w] += double{inputs_[2][i]} * (image ? inputs_[1][w] : inputs_[0][x]);
      });
    }
  }

  // Calls visit with the positions, in the image and the filter, of each product in one result.
  void ForEachTerm(int result, const std::function<void(int, int)>& visit) const {
    const auto& [v, h] = conv.window;
    const int row = result / conv.outputs(), column = result % conv.outputs();
    const int first_channel = column / conv.output_channels * conv.input_channels;
    const int image = row / h.output.value() / v.output.value();
    for (int term = 0; term < depth_; ++term) {
      const int tap = term / conv.input_channels;
      const int y = row / h.output.value() % v.output.value() * v.stride - v.pad +
                    tap / h.taps.value() * v.dilation;
      const int x = row % h.output.value() * h.stride - h.pad + tap % h.taps.value() * h.dilation;
      if (y < 0 || y >= v.input || x < 0 || x >= h.input) continue;
      const int pixel = (image * v.input + y) * h.input + x;
      visit(pixel * conv.groups * conv.input_channels + first_channel + term % conv.input_channels,
            term * conv.outputs() + column);
    }
  }

  const int rows_;
  const int depth_;
  std::vector<Tensor> stored_;
  std::vector<Floats> inputs_;
  std::vector<double> expected_;
};

class EveryTiling : public testing::TestWithParam<Math> {};

// Each problem is a little more than one tile, and deep enough to go around the pipeline.
TEST_P(EveryTiling, MatchesTheDefinition) {
  for (const Tiling& tiling : TilingsFor(GetParam())) {
    for (const int extra : {8, 1}) {  // Whole packs, and not.
      const Case test({.math = GetParam(),
                       .window = {Axis(3, 3, 1, 1, 1), Axis(tiling.rows() / 3 + 1, 2, 1, 0, 1)},
                       .input_channels = tiling.depth * (tiling.stages + 1) / (6 * 8) * 8 + extra,
                       .output_channels = tiling.columns() + extra},
                      FactorsOf(GetParam()), ActivationParams{kLeakyRelu, 0.5});
      test.Check(test.Gemm({tiling, /*splits=*/extra == 8 ? 1 : 3}));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Gemm, EveryTiling, testing::ValuesIn(kMaths));

TEST(Convolution, TakesAnyWindowForwardsAndBackwards) {
  std::mt19937 random(2);
  const auto pick = [&](int least, int most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  const auto axis = [&] {
    const int taps = pick(1, 4);
    const int dilation = pick(1, 3);
    const int span = (taps - 1) * dilation + 1;
    const std::array<int, 4> rest = {pick(0, 6), pick(1, 4), pick(0, taps), pick(0, taps)};
    return Axis(span + rest[0], taps, rest[1], rest[2], rest[3], dilation);
  };
  for (int i = 0; i < 120; ++i) {
    SCOPED_TRACE(i);
    const int unit = i % 2 == 0 ? 8 : 1;
    // Halves that are stored in float32 have to be converted.
    const Math math = i % 5 < 3 ? Math::kFloat32 : Math::kFloat16;
    Case(
        {.computes = static_cast<Convolution::Computes>(i % 3),
         .math = math,
         .batch = pick(1, 3),
         .window = i % 7 == 0 ? WindowParams{Axis(3, 1), Axis(2, 1)} : WindowParams{axis(), axis()},
         .groups = std::max(pick(0, 3), 1),
         .input_channels = unit * pick(1, 3),
         .output_channels = unit * pick(1, 5)},
        i % 5 == 4 ? kFloat16 : kFloat32)
        .CheckChoices();
  }
}

TEST(Convolution, AppliesEveryActivation) {
  for (int kind = kNone; kind <= kHardSwish; ++kind) {
    SCOPED_TRACE(kind);
    const ActivationParams activation = {static_cast<ActivationParams::Kind>(kind), 0.1};
    // Deep enough that some sums pass 6.
    Case({.window = {Axis(5, 3), Axis(6, 3)}, .input_channels = 16, .output_channels = 12},
         kFloat32, activation)
        .CheckChoices();
    Case({.math = Math::kFloat16, .batch = 5, .input_channels = 128, .output_channels = 8},
         kFloat16, activation)
        .CheckChoices();
  }
}

TEST(Convolution, DepthwiseTakesAnyMultiplier) {
  for (const auto& [multiplier, taps, dtype] :
       {std::tuple(1, 2, kFloat32), {1, 3, kFloat32}, {3, 3, kFloat32}, {1, 3, kFloat16}}) {
    Case({.math = dtype == kFloat16 ? Math::kFloat16 : Math::kFloat32,
          .batch = 2,
          .window = {Axis(9, 3, 2, 0, 1), Axis(8, taps, 1, 2, 2, 2)},
          .groups = 8,
          .output_channels = multiplier},
         dtype, ActivationParams{kRelu6})
        .CheckChoices();
  }
}

TEST(MatrixProduct, AnEmptySumIsZero) {
  Case({.batch = 3, .input_channels = 0, .output_channels = 5}, kFloat32).CheckChoices();
  Case({.batch = 3, .input_channels = 0, .output_channels = 8}, kFloat32, ActivationParams{kTanh})
      .CheckChoices();
}

TEST(MatrixProduct, SplitSumsGiveTheSameBitsEveryTime) {
  const Case test({.batch = 9, .input_channels = 2048, .output_channels = 40}, kFloat32);
  const Candidate split = test.Gemm({TilingsFor(Math::kFloat32).back(), 8});
  test.Check(split);
  const Floats first = *test.Run(split);
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(std::equal(first.begin(), first.end() - 8, test.Run(split)->begin()));
  }
}

TEST(Divisor, IsExactUpToTheLargestInt) {
  constexpr int kMax = std::numeric_limits<int>::max();
  for (const int divisor : {1, 2, 3, 7, 224, 641, 65537, (1 << 30) + 1, kMax}) {
    for (const int n : {0, divisor - 1, divisor, kMax / divisor * divisor - 1, kMax}) {
      const auto [quotient, remainder] = Divisor(divisor).Divide(n);
      EXPECT_EQ(quotient, n / divisor);
      EXPECT_EQ(remainder, n % divisor);
    }
  }
}

}  // namespace
}  // namespace weir::cuda
