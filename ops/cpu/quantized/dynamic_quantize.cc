#include <algorithm>
#include <cmath>
#include <memory>

#include "weir/ops/cpu/families.h"
#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/byte_loops.h"

namespace weir::cpu {
namespace {

std::unique_ptr<Kernel> DynamicQuantizer(const Problem& problem, ThreadPool& pool) {
  const WorkSplit split = SplitByBytes(pool, problem.input(0).shape.num_elements(), sizeof(float));
  const auto run = [=, &pool, loops = FindByteLoops()](const KernelArgs& args) {
    const float* x = args.input<float>(0);
    auto* parts = static_cast<Extremes*>(args.scratch);
    split.Run(pool, [&](int part, int64_t begin, int64_t end) {
      parts[part] = loops.extremes(x + begin, end - begin);
    });
    Extremes all = parts[0];
    for (const Extremes& part : std::span(parts, split.parts())) {
      all = std::isnan(part.lowest)
                ? part
                : Extremes{std::min(all.lowest, part.lowest), std::max(all.highest, part.highest)};
    }
    const float scale = all.lowest == all.highest ? 1 : (all.highest - all.lowest) / 255;
    const float zero = std::fmin(std::fmax(std::nearbyint(-all.lowest / scale), 0.0F), 255.0F);
    const Quantization how = {scale, static_cast<int>(zero)};
    *args.output<float>(1) = scale;
    *args.output<uint8_t>(2) = static_cast<uint8_t>(how.zero);
    split.Run(pool, [&](int, int64_t begin, int64_t end) {
      loops.quantize(x + begin, end - begin, how, args.output<uint8_t>(0) + begin);
    });
    return Status();
  };
  return KernelOf(run, split.parts() * sizeof(Extremes));
}

constexpr CpuKernels kDynamicQuantizeRows[] = {{"_DynamicQuantize", OfferMade<DynamicQuantizer>}};

}  // namespace

std::span<const CpuKernels> DynamicQuantizeKernels() { return kDynamicQuantizeRows; }

}  // namespace weir::cpu
