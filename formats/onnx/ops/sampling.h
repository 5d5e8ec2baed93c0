// The filters with which an image is read between its cells.

#ifndef WEIR_FORMATS_ONNX_OPS_SAMPLING_H_
#define WEIR_FORMATS_ONNX_OPS_SAMPLING_H_

#include "weir/formats/onnx/ops/call.h"

namespace weir::onnx {

// The cells that each of some places is read from, along a new last axis, and their weights.
struct Taps {
  Output cells, weights;
};

// The taps along two axes as those along one, in which `inner` of the size `size` runs fastest.
Taps Crossed(const Call& call, const Taps& outer, const Taps& inner, const Output& size);

// A cell with no weight counts for nothing, even if it is infinite.
Output Weighted(const Output& cells, const Output& weights);

// The weight of a cell at each of these distances, which are not negative. `a` is the cubic's slope
// at a distance of 1.
Output LinearWeights(const Output& distances);
Output CubicWeights(const Output& distances, float a);

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_OPS_SAMPLING_H_
