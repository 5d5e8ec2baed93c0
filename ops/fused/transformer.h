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

// _GroupedAttention. The bias and the sinks may be Output().
struct GroupedOperands {
  Output queries;  // float32 [batch, queries, heads, depth].
  // [batch, groups, positions, depth or width]. Neighbouring heads share a group.
  Output keys;
  Output values;
  // int64 [batch or 1, queries or 1]. A query reads only those positions, and the rest may hold
  // anything.
  Output begins;
  Output ends;
  // float32 [batch or 1, heads or 1, queries or 1, any], to add to the scores. It too ends the
  // positions.
  Output bias;
  Output sinks;  // float32 [heads]: the score of one more key, whose value is zero.
};

// float32 [batch, queries, heads, width].
Output GroupedAttention(const GroupedOperands& operands, GroupedAttentionParams params);

// _Rotary: x * cos + turned(x) * sin in the first elements of each row, as many as the tables have.
// A pair (a, b) is turned into (-b, a), and is of neighbours if `interleaved`, or else half of
// those elements apart. All three have 4 axes, along the first three of which the tables broadcast.
Output Rotary(const Output& x, const Output& cos, const Output& sin, bool interleaved);

}  // namespace weir

#endif  // WEIR_OPS_FUSED_TRANSFORMER_H_
