#include "weir/ops/cpu/simd/winograd_loops.h"

#include <array>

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

// Each has a row for each of the points 0, 1, -1, 2, -2 and infinity.
// clang-format off
constexpr Matrix<6, 6> kPatch = {{{4,  0, -5,  0, 1, 0},
                                  {0, -4, -4,  1, 1, 0},
                                  {0,  4, -4, -1, 1, 0},
                                  {0, -2, -1,  2, 1, 0},
                                  {0,  2, -1, -2, 1, 0},
                                  {0,  4,  0, -5, 0, 1}}};
constexpr Matrix<6, 3> kFilter = {{{ 1.F / 4,   0,         0      },
                                   {-1.F / 6,  -1.F / 6,  -1.F / 6},
                                   {-1.F / 6,   1.F / 6,  -1.F / 6},
                                   { 1.F / 24,  1.F / 12,  1.F / 6},
                                   { 1.F / 24, -1.F / 12,  1.F / 6},
                                   { 0,         0,         1      }}};
constexpr Matrix<6, 4> kTile = {{{1,  0, 0,  0},
                                 {1,  1, 1,  1},
                                 {1, -1, 1, -1},
                                 {1,  2, 4,  8},
                                 {1, -2, 4, -8},
                                 {0,  0, 0,  1}}};

// Likewise for F(2x2, 3x3), at the points 0, 1, -1 and infinity.
constexpr Matrix<4, 4> kSmallPatch = {{{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}}};
constexpr Matrix<4, 3> kSmallFilter = {{{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}}};
constexpr Matrix<4, 2> kSmallTile = {{{1, 0}, {1, 1}, {1, -1}, {0, 1}}};
// clang-format on

// The sum of weight(i) * terms[i]. Once it is unrolled, the weights of 0 and of 1 cost nothing.
template <int kCount>
HWY_INLINE Vector Combine(const Vector (&terms)[kCount], const auto& weight) {
  Vector sum = hn::Zero(d);
  bool started = false;
#pragma GCC unroll 6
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

// y = W x transpose(W), for the kOut x kIn matrix W of weight(row, column). The elements of x and
// of y are numbered in row-major order.
template <int kOut, int kIn>
HWY_INLINE void Transform(const auto& weight, const auto& load_x, const auto& store_y) {
  Vector half[kOut][kIn];
#pragma GCC unroll 6
  for (int j = 0; j < kIn; ++j) {
    Vector column[kIn];
#pragma GCC unroll 6
    for (int k = 0; k < kIn; ++k) column[k] = load_x(k * kIn + j);
#pragma GCC unroll 6
    for (int i = 0; i < kOut; ++i)
      half[i][j] = Combine(column, [&](int k) { return weight(i, k); });
  }
#pragma GCC unroll 6
  for (int i = 0; i < kOut; ++i) {
#pragma GCC unroll 6
    for (int j = 0; j < kOut; ++j) {
      store_y(i * kOut + j, Combine(half[i], [&](int k) { return weight(j, k); }));
    }
  }
}

template <const auto& kMatrix>
HWY_FLATTEN void ToPoints(const float* const* pixels, int64_t count, float* points,
                          int64_t stride) {
  for (int64_t c = 0; c < count; c += hn::Lanes(d)) {
    Transform<kMatrix.size(), kMatrix[0].size()>(
        [](int point, int pixel) { return kMatrix[point][pixel]; },
        [&](int pixel) HWY_ATTR { return hn::LoadU(d, pixels[pixel] + c); },
        [&](int point, Vector y) HWY_ATTR { hn::StoreU(y, d, points + point * stride + c); });
  }
}

// Hands each vector of each pixel to store(pixel, channel, y), and returns whether all were finite.
template <const auto& kMatrix>
HWY_INLINE bool TransformBack(const float* points, int64_t stride, int64_t count,
                              const auto& store) {
  Vector total = hn::Zero(d);
  for (int64_t c = 0; c < count; c += hn::Lanes(d)) {
    Transform<kMatrix[0].size(), kMatrix.size()>(
        [](int pixel, int point) { return kMatrix[point][pixel]; },
        [&](int point) HWY_ATTR { return hn::LoadU(d, points + point * stride + c); },
        [&](int pixel, Vector y) HWY_ATTR {
          store(pixel, c, y);
          total = hn::Add(total, y);
        });
  }
  return hn::AllTrue(d, hn::IsFinite(total));
}

template <const auto& kMatrix>
HWY_FLATTEN bool FromPoints(const float* points, int64_t stride, int64_t count,
                            float* const* pixels) {
  return TransformBack<kMatrix>(points, stride, count,
                                [&](int pixel, int64_t c, Vector y)
                                    HWY_ATTR { hn::StoreU(y, d, pixels[pixel] + c); });
}

template <const auto& kMatrix>
HWY_FLATTEN bool ToResults(const float* points, int64_t stride, int64_t count,
                           const ResultTile& tile) {
  const Vector low = hn::Set(d, tile.low), high = hn::Set(d, tile.high);
  const bool adds = tile.adds;
  return TransformBack<kMatrix>(
      points, stride, count, [&](int pixel, int64_t c, Vector y) HWY_ATTR {
        if (adds) y += hn::LoadU(d, tile.terms[pixel] + c);
        hn::StoreU(hn::IfThenElse(y < low, low, hn::IfThenElse(y > high, high, y)), d,
                   tile.pixels[pixel] + c);
      });
}

ForwardTransforms ForwardTransformsOf(int tile_side) {
  if (tile_side == 2) return {ToPoints<kSmallPatch>, ToPoints<kSmallFilter>, ToResults<kSmallTile>};
  return {ToPoints<kPatch>, ToPoints<kFilter>, ToResults<kTile>};
}

WinogradLoops WinogradLoopsOf() {
  return {ToPoints<kPatch>, ToPoints<kFilter>, FromPoints<kTile>, FromPoints<kFilter>,
          ToPoints<kTile>};
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(WinogradLoopsOf);
HWY_EXPORT(ForwardTransformsOf);

bool SuitsWinograd(const WindowGeometry& geometry) {
  // With this limit on the channels, a block's points can be indexed by 32 bits.
  const auto suits = [](const Sweep& axis, int64_t channels) {
    return axis.size == WinogradLoops::kFilterSide && axis.stride == 1 && axis.dilation == 1 &&
           channels % WinogradLoops::kChannelUnit == 0 && channels <= 4096;
  };
  return !geometry.keeps_ties && suits(geometry.height, geometry.in_channels) &&
         suits(geometry.width, geometry.out_channels);
}

ForwardTransforms FindForwardTransforms(int tile_side) {
  return HWY_DYNAMIC_DISPATCH(ForwardTransformsOf)(tile_side);
}

WinogradLoops FindWinogradLoops() { return HWY_DYNAMIC_DISPATCH(WinogradLoopsOf)(); }

}  // namespace weir::cpu
#endif
