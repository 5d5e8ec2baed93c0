// What Weir's own CPU kernels share.

#ifndef WEIR_OPS_CPU_OWN_KERNEL_H_
#define WEIR_OPS_CPU_OWN_KERNEL_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "weir/core/kernel.h"
#include "weir/core/os/thread_pool.h"
#include "weir/core/problem.h"
#include "weir/ops/cpu/simd/copy_loops.h"

namespace weir::cpu {

// A thread takes about 2 µs to stream this much. Less does not pay for handing it over.
inline constexpr int64_t kGrainBytes = 64 << 10;

// Splits `count` items, each of which costs as much as streaming `item_bytes`.
inline WorkSplit SplitByBytes(const ThreadPool& pool, int64_t count, int64_t item_bytes) {
  return {pool, count, kGrainBytes / std::max<int64_t>(item_bytes, 1)};
}

// The address of element `index` of an array whose elements have `size` bytes.
inline const void* At(const void* data, int64_t index, int64_t size) {
  return static_cast<const std::byte*>(data) + index * size;
}
inline void* At(void* data, int64_t index, int64_t size) {
  return static_cast<std::byte*>(data) + index * size;
}

// A CpuKernels::offer for a kernel that takes every problem of its op.
template <typename K, auto... kArguments>
void Offer(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  candidates.push_back({std::string(K::kName), [&]() -> Result<std::unique_ptr<Kernel>> {
                          return std::make_unique<K>(problem, pool, kArguments...);
                        }});
}

// Likewise for a kernel that has a Prepare, which may fail.
template <typename K>
void OfferPrepared(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  candidates.push_back({std::string(K::kName), [&]() -> Result<std::unique_ptr<Kernel>> {
                          auto kernel = std::make_unique<K>(problem, pool);
                          if (Status status = kernel->Prepare(problem); !status.ok()) return status;
                          return kernel;
                        }});
}

// Offers K<T>, where T is the storage of the output's dtype.
template <template <typename> class K>
void OfferByStorage(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  VisitStorage(problem.output(0).dtype,
               [&]<typename T>(std::type_identity<T>) { Offer<K<T>>(problem, pool, candidates); });
}

// A kernel whose Run is `run`, for one that keeps too little to be worth a class.
template <typename Body>
std::unique_ptr<Kernel> KernelOf(Body run, size_t scratch_bytes = 0) {
  class Closure final : public Kernel {
   public:
    Closure(Body body, size_t scratch) : body_(std::move(body)) { needs_.scratch_bytes = scratch; }
    Status Run(const KernelArgs& args) const override { return body_(args); }

   private:
    Body body_;
  };
  return std::make_unique<Closure>(std::move(run), scratch_bytes);
}

// A CpuKernels::offer for a function that makes such a kernel.
template <std::unique_ptr<Kernel> (*kMake)(const Problem&, ThreadPool&)>
void OfferMade(const Problem& problem, ThreadPool& pool, Candidates& candidates) {
  candidates.push_back({"weir", [&] { return kMake(problem, pool); }});
}

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_OWN_KERNEL_H_
