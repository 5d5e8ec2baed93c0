#include "weir/ops/cpu/simd/reduce_loops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/reduce_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

struct SumOf {
  template <typename T>
  static constexpr T kIdentity = 0;
  static HWY_INLINE auto Combine(auto a, auto b) { return hn::Add(a, b); }
};

struct ProductOf {
  template <typename T>
  static constexpr T kIdentity = 1;
  static HWY_INLINE auto Combine(auto a, auto b) { return hn::Mul(a, b); }
};

struct AllOf {
  template <typename T>
  static constexpr T kIdentity = 1;
  static HWY_INLINE auto Combine(auto a, auto b) { return hn::And(a, b); }
};

struct MaxOf {
  template <typename T, typename Limits = std::numeric_limits<T>>
  static constexpr T kIdentity = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static HWY_INLINE auto Combine(auto a, auto b) { return Maximum(a, b); }
};

// For a caller that will meet any NaN by itself.
struct MaxOfNumbers : MaxOf {
  static HWY_INLINE auto Combine(auto a, auto b) { return hn::Max(a, b); }
};

struct MinOf {
  template <typename T, typename Limits = std::numeric_limits<T>>
  static constexpr T kIdentity = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static HWY_INLINE auto Combine(auto a, auto b) { return Minimum(a, b); }
};

template <typename Op, typename D>
HWY_INLINE hn::TFromD<D> CombineLanes(D /*d*/, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(D()) == 1) {
    return hn::GetLane(v);
  } else {
    const hn::Half<D> half;
    return CombineLanes<Op>(half, Op::Combine(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

// Combines `count` vectors that lie `stride` elements apart. Four chains hide the op's latency.
template <typename Op, typename D, typename T>
HWY_INLINE hn::Vec<D> CombineVectors(D d, const T* x, size_t count, size_t stride) {
  auto a = hn::Set(d, Op::template kIdentity<T>), b = a, c = a, e = a;
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    a = Op::Combine(a, hn::LoadU(d, x + i * stride));
    b = Op::Combine(b, hn::LoadU(d, x + (i + 1) * stride));
    c = Op::Combine(c, hn::LoadU(d, x + (i + 2) * stride));
    e = Op::Combine(e, hn::LoadU(d, x + (i + 3) * stride));
  }
  for (; i < count; ++i) a = Op::Combine(a, hn::LoadU(d, x + i * stride));
  return Op::Combine(Op::Combine(a, b), Op::Combine(c, e));
}

template <typename Op, typename T>
HWY_INLINE T ReduceRow(const T* x, size_t count) {
  const hn::ScalableTag<T> d;
  const hn::CappedTag<T, 1> lane;
  const size_t vectors = count / hn::Lanes(d);
  const T most = CombineLanes<Op>(d, CombineVectors<Op>(d, x, vectors, hn::Lanes(d)));
  auto total = hn::Set(lane, most);
  for (size_t i = vectors * hn::Lanes(d); i < count; ++i) {
    total = Op::Combine(total, hn::LoadU(lane, x + i));
  }
  return hn::GetLane(total);
}

// A band of rows is read a column at a time. If it is small, memory still sees one stream, and its
// lines stay in L1 even when the rows are a power of two apart and so share one 8-way set.
constexpr size_t RowsInBand(size_t row_bytes) { return std::max<size_t>(8, 2048 / row_bytes); }

template <typename Op>
struct Reduce {
  template <typename T>
  static void EachRow(const void* x, void* y, size_t rows, size_t columns) {
    for (size_t row = 0; row < rows; ++row) {
      static_cast<T*>(y)[row] = ReduceRow<Op>(static_cast<const T*>(x) + row * columns, columns);
    }
  }

  template <typename T>
  static void EachColumn(const void* x, void* result, size_t rows, size_t columns, size_t stride) {
    const size_t band = RowsInBand(stride * sizeof(T));
    T* y = static_cast<T*>(result);
    std::fill_n(y, columns, Op::template kIdentity<T>);
    for (size_t row = 0; row < rows; row += band) {
      const T* first = static_cast<const T*>(x) + row * stride;
      const size_t height = std::min(band, rows - row);
      ForEachVector<T>(columns, [=](auto d, size_t i) HWY_ATTR {
        const auto part = CombineVectors<Op>(d, first + i, height, stride);
        hn::StoreU(Op::Combine(hn::LoadU(d, y + i), part), d, y + i);
      });
    }
  }

  template <typename T>
  static ReduceLoops For() {
    return {&EachRow<T>, &EachColumn<T>};
  }
};

struct WideSum {
  // Like CombineVectors. `d` is for the sums.
  template <typename D>
  static HWY_INLINE hn::Vec<D> AddVectors(D d, const float* x, size_t count, size_t stride) {
    const auto term = [=](size_t i) HWY_ATTR {
      return hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, D>(), x + i * stride));
    };
    auto a = hn::Zero(d), b = a, c = a, e = a;
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
      a += term(i), b += term(i + 1), c += term(i + 2), e += term(i + 3);
    }
    for (; i < count; ++i) a += term(i);
    return (a + b) + (c + e);
  }

  static void EachRow(const void* matrix, void* y, size_t rows, size_t columns) {
    const hn::ScalableTag<double> d;
    const size_t vectors = columns / hn::Lanes(d);
    const auto* x = static_cast<const float*>(matrix);
    for (size_t row = 0; row < rows; ++row, x += columns) {
      const double most = hn::ReduceSum(d, AddVectors(d, x, vectors, hn::Lanes(d)));
      static_cast<double*>(y)[row] = std::accumulate(x + vectors * hn::Lanes(d), x + columns, most);
    }
  }

  static void EachColumn(const void* x, void* result, size_t rows, size_t columns, size_t stride) {
    const size_t band = RowsInBand(stride * sizeof(float));
    auto* y = static_cast<double*>(result);
    std::fill_n(y, columns, 0.0);
    for (size_t row = 0; row < rows; row += band) {
      const float* first = static_cast<const float*>(x) + row * stride;
      const size_t height = std::min(band, rows - row);
      ForEachVector<double>(columns, [=](auto d, size_t i) HWY_ATTR {
        hn::StoreU(hn::LoadU(d, y + i) + AddVectors(d, first + i, height, stride), d, y + i);
      });
    }
  }
};

struct LogSoftmax {
  template <typename T>
  static void Run(const void* logits, void* result, size_t rows, size_t columns) {
    const T* x = static_cast<const T*>(logits);
    T* y = static_cast<T*>(result);
    const hn::ScalableTag<T> d;
    for (size_t row = 0; row < rows; ++row, x += columns, y += columns) {
      const T largest = ReduceRow<MaxOf>(x, columns);
      const auto sum = [=](size_t first, size_t size) HWY_ATTR {
        auto sums = hn::Zero(d);
        for (size_t i = first; i < first + size; i += hn::Lanes(d)) {
          const auto some = hn::LoadNOr(hn::Neg(hn::Inf(d)), d, x + i, first + size - i);
          sums += Exponential(d, some - hn::Set(d, largest));
        }
        return hn::ReduceSum(d, sums);
      };
      const T log_sum = std::log(SumInBlocks(columns, sum));
      // Adding the two terms first would round the small one away.
      ForEachVector<T>(columns, [=](auto lanes, size_t i) HWY_ATTR {
        const auto shifted = hn::LoadU(lanes, x + i) - hn::Set(lanes, largest);
        hn::StoreU(shifted - hn::Set(lanes, log_sum), lanes, y + i);
      });
    }
  }

  template <typename T>
  static RowLoop For() {
    return &Run<T>;
  }
};

struct Softmax {
  // Each pass waits for the result of the one before, so short rows go through them together.
  static constexpr size_t kMostRows = 8;
  static constexpr size_t kMostElements = 2048;

  template <typename T>
  static void RunTogether(const T* x, T* y, size_t rows, size_t columns) {
    std::array<T, kMostRows> largest, scales;  // Taking the largest off prevents overflow.
    for (size_t r = 0; r < rows; ++r)
      largest[r] = ReduceRow<MaxOfNumbers>(x + r * columns, columns);
    for (size_t r = 0; r < rows; ++r) {
      ForEachPiece<T>(columns, [=, most = largest[r], first = r * columns](auto d,
                                                                           size_t i) HWY_ATTR {
        hn::StoreU(ExpMinus(d, hn::Set(d, most) - hn::LoadU(d, x + first + i)), d, y + first + i);
      });
    }
    for (size_t r = 0; r < rows; ++r) {
      const auto sum = [row = y + r * columns](size_t first, size_t size)
                           HWY_ATTR { return ReduceRow<SumOf>(row + first, size); };
      scales[r] = 1 / SumInBlocks(columns, sum);
    }
    for (size_t r = 0; r < rows; ++r) {
      ForEachPiece<T>(columns,
                      [scale = scales[r], row = y + r * columns](auto d, size_t i) HWY_ATTR {
                        hn::StoreU(hn::LoadU(d, row + i) * hn::Set(d, scale), d, row + i);
                      });
    }
  }

  template <typename T>
  HWY_FLATTEN static void Run(const void* x, void* y, size_t rows, size_t columns) {
    const size_t together = std::clamp<size_t>(kMostElements / (columns + 1), 1, kMostRows);
    for (size_t row = 0; row < rows; row += together) {
      RunTogether(static_cast<const T*>(x) + row * columns, static_cast<T*>(y) + row * columns,
                  std::min(together, rows - row), columns);
    }
  }

  template <typename T>
  static RowLoop For() {
    return &Run<T>;
  }
};

ReduceLoops ReduceLoopsOf(std::string_view op, DType dtype) {
  static constexpr DTypeSet kBytes = {kUInt8};
  if (op == "All") return Instantiate<kBytes, Reduce<AllOf>>(kUInt8);
  if (op == "Any") return Instantiate<kNumbers, Reduce<MaxOf>>(kUInt8);
  if (op == "Prod") return Instantiate<kNumbers, Reduce<ProductOf>>(dtype);
  if (op == "Max") return Instantiate<kNumbers, Reduce<MaxOf>>(dtype);
  if (op == "Min") return Instantiate<kNumbers, Reduce<MinOf>>(dtype);
  if (op == "Sum") return Instantiate<kNumbers, Reduce<SumOf>>(dtype);
  return {};
}

ReduceLoops WideSumLoops() { return {&WideSum::EachRow, &WideSum::EachColumn}; }

RowLoop SoftmaxLoopOf(DType dtype, bool logarithm) {
  return logarithm ? Instantiate<kFloats, LogSoftmax>(dtype) : Instantiate<kFloats, Softmax>(dtype);
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(ReduceLoopsOf);
HWY_EXPORT(WideSumLoops);
HWY_EXPORT(SoftmaxLoopOf);

ReduceLoops FindReduceLoops(std::string_view op, DType dtype) {
  return WEIR_DISPATCH(ReduceLoopsOf, dtype)(op, dtype);
}

ReduceLoops FindWideSumLoops() { return HWY_DYNAMIC_DISPATCH(WideSumLoops)(); }

RowLoop FindSoftmaxLoop(DType dtype, bool logarithm) {
  return WEIR_DISPATCH(SoftmaxLoopOf, dtype)(dtype, logarithm);
}

}  // namespace weir::cpu
#endif
