#include "weir/ops/cuda/gemm.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_format.h"
#include "weir/ops/cuda/chain.h"

namespace weir::cuda {
namespace {

// Whether every row of `length` elements can be moved in packs.
bool HasWholePacks(const Matrices& matrices, int64_t length, int pack) {
  int64_t grain = std::gcd(std::gcd(length, matrices.row_stride), matrices.start);
  for (const int64_t stride : matrices.group_strides) grain = std::gcd(grain, stride);
  return matrices.column_stride == 1 && grain % pack == 0;
}

GemmParams GemmParamsOf(const Product& product, const GemmSettings& settings) {
  const Tiling& tiling = settings.tiling;
  const Matrices &input = product.input, &filter = product.filter, &result = product.result;
  const std::vector<int64_t> unmoved(product.groups.rank());
  return {
      .window = product.window,
      .rows = product.rows(),
      .columns = product.columns,
      .depth = product.depth(),
      .channels = Divisor(std::max(product.channels, 1)),
      .pixel_stride = static_cast<int>(input.row_stride),
      .channel_stride = static_cast<int>(input.column_stride),
      .filter_depth_stride = static_cast<int>(filter.row_stride),
      .filter_column_stride = static_cast<int>(filter.column_stride),
      .output_stride = static_cast<int>(result.row_stride),
      .factor_groups = ParamsOf({product.groups, input.group_strides, filter.group_strides}),
      .result_groups = ParamsOf({product.groups, result.group_strides,
                                 product.groups_share_bias ? unmoved : result.group_strides}),
      .row_tiles = Divisor(CeilDiv(product.rows(), tiling.rows())),
      .column_tiles = Divisor(CeilDiv(product.columns, tiling.columns())),
      .steps_per_split = CeilDiv(CeilDiv(product.depth(), tiling.depth), settings.splits),
      .wide_input = HasWholePacks(input, product.channels, tiling.pack()),
      .wide_filter = HasWholePacks(filter, product.columns, tiling.pack()),
      .wide_output = HasWholePacks(result, product.columns, 4),
  };
}

}  // namespace

Program GemmProgram(const Tiling& t) {
  return {"gemm.cuh",
          absl::StrFormat("ImplicitGemm<Tiling{%d, %d, %d, %d, %d, %d, %d, %d, Math{%d}}>",
                          t.thread_rows, t.thread_columns, t.warp_rows, t.warp_columns, t.slices,
                          t.depth, t.stages, t.resident, static_cast<int>(t.math))};
}

void AddGemm(Sequence& sequence, Product product, const GemmSettings& settings) {
  for (Matrices* factor : {&product.input, &product.filter}) {
    factor->array = Converted(sequence, factor->array, FactorsOf(product.math)).From(factor->start);
  }
  const Tiling& tiling = settings.tiling;
  const Grid grid = {CountTiles(product, tiling), settings.splits, tiling.threads(),
                     tiling.shared_bytes()};
  const int64_t partial_tiles = settings.splits > 1 ? grid.blocks_x * grid.blocks_y : 0;
  sequence.Launch(GemmProgram(tiling), grid, GemmParamsOf(product, settings), product.input.array,
                  product.filter.array, product.finishing.Into(product.result.array),
                  sequence.Scratch(kFloat32, partial_tiles * tiling.rows() * tiling.columns()),
                  Array{Array::kCounters});
}

void AddGemm(Sequence& sequence, const Product& product) {
  AddGemm(sequence, product,
          RankGemmSettings(product, sequence.gpu().driver()->properties()).front());
}

Candidates GemmCandidates(const Problem& problem, Gpu& gpu, const Product& typical,
                          const std::function<void(Sequence&, const GemmSettings&)>& build) {
  const std::vector<GemmSettings> ranked = RankGemmSettings(typical, gpu.driver()->properties());
  const auto candidate = [&problem, &gpu, build](const GemmSettings& settings) {
    return CandidateOf(settings.ToString(), problem, gpu,
                       [=](Sequence& sequence) { build(sequence, settings); });
  };
  Candidates candidates(ranked.size());
  std::ranges::transform(ranked, candidates.begin(), candidate);
  candidates.front().variants = std::make_shared<Variants>(
      GemmSpace(),
      [ranked](const Setting& setting) {
        return std::ranges::find(ranked, setting, &GemmSettings::AsSetting) != ranked.end();
      },
      [candidate, ranked](const Setting& setting) {
        return candidate(*std::ranges::find(ranked, setting, &GemmSettings::AsSetting)).prepare();
      });
  return candidates;
}

}  // namespace weir::cuda
