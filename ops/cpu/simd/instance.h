#ifndef WEIR_OPS_CPU_SIMD_INSTANCE_H_
#define WEIR_OPS_CPU_SIMD_INSTANCE_H_

#include <type_traits>

#include "weir/core/dtype_table.h"

namespace weir::cpu {

// Returns Code::For<T>() for the element type T of `dtype`. The result is empty unless `dtype` is
// in every one of kSets and is not a half, which has no arithmetic of its own.
template <typename Code, const DTypeSet&... kSets>
auto InstanceFor(DType dtype) {
  using Instance = decltype(Code::template For<float>());
  constexpr DTypeSet kListed = ((kAllDTypes - kHalves) & ... & kSets);
  if constexpr (kListed.bits != 0) {
    const auto instance = VisitDType<kListed>(
        dtype,
        []<typename T>(std::type_identity<T>) -> Instance { return Code::template For<T>(); });
    if (instance.ok()) return *instance;
  }
  return Instance();
}

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_SIMD_INSTANCE_H_
