// Finds the bytes behind a value that a run computes.

#ifndef WEIR_OPS_REWRITES_QUANTIZED_BYTES_H_
#define WEIR_OPS_REWRITES_QUANTIZED_BYTES_H_

#include <optional>

#include "weir/graph/rewrite.h"
#include "weir/ops/geometry/quantization.h"

namespace weir {

struct Bytes {
  Output values;  // uint8, in the value's own shape.
  Quantization how;
};

// For a Dequantize, perhaps behind ops that only move or pick elements, which then move the bytes.
std::optional<Bytes> BytesBehind(Value value);

struct Centred {
  Output values;
  Output zero;  // A scalar, which may be known only in a run. Both are uint8.
};

// Likewise for Cast(bytes) - Cast(zero).
std::optional<Centred> CentredBehind(Value value);

}  // namespace weir

#endif  // WEIR_OPS_REWRITES_QUANTIZED_BYTES_H_
