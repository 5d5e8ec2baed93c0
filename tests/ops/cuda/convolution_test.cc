// Every candidate for a convolution or a matrix product, against the definition.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <random>
#include <vector>

#include "weir/core/errors.h"
#include "weir/ops/cuda/backward.h"
#include "weir/ops/cuda/channelwise.h"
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

Convolution Product(int rows, int depth, int columns) {
  return {
      .batch = rows, .input_channels = depth, .output_channels = columns, .matrix_product = true};
}

Convolution WithBiasAndResidual(Convolution conv, ActivationParams activation) {
  conv.bias = 2;
  conv.residual = 3;
  conv.activation = activation;
  return conv;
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
  }
  // clang-format on
  return NAN;
}

// A convolution with random inputs, and its answer.
class Case {
 public:
  explicit Case(Convolution problem) : conv(std::move(problem)) {
    const int outputs = conv.groups * conv.output_channels;
    const auto& [v, h] = conv.window;
    const bool forward = conv.computes == Convolution::kResult;
    std::mt19937 random(1);
    for (const int count : {conv.batch * v.input * h.input * conv.groups * conv.input_channels,
                            conv.depth() * outputs, forward ? outputs : conv.rows() * outputs,
                            conv.rows() * outputs}) {
      std::ranges::generate(inputs_.emplace_back(count),
                            [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
    }
    if (!forward) {
      Differentiate();
      return;
    }
    conv.filter = Constant::Of(Tensor::Of(inputs_[1], {conv.depth(), outputs}));
    for (int i = 0; i < conv.rows() * outputs; ++i) {
      double sum = (conv.bias ? inputs_[2][i % outputs] : 0) + (conv.residual ? inputs_[3][i] : 0);
      ForEachTerm(i / outputs, i % outputs,
                  [&](int x, int w) { sum += double{inputs_[0][x]} * inputs_[1][w]; });
      expected_.push_back(Activated(sum, conv.activation));
    }
  }

  // Every buffer starts `shift` floats after an aligned address.
  void Check(const Candidate& candidate, int shift = 0) const {
    SCOPED_TRACE(candidate.name);
    const Result<Floats> output = Run(candidate, shift);
    ASSERT_TRUE(output.ok()) << output.status();
    // Rounding errors add up like a random walk.
    const double unit = conv.math == Math::kFloat32    ? 2e-6
                        : conv.math == Math::kBFloat16 ? 8e-3
                                                       : 1e-3;
    const double tolerance = unit * std::sqrt(Terms() + 2);
    for (int i = 0; i < std::ssize(*output); ++i) {
      if (i < shift || i >= shift + std::ssize(expected_)) {
        ASSERT_TRUE(std::isnan((*output)[i])) << "wrote outside the output, at " << i - shift;
      } else {
        ASSERT_NEAR((*output)[i], expected_[i - shift], tolerance) << "at " << i - shift;
      }
    }
  }

  // The output, with the NaNs around it.
  Result<Floats> Run(const Candidate& candidate, int shift = 0) const {
    const std::shared_ptr<Driver>& driver = TestGpu().driver();
    WEIR_ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, candidate.prepare());
    const auto upload = [&](Floats values) {
      values.insert(values.begin(), shift, NAN);
      return CopyTo(driver, Tensor::Of(values, {std::ssize(values)}));
    };
    std::vector<Tensor> buffers;
    std::vector<const void*> input_data;
    for (const Floats& input : inputs_) {
      WEIR_ASSIGN_OR_RETURN(buffers.emplace_back(), upload(input));
      input_data.push_back(static_cast<const float*>(buffers.back().data()) + shift);
    }
    WEIR_ASSIGN_OR_RETURN(Tensor output, upload(Floats(expected_.size() + 8, NAN)));
    WEIR_ASSIGN_OR_RETURN(
        Tensor scratch,
        Allocate(driver, kUInt8, {static_cast<int64_t>(kernel->needs().scratch_bytes)}));
    void* const output_data = static_cast<float*>(output.mutable_data()) + shift;
    // One stream for all, so that a kernel that left a counter behind would spoil the next.
    static Stream* const stream = (*driver->NewStream()).release();
    WEIR_RETURN_IF_ERROR(
        kernel->Run({input_data.data(), &output_data, scratch.mutable_data(), nullptr, stream}));
    Floats result(output.num_elements());
    WEIR_RETURN_IF_ERROR(stream->CopyToHost(result.data(), output.data(), output.num_bytes()));
    WEIR_RETURN_IF_ERROR(stream->Wait());
    return result;
  }

  Convolution conv;

 private:
  // In each sum.
  int Terms() const {
    if (conv.computes == Convolution::kResult) return conv.depth();
    if (conv.computes == Convolution::kFilter) return conv.rows();
    return conv.depth() / conv.input_channels * conv.output_channels;
  }

  // Input 2 is the gradient of the result.
  void Differentiate() {
    const int outputs = conv.groups * conv.output_channels;
    const bool image = conv.computes == Convolution::kImage;
    expected_.resize(inputs_[image ? 0 : 1].size());
    for (int i = 0; i < conv.rows() * outputs; ++i) {
      ForEachTerm(i / outputs, i % outputs, [&](int x, int w) {
        expected_[image ? x : w] += double{inputs_[2][i]} * (image ? inputs_[1][w] : inputs_[0][x]);
      });
    }
  }

  // Calls visit with the positions, in the input and the filter, of each product in one result.
  void ForEachTerm(int row, int column, const std::function<void(int, int)>& visit) const {
    const auto& [v, h] = conv.window;
    const int outputs = conv.groups * conv.output_channels;
    const int first_channel = column / conv.output_channels * conv.input_channels;
    const int image = row / h.output.value() / v.output.value();
    for (int term = 0; term < conv.depth(); ++term) {
      const int tap = term / conv.input_channels;
      const int y = row / h.output.value() % v.output.value() * v.stride - v.pad +
                    tap / h.taps.value() * v.dilation;
      const int x = row % h.output.value() * h.stride - h.pad + tap % h.taps.value() * h.dilation;
      if (y < 0 || y >= v.input || x < 0 || x >= h.input) continue;
      const int pixel = (image * v.input + y) * h.input + x;
      const int at =
          pixel * conv.groups * conv.input_channels + first_channel + term % conv.input_channels;
      visit(conv.transpose_input ? term * conv.rows() + row : at,
            conv.transpose_filter ? column * conv.depth() + term : term * outputs + column);
    }
  }

  std::vector<Floats> inputs_;
  std::vector<double> expected_;
};

// Weir's first choice and NVIDIA's, at aligned and at misaligned addresses.
void CheckChoices(const Convolution& conv) {
  const Case test(conv);
  Candidates candidates = conv.depth() > 0 ? LibraryCandidates(test.conv) : Candidates();
  const bool forward = conv.computes == Convolution::kResult;
  candidates.push_back(
      (forward ? GemmCandidates : BackwardCandidates)(TestGpu(), test.conv).front());
  if (forward && conv.input_channels == 1)
    candidates.push_back(DepthwiseCandidate(TestGpu(), test.conv));
  for (const Candidate& candidate : candidates) {
    for (const int shift : {0, 1}) test.Check(candidate, shift);
  }
}

class EveryTiling : public testing::TestWithParam<Math> {};

// Each problem is a little more than one tile, and deep enough to go around the pipeline.
TEST_P(EveryTiling, MatchesTheDefinition) {
  for (const Tiling& tiling : TilingsFor(GetParam())) {
    for (const int extra : {4, 1}) {  // Whole packs, and not.
      const int channels = CeilDiv(tiling.depth * (tiling.stages + 1), 6 * 4) * 4 + extra;
      const Case test(WithBiasAndResidual(
          {.window = {Axis(3, 3, 1, 1, 1), Axis(tiling.rows() / 3 + 1, 2, 1, 0, 1)},
           .input_channels = channels,
           .output_channels = tiling.columns() + extra,
           .math = GetParam()},
          {kLeakyRelu, 0.5}));
      test.Check(GemmCandidate(TestGpu(), test.conv, {tiling, /*splits=*/extra == 4 ? 1 : 3}));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Gemm, EveryTiling,
                         testing::Values(Math::kFloat32, Math::kTensorFloat32, Math::kBFloat16));

TEST(Convolution, TakesAnyWindowForwardsAndBackwards) {
  std::mt19937 random(2);
  const auto pick = [&](int least, int most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  const auto axis = [&] {
    const int taps = pick(1, 4);
    const int dilation = pick(1, 2);
    const int span = (taps - 1) * dilation + 1;
    const std::array<int, 4> rest = {pick(0, 6), pick(1, 3), pick(0, taps), pick(0, taps)};
    return Axis(span + rest[0], taps, rest[1], rest[2], rest[3], dilation);
  };
  for (int i = 0; i < 60; ++i) {
    SCOPED_TRACE(i);
    const int unit = i % 2 == 0 ? 4 : 1;
    CheckChoices({.batch = pick(1, 3),
                  .window = {axis(), axis()},
                  .groups = pick(1, 3),
                  .input_channels = unit * pick(1, 5),
                  .output_channels = unit * pick(1, 9),
                  .computes = i < 30   ? Convolution::kResult
                              : i < 45 ? Convolution::kImage
                                       : Convolution::kFilter});
  }
}

TEST(Convolution, AppliesEveryActivation) {
  for (const auto kind : {kNone, kRelu, kRelu6, kLeakyRelu, kElu, kSigmoid, kTanh, kSwish}) {
    SCOPED_TRACE(kind);
    // Deep enough that some sums pass 6.
    CheckChoices(WithBiasAndResidual(
        {.window = {Axis(5, 3), Axis(6, 3)}, .input_channels = 16, .output_channels = 12},
        {kind, 0.1}));
  }
}

TEST(Convolution, DepthwiseTakesAnyMultiplier) {
  for (const int multiplier : {1, 3}) {
    for (const int taps : {2, 3}) {
      CheckChoices(WithBiasAndResidual({.batch = 2,
                                        .window = {Axis(9, 3, 2, 0, 1), Axis(8, taps, 1, 2, 2, 2)},
                                        .groups = 8,
                                        .output_channels = multiplier},
                                       {kRelu6}));
    }
  }
}

TEST(MatrixProduct, TakesEitherFactorTransposed) {
  for (const int transposes : {0, 1, 2, 3}) {
    for (Convolution product : {Product(20, 72, 36), Product(1, 301, 7), Product(5, 1, 3)}) {
      product.transpose_input = transposes % 2 == 1;
      product.transpose_filter = transposes >= 2;
      CheckChoices(WithBiasAndResidual(product, {kRelu}));
    }
  }
}

TEST(MatrixProduct, AnEmptySumIsZero) {
  CheckChoices(Product(3, 0, 5));
  CheckChoices(WithBiasAndResidual(Product(3, 0, 8), {kTanh}));
}

TEST(MatrixProduct, SplitSumsGiveTheSameBitsEveryTime) {
  const Case test(Product(9, 2048, 40));
  const Candidate split =
      GemmCandidate(TestGpu(), test.conv, {TilingsFor(Math::kFloat32).back(), 8});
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
