#include "weir/ops/cpu/conv/tiled_kernel.h"

#include <algorithm>
#include <limits>

#include "weir/ops/cpu/conv/windows.h"

namespace weir::cpu {

bool TiledKernel::Takes(const Problem& problem) {
  const auto fits = [](const Shape& shape) {
    return 0 < shape.num_elements() && shape.num_elements() <= std::numeric_limits<int32_t>::max();
  };
  return problem.output(0).dtype == kFloat32 && EpilogueOf(problem).has_value() &&
         std::ranges::all_of(problem.operands, fits, &Operand::shape) &&
         IndexedWindows::Takes(GeometryOf(problem));
}

TiledKernel::TiledKernel(const Problem& problem, ThreadPool& pool)
    : geometry_(GeometryOf(problem)),
      pool_(pool),
      epilogue_(EpilogueOf(problem).value_or(Epilogue())) {
  if (epilogue_.activation != Activation::kNone) {
    activation_ = FindUnaryLoop(problem.operations.back().op, kFloat32);
  }
}

WorkSplit TiledKernel::Split(int64_t count, int64_t work) const {
  return {pool_, count, (kGrainWork + work - 1) / work};
}

TiledKernel::Buffer TiledKernel::Reserve(int64_t floats, int copies) {
  const Buffer buffer{static_cast<int64_t>(needs_.scratch_bytes / sizeof(float)),
                      RoundedUp(floats, kCacheLine / sizeof(float))};
  needs_.scratch_bytes += copies * buffer.stride * sizeof(float);
  return buffer;
}

const float* TiledKernel::Bias(const KernelArgs& args) const {
  return epilogue_.bias ? args.input<float>(*epilogue_.bias) : nullptr;
}

void TiledKernel::Finish(const KernelArgs& args, int64_t first, int64_t count) const {
  float* out = args.output<float>(0) + first;
  if (epilogue_.residual) {
    loops_.add({args.input<float>(*epilogue_.residual) + first}, 1, count, {out});
  }
  if (activation_ != nullptr) activation_(out, out, count, epilogue_.alpha);
}

}  // namespace weir::cpu
