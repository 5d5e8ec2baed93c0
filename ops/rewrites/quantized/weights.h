// Finds the small numbers that a constant was worked out from.

#ifndef WEIR_OPS_REWRITES_QUANTIZED_WEIGHTS_H_
#define WEIR_OPS_REWRITES_QUANTIZED_WEIGHTS_H_

#include <optional>

#include "weir/graph/rewrite.h"

namespace weir {

// The parts of an Encoding, as new nodes that are yet to be folded.
struct EncodedParts {
  Output values;
  Output scales;
  Output zeros;
  bool whole_zeros = true;  // Whether each is an integer that a byte of either kind can hold.
  bool scaled = false;      // If not, the scales are ones.
  bool may_round = false;
  Output nibbles;  // It may be Output().
};

// For a constant that was cast from bytes or 16-bit floats, and then shifted, scaled, transposed or
// reshaped.
std::optional<EncodedParts> PartsOf(Value constant, const Uses& uses);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_QUANTIZED_WEIGHTS_H_
