// The params of ops whose option structs do not hold all their attributes.

#ifndef WEIR_OPS_GEOMETRY_PARAMS_H_
#define WEIR_OPS_GEOMETRY_PARAMS_H_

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

// Of _Place: where some channels lie among those of a wider image.
struct Placement {
  int64_t first;
  int64_t channels;  // Of the wider image.
};

// Of _Interleave: which positions along the last axis of two operands are interleaved.
struct InterleaveParams {
  int64_t first;
  int64_t pairs;
};

struct LayerNormParams {
  float epsilon = 0;
  bool centred = true;  // Without it, the mean is not taken off. That is known as RMS norm.
};

// The constants with which Selu keeps a mean of 0 and a variance of 1.
inline constexpr double kSeluScale = 1.0507009873554804934;
inline constexpr double kSeluScaleTimesAlpha = 1.7580993408473768599;

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_PARAMS_H_
