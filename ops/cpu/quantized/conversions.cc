// Dynamic quantising, and the unpacking of numbers that share bytes.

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

template <int kBits>
void Unpack(const uint8_t* bytes, int64_t count, uint8_t* numbers) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
#pragma GCC unroll 4
    for (int k = 0; k < 8 / kBits; ++k)
      numbers[i * (8 / kBits) + k] = bytes[i] >> k * kBits & ((1 << kBits) - 1);
  }
}

std::unique_ptr<Kernel> Unpacker(const Problem& problem, ThreadPool& /*pool*/) {
  return KernelOf([unpack = problem.params<int>() == 4 ? Unpack<4> : Unpack<2>,
                   count = problem.input(0).shape.num_elements()](const KernelArgs& args) {
    unpack(args.input<uint8_t>(0), count, args.output<uint8_t>(0));
    return Status();
  });
}

constexpr CpuKernels kConversionRows[] = {{"_DynamicQuantize", OfferMade<DynamicQuantizer>},
                                          {"_UnpackBits", OfferMade<Unpacker>}};

}  // namespace

std::span<const CpuKernels> ByteConversionKernels() { return kConversionRows; }

}  // namespace weir::cpu
