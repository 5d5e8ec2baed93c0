// The params of ops whose option structs do not hold all their attributes.

#ifndef WEIR_OPS_PARAMS_H_
#define WEIR_OPS_PARAMS_H_

#include <cstdint>

#include "weir/core/dtype.h"

namespace weir {

struct CastParams {
  DType dtype = kUnknownDType;
  bool truncate = false;
};

struct PackParams {
  int64_t axis = 0;  // Of the result. A negative one counts from the end.
};

}  // namespace weir

#endif  // WEIR_OPS_PARAMS_H_
