// The microkernels that move elements without looking at them.

#ifndef WEIR_OPS_CPU_SIMD_COPY_LOOPS_H_
#define WEIR_OPS_CPU_SIMD_COPY_LOOPS_H_

#include <array>
#include <cstddef>
#include <string>
#include <type_traits>

#include "weir/core/dtype.h"
#include "weir/ops/geometry/loop_nest.h"

namespace weir::cpu {

// Any element of this size. Its value-initialised form is zero in every dtype.
template <size_t kSize>
struct [[gnu::may_alias]] Bytes {
  std::array<std::byte, kSize> bytes;
};

// Returns visitor(std::type_identity<T>()) for a T that copies as the elements of `dtype` do, so
// that code is compiled once for each size and once for strings.
template <typename Visitor>
decltype(auto) VisitStorage(DType dtype, const Visitor& visitor) {
  if (dtype == kString) return visitor(std::type_identity<std::string>());
  if (SizeOf(dtype) == 1) return visitor(std::type_identity<Bytes<1>>());
  if (SizeOf(dtype) == 2) return visitor(std::type_identity<Bytes<2>>());
  if (SizeOf(dtype) == 4) return visitor(std::type_identity<Bytes<4>>());
  return visitor(std::type_identity<Bytes<8>>());
}

// Copies the elements that two nested loops reach. Strides are those of `from` and then of `to`.
using CopyLoop = void (*)(const void* from, void* to, const Loop& outer, const Loop& inner);

// The fastest for these strides and this inner size. It takes any outer size.
CopyLoop FindCopyLoop(DType dtype, const Loop& outer, const Loop& inner);

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_COPY_LOOPS_H_
