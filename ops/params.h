// The params of ops whose option structs do not hold all their attributes.

#ifndef WEIR_OPS_PARAMS_H_
#define WEIR_OPS_PARAMS_H_

#include <cstdint>

#include "weir/core/dtype.h"
#include "weir/ops/window_options.h"

namespace weir {

struct CastParams {
  DType dtype = kUnknownDType;
  bool truncate = false;
};

// Of Pack and Unpack.
struct PackParams {
  int64_t axis = 0;  // Of the packed tensor. A negative one counts from the end.
  int count = 0;     // Only for Unpack.
};

// Of SpaceToDepth and DepthToSpace.
struct BlockParams {
  int64_t size = 0;
  DataFormat format = kNHWC;
};

}  // namespace weir

#endif  // WEIR_OPS_PARAMS_H_
