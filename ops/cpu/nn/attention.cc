#include <algorithm>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/nn/attention_bands.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

class AttentionKernel final : public BandedAttention {
 public:
  static constexpr std::string_view kName = "weir:attention";

  AttentionKernel(const Problem& problem, ThreadPool& pool)
      : BandedAttention(problem, kBandRows), pool_(pool) {}

  Status Prepare(const Problem& /*problem*/) {
    WEIR_RETURN_IF_ERROR(CheckSizes());
    const int64_t padded_keys = loops_.PackedSize(1, keys_);
    const int64_t work = std::min(queries_, kBandRows) * padded_keys * (depth_ + columns_) + 1;
    split_ = WorkSplit(pool_, heads() * bands_, kGrainWork / work + 1);
    scratch_floats_ = (depth_ + kBandRows) * padded_keys + loops_.PackedSize(keys_, columns_);
    needs_.scratch_bytes = split_.parts() * scratch_floats_ * sizeof(float);
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    split_.Run(pool_, [&](int part, int64_t begin, int64_t end) {
      float* const for_keys = static_cast<float*>(args.scratch) + part * scratch_floats_;
      float* const for_values = for_keys + loops_.PackedSize(depth_, keys_);
      float* const scores = for_values + loops_.PackedSize(keys_, columns_);
      Panels keys{}, values{};
      for (int64_t task = begin; task < end; ++task) {
        const int64_t head = task / bands_, number = task % bands_;
        if (task == begin || number == 0) {
          keys = Pack(Factor(args, kKeys, head), depth_, keys_, for_keys, scale_);
          values = Pack(Factor(args, kValues, head), keys_, columns_, for_values);
        }
        const Band band = Weigh(args, head, number, keys, scores);
        loops_.multiply({scores, Rows(band.rows, band.keys).offsets(), InOrder(band.keys), true},
                        values, {}, result_.At(args.output<float>(0), sizes_, head, band.first));
      }
    });
    return {};
  }

 private:
  static constexpr int64_t kBandRows = 24;  // With up to 256 keys, their scores stay in L1.

  ThreadPool& pool_;
  WorkSplit split_;
  int64_t scratch_floats_ = 0;  // For each thread.
};

constexpr CpuKernels kAttentionRows[] = {
    {"_Attention", OfferPrepared<AttentionKernel>, false, {kFloat32, kBool}}};

}  // namespace

std::span<const CpuKernels> AttentionKernels() { return kAttentionRows; }

}  // namespace weir::cpu
