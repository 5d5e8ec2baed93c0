// What the device asks of a family of kernels.

#ifndef WEIR_OPS_CUDA_OFFER_H_
#define WEIR_OPS_CUDA_OFFER_H_

#include <span>
#include <string_view>

#include "weir/core/kernel.h"
#include "weir/core/problem.h"
#include "weir/ops/cuda/convolution.h"
#include "weir/ops/cuda/gpu.h"

namespace weir::cuda {

// What one of NVIDIA's libraries offers for a convolution or a matrix product.
using LibraryOffer = Candidates (*)(Gpu& gpu, const Convolution& conv);

struct GpuContext {
  Gpu& gpu;
  Math math;
  LibraryOffer library;  // May be null.
};

struct GpuKernels {
  std::string_view op;
  // Whether there is a kernel for the problem's dtypes and params. Its shapes may be unknown.
  bool (*supports)(const Problem& problem);
  // No tensor of the problem has more than kMaxElements.
  Candidates (*offer)(const Problem& problem, const GpuContext& context);
  // Whether `offer` is shown fused groups too.
  bool fuses = false;
  Narrowing narrowing = {};
};

inline bool TakesFloat32(const Problem& problem) { return problem.input(0).dtype == kFloat32; }
inline bool GivesNoStrings(const Problem& problem) { return problem.output(0).dtype != kString; }

// An `offer` with one candidate.
template <Result<std::unique_ptr<Kernel>> (*kPrepare)(const Problem&, Gpu&), const char* kName>
Candidates OfferOne(const Problem& problem, const GpuContext& context) {
  return {{kName, [&problem, &gpu = context.gpu] { return kPrepare(problem, gpu); }}};
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_OFFER_H_
