#ifndef WEIR_OPS_BATCH_NORM_H_
#define WEIR_OPS_BATCH_NORM_H_

#include "weir/graph/output.h"
#include "weir/ops/window_options.h"

namespace [[gnu::visibility("default")]] weir {

struct BatchNormOptions {
  float epsilon = 1e-3F;
  DataFormat format = kNHWC;
};

// (images - mean) / sqrt(variance + epsilon) * scale + offset, where the four are vectors with one
// element for each channel. This is TensorFlow's op FusedBatchNormV3, in its inference form.
// The vectors are float32, unless the images are float64.
Output BatchNorm(const Input& images, const Input& scale, const Input& offset, const Input& mean,
                 const Input& variance, const BatchNormOptions& options = {});

struct BatchStatistics {
  Output normalized, mean, variance;
};

// BatchNorm with the mean and the variance of each channel of `images` itself. The variance that
// comes out has Bessel's correction, and the one that normalises does not. This is
// FusedBatchNormV3 in its training form.
BatchStatistics BatchNormTraining(const Input& images, const Input& scale, const Input& offset,
                                  const BatchNormOptions& options = {});

}  // namespace weir

#endif  // WEIR_OPS_BATCH_NORM_H_
