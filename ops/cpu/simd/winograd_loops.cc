#include "weir/ops/cpu/simd/winograd_loops.h"

#include <algorithm>
#include <array>
#include <utility>

#include "weir/ops/cpu/simd/cut.h"
#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/winograd_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> d;
using Vector = hn::Vec<decltype(d)>;

template <size_t kRows, size_t kColumns>
using Matrix = std::array<std::array<float, kColumns>, kRows>;

// A convolution is a product of polynomials, and these matrices, which have a row for each point,
// follow from evaluating them at the first few of some finite points and at infinity.
using FinitePoints = std::array<double, 9>;
constexpr FinitePoints kPlainPoints = {0, 1, -1, 2, -2, 0.5, -0.5};

// Those that round least, or nearly so, of all that have few bits. With 6x6 cells they halve the
// error.
constexpr FinitePoints BestPoints(size_t count) {
  if (count == 5 || count == 6) return {0, 0.75, -0.75, 1.5, -1.5};
  if (count == 10) return {0, 0.75, -0.75, 1.25, -1.25, 0.375, -0.375, 2.25, -2.25};
  return kPlainPoints;
}

// The coefficients of the product of x - q, over the finite points q but for the row's own.
template <size_t kPoints, bool kPlain = false>
constexpr Matrix<kPoints, kPoints> kPatchOf = [] {
  const FinitePoints finite = kPlain ? kPlainPoints : BestPoints(kPoints);
  Matrix<kPoints, kPoints> matrix{};
  for (size_t p = 0; p < kPoints; ++p) {
    std::array<float, kPoints>& row = matrix[p];
    row[0] = 1;
    for (size_t q = 0; q + 1 < kPoints; ++q) {
      for (size_t k = kPoints; q != p && k-- > 0;)
        row[k] = static_cast<float>((k > 0 ? row[k - 1] : 0) - finite[q] * row[k]);
    }
  }
  return matrix;
}();

// The powers of each point. For a filter they are divided by that product's value there.
template <size_t kPoints, size_t kTerms, bool kIsFilter, bool kPlain = false>
constexpr Matrix<kPoints, kTerms> kPowersOf = [] {
  const FinitePoints finite = kPlain ? kPlainPoints : BestPoints(kPoints);
  Matrix<kPoints, kTerms> matrix{};
  for (size_t p = 0; p + 1 < kPoints; ++p) {
    double power = 1;
    for (size_t q = 0; kIsFilter && q + 1 < kPoints; ++q)
      power /= q == p ? 1 : finite[p] - finite[q];
    for (float& element : matrix[p])
      element = static_cast<float>(std::exchange(power, power * finite[p]));
  }
  matrix.back().back() = 1;
  return matrix;
}();

// The sum of weight(i) * terms[i]. Once it is unrolled, the weights of 0 and of 1 cost nothing.
template <int kCount>
HWY_INLINE Vector Combine(const Vector (&terms)[kCount], const auto& weight) {
  Vector sum = hn::Zero(d);
  bool started = false;
#pragma GCC unroll 10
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

// Whether the row of a point and the next differ only in signs, as those of x and -x mostly do.
template <const auto& kMatrix>
constexpr auto kMirrored = [] {
  std::array<bool, kMatrix.size()> mirrored{};
  for (size_t p = 1; p + 1 < kMatrix.size(); p += 2)
    mirrored[p] = std::ranges::equal(kMatrix[p], kMatrix[p + 1],
                                     [](float a, float b) { return a == b || a == -b; });
  return mirrored;
}();

// y = M x. Mirrored rows share the sums of their like terms, and of their unlike ones.
template <const auto& kMatrix>
struct Forward {
  static constexpr int kIn = kMatrix[0].size(), kOut = kMatrix.size();

  static HWY_INLINE void Apply(const Vector (&x)[kIn], Vector (&y)[kOut]) {
#pragma GCC unroll 10
    for (int p = 0; p < kOut; ++p) {
      if (kMirrored<kMatrix>[p]) {
        const auto part = [&](bool alike) HWY_ATTR {
          return Combine(x, [&](int k) {
            return (kMatrix[p][k] == kMatrix[p + 1][k]) == alike ? kMatrix[p][k] : 0;
          });
        };
        y[p] = part(true) + part(false);
        y[p + 1] = part(true) - part(false);
      } else if (p == 0 || !kMirrored<kMatrix>[p - 1]) {
        y[p] = Combine(x, [&](int k) { return kMatrix[p][k]; });
      }
    }
  }
};

// y = transpose(M) x. Mirrored rows take the sum of their two points, or the difference.
template <const auto& kMatrix>
struct Backward {
  static constexpr int kIn = kMatrix.size(), kOut = kMatrix[0].size();

  static HWY_INLINE void Apply(const Vector (&x)[kIn], Vector (&y)[kOut]) {
    const auto follows = [](int p) { return p > 0 && kMirrored<kMatrix>[p - 1]; };
    Vector terms[kIn];
#pragma GCC unroll 10
    for (int p = 0; p < kIn; ++p)
      terms[p] = kMirrored<kMatrix>[p] ? x[p] + x[p + 1] : follows(p) ? x[p - 1] - x[p] : x[p];
#pragma GCC unroll 10
    for (int k = 0; k < kOut; ++k) {
      y[k] = Combine(terms, [&](int p) {
        if (kMirrored<kMatrix>[p]) return kMatrix[p][k] == kMatrix[p + 1][k] ? kMatrix[p][k] : 0;
        if (follows(p)) return kMatrix[p][k] == kMatrix[p - 1][k] ? 0 : kMatrix[p - 1][k];
        return kMatrix[p][k];
      });
    }
  }
};

// Applies Line to a line, or to the columns of a square and then to its rows. The elements of x and
// of y are numbered in row-major order.
template <typename Line, int kAxes>
HWY_INLINE void Transform(const auto& load_x, const auto& store_y) {
  constexpr int kIn = Line::kIn, kOut = Line::kOut, kColumns = kAxes == 2 ? kIn : 1;
  Vector half[kOut][kColumns], x[kIn], y[kOut];
#pragma GCC unroll 10
  for (int j = 0; j < kColumns; ++j) {
#pragma GCC unroll 10
    for (int k = 0; k < kIn; ++k) x[k] = load_x(k * kColumns + j);
    Line::Apply(x, y);
#pragma GCC unroll 10
    for (int i = 0; i < kOut; ++i) half[i][j] = y[i];
  }
#pragma GCC unroll 10
  for (int i = 0; i < kOut; ++i) {
    if constexpr (kAxes == 1) {
      store_y(i, half[i][0]);
    } else {
      Line::Apply(half[i], y);
#pragma GCC unroll 10
      for (int j = 0; j < kOut; ++j) store_y(i * kOut + j, y[j]);
    }
  }
}

template <const auto& kMatrix, int kAxes = 2>
HWY_FLATTEN void ToPoints(const float* const* pixels, int64_t count, float* points,
                          int64_t stride) {
  for (int64_t c = 0; c < count; c += hn::Lanes(d)) {
    Transform<Forward<kMatrix>, kAxes>(
        [&](int pixel) HWY_ATTR { return hn::LoadU(d, pixels[pixel] + c); },
        [&](int point, Vector y) HWY_ATTR { hn::StoreU(y, d, points + point * stride + c); });
  }
}

// A transform has too little arithmetic to hide the wait for its pixels.
HWY_INLINE void FetchAhead(const float* pixel, int64_t ahead) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(pixel) + ahead * sizeof(float);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the image.
  __builtin_prefetch(reinterpret_cast<void*>(address), 0, 2);
}

template <const auto& kMatrix, int kAxes>
HWY_FLATTEN void PatchToPoints(const float* const* pixels, int64_t count, int64_t ahead,
                               float* points, int64_t stride) {
  for (int64_t done = 0; done < count; done += hn::Lanes(d)) {
    const int64_t c = std::min<int64_t>(done, count - hn::Lanes(d));  // The last may overlap.
    Transform<Forward<kMatrix>, kAxes>(
        [&](int pixel) HWY_ATTR {
          // The first two columns of the next square are in this one.
          if (kAxes == 1 || pixel % kMatrix.size() >= 2) FetchAhead(pixels[pixel] + c, ahead);
          return hn::LoadU(d, pixels[pixel] + c);
        },
        [&](int point, Vector y) HWY_ATTR { hn::StoreU(y, d, points + point * stride + c); });
  }
}

// Hands each vector of each pixel to store(pixel, channel, y), and returns whether all were finite.
template <const auto& kMatrix, int kAxes = 2>
HWY_INLINE bool TransformBack(const float* points, int64_t stride, int64_t count,
                              const auto& store) {
  Vector total = hn::Zero(d);
  for (int64_t done = 0; done < count; done += hn::Lanes(d)) {
    const int64_t c = std::min<int64_t>(done, count - hn::Lanes(d));  // The last may overlap.
    Transform<Backward<kMatrix>, kAxes>(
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
  const float* const bias = tile.bias;
  const bool adds = tile.adds;
  const int64_t ahead = tile.ahead;
  return TransformBack<kMatrix, kAxes>(
      points, stride, count, [&](int pixel, int64_t c, Vector y) HWY_ATTR {
        FetchAhead(tile.pixels[pixel] + c, ahead);
        y += hn::LoadU(d, bias + c);
        if (adds) {
          FetchAhead(tile.terms[pixel] + c, ahead);
          y += hn::LoadU(d, tile.terms[pixel] + c);
        }
        hn::StoreU(ClampKeepingNan(y, low, high), d, tile.pixels[pixel] + c);
      });
}

// The sums of a row of points take three quarters of the registers.
constexpr int kFewTiles = HWY_TARGET <= HWY_AVX3 ? 4 : 2;

// For one row of the points. The filter's divisors are left until the sums are taken.
template <int kRow>
HWY_INLINE void MultiplyRowOfPoints(const float* patches, const float* taps, int64_t depth,
                                    bool adds, float* products) {
  constexpr int kSide = WinogradLoops::kPatchSide, kTaps = WinogradLoops::kFilterSide,
                kSums = kSide * kFewTiles;
  constexpr int kLanes = hn::MaxLanes(d), kStep = FewTilesLoop::kTaps * kLanes;
  static constexpr const auto& kPowers = kPowersOf<kSide, kTaps, false>;
  static constexpr const auto& kDivided = kPowersOf<kSide, kTaps, true>;
  Vector sums[kSums];
#pragma GCC unroll 24
  for (Vector& sum : sums) sum = hn::Zero(d);
  // Each row fetches its share of the next block.
  constexpr uintptr_t kShare = kStep * sizeof(float) / kSide;
  uintptr_t ahead = reinterpret_cast<uintptr_t>(taps + depth * kStep) + kRow * depth * kShare;
  patches += kRow * kSums * FewTilesLoop::kDepth;
  for (const float* end = patches + depth; patches < end;
       ++patches, taps += kStep, ahead += kShare) {
#pragma GCC unroll 2
    for (uintptr_t byte = 0; byte < kShare; byte += kCacheLine) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the last block.
      __builtin_prefetch(reinterpret_cast<void*>(ahead + byte), 0, 2);
    }
    Vector row[kTaps], weights[kSide];
#pragma GCC unroll 3
    for (int j = 0; j < kTaps; ++j) {
      const Vector column[] = {hn::LoadU(d, taps + j * kLanes),
                               hn::LoadU(d, taps + (kTaps + j) * kLanes),
                               hn::LoadU(d, taps + (2 * kTaps + j) * kLanes)};
      row[j] = Combine(column, [](int i) { return kPowers[kRow][i]; });
    }
    Forward<kPowersOf<kSide, kTaps, false>>::Apply(row, weights);
#pragma GCC unroll 24
    for (int n = 0; n < kSums; ++n)
      sums[n] = hn::MulAdd(hn::Set(d, patches[n * FewTilesLoop::kDepth]), weights[n / kFewTiles],
                           sums[n]);
  }
  const auto divisor = [](int p) { return p + 1 < kSide ? kDivided[p][0] : 1; };
  products += kRow * kSums * kLanes;
#pragma GCC unroll 24
  for (int n = 0; n < kSums; ++n) {
    const Vector before = adds ? hn::LoadU(d, products + n * kLanes) : hn::Zero(d);
    hn::StoreU(hn::MulAdd(sums[n], hn::Set(d, divisor(kRow) * divisor(n / kFewTiles)), before), d,
               products + n * kLanes);
  }
}

template <int... kRows>
HWY_FLATTEN void MultiplyFewTiles(const float* patches, const float* taps, int64_t depth, bool adds,
                                  float* products) {
  (MultiplyRowOfPoints<kRows>(patches, taps, depth, adds, products), ...);
}

// The costs are as measured. With 16 registers, some of the sums are spilled.
FewTilesLoop FewTilesLoopOf() {
  return {kFewTiles, hn::MaxLanes(d), /*cost=*/kFewTiles == 4 ? 250 : 375,
          MultiplyFewTiles<0, 1, 2, 3, 4, 5>};
}

template <size_t kNumber = 0>
ForwardTransforms TransformsFrom(const WinogradForm& form) {
  constexpr WinogradForm kForm = kWinogradForms[kNumber];
  if constexpr (kNumber + 1 < std::size(kWinogradForms)) {
    if (form != kForm) return TransformsFrom<kNumber + 1>(form);
  }
  constexpr size_t kPoints = kForm.cells();
  return {PatchToPoints<kPatchOf<kPoints>, kForm.axes>,
          ToPoints<kPowersOf<kPoints, kForm.taps, true>, kForm.axes>,
          ToResults<kPowersOf<kPoints, kForm.results, false>, kForm.axes>};
}

ForwardTransforms ForwardTransformsOf(const WinogradForm& form) { return TransformsFrom(form); }

// These add a bias at the point 1, so they take the plain points.
WinogradLoops WinogradLoopsOf() {
  constexpr size_t kPoints = WinogradLoops::kPatchSide;
  static constexpr const auto& kFilter = kPowersOf<kPoints, WinogradLoops::kFilterSide, true, true>;
  static constexpr const auto& kTile = kPowersOf<kPoints, WinogradLoops::kTileSide, false, true>;
  return {ToPoints<kPatchOf<kPoints, true>>, ToPoints<kFilter>, FromPoints<kTile>,
          FromPoints<kFilter>, ToPoints<kTile>};
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(WinogradLoopsOf);
HWY_EXPORT(ForwardTransformsOf);
HWY_EXPORT(FewTilesLoopOf);

bool SuitsWinograd(const WindowGeometry& geometry) {
  // With this limit on the channels, a block's points can be indexed by 32 bits.
  const auto suits = [](const Sweep& axis, int64_t channels) {
    return axis.size == WinogradLoops::kFilterSide && axis.dilation == 1 && axis.stride == 1 &&
           channels % WinogradLoops::kChannelUnit == 0 && channels <= 4096;
  };
  return suits(geometry.height, geometry.in_channels) &&
         suits(geometry.width, geometry.out_channels);
}

ForwardTransforms FindForwardTransforms(const WinogradForm& form) {
  return HWY_DYNAMIC_DISPATCH(ForwardTransformsOf)(form);
}

FewTilesLoop FindFewTilesLoop() { return HWY_DYNAMIC_DISPATCH(FewTilesLoopOf)(); }

WinogradLoops FindWinogradLoops() { return HWY_DYNAMIC_DISPATCH(WinogradLoopsOf)(); }

}  // namespace weir::cpu
#endif
