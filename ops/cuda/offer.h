// What the device asks of a family of kernels.

#ifndef WEIR_OPS_CUDA_OFFER_H_
#define WEIR_OPS_CUDA_OFFER_H_

#include <span>
#include <string_view>

#include "weir/core/dtype_table.h"
#include "weir/core/kernel.h"
#include "weir/core/problem.h"
#include "weir/ops/cuda/gpu.h"
#include "weir/ops/cuda/kernels/gemm_params.h"
#include "weir/ops/cuda/sequence.h"

namespace weir::cuda {

class Vendor;

struct GpuContext {
  // How a product multiplies.
  Math MathOf(const Problem& problem) const {
    if (problem.factors == kFloat32) return tensor_float ? Math::kTensorFloat32 : Math::kFloat32;
    return problem.factors == kFloat16 ? Math::kFloat16 : Math::kBFloat16;
  }

  Gpu& gpu;
  bool tensor_float = false;
  Vendor* vendor = nullptr;
};

struct GpuKernels {
  std::string_view op;
  // Whether there is a kernel for the problem's params and its dtypes, in which float32 may be
  // stored as `narrowing` allows. Its shapes may be unknown.
  bool (*supports)(const Problem& problem);
  // No tensor of the problem has more than kMaxElements.
  Candidates (*offer)(const Problem& problem, const GpuContext& context);
  // Whether `offer` is shown fused groups too.
  bool fuses = false;
  Narrowing narrowing = {};
};

inline bool IsSingle(DType dtype) { return dtype == kFloat32 || kHalves.contains(dtype); }
inline bool TakesFloat32(const Problem& problem) { return problem.input(0).dtype == kFloat32; }
inline bool GivesSingles(const Problem& problem) { return IsSingle(problem.output(0).dtype); }
inline bool GivesNoStrings(const Problem& problem) { return problem.output(0).dtype != kString; }

// These two are an `offer` with one candidate.
template <Result<std::unique_ptr<Kernel>> (*kPrepare)(const Problem&, Gpu&), const char* kName>
Candidates OfferOne(const Problem& problem, const GpuContext& context) {
  return {{kName, [&problem, &gpu = context.gpu] { return kPrepare(problem, gpu); }}};
}
template <void (*kBuild)(Sequence&, const Problem&), const char* kName>
Candidates OfferSequence(const Problem& problem, const GpuContext& context) {
  return {CandidateOf(kName, problem, context.gpu,
                      [&problem](Sequence& sequence) { kBuild(sequence, problem); })};
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_OFFER_H_
