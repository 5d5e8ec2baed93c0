#include <algorithm>
#include <vector>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/attention_loops.h"
#include "weir/ops/geometry/loop_nest.h"

namespace weir::cpu {
namespace {

class RotaryKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:rotary";

  RotaryKernel(const Problem& problem, ThreadPool& pool)
      : pool_(pool),
        sizes_(problem.input(0).shape),
        turned_(problem.input(1).shape[3]),
        interleaved_(problem.params<bool>()),
        strides_(StridesOf(problem.input(1).shape, 4)),
        split_(
            SplitByBytes(pool, sizes_[0] * sizes_[1], 2 * sizes_[2] * sizes_[3] * sizeof(float))) {
    if (std::ranges::count(problem.expiring, 0) != 0) needs_.overwritten_input = 0;
  }

  Status Run(const KernelArgs& args) const override {
    const int64_t rows = sizes_[2], width = sizes_[3];
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      for (int64_t matrix = begin; matrix < end; ++matrix) {
        int64_t angles = matrix / sizes_[1] * strides_[0] + matrix % sizes_[1] * strides_[1];
        for (int64_t row = matrix * rows; row < (matrix + 1) * rows; ++row, angles += strides_[2]) {
          const float* x = args.input<float>(0) + row * width;
          float* y = args.output<float>(0) + row * width;
          loops_.rotate(x, args.input<float>(1) + angles, args.input<float>(2) + angles, turned_,
                        interleaved_, y);
          if (x != y) std::copy(x + turned_, x + width, y + turned_);
        }
      }
    });
    return {};
  }

 private:
  ThreadPool& pool_;
  const AttentionLoops loops_ = FindAttentionLoops(kFloat32);
  const Shape sizes_;
  const int64_t turned_;
  const bool interleaved_;
  const std::vector<int64_t> strides_;  // Of the tables.
  const WorkSplit split_;
};

constexpr CpuKernels kRotaryRows[] = {{"_Rotary", Offer<RotaryKernel>, false, {kFloat32}}};

}  // namespace

std::span<const CpuKernels> RotaryKernels() { return kRotaryRows; }

}  // namespace weir::cpu
