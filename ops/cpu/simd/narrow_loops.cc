#include "weir/ops/cpu/simd/narrow_loops.h"

#include <algorithm>

#include "weir/ops/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd/narrow_loops.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> d;
constexpr int64_t kLanes = hn::MaxLanes(d);

// Rows are taken together, so that they share the weights and none waits for its own sums.
constexpr int kRows = 4;

template <int kColumns>
HWY_FLATTEN void MultiplyNarrow(const Runs& a, const float* b, const TileEpilogue& epilogue,
                                Strided<float> c) {
  const int64_t length = a.elements.size(), depth = a.count * length,
                whole = length / kLanes * kLanes;
  // A last vector overlaps the one before it.
  const auto seen = hn::FirstN(d, kLanes - (length - whole));
  for (int64_t first = 0; first < a.rows; first += kRows) {
    hn::Vec<decltype(d)> sums[kRows * kColumns];
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::Zero(d);
    for (int64_t run = 0; run < a.count; ++run) {
      const float* rows[kRows];
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i)
        rows[i] = a.starts[run * a.rows + std::min(first + i, a.rows - 1)] + a.elements.begin;
      const auto add_products = [&](int64_t k, bool overlaps) HWY_ATTR {
#pragma GCC unroll 12
        for (int n = 0; n < kRows * kColumns; ++n) {
          const auto sum =
              hn::MulAdd(hn::LoadU(d, rows[n / kColumns] + k),
                         hn::LoadU(d, b + n % kColumns * depth + run * length + k), sums[n]);
          sums[n] = overlaps ? hn::IfThenElse(seen, sums[n], sum) : sum;
        }
      };
      for (int64_t k = 0; k < whole; k += kLanes) add_products(k, false);
      if (whole < length) add_products(length - kLanes, true);
    }
#pragma GCC unroll 12
    for (int n = 0; n < kRows * kColumns; ++n) {
      const int64_t i = first + n / kColumns, j = n % kColumns;
      if (i >= a.rows) break;
      float sum = hn::ReduceSum(d, sums[n]);
      if (epilogue.bias != nullptr) sum += epilogue.bias[j];
      if (epilogue.term.data != nullptr)
        sum += epilogue.term.data[i * epilogue.term.row_stride + j];
      c.data[i * c.row_stride + j] = std::clamp(sum, epilogue.low, epilogue.high);
    }
  }
}

NarrowLoop NarrowLoopOf(int64_t run_length, int64_t columns) {
  constexpr NarrowLoop kLoops[kMostNarrowColumns] = {MultiplyNarrow<1>, MultiplyNarrow<2>,
                                                     MultiplyNarrow<3>};
  return run_length >= kLanes && columns <= kMostNarrowColumns ? kLoops[columns - 1] : nullptr;
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {

HWY_EXPORT(NarrowLoopOf);

NarrowLoop FindNarrowLoop(int64_t run_length, int64_t columns) {
  return HWY_DYNAMIC_DISPATCH(NarrowLoopOf)(run_length, columns);
}

}  // namespace weir::cpu
#endif
