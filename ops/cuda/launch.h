// What the host side of every GPU kernel shares.

#ifndef WEIR_OPS_CUDA_LAUNCH_H_
#define WEIR_OPS_CUDA_LAUNCH_H_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "weir/core/kernel.h"
#include "weir/core/problem.h"
#include "weir/ops/cuda/gpu.h"
#include "weir/ops/cuda/kernels/params.h"
#include "weir/ops/geometry/loop_nest.h"

namespace weir::cuda {

// Kernels index with ints, and the threads of a last block count a little beyond the end.
inline constexpr int64_t kMaxElements = (int64_t{1} << 31) - (1 << 20);

inline constexpr int kBlockThreads = 256;

// An error that says that `what` exceeds what kernels can index.
Status TooLarge(std::string_view what);

// One candidate, whose only use is to report `error`.
Candidates Refusal(const Status& error);

// For a result that is all zeros, because the op's terms are empty.
Candidate ZerosCandidate(const Problem& problem);

// The elements of a shape that has at most kMaxElements.
inline int CountOf(const Shape& shape) { return static_cast<int>(shape.num_elements()); }

// Enough blocks for `threads` threads.
inline Grid GridOf(int threads) {
  return {.blocks_x = CeilDiv(threads, kBlockThreads), .threads = kBlockThreads};
}

// The least that covers `count`, or else `most`, which is one too.
inline int PowerOfTwoFor(int count, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::clamp(count, 1, most))));
}

// A nest with at most kMaxElements iterations.
LoopParams ParamsOf(const LoopNest& nest);

// The unsigned type of a dtype's size, for kernels that only move elements.
std::string_view StorageOf(DType dtype);

// The type of a dtype's elements in a kernel's source. See kernels/element.cuh.
std::string_view TypeOf(DType dtype);

// The arguments of a template that moves elements. If none is converted they go as integers, so
// that dtypes of one size share a kernel.
std::string MovedTypes(std::initializer_list<DType> dtypes);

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

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_LAUNCH_H_
