#include <algorithm>
#include <array>

#include "weir/core/errors.h"
#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/gemm/pieces.h"
#include "weir/ops/cpu/nn/attention_bands.h"
#include "weir/ops/cpu/own_kernel.h"

namespace weir::cpu {
namespace {

class AttentionKernel final : public BandedAttention {
 public:
  static constexpr std::string_view kName = "weir:attention";

  AttentionKernel(const Problem& problem, ThreadPool& pool)
      : BandedAttention(problem, BandRows(problem)), pool_(pool) {}

  Status Prepare(const Problem& /*problem*/) {
    WEIR_RETURN_IF_ERROR(CheckSizes());
    const int64_t band_rows = Ceiling(queries_, bands_);
    const int64_t padded_keys = loops_.PackedSize(1, keys_);
    const int64_t work = band_rows * padded_keys * (depth_ + columns_) + 1;
    split_ = WorkSplit(pool_, heads() * bands_, kGrainWork / work + 1);
    scratch_floats_ = (depth_ + band_rows) * padded_keys + loops_.PackedSize(keys_, columns_);
    needs_.scratch_bytes = split_.parts() * scratch_floats_ * sizeof(float);
    return {};
  }

  Status Run(const KernelArgs& args) const override {
    Pieces::Share(pool_, split_.parts(), heads() * bands_, [&](int part, Pieces& pieces) {
      float* const for_keys = static_cast<float*>(args.scratch) + part * scratch_floats_;
      float* const for_values = for_keys + loops_.PackedSize(depth_, keys_);
      float* const scores = for_values + loops_.PackedSize(keys_, columns_);
      Panels keys{}, values{};
      for (int64_t packed = -1; const std::optional<int64_t> piece = pieces.Next();) {
        const int64_t head = *piece / bands_, number = *piece % bands_;
        if (std::exchange(packed, head) != head) {
          keys = Pack(Factor(args, kKeys, head), depth_, keys_, for_keys, scale_);
          values = Pack(Factor(args, kValues, head), keys_, columns_, for_values);
        }
        std::array<float, kMostRows> factors;
        const Band band = Weigh(args, head, number, keys, scores, factors.data());
        const Strided<float> results = result_.At(args.output<float>(0), sizes_, head, band.first);
        loops_.multiply({scores, Rows(band.rows, band.stride).offsets(), InOrder(band.keys), true},
                        values, {}, results);
        row_loops_.scale_rows(results, band.rows, columns_, factors.data());
      }
    });
    return {};
  }

 private:
  // With up to 256 keys, the scores stay in L1.
  static int64_t BandRows(const Problem& problem) {
    return AttentionGeometry(problem).keys <= kMostRows ? kMostRows : 24;
  }

  ThreadPool& pool_;
  WorkSplit split_;
  int64_t scratch_floats_ = 0;  // For each thread.
};

constexpr CpuKernels kAttentionRows[] = {
    {"_Attention", OfferPrepared<AttentionKernel>, false, {kFloat32, kBool}}};

}  // namespace

std::span<const CpuKernels> AttentionKernels() { return kAttentionRows; }

}  // namespace weir::cpu
