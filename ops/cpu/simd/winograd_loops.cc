#include "weir/ops/cpu/simd/winograd_loops.h"

#include <array>
#include <utility>

#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/winograd_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> d;
using Vector = hn::Vec<decltype(d)>;

template <size_t kRows, size_t kColumns>
using Matrix = std::array<std::array<float, kColumns>, kRows>;

// A convolution is a product of polynomials, and these matrices, which have a row for each point,
// follow from evaluating them at the first few of these and at infinity.
constexpr double kFinitePoints[] = {0, 1, -1, 2, -2, 0.5, -0.5};

// The coefficients of the product of x - q, over the finite points q but for the row's own.
template <size_t kPoints>
constexpr Matrix<kPoints, kPoints> kPatchOf = [] {
  Matrix<kPoints, kPoints> matrix{};
  for (size_t p = 0; p < kPoints; ++p) {
    std::array<float, kPoints>& row = matrix[p];
    row[0] = 1;
    for (size_t q = 0; q + 1 < kPoints; ++q) {
      for (size_t k = kPoints; q != p && k-- > 0;)
        row[k] = static_cast<float>((k > 0 ? row[k - 1] : 0) - kFinitePoints[q] * row[k]);
    }
  }
  return matrix;
}();

// The powers of each point. For a filter they are divided by that product's value there.
template <size_t kPoints, size_t kTerms, bool kIsFilter>
constexpr Matrix<kPoints, kTerms> kPowersOf = [] {
  Matrix<kPoints, kTerms> matrix{};
  for (size_t p = 0; p + 1 < kPoints; ++p) {
    double power = 1;
    for (size_t q = 0; kIsFilter && q + 1 < kPoints; ++q)
      power /= q == p ? 1 : kFinitePoints[p] - kFinitePoints[q];
    for (float& element : matrix[p])
      element = static_cast<float>(std::exchange(power, power * kFinitePoints[p]));
  }
  matrix.back().back() = 1;
  return matrix;
}();

// The sum of weight(i) * terms[i]. Once it is unrolled, the weights of 0 and of 1 cost nothing.
template <int kCount>
HWY_INLINE Vector Combine(const Vector (&terms)[kCount], const auto& weight) {
  Vector sum = hn::Zero(d);
  bool started = false;
#pragma GCC unroll 8
  for (int i = kCount - 1; i >= 0; --i) {
    const float w = weight(i);
    if (w == 0) continue;
    sum = !started  ? hn::Mul(hn::Set(d, w), terms[i])
          : w == 1  ? hn::Add(sum, terms[i])
          : w == -1 ? hn::Sub(sum, terms[i])
                    : hn::MulAdd(hn::Set(d, w), terms[i], sum);
    started = true;
  }
  return sum;
}

// y = W x for a line, and W x transpose(W) for a square, where W is the kOut x kIn matrix of
// weight(row, column). The elements of x and of y are numbered in row-major order.
template <int kOut, int kIn, int kAxes>
HWY_INLINE void Transform(const auto& weight, const auto& load_x, const auto& store_y) {
  constexpr int kColumns = kAxes == 2 ? kIn : 1;
  Vector half[kOut][kColumns];
#pragma GCC unroll 8
  for (int j = 0; j < kColumns; ++j) {
    Vector column[kIn];
#pragma GCC unroll 8
    for (int k = 0; k < kIn; ++k) column[k] = load_x(k * kColumns + j);
#pragma GCC unroll 8
    for (int i = 0; i < kOut; ++i)
      half[i][j] = Combine(column, [&](int k) { return weight(i, k); });
  }
#pragma GCC unroll 8
  for (int i = 0; i < kOut; ++i) {
    if constexpr (kAxes == 1) {
      store_y(i, half[i][0]);
    } else {
#pragma GCC unroll 8
      for (int j = 0; j < kOut; ++j) {
        store_y(i * kOut + j, Combine(half[i], [&](int k) { return weight(j, k); }));
      }
    }
  }
}

template <const auto& kMatrix, int kAxes = 2>
HWY_FLATTEN void ToPoints(const float* const* pixels, int64_t count, float* points,
                          int64_t stride) {
  for (int64_t c = 0; c < count; c += hn::Lanes(d)) {
    Transform<kMatrix.size(), kMatrix[0].size(), kAxes>(
        [](int point, int pixel) { return kMatrix[point][pixel]; },
        [&](int pixel) HWY_ATTR { return hn::LoadU(d, pixels[pixel] + c); },
        [&](int point, Vector y) HWY_ATTR { hn::StoreU(y, d, points + point * stride + c); });
  }
}

// Hands each vector of each pixel to store(pixel, channel, y), and returns whether all were finite.
template <const auto& kMatrix, int kAxes = 2>
HWY_INLINE bool TransformBack(const float* points, int64_t stride, int64_t count,
                              const auto& store) {
  Vector total = hn::Zero(d);
  for (int64_t c = 0; c < count; c += hn::Lanes(d)) {
    Transform<kMatrix[0].size(), kMatrix.size(), kAxes>(
        [](int pixel, int point) { return kMatrix[point][pixel]; },
        [&](int point) HWY_ATTR { return hn::LoadU(d, points + point * stride + c); },
        [&](int pixel, Vector y) HWY_ATTR {
          store(pixel, c, y);
          total = hn::Add(total, y);
        });
  }
  return hn::AllTrue(d, hn::IsFinite(total));
}

template <const auto& kMatrix, int kAxes = 2>
HWY_FLATTEN bool FromPoints(const float* points, int64_t stride, int64_t count,
                            float* const* pixels) {
  return TransformBack<kMatrix, kAxes>(points, stride, count,
                                       [&](int pixel, int64_t c, Vector y)
                                           HWY_ATTR { hn::StoreU(y, d, pixels[pixel] + c); });
}

template <const auto& kMatrix, int kAxes = 2>
HWY_FLATTEN bool ToResults(const float* points, int64_t stride, int64_t count,
                           const ResultTile& tile) {
  const Vector low = hn::Set(d, tile.low), high = hn::Set(d, tile.high);
  const bool adds = tile.adds;
  return TransformBack<kMatrix, kAxes>(
      points, stride, count, [&](int pixel, int64_t c, Vector y) HWY_ATTR {
        if (adds) y += hn::LoadU(d, tile.terms[pixel] + c);
        hn::StoreU(hn::IfThenElse(y < low, low, hn::IfThenElse(y > high, high, y)), d,
                   tile.pixels[pixel] + c);
      });
}

template <size_t kNumber = 0>
ForwardTransforms TransformsFrom(const WinogradForm& form) {
  constexpr WinogradForm kForm = kWinogradForms[kNumber];
  if constexpr (kNumber + 1 < std::size(kWinogradForms)) {
    if (form != kForm) return TransformsFrom<kNumber + 1>(form);
  }
  constexpr size_t kPoints = kForm.cells();
  return {ToPoints<kPatchOf<kPoints>, kForm.axes>,
          ToPoints<kPowersOf<kPoints, kForm.taps, true>, kForm.axes>,
          ToResults<kPowersOf<kPoints, kForm.results, false>, kForm.axes>};
}

ForwardTransforms ForwardTransformsOf(const WinogradForm& form) { return TransformsFrom(form); }

WinogradLoops WinogradLoopsOf() {
  constexpr size_t kPoints = WinogradLoops::kPatchSide;
  static constexpr const auto& kFilter = kPowersOf<kPoints, WinogradLoops::kFilterSide, true>;
  static constexpr const auto& kTile = kPowersOf<kPoints, WinogradLoops::kTileSide, false>;
  return {ToPoints<kPatchOf<kPoints>>, ToPoints<kFilter>, FromPoints<kTile>, FromPoints<kFilter>,
          ToPoints<kTile>};
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(WinogradLoopsOf);
HWY_EXPORT(ForwardTransformsOf);

bool AllowsWinograd(const WindowGeometry& geometry) {
  // With this limit on the channels, a block's points can be indexed by 32 bits.
  const auto suits = [](const Sweep& axis, int64_t channels) {
    return axis.stride == 1 && channels % WinogradLoops::kChannelUnit == 0 && channels <= 4096;
  };
  return !geometry.keeps_ties && suits(geometry.height, geometry.in_channels) &&
         suits(geometry.width, geometry.out_channels);
}

bool SuitsWinograd(const WindowGeometry& geometry) {
  const auto suits = [](const Sweep& axis) {
    return axis.size == WinogradLoops::kFilterSide && axis.dilation == 1;
  };
  return AllowsWinograd(geometry) && suits(geometry.height) && suits(geometry.width);
}

ForwardTransforms FindForwardTransforms(const WinogradForm& form) {
  return HWY_DYNAMIC_DISPATCH(ForwardTransformsOf)(form);
}

WinogradLoops FindWinogradLoops() { return HWY_DYNAMIC_DISPATCH(WinogradLoopsOf)(); }

}  // namespace weir::cpu
#endif
