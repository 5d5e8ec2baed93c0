// Ops that spare an image a pass over memory. Only rewrites make them, where the device has them.

#ifndef WEIR_OPS_FUSED_LAYER_OPS_H_
#define WEIR_OPS_FUSED_LAYER_OPS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "weir/graph/output.h"
#include "weir/ops/geometry/params.h"

namespace weir {

// _Place is `wide` with `x`, its last input, written over some of its channels. Without `wide` the
// other channels are undefined. A chain of these is a concatenation, and each can work in place.
Output Place(const std::optional<Output>& wide, const Output& x, const Placement& placement);

// _WithMeans gives `x` again, and then its mean over the pixels, as images of one pixel.
std::vector<Output> WithMeans(const Output& x);

// a[first], b[first], a[first + 1], b[first + 1] and so on along the last axis, as _Interleave. It
// takes float32 of one shape.
Output Interleave(const Input& a, const Input& b, const InterleaveParams& params);

}  // namespace weir

#endif  // WEIR_OPS_FUSED_LAYER_OPS_H_
