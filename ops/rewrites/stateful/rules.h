// Rules for the plans of a StatefulRunner. Those read each cache as the _Prefix of a buffer, whose
// length is given with each run. The rules take that length out of the shapes, so that one binding
// serves them all. Where they cannot, the prefix is copied and each length is bound.

#ifndef WEIR_OPS_REWRITES_STATEFUL_RULES_H_
#define WEIR_OPS_REWRITES_STATEFUL_RULES_H_

#include "weir/graph/rewrite.h"

namespace weir {

// A size that is read from a shape => the same from the lengths and the feeds that it follows from.
Edit ReadSizesAtSource(const Node& node, const Uses& uses);

// Range(length, length + n) => length + Range(0, n).
Edit ShiftRange(const Node& node, const Uses& uses);

// The sum of a prefix of integers along its axis => that of the buffer, masked.
Edit SumWholeBuffer(const Node& node, const Uses& uses);

// Attention over prefixes or repeated heads => _GroupedAttention over the buffers. A causal or
// sliding mask becomes its bounds, and no error of that mask's own arithmetic is reported.
Edit AttendInPlace(const Node& node, const Uses& uses);

// x * cos + Concat(-x[half:], x[:half]) * sin => _Rotary.
Edit RecogniseRotary(const Node& node, const Uses& uses);

// Some rows of a product, a norm or an elementwise op => that op on those rows.
Edit SliceRowsEarly(const Node& node, const Uses& uses);

// A large embedding stays in its file, as a step reads few of its rows.
Edit LeaveTableInFile(const Node& node, const Uses& uses);

// Float32 weights that were widened from bfloat16, as those of most language models were, go back
// to that. No value changes, and a step reads half as much.
Edit NarrowWeights(const Node& node, const Uses& uses);

// The products of one input with constant weights => _Projections, which takes in a norm before
// them, their biases, an activation and a gate.
Edit JoinProjections(const Node& node, const Uses& uses);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_STATEFUL_RULES_H_
