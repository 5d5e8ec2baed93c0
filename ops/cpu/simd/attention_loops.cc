#include "weir/ops/cpu/simd/attention_loops.h"

#include <algorithm>
#include <limits>

#include "weir/core/half.h"
#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/attention_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/bytes-inl.h"
#include "weir/ops/cpu/simd/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadCached(D d, const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(d, from);
  } else {
    return LoadFloat16(d, from);
  }
}

template <typename T, int kRows = kFewQueries>
HWY_FLATTEN void Score(const float* queries, int64_t rows, const void* keys, int64_t count,
                       int64_t depth, Strided<float> scores) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return Score<T, kRows - 1>(queries, rows, keys, count, depth, scores);
  }
  const int64_t whole = depth - depth % kLanes;
  const T* key = static_cast<const T*>(keys);
  for (int64_t k = 0; k < count; ++k, key += depth) {
    Floats sums[kRows];
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) sums[i] = hn::Zero(df);
    for (int64_t j = 0; j < whole; j += kLanes) {
      FetchAhead(key + j, 1);
      const Floats part = LoadCached(df, key + j);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i)
        sums[i] = hn::MulAdd(hn::LoadU(df, queries + i * depth + j), part, sums[i]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i)
      scores.data[i * scores.row_stride + k] = hn::ReduceSum(df, sums[i]);
    for (int64_t j = whole; j < depth; ++j) {
      for (int i = 0; i < kRows; ++i)
        scores.data[i * scores.row_stride + k] +=
            queries[i * depth + j] * static_cast<float>(key[j]);
    }
  }
}

// For kVectors vectors of each value.
template <int kRows, int kVectors, typename D, typename T>
HWY_INLINE void WeighPart(D d, Strided<const float> weights, const T* value, int64_t count,
                          int64_t width, float* to) {
  constexpr int64_t kSize = hn::MaxLanes(D());
  hn::Vec<D> sums[kRows * kVectors];
#pragma GCC unroll 16
  for (int n = 0; n < kRows * kVectors; ++n)
    sums[n] = hn::LoadU(d, to + n % kRows * width + n / kRows * kSize);
  for (int64_t k = 0; k < count; ++k, value += width) {
    FetchAhead(value, kVectors * kSize * sizeof(T));
#pragma GCC unroll 16
    for (int n = 0; n < kRows * kVectors; ++n) {
      sums[n] = hn::MulAdd(hn::Set(d, weights.data[n % kRows * weights.row_stride + k]),
                           LoadCached(d, value + n / kRows * kSize), sums[n]);
    }
  }
#pragma GCC unroll 16
  for (int n = 0; n < kRows * kVectors; ++n)
    hn::StoreU(sums[n], d, to + n % kRows * width + n / kRows * kSize);
}

template <typename T, int kRows = kFewQueries>
HWY_FLATTEN void Weigh(Strided<const float> weights, int64_t rows, const void* values,
                       int64_t count, int64_t width, float* sums) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return Weigh<T, kRows - 1>(weights, rows, values, count, width, sums);
  }
  constexpr int kVectors = HWY_TARGET <= HWY_AVX3 || kRows < 4 ? 4 : 2;
  const T* first = static_cast<const T*>(values);
  int64_t j = 0;
  for (; j + kVectors * kLanes <= width; j += kVectors * kLanes)
    WeighPart<kRows, kVectors>(df, weights, first + j, count, width, sums + j);
  ForEachVector<float>(width - j, [&](auto d, size_t i) HWY_ATTR {
    WeighPart<kRows, 1>(d, weights, first + j + i, count, width, sums + j + i);
  });
}

// The greatest score starts as the lowest finite one, so that a block of masked keys weighs
// nothing.
HWY_FLATTEN void SoftenRow(float* scores, int64_t count, float& most, float& total, float* sums,
                           int64_t width) {
  const int64_t padded = RoundedUp(count, kLanes);
  std::fill(scores + count, scores + padded, -std::numeric_limits<float>::infinity());
  Floats top = hn::Set(df, most), sum = hn::Zero(df);
  for (int64_t k = 0; k < padded; k += kLanes) top = hn::Max(hn::LoadU(df, scores + k), top);
  top = hn::MaxOfLanes(df, top);
  for (int64_t k = 0; k < padded; k += kLanes) {
    const Floats weights = ExpMinus(df, top - hn::LoadU(df, scores + k));
    hn::StoreU(weights, df, scores + k);
    sum += weights;
  }
  const float factor = hn::GetLane(ExpMinus(df, top - hn::Set(df, most)));
  most = hn::GetLane(top);
  total = total * factor + hn::ReduceSum(df, sum);
  ForEachVector<float>(width, [&](auto d, size_t j) HWY_ATTR {
    hn::StoreU(hn::LoadU(d, sums + j) * hn::Set(d, factor), d, sums + j);
  });
}

HWY_FLATTEN void SoftenTile(const ScoreTile& tile) {
  const auto [scores, keys, columns, bias, begins, ends, most, totals, sums, width] = tile;
  for (int64_t j = 0; j < columns; j += kLanes) {
    float* const first = scores + j;
    for (int64_t k = 0; bias != nullptr && k < keys; ++k)
      hn::Store(hn::Load(df, first + k * kTileQueries) + hn::Set(df, bias[k]), df,
                first + k * kTileQueries);
    for (int64_t k = 0; ends != nullptr && k < keys; ++k) {
      const Floats place = hn::Set(df, static_cast<float>(k));
      const auto seen =
          hn::And(hn::Ge(place, hn::Load(df, begins + j)), hn::Lt(place, hn::Load(df, ends + j)));
      hn::Store(hn::IfThenElse(seen, hn::Load(df, first + k * kTileQueries), hn::Neg(hn::Inf(df))),
                df, first + k * kTileQueries);
    }
    const Floats before = hn::Load(df, most + j);
    Floats top = before, sum = hn::Zero(df);
    for (int64_t k = 0; k < keys; ++k) top = hn::Max(hn::Load(df, first + k * kTileQueries), top);
#pragma GCC unroll 2
    for (int64_t k = 0; k < keys; ++k) {
      const Floats weights = ExpMinus(df, top - hn::Load(df, first + k * kTileQueries));
      hn::Store(weights, df, first + k * kTileQueries);
      sum += weights;
    }
    const Floats factor = ExpMinus(df, top - before);
    hn::Store(top, df, most + j);
    hn::Store(hn::MulAdd(hn::Load(df, totals + j), factor, sum), df, totals + j);
    if (hn::AllTrue(df, hn::Eq(top, before))) continue;
    for (float* row = sums + j; row < sums + width * kTileQueries; row += kTileQueries)
      hn::Store(hn::Load(df, row) * factor, df, row);
  }
}

// Each pass waits for the result of the one before, so rows go through them together.
template <int kRows = 4>
HWY_FLATTEN void Exponentiate(Strided<float> scores, int64_t rows, int64_t keys, float* factors) {
  const int64_t last = (keys - 1) / kLanes * kLanes;
  const auto inside = hn::FirstN(df, keys - last);
  for (; rows >= kRows; rows -= kRows, scores = scores.From(kRows, 0), factors += kRows) {
    const auto each = [&](const auto& visit) HWY_ATTR {
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) visit(i, scores.data + i * scores.row_stride);
    };
    Floats tops[kRows], sums[kRows];
    each([&](int i, float* row) HWY_ATTR {
      tops[i] = hn::IfThenElse(inside, hn::LoadU(df, row + last), hn::Neg(hn::Inf(df)));
      hn::StoreU(tops[i], df, row + last);
      sums[i] = hn::Zero(df);
    });
    // A NaN may or may not become the top. Either way it reaches the sum.
    for (int64_t k = 0; k < last; k += kLanes)
      each([&](int i, float* row) HWY_ATTR { tops[i] = hn::Max(tops[i], hn::LoadU(df, row + k)); });
    each([&](int i, float*) HWY_ATTR { tops[i] = hn::MaxOfLanes(df, tops[i]); });
    for (int64_t k = 0; k <= last; k += kLanes) {
      each([&](int i, float* row) HWY_ATTR {
        const Floats weights = ExpMinus(df, tops[i] - hn::LoadU(df, row + k));
        hn::StoreU(weights, df, row + k);
        sums[i] += weights;
      });
    }
    each([&](int i, float*) HWY_ATTR { factors[i] = 1 / hn::ReduceSum(df, sums[i]); });
  }
  if constexpr (kRows > 1) Exponentiate<1>(scores, rows, keys, factors);
}

HWY_FLATTEN void ScaleRows(Strided<float> matrix, int64_t rows, int64_t columns,
                           const float* factors) {
  for (int64_t i = 0; i < rows; ++i) {
    ForEachPiece<float>(
        columns, [row = matrix.From(i, 0).data, factor = factors[i]](auto d, size_t j) HWY_ATTR {
          hn::StoreU(hn::LoadU(d, row + j) * hn::Set(d, factor), d, row + j);
        });
  }
}

HWY_FLATTEN void Rotate(const float* x, const float* cos, const float* sin, int64_t count,
                        bool interleaved, float* y) {
  const int64_t half = count / 2;
  ForEachVector<float>(half, [=](auto d, size_t i) HWY_ATTR {
    using V = hn::Vec<decltype(d)>;
    const auto load = [&](const float* row, V& first, V& second) HWY_ATTR {
      if (interleaved) return hn::LoadInterleaved2(d, row + 2 * i, first, second);
      first = hn::LoadU(d, row + i);
      second = hn::LoadU(d, row + half + i);
    };
    V a, b, cos_a, cos_b, sin_a, sin_b;
    load(x, a, b);
    load(cos, cos_a, cos_b);
    load(sin, sin_a, sin_b);
    const V first = hn::NegMulAdd(b, sin_a, a * cos_a), second = hn::MulAdd(a, sin_b, b * cos_b);
    if (interleaved) return hn::StoreInterleaved2(first, second, d, y + 2 * i);
    hn::StoreU(first, d, y + i);
    hn::StoreU(second, d, y + half + i);
  });
}

AttentionLoops AttentionLoopsOf(DType cache) {
  if (cache == kFloat16)
    return {Score<Float16>, Weigh<Float16>, SoftenRow, SoftenTile,
            Exponentiate<>, ScaleRows,      Rotate};
  return {Score<float>, Weigh<float>, SoftenRow, SoftenTile, Exponentiate<>, ScaleRows, Rotate};
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(AttentionLoopsOf);

AttentionLoops FindAttentionLoops(DType cache) {
  return HWY_DYNAMIC_DISPATCH(AttentionLoopsOf)(cache);
}

}  // namespace weir::cpu
#endif
