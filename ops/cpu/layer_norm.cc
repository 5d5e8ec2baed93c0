// Layer norm, in three passes over a row while it is in L1.

#include <cmath>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/reduce_loops.h"
#include "weir/ops/cpu/simd_targets.h"
#include "weir/ops/transformer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/layer_norm.cc"
#include "hwy/foreach_target.h"
#include "weir/ops/cpu/sum-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weir::cpu::HWY_NAMESPACE {
namespace {

template <typename Term>
HWY_INLINE float MeanOver(size_t count, const Term& term) {
  const float sum = SumInBlocks(count, [&](size_t first, size_t size) HWY_ATTR {
    return SumOver<float>(size, [&](auto d, size_t i) HWY_ATTR { return term(d, first + i); });
  });
  return sum / static_cast<float>(count);
}

// `y` may be `x`, and the scale and the offset may be null.
HWY_FLATTEN void NormaliseRow(const float* x, const float* scale, const float* offset, float* y,
                              size_t count, LayerNormParams params) {
  // Elements are measured from the first. Otherwise the mean's rounding error would grow with the
  // mean, and dividing by a small spread would magnify it.
  const float origin = params.centred ? x[0] : 0;
  const auto element = [=](auto d, size_t i)
                           HWY_ATTR { return hn::LoadU(d, x + i) - hn::Set(d, origin); };
  const float mean = params.centred ? MeanOver(count, element) : 0;
  const auto square = [=](auto d, size_t i) HWY_ATTR {
    const auto deviation = element(d, i) - hn::Set(d, mean);
    return deviation * deviation;
  };
  const float inverse = 1 / std::sqrt(MeanOver(count, square) + params.epsilon);
  ForEachVector<float>(count, [=](auto d, size_t i) HWY_ATTR {
    auto v = (element(d, i) - hn::Set(d, mean)) * hn::Set(d, inverse);
    if (scale != nullptr) v *= hn::LoadU(d, scale + i);
    if (offset != nullptr) v += hn::LoadU(d, offset + i);
    hn::StoreU(v, d, y + i);
  });
}

}  // namespace
}  // namespace weir::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::cpu {
namespace {

HWY_EXPORT(NormaliseRow);

class LayerNormKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:layer_norm";

  LayerNormKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        params_(problem.params<LayerNormParams>()),
        num_inputs_(problem.num_inputs),
        columns_(problem.input(0).shape.sizes().back()),
        split_(SplitByBytes(pool, problem.input(0).shape.num_elements() / columns_,
                            3 * columns_ * sizeof(float))) {
    if (std::ranges::count(problem.expiring, 0) != 0) needs_.overwritten_input = 0;
  }

  Status Run(const KernelArgs& args) const override {
    const auto optional = [&](int i) { return i < num_inputs_ ? args.input<float>(i) : nullptr; };
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      for (int64_t first = begin * columns_; first < end * columns_; first += columns_) {
        loop_(args.input<float>(0) + first, optional(1), optional(2), args.output<float>(0) + first,
              columns_, params_);
      }
    });
    return {};
  }

 private:
  ThreadPool& pool_;
  decltype(&HWY_STATIC_DISPATCH(NormaliseRow)) loop_ = HWY_DYNAMIC_POINTER(NormaliseRow);
  LayerNormParams params_;
  int num_inputs_;
  int64_t columns_;
  WorkSplit split_;
};

constexpr CpuKernels kRows[] = {{"_LayerNorm", Offer<LayerNormKernel>}};

}  // namespace
}  // namespace weir::cpu

namespace weir {

std::span<const CpuKernels> LayerNormKernels() { return cpu::kRows; }

}  // namespace weir
#endif
