#ifndef WEIR_CORE_OVERLAP_H_
#define WEIR_CORE_OVERLAP_H_

#include <algorithm>
#include <cstdint>

#include "weir/core/tensor.h"

namespace weir {

// Whether two tensors have a byte in common.
inline bool Overlap(const Tensor& a, const Tensor& b) {
  const auto first = reinterpret_cast<uintptr_t>(a.data());
  const auto second = reinterpret_cast<uintptr_t>(b.data());
  return a.device() == b.device() &&
         std::max(first, second) < std::min(first + a.num_bytes(), second + b.num_bytes());
}

}  // namespace weir

#endif  // WEIR_CORE_OVERLAP_H_
