#ifndef WEIR_OPS_BATCH_NORM_H_
#define WEIR_OPS_BATCH_NORM_H_

#include "weir/graph/output.h"
#include "weir/ops/window_options.h"

namespace weir {

struct BatchNormOptions {
  float epsilon = 1e-3F;
  DataFormat format = kNHWC;
};

// (images - mean) / sqrt(variance + epsilon) * scale + offset, where the four are vectors with one
// element for each channel. This is TensorFlow's op FusedBatchNormV3, in its inference form.
Output BatchNorm(const Input& images, const Input& scale, const Input& offset, const Input& mean,
                 const Input& variance, const BatchNormOptions& options = {});

}  // namespace weir

#endif  // WEIR_OPS_BATCH_NORM_H_
