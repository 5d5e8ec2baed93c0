// Reading indices of either width, and the rows that they name.

#ifndef WEIR_OPS_CPU_INDICES_H_
#define WEIR_OPS_CPU_INDICES_H_

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>

#include "weir/core/dtype.h"
#include "weir/core/errors.h"
#include "weir/ops/geometry/axes.h"

namespace weir::cpu {

// An array of int32 or of int64.
struct Indices {
  int64_t operator[](int64_t i) const {
    return dtype == kInt32 ? static_cast<const int32_t*>(data)[i]
                           : static_cast<const int64_t*>(data)[i];
  }

  const void* data;
  DType dtype;
};

inline void StoreIndex(void* data, DType dtype, int64_t i, int64_t value) {
  if (dtype == kInt32) {
    static_cast<int32_t*>(data)[i] = static_cast<int32_t>(value);
  } else {
    static_cast<int64_t*>(data)[i] = value;
  }
}

// Checks `count` subscripts into axes of these sizes. `name` is the array's, for the error.
inline Status CheckSubscripts(std::string_view name, Indices indices, int64_t count,
                              const Shape& sizes) {
  const int depth = sizes.rank();
  for (int axis = 0; axis < depth; ++axis) {
    const auto size = static_cast<uint64_t>(sizes[axis]);
    for (int64_t i = axis; i < count * depth; i += depth) {
      if (static_cast<uint64_t>(indices[i]) < size) continue;
      return InvalidArgument(name, "[", i, "] is ", indices[i], ", not in [0, ", size, ")");
    }
  }
  return {};
}

// The row-major position that subscript `i`, which has been checked, names.
inline int64_t PositionOf(Indices indices, int64_t i, const Shape& sizes) {
  int64_t position = 0;
  int64_t next = i * sizes.rank();
  for (const int64_t size : sizes) position = position * size + indices[next++];
  return position;
}

// Copies `count` elements of any dtype.
inline void CopyArray(DType dtype, const void* from, void* to, int64_t count) {
  if (dtype == kString) {
    std::copy_n(static_cast<const std::string*>(from), count, static_cast<std::string*>(to));
  } else if (count != 0) {
    std::memcpy(to, from, count * SizeOf(dtype));
  }
}

}  // namespace weir::cpu

#endif  // WEIR_OPS_CPU_INDICES_H_
