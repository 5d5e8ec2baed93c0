// The filters with which an image is read between its cells.

#ifndef WEIR_FORMATS_ONNX_SAMPLING_H_
#define WEIR_FORMATS_ONNX_SAMPLING_H_

#include "weir/graph/output.h"

namespace weir::onnx {

// The weight of a cell at each of these distances, which are not negative. `a` is the cubic's slope
// at a distance of 1.
Output LinearWeights(const Output& distances);
Output CubicWeights(const Output& distances, float a);

}  // namespace weir::onnx

#endif  // WEIR_FORMATS_ONNX_SAMPLING_H_
