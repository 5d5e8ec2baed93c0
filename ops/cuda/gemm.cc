#include "weir/ops/cuda/gemm.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "weir/core/errors.h"
#include "weir/ops/cuda/launch.h"

namespace weir::cuda {
namespace {

GemmParams GemmParamsOf(const Convolution& conv, const GemmSettings& settings) {
  const Tiling& tiling = settings.tiling;
  const int all_outputs = conv.groups * conv.output_channels;
  const bool whole_packs = conv.output_channels % 4 == 0;
  return {
      .window = conv.window,
      .rows = conv.rows(),
      .columns = conv.output_channels,
      .depth = conv.depth(),
      .channels = Divisor(std::max(conv.input_channels, 1)),
      .pixel_stride = conv.transpose_input ? 1 : conv.groups * conv.input_channels,
      .channel_stride = conv.transpose_input ? conv.rows() : 1,
      .filter_depth_stride = conv.transpose_filter ? 1 : all_outputs,
      .filter_column_stride = conv.transpose_filter ? conv.depth() : 1,
      .output_stride = all_outputs,
      .row_tiles = Divisor(CeilDiv(conv.rows(), tiling.rows())),
      .column_tiles = Divisor(CeilDiv(conv.output_channels, tiling.columns())),
      .steps_per_split = CeilDiv(CeilDiv(conv.depth(), tiling.depth), settings.splits),
      .wide_input = !conv.transpose_input && conv.input_channels % 4 == 0,
      .wide_filter = !conv.transpose_filter && whole_packs,
      .wide_output = whole_packs,
      .activation = conv.activation,
  };
}

Result<std::unique_ptr<Kernel>> PrepareGemm(Gpu& gpu, const Convolution& conv,
                                            const GemmSettings& settings) {
  const Tiling& tiling = settings.tiling;
  WEIR_ASSIGN_OR_RETURN(const Function* function, gpu.FunctionFor(GemmProgram(tiling)));
  const Grid grid = {CountTiles(conv, tiling), settings.splits, tiling.threads(),
                     tiling.shared_bytes()};
  const size_t partial_tiles = settings.splits > 1 ? grid.blocks_x * grid.blocks_y : 0;
  return MakeKernel(
      {.scratch_bytes = partial_tiles * tiling.rows() * tiling.columns() * sizeof(float)},
      [=, fixed = GemmParamsOf(conv, settings)](Stream& stream, const KernelArgs& args) {
        const float* bias = conv.BiasIn(args);
        const float* residual = conv.ResidualIn(args);
        GemmParams params = fixed;
        params.wide_input &= Aligned(args.inputs[0]);
        params.wide_filter &= Aligned(args.inputs[1]);
        params.wide_output &= Aligned(bias, residual, args.outputs[0]);
        return stream.Launch(*function, grid, params, args.inputs[0], args.inputs[1], bias,
                             residual, args.outputs[0], args.scratch, stream.counters());
      });
}

}  // namespace

Program GemmProgram(const Tiling& t) {
  return {"gemm.cuh",
          absl::StrFormat("ImplicitGemm<Tiling{%d, %d, %d, %d, %d, %d, %d, %d, Math{%d}}>",
                          t.thread_rows, t.thread_columns, t.warp_rows, t.warp_columns, t.slices,
                          t.depth, t.stages, t.resident, static_cast<int>(t.math))};
}

Candidate GemmCandidate(Gpu& gpu, const Convolution& conv, const GemmSettings& settings) {
  return {settings.ToString(), [&gpu, conv, settings] { return PrepareGemm(gpu, conv, settings); }};
}

Candidates GemmCandidates(Gpu& gpu, const Convolution& conv) {
  const std::vector<GemmSettings> ranked = RankGemmSettings(conv, gpu.driver()->properties());
  Candidates candidates;
  for (const GemmSettings& settings : ranked)
    candidates.push_back(GemmCandidate(gpu, conv, settings));
  if (candidates.empty()) return candidates;
  candidates.front().variants = std::make_shared<Variants>(
      GemmSpace(),
      [ranked](const Setting& setting) {
        return std::ranges::find(ranked, setting, &GemmSettings::AsSetting) != ranked.end();
      },
      [&gpu, conv, ranked](const Setting& setting) {
        return PrepareGemm(gpu, conv,
                           *std::ranges::find(ranked, setting, &GemmSettings::AsSetting));
      });
  return candidates;
}

}  // namespace weir::cuda
