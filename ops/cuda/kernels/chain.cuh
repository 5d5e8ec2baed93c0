// What the code that chain.h generates is made of. It defines a struct Chain, whose
// At<kWidth>(params, index) is a pack of Chain::Value: the elements of the result from `index` on.
#ifndef WEIR_OPS_CUDA_KERNELS_CHAIN_CUH_
#define WEIR_OPS_CUDA_KERNELS_CHAIN_CUH_

#include "weir/ops/cuda/kernels/functions.cuh"
#include "weir/ops/cuda/kernels/pack.cuh"
#include "weir/ops/cuda/kernels/params.h"
#include "weir/ops/cuda/kernels/reducers.cuh"

namespace weir::cuda {

// The elements of an input that meet those of the result. It has kDepth loops from kFirst on, of
// which the innermost either repeats one element or steps through them.
template <typename T, int kWidth, int kFirst, int kDepth, bool kRepeats>
Pack<Wide<T>, kWidth> Read(const ChainParams& p, int input, int index) {
  int offset = 0;
#pragma unroll
  for (int i = kFirst; i < kFirst + kDepth - 1; ++i) {
    const auto [rest, step] = p.loops[i].size.Divide(index);
    offset += step * p.loops[i].stride;
    index = rest;
  }
  const T* from =
      static_cast<const T*>(p.inputs[input]) + offset + index * p.loops[kFirst + kDepth - 1].stride;
  if constexpr (kRepeats) {
    return Pack<Wide<T>, kWidth>::Repeat(*from);
  } else {
    return Pack<T, kWidth>::Load(from).template As<Wide<T>>();
  }
}

// Threads that report at once all write the same.
inline void Report(const ChainParams& p, BadIndex::Kind kind) {
  if (p.bad->kind == BadIndex::kNone) p.bad->kind = kind;
}

// These two return an operand that the op can take, and report one that it cannot.
template <typename T>
T AsDivisor(const ChainParams& p, T b) {
  if (Real<T> || b != 0) return b;
  Report(p, BadIndex::kZeroDivisor);
  return 1;
}
template <typename T>
T AsExponent(const ChainParams& p, T b) {
  if (!Real<T> && b < 0) Report(p, BadIndex::kNegativeExponent);
  return b;
}

}  // namespace weir::cuda

#endif  // WEIR_OPS_CUDA_KERNELS_CHAIN_CUH_
