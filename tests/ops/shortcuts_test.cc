// The kernels that do less arithmetic than their problem has. Each is asked for by name, so that it
// is tested on processors that would not choose it.

#include <gtest/gtest.h>
// It needs gtest.h first.
#include <rapidcheck/gtest.h>

#include <cmath>
#include <cstring>
#include <random>
#include <span>

#include "tests/ops/any_window.h"
#include "weir/tests/plans.h"
#include "weir/tests/testing.h"

namespace weir::kernel_testing {
namespace {

const float* Floats(const Tensor& tensor) { return static_cast<const float*>(tensor.data()); }

std::span<float> FloatsOf(Tensor& tensor) {
  return {static_cast<float*>(tensor.mutable_data()), static_cast<size_t>(tensor.num_elements())};
}

bool HaveSameBits(const Tensor& some, const Tensor& all) {
  return std::memcmp(some.data(), all.data(), some.num_bytes()) == 0;
}

class PairedProducts : public OpTest {
 protected:
  Tensor Paired(const Tensor& a, const Tensor& b, int threads = 1) const {
    return ComputeWith("weir:gemm paired", MatMul(In(a), In(b)), threads);
  }
  Tensor Plain(const Tensor& a, const Tensor& b) const {
    return ComputeWith("weir:gemm", MatMul(In(a), In(b)));
  }

  // The greatest error of a result, over the sum of the sizes of its terms. That of a plain product
  // is up to about 4e-7.
  static double ErrorOf(const Tensor& c, const Tensor& a, const Tensor& b) {
    const int64_t depth = b.shape()[0], columns = b.shape()[1];
    const float *x = Floats(a), *y = Floats(b), *z = Floats(c);
    double worst = 0;
    for (int64_t n = 0; n < c.num_elements(); ++n) {
      double sum = 0, size = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const double term = double{x[n / columns * depth + k]} * y[k * columns + n % columns];
        sum += term;
        size += std::abs(term);
      }
      if (z[n] != sum)
        worst = std::isnan(z[n]) ? INFINITY : std::max(worst, std::abs(z[n] - sum) / size);
    }
    return worst;
  }

  // Normal numbers, each times factor(row, column).
  Tensor Normal(int64_t rows, int64_t columns,
                const std::function<double(int64_t, int64_t)>& factor = nullptr) {
    Tensor matrix = Tensor::Uninitialized(kFloat32, {rows, columns});
    for (int64_t n = 0; float& x : FloatsOf(matrix)) {
      x = static_cast<float>(normal_(random_) * (factor ? factor(n / columns, n % columns) : 1));
      ++n;
    }
    return matrix;
  }

  std::minstd_rand random_;
  std::normal_distribution<double> normal_;
};

constexpr double kPairedError = 1e-6;

RC_GTEST_FIXTURE_PROP(PairedProducts, RoundLittleWhateverTheScalesOfRowsColumnsAndChannels,
                      (bool rectified)) {
  const int64_t rows = Between(1, 13), columns = Between(128, 200);
  const int64_t depth = *rc::gen::weightedElement<int64_t>({{7, 128}, {1, 760}}) + Between(0, 50);
  const int64_t spread = *rc::gen::element(0, 1, 3);
  const auto scale = [&](int64_t i) { return std::pow(1.9, spread * (i * 7 % 11 - 5)); };
  Tensor a = Normal(rows, depth, [&](int64_t i, int64_t k) { return scale(i) / scale(k); });
  for (float& x : FloatsOf(a)) x = rectified ? std::max(x, 0.0F) : x;
  const Tensor b =
      Normal(depth, columns, [&](int64_t k, int64_t j) { return scale(k) * scale(j); });
  ForEachInstructionSet([&](const std::string&) {
    const Tensor c = Paired(a, b, *rc::gen::element(1, 3));
    RC_ASSERT(ErrorOf(c, a, b) < kPairedError);
    RC_ASSERT(!HaveSameBits(c, Plain(a, b)));
  });
}

TEST_F(PairedProducts, ARowHasTheSameBitsInAnyBatchOnAnyThreads) {
  // Some rows are zeros, and some have an element that outweighs the rest.
  const Tensor a = Normal(230, 1000, [](int64_t i, int64_t k) {
    return i % 7 == 2 ? 0 : i % 11 == 3 && k == i ? 1e6 : 1;
  });
  const Tensor b = Normal(1000, 333), whole = Paired(a, b);
  for (const int threads : {1, 3, 16}) {
    for (const int64_t count : {1, 2, 3, 7, 230}) {
      const Tensor some = Tensor::Borrow(Floats(a), {count, 1000});
      EXPECT_TRUE(HaveSameBits(Paired(some, b, threads), whole))
          << count << " rows on " << threads << " threads";
    }
  }
}

TEST_F(PairedProducts, RowsThatCannotBeBalancedGetThePlainResult) {
  const Tensor b = Normal(130, 140, [](int64_t k, int64_t j) {
    return k == 9 || j == 5 || (k == 3 && j < 70) ? 0 : 1;
  });
  for (const float odd : {NAN, INFINITY, 1e9F, 1e30F}) {
    for (const int64_t place : {3, 9, 129}) {
      Tensor a = Normal(1, 130);
      FloatsOf(a)[place] = place == 9 && std::isfinite(odd) ? NAN : odd;
      EXPECT_TRUE(Near(Paired(a, b), Plain(a, b))) << odd << " at " << place;
    }
  }
  const Tensor one_hot = Normal(130, 130, [](int64_t i, int64_t k) { return i == k; });
  const Tensor tiny = Normal(3, 130, [](int64_t i, int64_t) { return i == 0 ? 0 : 1e-25; });
  for (const Tensor& a : {one_hot, tiny}) EXPECT_TRUE(Near(Paired(a, b), Plain(a, b)));
}

TEST_F(PairedProducts, WeightsThatCannotBeBalancedGetThePlainResult) {
  const Tensor a = Normal(7, 256, [](int64_t, int64_t k) { return k < 16 ? 1e8 : 1; });
  Tensor integers = Normal(256, 128, [](int64_t, int64_t) { return 3000; });
  for (float& x : FloatsOf(integers)) x = std::round(x);
  for (const Tensor& b :
       {integers,
        Normal(256, 128, [](int64_t k, int64_t j) { return k < 16 && j == 77 ? 1e-4 : 1; }),
        Normal(256, 128, [](int64_t k, int64_t j) { return k / 3 == 80 && j == 77 ? 100 : 1; }),
        Normal(256, 128, [](int64_t k, int64_t j) { return std::abs(k - 2 * j) < 4; }),
        Normal(256, 128, [](int64_t k, int64_t j) { return k < 40 && j == 77 ? 1e-3 : 1; }),
        Normal(256, 128, [](int64_t k, int64_t j) { return k == 50 && j == 3 ? INFINITY : 1; })}) {
    EXPECT_TRUE(Near(Paired(a, b), Plain(a, b)));
  }
}

TEST_F(PairedProducts, EitherFactorMayBeTransposed) {
  const Output a = In(Normal(150, 9)), b = In(Normal(131, 150));
  const Output product = MatMul(a, b, {.transpose_a = true, .transpose_b = true});
  EXPECT_TRUE(Close(ComputeWith("weir:gemm paired", product), ComputeWith("reference", product)));
}

TEST_F(PairedProducts, AreLeftOutOfADirectSession) {
  const Output x = Unfed({8, 256}), y = MatMul(x, Normal(256, 256));
  const Session session(graph_, {.direct_convolution = true});
  EXPECT_THAT(ViewOf(Must(session.Compile({{x}, {y}})), {x.shape()}),
              HasNoStep({.kernel = "weir:gemm paired"}));
}

class ConvolutionShortcuts : public OpTest {
 protected:
  // The greatest error, over the largest result.
  static double ErrorOver(const Tensor& actual, const Tensor& expected) {
    const float *got = Floats(actual), *wanted = Floats(expected);
    float error = 0, largest = 0;
    for (int64_t i = 0; i < expected.num_elements(); ++i) {
      error = std::isnan(got[i]) ? INFINITY : std::max(error, std::abs(got[i] - wanted[i]));
      largest = std::max(largest, std::abs(wanted[i]));
    }
    return error / largest;
  }

  void ExpectAgreement(std::string_view kernel, const Shape& image, const Shape& filter,
                       const ConvOptions& options) const {
    const Output y = Conv2D(In(RandomFloats(image)), In(RandomFloats(filter)), options);
    const Tensor expected = ComputeWith("weir:direct", y);
    ForEachInstructionSet([&](const std::string& instructions) {
      for (const int threads : {1, 3}) {
        EXPECT_LT(ErrorOver(ComputeWith(kernel, y, threads), expected), 2e-5)
            << kernel << " on " << image << " with " << instructions << " and " << threads
            << " threads";
      }
    });
  }
};

TEST_F(ConvolutionShortcuts, WindowsCanBePaired) {
  ExpectAgreement("weir:direct paired", {2, 9, 12, 100}, {3, 3, 100, 260},
                  {.strides = {2, 2}, .padding = kSame});
  ExpectAgreement("weir:direct paired", {1, 19, 20, 23}, {2, 3, 23, 256}, {.padding = kValid});
  ExpectAgreement("weir:direct paired", {1, 7, 8, 50}, {3, 1, 50, 257},
                  {.padding = kSame, .dilations = {2, 1}});
}

TEST_F(ConvolutionShortcuts, EveryFormOfWinogradAgrees) {
  for (const auto& [window, tile] : {std::pair(Extent2{3, 3}, "2x2"),
                                     {{3, 3}, "3x3"},
                                     {{3, 3}, "4x4"},
                                     {{3, 3}, "6x6"},
                                     {{5, 5}, "2x2"},
                                     {{5, 5}, "4x4"},
                                     {{1, 3}, "1x4"},
                                     {{3, 1}, "6x1"},
                                     {{5, 1}, "4x1"},
                                     {{1, 7}, "1x4"}}) {
    const std::string kernel = std::string("weir:winograd_") + tile;
    ExpectAgreement(kernel, {2, 31, 34, 32}, {window.height, window.width, 32, 80},
                    {.padding = kSame});
    ExpectAgreement(kernel, {1, 45, 38, 19}, {window.height, window.width, 19, 35},
                    {.padding = kValid, .dilations = {2, 2}});
  }
}

TEST_F(ConvolutionShortcuts, FewTilesNeedNoTransformedFilter) {
  for (const Shape& image :
       {Shape{1, 7, 7, 80}, Shape{1, 1, 1, 16}, Shape{3, 3, 9, 48}, Shape{1, 16, 13, 32}})
    ExpectAgreement("weir:winograd_few_tiles", image, {3, 3, image[3], 112}, {.padding = kSame});
}

RC_GTEST_FIXTURE_PROP(ConvolutionShortcuts, GroupsAgreeWithAndWithoutWinograd, (bool shortcut)) {
  const int64_t channels = *rc::gen::element(16, 16, 19, 24, 32, 56), groups = Between(2, 3);
  const int64_t lines = shortcut ? 3 : Between(1, 4), stride = shortcut ? 1 : 2;
  const Output y = Conv2D(
      In(RandomFloats({Between(1, 2), Between(4, 9), Between(3, 18), groups * channels})),
      In(RandomFloats({lines, 3, channels, groups * channels})),
      {.strides = {Between(1, stride), Between(1, stride)},
       .padding = ExplicitPadding{Between(0, 5), Between(0, 5), Between(0, 9), Between(0, 3)}});
  const Tensor expected = ComputeWith("weir:direct", y);
  ForEachInstructionSet([&](const std::string&) {
    const Tensor actual =
        ComputeWith(shortcut ? "weir:winograd_groups" : "weir:groups", y, *rc::gen::element(1, 3));
    RC_ASSERT(ErrorOver(actual, expected) < 2e-6);
  });
}

}  // namespace
}  // namespace weir::kernel_testing
