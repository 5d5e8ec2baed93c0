#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/layer_norm_loops.h"
#include "weir/ops/cpu/simd/slope_loops.h"
#include "weir/ops/fused/transformer.h"

namespace weir::cpu {
namespace {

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
              columns_, params_.epsilon, params_.centred);
      }
    });
    return {};
  }

 private:
  ThreadPool& pool_;
  LayerNormLoop loop_ = FindLayerNormLoop();
  LayerNormParams params_;
  int num_inputs_;
  int64_t columns_;
  WorkSplit split_;
};

std::unique_ptr<Kernel> MakeLayerNormGradient(const Problem& problem, ThreadPool& pool) {
  const LayerNormParams params = problem.params<LayerNormParams>();
  const Shape& shape = problem.input(0).shape;
  const int64_t columns = shape.sizes().back();
  const WorkSplit split =
      SplitByBytes(pool, shape.num_elements() / columns, 5 * columns * sizeof(float));
  return KernelOf([=, &pool, loop = FindSlopeLoops().layer_norm](const KernelArgs& args) {
    split.Run(pool, [&](int, int64_t begin, int64_t end) {
      for (int64_t first = begin * columns; first < end * columns; first += columns) {
        loop(args.input<float>(0) + first, args.input<float>(1) + first,
             args.output<float>(0) + first, columns, params.epsilon, params.centred);
      }
    });
    return Status();
  });
}

constexpr CpuKernels kLayerNormRows[] = {
    {"_LayerNormGrad", OfferMade<MakeLayerNormGradient>, false, {kFloat32}},
    {"WeirLayerNorm", Offer<LayerNormKernel>, false, {kFloat32}}};

}  // namespace

std::span<const CpuKernels> LayerNormKernels() { return kLayerNormRows; }

}  // namespace weir::cpu
