#include "weir/ops/cpu/conv/with_means.h"

#include <algorithm>

#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/tile_loops.h"

namespace weir::cpu {
namespace {

class WithMeansKernel final : public Kernel {
 public:
  static constexpr std::string_view kName = "weir:with_means";

  WithMeansKernel(const Problem& problem, ThreadPool& pool) : pool_(pool) {
    const Shape& shape = problem.input(0).shape;
    bands_ = Cut::AtMost(kBandPixels, shape[1] * shape[2], 1);
    sums_ = {shape[0], bands_.parts, shape[3], bands_.length};
    split_ = SplitByBytes(pool, shape[0] * bands_.parts, kBandPixels * shape[3] * sizeof(float));
    needs_.scratch_bytes = sums_.floats() * sizeof(float);
    if (!problem.expiring.empty()) needs_.overwritten_input = 0;
  }

  Status Run(const KernelArgs& args) const override {
    auto* sums = static_cast<float*>(args.scratch);
    const int64_t channels = sums_.channels;
    split_.Run(pool_, [&](int, int64_t begin, int64_t end) {
      std::fill(sums + begin * channels, sums + end * channels, 0.0F);
      for (int64_t i = begin; i < end; ++i) {
        const Stretch band = bands_[i % bands_.parts] + i / bands_.parts * sums_.pixels;
        const float* from = args.input<float>(0) + band.begin * channels;
        loops_.add_up({from, channels}, band.size(), channels, sums + i * channels);
        if (needs_.overwritten_input) continue;
        std::copy_n(from, band.size() * channels, args.output<float>(0) + band.begin * channels);
      }
    });
    sums_.ToMeans(sums, args.output<float>(1));
    return {};
  }

 private:
  static constexpr int64_t kBandPixels = 64;

  ThreadPool& pool_;
  const TileLoops loops_ = FindTileLoops();
  Cut bands_{};
  BandSums sums_{};
  WorkSplit split_;
};

}  // namespace

void BandSums::ToMeans(const float* sums, float* means) const {
  const int64_t count = images * channels;
  const TileLoops loops = FindTileLoops();
  std::fill_n(means, count, 0.0F);
  for (int64_t i = 0; i < images; ++i) {
    loops.add_up({sums + i * bands * channels, channels}, bands, channels, means + i * channels);
  }
  const auto divisor = static_cast<float>(pixels);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) means[i] /= divisor;
}

void OfferWithMeans(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  Offer<WithMeansKernel>(problem, pool, candidates);
}

}  // namespace weir::cpu
