#include "weir/ops/cuda/gemm_settings.h"

#include <algorithm>

#include "absl/strings/str_format.h"

namespace weir::cuda {
namespace {

// Each costs a second or two to compile, and a larger choice gained under 2%. Smaller tiles are cut
// into more slices, so that a block still has four or eight warps.
// clang-format off
constexpr Tiling kFloat32Tilings[] = {
  // thread  warps  slices  depth  stages  resident
    {8, 8,   4, 1,  1,      16,    3,      3},  // 128 x 64
    {8, 4,   4, 1,  1,      16,    3,      4},  // 128 x 32
    {8, 8,   2, 1,  2,      32,    3,      3},  //  64 x 64
    {8, 4,   2, 2,  1,      16,    4,      4},  //  64 x 64
    {8, 4,   2, 1,  2,      32,    3,      4},  //  64 x 32
    {8, 4,   1, 2,  4,      64,    3,      2},  //  32 x 64
    {8, 4,   1, 1,  8,      64,    4,      2},  //  32 x 32
    {4, 4,   1, 1,  8,      64,    4,      3},  //  16 x 32
    {1, 4,   1, 1,  8,      128,   4,      3},  //   4 x 32
};
constexpr Tiling kTensorFloatTilings[] = {
    {8, 8,   4, 1,  1,      32,    3,      3},  // 128 x 64
    {8, 4,   4, 1,  1,      16,    4,      4},  // 128 x 32
    {8, 4,   2, 2,  1,      32,    3,      4},  //  64 x 64
    {8, 4,   1, 2,  4,      64,    4,      2},  //  32 x 64
    {8, 4,   1, 1,  4,      64,    4,      3},  //  32 x 32
    {4, 4,   1, 1,  4,      64,    4,      4},  //  16 x 32
};
constexpr Tiling kHalfTilings[] = {
    {16, 8,  2, 2,  1,      32,    4,      2},  // 128 x 128
    {8, 8,   4, 1,  1,      32,    4,      3},  // 128 x 64
    {8, 4,   4, 1,  1,      32,    4,      4},  // 128 x 32
    {8, 4,   2, 2,  1,      64,    3,      4},  //  64 x 64
    {8, 4,   1, 2,  2,      64,    4,      4},  //  32 x 64
    {8, 4,   1, 1,  4,      128,   3,      3},  //  32 x 32
    {4, 4,   1, 1,  4,      128,   4,      3},  //  16 x 32
};
// clang-format on

constexpr int kGemmSettingsRows[] = {4, 16, 32, 64, 128};
constexpr int kColumns[] = {32, 64};
constexpr int kDepths[] = {16, 32, 64, 128};
constexpr int kSplits[] = {1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32};
constexpr TuningParameter kParameters[] = {
    {"rows", kGemmSettingsRows}, {"columns", kColumns}, {"depth", kDepths}, {"splits", kSplits}};
constexpr SearchSpace kSpace = {"weir:gemm", 1, kParameters};

// Cycles of one multiprocessor, fitted on Hopper to sweeps over random shapes.
struct Costs {
  double product;  // For each multiplication.
  double operand;  // For each element that is copied to shared memory.
  double sum;      // For each sum that passes through shared memory at the end.
  double step;     // The wait in each step, which resident blocks share.
  double store;    // The wait for each output of a thread, likewise.
  double split;    // For blocks to meet at all.
  double partial;  // For each partial sum that goes through global memory.
};

// Those of halves are not fitted: they are TensorFloat-32's, scaled by the instructions' rates.
constexpr Costs kHalfCosts = {0.0008, 0.008, 0.170, 500, 89, 4900, 0.12};
constexpr Costs kCosts[] = {  // By Math.
    {0.0060, 0.086, 0.051, 840, 130, 5000, 0.17},
    {0.0032, 0.016, 0.170, 670, 89, 4900, 0.12},
    kHalfCosts,
    kHalfCosts};

// The time of the busiest multiprocessor.
double EstimateCycles(const Product& product, const GemmSettings& settings, int multiprocessors) {
  const auto& [t, splits] = settings;
  const Costs& costs = kCosts[static_cast<int>(product.math)];
  const int blocks = CeilDiv(CountTiles(product, t) * splits, multiprocessors);
  const int rounds = CeilDiv(blocks, t.resident);
  const double steps = CeilDiv(CeilDiv(product.depth(), t.depth), splits);
  const double area = t.rows() * t.columns();
  const int copies = (product.channels % t.pack() == 0 ? 1 : t.pack()) * t.rows() + t.columns();

  const double work = steps * t.depth * (costs.product * area + costs.operand * copies) +
                      costs.sum * area * t.slices;
  const double waits = steps * costs.step + costs.store * area / t.threads();
  const double meeting = splits > 1 ? costs.split + costs.partial * area * (splits + blocks) : 0;
  return blocks * work + rounds * waits + meeting;
}

}  // namespace

std::string GemmSettings::ToString() const {
  constexpr const char* kMaths[] = {"", " tf32", " bf16", " f16"};
  return absl::StrFormat("weir:gemm%s %dx%dx%d stages=%d splits=%d",
                         kMaths[static_cast<int>(tiling.math)], tiling.rows(), tiling.columns(),
                         tiling.depth, tiling.stages, splits);
}

const SearchSpace& GemmSpace() { return kSpace; }

std::vector<Tiling> TilingsFor(Math math) {
  std::span<const Tiling> table = kHalfTilings;
  if (math == Math::kFloat32) table = kFloat32Tilings;
  if (math == Math::kTensorFloat32) table = kTensorFloatTilings;
  std::vector<Tiling> tilings(table.begin(), table.end());
  for (Tiling& tiling : tilings) tiling.math = math;
  return tilings;
}

int CountTiles(const Product& product, const Tiling& tiling) {
  return CountOf(product.groups) * CeilDiv(product.rows(), tiling.rows()) *
         CeilDiv(product.columns, tiling.columns());
}

std::vector<GemmSettings> RankGemmSettings(const Product& product, const GpuProperties& gpu) {
  // Splitting only serves to fill the GPU.
  const int most_blocks = std::min(8 * gpu.multiprocessors, Stream::kCounters);
  std::vector<GemmSettings> ranked;
  for (const Tiling& tiling : TilingsFor(product.math)) {
    if (tiling.shared_bytes() > gpu.max_shared_bytes) continue;
    ranked.push_back({tiling});
    const int steps = CeilDiv(product.depth(), tiling.depth);
    for (const int splits : std::span(kSplits).subspan(1)) {
      if (2 * splits > steps || CountTiles(product, tiling) > most_blocks / splits) break;
      const bool all_have_work = (splits - 1) * CeilDiv(steps, splits) < steps;
      if (all_have_work) ranked.push_back({tiling, splits});
    }
  }
  std::ranges::stable_sort(ranked, {}, [&](const GemmSettings& settings) {
    return EstimateCycles(product, settings, gpu.multiprocessors);
  });
  return ranked;
}

}  // namespace weir::cuda
