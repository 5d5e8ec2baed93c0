#ifndef WEIR_OPS_CPU_INSTANCE_H_
#define WEIR_OPS_CPU_INSTANCE_H_

#include <type_traits>

#include "weir/core/dtype_set.h"

namespace weir::cpu {

// Returns Code::For<T>() for the element type T of `dtype`. The result is empty unless `dtype` is
// in every one of kSets and is not a half, which has no arithmetic of its own.
template <typename Code, const DTypeSet&... kSets>
auto InstanceFor(DType dtype) {
  using Instance = decltype(Code::template For<float>());
  return VisitDType(dtype, []<typename T>(std::type_identity<T>) -> Instance {
    if constexpr ((kSets.contains(kDTypeOf<T>) && ...) && !kHalves.contains(kDTypeOf<T>)) {
      return Code::template For<T>();
    } else {
      return {};
    }
  });
}

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_INSTANCE_H_
