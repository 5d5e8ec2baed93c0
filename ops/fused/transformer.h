// The pieces of a transformer that a device may have one kernel for.

#ifndef WEIR_OPS_FUSED_TRANSFORMER_H_
#define WEIR_OPS_FUSED_TRANSFORMER_H_

#include <vector>

#include "weir/graph/output.h"
#include "weir/ops/geometry/attention.h"
#include "weir/ops/geometry/params.h"

namespace weir {

// WeirLayerNorm, along the last axis. After x the inputs may have a scale, and then an offset, with
// an element for each position along that axis.
Output LayerNorm(const std::vector<Input>& inputs, const LayerNormParams& params);

Output Attention(const std::vector<Input>& inputs, const AttentionParams& params);

}  // namespace weir

#endif  // WEIR_OPS_FUSED_TRANSFORMER_H_
