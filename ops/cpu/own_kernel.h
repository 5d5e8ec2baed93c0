// What Weir's own CPU kernels share.

#ifndef WEIR_OPS_CPU_OWN_KERNEL_H_
#define WEIR_OPS_CPU_OWN_KERNEL_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "weir/core/kernel.h"
#include "weir/core/problem.h"
#include "weir/core/thread_pool.h"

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

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_OWN_KERNEL_H_
