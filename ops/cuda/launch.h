// What the host side of every GPU kernel shares.

#ifndef WEIR_OPS_CUDA_LAUNCH_H_
#define WEIR_OPS_CUDA_LAUNCH_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "weir/core/kernel.h"
#include "weir/ops/cuda/gpu.h"
#include "weir/ops/cuda/kernels/params.h"
#include "weir/ops/loop_nest.h"

namespace weir::cuda {

// Kernels index with ints, and the threads of a last block count a little beyond the end.
inline constexpr int64_t kMaxElements = (int64_t{1} << 31) - (1 << 20);

inline constexpr int kBlockThreads = 256;

// An error that says that `what` exceeds what kernels can index.
Status TooLarge(std::string_view what);

// One candidate, whose only use is to report `error`.
Candidates Refusal(const Status& error);

// Enough blocks for `threads` threads.
inline Grid GridOf(int threads) {
  return {.blocks_x = CeilDiv(threads, kBlockThreads), .threads = kBlockThreads};
}

// A nest with at most kMaxElements iterations.
LoopParams ParamsOf(const LoopNest& nest);

// The unsigned type of a dtype's size, for kernels that only move elements.
std::string_view StorageOf(DType dtype);

// Whether all of them allow 16-byte accesses.
bool Aligned(const auto*... pointers) {
  return (reinterpret_cast<uintptr_t>(pointers) | ...) % 16 == 0;
}

// A kernel whose Run is run(stream, args).
template <typename Body>
std::unique_ptr<Kernel> MakeKernel(KernelNeeds needs, Body run) {
  class BodyKernel final : public Kernel {
   public:
    BodyKernel(KernelNeeds needs, Body run) : run_(std::move(run)) { needs_ = std::move(needs); }
    Status Run(const KernelArgs& args) const override { return run_(StreamOf(args), args); }

   private:
    Body run_;
  };
  return std::make_unique<BodyKernel>(std::move(needs), std::move(run));
}

// A function in two forms: each thread takes four elements, or one. The addresses decide which
// runs.
class PackedFunction {
 public:
  // `packs` is whether the sizes allow four at a time.
  static Result<PackedFunction> Create(Gpu& gpu, bool packs,
                                       absl::FunctionRef<Program(int width)> program);

  Status Launch(Stream& stream, int count, const auto& params, const auto*... pointers) const {
    return wide_ != nullptr && Aligned(pointers...)
               ? stream.Launch(*wide_, GridOf(count / 4), params, pointers...)
               : stream.Launch(*narrow_, GridOf(count), params, pointers...);
  }

 private:
  const Function* narrow_ = nullptr;
  const Function* wide_ = nullptr;
};

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_LAUNCH_H_
