#ifndef WEIR_OPS_GEOMETRY_BATCH_NORM_PARAMS_H_
#define WEIR_OPS_GEOMETRY_BATCH_NORM_PARAMS_H_

#include "weir/ops/window_options.h"

namespace weir {

// Of batch normalisation and of its gradient.
struct BatchNormParams {
  float epsilon;
  bool training;
  float update_factor;  // In training, the batch's share of the statistics that come out.
  DataFormat format;
  int rank;

  int channel_axis() const { return format == kNHWC ? rank - 1 : 1; }

  // The mean and the variance may be empty if they have no share in the result.
  int num_vectors() const { return training && update_factor == 1 ? 2 : 4; }
};

}  // namespace weir

#endif  // WEIR_OPS_GEOMETRY_BATCH_NORM_PARAMS_H_
