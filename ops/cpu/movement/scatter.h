// What the kernels that send rows to computed places share.

#ifndef WEIR_OPS_CPU_MOVEMENT_SCATTER_H_
#define WEIR_OPS_CPU_MOVEMENT_SCATTER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "weir/ops/cpu/own_kernel.h"
#include "weir/ops/cpu/simd/copy_loops.h"

namespace weir::cpu {

// A row costs at least a scattered store, which is like streaming this many bytes.
inline constexpr int64_t kLeastRowBytes = 32;

// Calls body(i, size) to cover [begin, end), where `size` is a compile-time constant.
//
// The loops over single elements store to addresses that they have just loaded. Where a load may
// not pass such a store, as in a virtual machine that is guarded against Spectre, each step would
// wait for the one before. So they do all the loads of a batch first, and wait once for each batch.
template <typename Body>
void InBatches(int64_t begin, int64_t end, const Body& body) {
  constexpr std::integral_constant<size_t, 8> kBatch;
  for (; begin + int64_t{kBatch} <= end; begin += kBatch) body(begin, kBatch);
  for (; begin < end; ++begin) body(begin, std::integral_constant<size_t, 1>());
}

// Calls step(k) for each k below `size`, unrolled so that a batch stays in registers.
template <typename Size, typename Step>
[[gnu::always_inline]] inline void Unrolled(Size /*size*/, const Step& step) {
#pragma GCC unroll 8
  for (size_t k = 0; k < Size::value; ++k) step(k);
}

// *to[k] = from[k]
template <typename T, size_t kSize>
[[gnu::always_inline]] inline void CopyBatch(const T* from, const std::array<T*, kSize>& to) {
  Unrolled(std::integral_constant<size_t, kSize>(), [&](int k) { *to[k] = from[k]; });
}

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_MOVEMENT_SCATTER_H_
